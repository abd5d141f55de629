package sqlqueue

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestTenureEndsByTheClockBeforeItsTimerHasRun(t *testing.T) {
	var held tenure
	defer held.end()
	freeze := func() { held.ctx.endsAt.Store(new(time.Now())) }

	held.extend(time.Hour)
	first := held.current()
	if held.extend(time.Hour); held.current() != first || first.Err() != nil {
		t.Fatal("a renewal in time ended the tenure")
	}
	freeze()
	if first.Err() == nil || !errors.Is(context.Cause(first), errTenureEnded) {
		t.Error("the tenure outlasts its time")
	}

	held.extend(time.Hour)
	second := held.current()
	freeze()
	if held.extend(time.Hour); second.Err() == nil || held.current().Err() != nil {
		t.Error("a late renewal did not end one tenure and begin the next")
	}
}
