package main

import (
	"os/exec"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A footprint is a process's resident memory, in megabytes.
type footprint struct{ now, peak float64 }

func (t *trial) memory(cmd *exec.Cmd) (f footprint) {
	t.step(func() (err error) {
		f, err = readFootprint(cmd.Process.Pid)
		return err
	})
	return f
}

// readFootprint reads /proc because a child's rusage starts from its parent's peak.
func readFootprint(pid int) (footprint, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return footprint{}, err
	}
	status, err := process.NewStatus()
	return footprint{now: float64(status.VmRSS) / 1e6, peak: float64(status.VmHWM) / 1e6}, err
}

// cpuTime reads the process's CPU clock, as /proc counts in steps too coarse for an idle one.
func (t *trial) cpuTime(cmd *exec.Cmd) time.Duration {
	const schedulerClock = 2
	var used unix.Timespec
	t.step(func() error {
		clock := ^int32(cmd.Process.Pid)<<3 | schedulerClock // as clock_getcpuclockid(3) makes it
		return unix.ClockGettime(clock, &used)
	})
	return time.Duration(used.Nano())
}

// watchPeak follows a process's peak memory, which cannot be read once it has
// exited, until the returned function is called.
func watchPeak(pid int) (result func() float64) {
	stop, peak := make(chan struct{}), make(chan float64)
	go func() {
		var seen float64
		for ticks := time.Tick(10 * time.Millisecond); ; {
			select {
			case <-ticks:
				if f, err := readFootprint(pid); err == nil {
					seen = max(seen, f.peak)
				}
			case <-stop:
				peak <- seen
				return
			}
		}
	}()
	return func() float64 {
		close(stop)
		return <-peak
	}
}
