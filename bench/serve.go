package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"runtime/pprof"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// serve is the child process of a contender written in Go.
func serve(ctx context.Context) error {
	chosen, err := choose(contenders, []string{os.Getenv(contenderVariable)})
	if err != nil {
		return err
	}
	q, err := chosen[0].open(ctx, os.Getenv(dsnVariable))
	if err != nil {
		return err
	}
	if path := os.Getenv(profileVariable); path != "" {
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	s := &session{queue: q, ended: make(chan error, 2)}
	go func() { s.ended <- s.answerAll(ctx) }()
	return <-s.ended
}

// A session is a child's state between requests.
type session struct {
	queue   queue
	ended   chan error // the input or the worker has ended, and the process with it
	handled atomic.Int64
	slept   atomic.Int64
	waiter  waiter
	referee referee

	mu        sync.Mutex
	latencies []time.Duration
}

func (s *session) answerAll(ctx context.Context) error {
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var last reply
	for {
		if err := replies.Encode(last); err != nil {
			return err
		}
		var r request
		err := requests.Decode(&r)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if last, err = s.answer(ctx, r); err != nil {
			return err
		}
	}
}

func (s *session) answer(ctx context.Context, r request) (reply, error) {
	switch {
	case r.Dispatch != nil:
		return reply{}, s.dispatch(ctx, *r.Dispatch)
	case r.Consume != nil:
		s.referee.finished = make([]atomic.Int64, r.Consume.Keys)
		go func() { s.ended <- s.queue.consume(ctx, r.Consume.Concurrency, s.handler(*r.Consume)) }()
		return reply{}, nil
	case r.Await != nil:
		return s.await(*r.Await), nil
	default:
		count, err := s.queue.pending(ctx)
		return reply{Count: count}, err
	}
}

func (s *session) dispatch(ctx context.Context, l load) error {
	text, step := randomText(l.Bytes-messageOverhead), max(l.Batch, 1)
	var taken atomic.Int64
	callers, ctx := errgroup.WithContext(ctx)
	for range l.Callers {
		callers.Go(func() error {
			for {
				first := int(taken.Add(int64(step))) - step
				if first >= l.Count {
					return nil
				}
				if err := s.call(ctx, l, text, first, min(step, l.Count-first)); err != nil {
					return err
				}
			}
		})
	}
	return callers.Wait()
}

// randomText keeps large bodies from being compressed to nothing.
func randomText(size int) string {
	text := make([]byte, size)
	for i := range text {
		text[i] = 'a' + rand.N[byte](26)
	}
	return string(text)
}

// call dispatches count messages, numbered from first, in one call.
func (s *session) call(ctx context.Context, l load, text string, first, count int) error {
	if l.Pause > 0 {
		time.Sleep(l.Pause/2 + rand.N(l.Pause))
	}
	batch, now := make([]message, count), time.Now().Add(l.Lead).UnixMicro()
	for i := range batch {
		batch[i] = message{Sent: now, Number: firstNumber + first + i, Text: text, Mode: l.Mode}
		if l.Keys > 0 {
			batch[i].Key = strconv.Itoa((first + i) % l.Keys)
		}
	}
	if l.Batch == 0 {
		return s.queue.dispatch(ctx, batch[0])
	}
	return s.queue.dispatchAll(ctx, batch)
}

func (s *session) handler(h handling) func(message) {
	return func(m message) {
		if h.Timed {
			waited := time.Since(time.UnixMicro(m.Sent))
			s.mu.Lock()
			s.latencies = append(s.latencies, waited)
			s.mu.Unlock()
		}
		if h.Keys > 0 {
			s.referee.watch(m)
		}
		if h.Sleep > 0 {
			s.sleep(h.Sleep)
		}
		s.handled.Add(1)
	}
}

func (s *session) sleep(d time.Duration) {
	began := time.Now()
	if err := s.waiter.wait(d); err != nil {
		s.ended <- err
	}
	s.slept.Add(int64(time.Since(began)))
}

func (s *session) await(count int) reply {
	for s.handled.Load() < int64(count) {
		time.Sleep(2 * time.Millisecond)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r := reply{
		Count: int(s.handled.Load()), Latencies: s.latencies,
		Slept: time.Duration(s.slept.Load()), Violations: int(s.referee.violations.Load()),
	}
	s.latencies = nil
	return r
}
