package consumer_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/consumer"
)

type row struct{ N int }

func (row) MessageType() string { return "row" }

// batches registers a handler that takes 100 rows or a second's worth, spends
// takes on them, and fails the negative ones.
func (r *rig) batches(takes time.Duration) (wantSizes func(...int)) {
	var sizes []int
	messenger.HandleBatch(r.bus, 100, time.Second, func(ctx context.Context, rows []row) []error {
		r.locked(func() { sizes = append(sizes, len(rows)) })
		errs := slices.Repeat([]error{job{Takes: takes}.do(ctx)}, len(rows))
		for i, row := range rows {
			if row.N < 0 {
				errs[i] = messenger.Permanent(errDown)
			}
		}
		return errs
	})
	return func(want ...int) {
		r.Helper()
		if synctest.Wait(); !slices.Equal(sizes, want) {
			r.Errorf("the batches had %v rows, want %v", sizes, want)
		}
	}
}

func (r *rig) sendRows(n int) {
	for i := range n {
		r.send("high", row{i})
	}
}

func TestBatchFillsOrWaitsWhileOtherTypesFlow(t *testing.T) {
	bubble(t, func(r *rig) {
		wantSizes := r.batches(0)
		r.send("high", row{-1})
		r.sendRows(249)
		r.start(consumer.Options{})
		wantSizes(100, 100)
		time.Sleep(500 * ms)
		r.send("high", job{Name: "single"})
		r.sendRows(5)
		r.wantStarts("single")
		time.Sleep(500 * ms)
		wantSizes(100, 100, 55)
		r.wantLeft(r.first, "high", 0)
		r.only(r.first, "failed")
	})
}

func TestSlowBatchesAreGatheredInFewClaimsAndNotAhead(t *testing.T) {
	bubble(t, func(r *rig) {
		wantSizes := r.batches(time.Second)
		r.sendRows(1000)
		w := r.start(consumer.Options{StopWhenEmpty: true})
		time.Sleep(1500 * ms)
		if held := r.held("high"); held != 100 {
			r.Errorf("the worker holds %d rows while it runs 100", held)
		}
		w.wait()
		wantSizes(slices.Repeat([]int{100}, 10)...)
		if claims, _ := r.first.calls(); len(claims) > 20 {
			r.Errorf("it took %d claims", len(claims))
		}
	})
}

func TestBatchIsFlushedWhenTheWorkerStops(t *testing.T) {
	for _, c := range []struct {
		options consumer.Options
		sizes   []int
	}{
		{consumer.Options{Limit: 120}, []int{100, 20}},
		{consumer.Options{StopWhenEmpty: true}, []int{100, 50}},
		{consumer.Options{TimeLimit: 100 * ms}, []int{100, 50}},
	} {
		bubble(t, func(r *rig) {
			wantSizes := r.batches(0)
			r.sendRows(150)
			w := r.start(c.options)
			w.wait()
			w.between(0, 100*ms)
			wantSizes(c.sizes...)
			r.wantLeft(r.first, "high", 50-c.sizes[1])
		})
	}
}

func TestCancelTakesOneMessageOutOfABatch(t *testing.T) {
	bubble(t, func(r *rig) {
		wantSizes := r.batches(time.Minute)
		r.sendRows(5)
		r.start(consumer.Options{})
		r.first.tell(cancelOf("1"))
		time.Sleep(2 * time.Second)
		r.first.tell(cancelOf("3"))
		time.Sleep(2 * time.Minute)
		wantSizes(4, 3)
		r.wantLogged(2, "msg=cancelled")
		r.wantLeft(r.first, "high", 0)
	})
}
