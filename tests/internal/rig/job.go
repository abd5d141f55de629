package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
)

// A Job is a message, of type "job", that tells its handler what to do. The
// handler does so in the order of the fields.
type Job struct {
	Name string `json:"name,omitempty"`
	N    int    `json:"n,omitempty"`

	Deaf  bool          `json:"deaf,omitempty"`  // carry on when the context ends
	Hold  int           `json:"hold,omitempty"`  // keep this many MiB for the life of the process
	Sleep time.Duration `json:"sleep,omitempty"` // take this long
	Await string        `json:"await,omitempty"` // wait for Site.Release of this gate
	// AwaitEach is Await with a gate for each attempt: this name, and then its number.
	AwaitEach string `json:"await_each,omitempty"`
	Crash     Crash  `json:"crash,omitempty"`

	Fail      int     `json:"fail,omitempty"`      // fail this many attempts
	FailRate  float64 `json:"fail_rate,omitempty"` // fail this share of attempts
	Permanent bool    `json:"permanent,omitempty"` // fail for good
}

// MessageType implements messenger.Message.
func (Job) MessageType() string { return "job" }

// A Crash is a way for a handler to end without returning.
type Crash string

// All but Panic end the process. Allocate needs a pool with memory_max.
const (
	Panic          Crash = "panic"
	PanicElsewhere Crash = "panic elsewhere"
	Exit           Crash = "exit" // with status 3
	Quit           Crash = "quit" // with status 0
	Allocate       Crash = "allocate"
)

// A Trio is a message, of type "trio", with the handlers "first", "second" and
// "third". Each does its own job.
type Trio struct{ First, Second, Third Job }

// MessageType implements messenger.Message.
func (Trio) MessageType() string { return "trio" }

// Setup registers the handlers of [App].
func Setup(_ context.Context, a *app.App) (err error) {
	h := &handlers{dir: a.Config.Dir}
	if h.binary, err = os.Executable(); err != nil {
		return err
	}
	if h.journal, err = os.OpenFile(filepath.Join(h.dir, journalFile), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644); err != nil {
		return err
	}
	messenger.Handle(a.Bus, h.job)
	messenger.Handle(a.Bus, func(ctx context.Context, m Trio) error { return h.job(ctx, m.First) }, messenger.Named("first"))
	messenger.Handle(a.Bus, func(ctx context.Context, m Trio) error { return h.job(ctx, m.Second) }, messenger.Named("second"))
	messenger.Handle(a.Bus, func(ctx context.Context, m Trio) error { return h.job(ctx, m.Third) }, messenger.Named("third"))
	return h.handleTransfers(a)
}

type handlers struct {
	dir, binary string
	journal     *os.File
}

func (h *handlers) job(ctx context.Context, job Job) error {
	h.write(ctx, Started, job)
	err := h.perform(ctx, job)
	if err != nil {
		h.write(ctx, Failed, job)
	} else {
		h.write(ctx, Done, job)
	}
	return err
}

func (h *handlers) write(ctx context.Context, step Step, job Job) {
	e := messenger.EnvelopeFrom(ctx)
	entry := Entry{Step: step, Name: job.Name, N: job.N, ID: e.ID(), Attempt: e.Attempt(), PID: os.Getpid(), At: time.Now(), Binary: h.binary}
	if err := json.NewEncoder(h.journal).Encode(entry); err != nil {
		panic(err)
	}
}

func (h *handlers) perform(ctx context.Context, job Job) error {
	attempt := messenger.EnvelopeFrom(ctx).Attempt()
	if job.AwaitEach != "" {
		job.Await = job.AwaitEach + strconv.Itoa(attempt)
	}
	hold(job.Hold)
	if err := h.linger(ctx, job); err != nil {
		return err
	}
	crash(job.Crash)
	switch {
	case attempt <= job.Fail, rand.Float64() < job.FailRate:
		return fmt.Errorf("attempt %d failed as told", attempt)
	case job.Permanent:
		return messenger.Permanent(errors.New("failed for good as told"))
	}
	return nil
}

func (h *handlers) linger(ctx context.Context, job Job) error {
	interrupted := ctx.Done()
	for until := time.Now().Add(job.Sleep); time.Now().Before(until) || !h.open(job.Await); {
		pause := time.Until(until)
		if pause <= 0 {
			pause = 10 * time.Millisecond
		}
		select {
		case <-time.After(pause):
		case <-interrupted:
			h.write(ctx, Interrupted, job)
			if interrupted = nil; !job.Deaf {
				return context.Cause(ctx)
			}
		}
	}
	return nil
}

func gateFile(gate string) string { return gate + ".gate" }

// open is also true once the site has gone, so that no handler outlives its test.
func (h *handlers) open(gate string) bool {
	if gate == "" {
		return true
	}
	_, noGate := os.Stat(filepath.Join(h.dir, gateFile(gate)))
	_, noSite := os.Stat(h.dir)
	return noGate == nil || noSite != nil
}

// held keeps memory from the garbage collector.
var held = make(chan []byte, 1024)

func hold(mebibytes int) {
	for range mebibytes {
		held <- bytes.Repeat([]byte{1}, 1<<20)
	}
}

func crash(how Crash) {
	switch how {
	case Panic:
		panic("panicked as told")
	case PanicElsewhere:
		go panic("panicked as told")
		select {}
	case Quit:
		os.Exit(0)
	case Exit:
		os.Exit(3)
	case Allocate: // until held is full, which spares the machine if nobody steps in
		for range time.Tick(4 * time.Millisecond) {
			hold(1)
		}
	}
}
