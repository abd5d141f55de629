package app

import (
	"bytes"
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

func TestTheGaugeSeesOwnGrowthBetweenItsSlowMeasurements(t *testing.T) {
	debug.FreeOSMemory()
	g := &memoryGauge{next: time.Now().Add(time.Hour)}
	before := g.read()
	held := bytes.Repeat([]byte{1}, 128<<20)
	if grown := g.read() - before; grown < 64<<20 {
		t.Errorf("the gauge rose by %d bytes for 128 MiB", grown)
	}
	runtime.KeepAlive(held)
}
