package main

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A waiter stands in for a handler's I/O. time.Sleep would not do: an idle Go
// runtime rounds its timers up to a millisecond, so 10 ms would take 10.6, where
// Node's take 10.1. A kernel timer that is read like a socket ends on time.
type waiter struct {
	mu   sync.Mutex
	idle []*os.File
}

func (w *waiter) wait(d time.Duration) error {
	timer, err := w.take()
	if err != nil {
		return err
	}
	defer w.put(timer)
	if err := unix.TimerfdSettime(int(timer.Fd()), 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err = timer.Read(expirations[:])
	return err
}

func (w *waiter) take() (*os.File, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := len(w.idle) - 1; last >= 0 {
		timer := w.idle[last]
		w.idle = w.idle[:last]
		return timer, nil
	}
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	return os.NewFile(uintptr(fd), "timer"), err
}

func (w *waiter) put(timer *os.File) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.idle = append(w.idle, timer)
}
