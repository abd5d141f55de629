package handlers

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/messenger/messenger"
)

var errPipeClosed = errors.New("the pipe handler is closed")

// Pipe keeps a command running, so that it pays for its start once. The command
// reads a line of JSON for each message from stdin:
//
//	{"id":"7","type":"image.resize","attempt":1,"key":"","headers":{},"body":{"width":80}}
//
// and answers with a line on descriptor 3:
//
//	{"id":"7","status":"done"}
//
// The other statuses are retry, fail and postpone, with an optional error and
// delay. Each subprocess has one message at a time.
type Pipe struct {
	command Command
	slots   chan struct{} // one for each busy subprocess; nil with no cap

	closing context.Context // ends at Close
	close   context.CancelFunc
	living  sync.WaitGroup

	mu   sync.Mutex
	idle []*subprocess
}

// NewPipe returns a handler that starts subprocesses as they are needed: at most
// processes of them or, if that is zero, one for each concurrent call.
// The caller must Close it.
func NewPipe(command Command, processes int) *Pipe {
	p := &Pipe{command: command}
	p.closing, p.close = context.WithCancel(context.Background())
	if processes > 0 {
		p.slots = make(chan struct{}, processes)
	}
	return p
}

// Check reports why the command cannot be run, without running it.
func (p *Pipe) Check() error { return p.command.check() }

// Handle is a [messenger.HandlerFunc]. A subprocess that dies, breaks the
// protocol or outlasts ctx is ended, with all that it started, before Handle returns.
func (p *Pipe) Handle(ctx context.Context, e *messenger.Envelope) error {
	request, err := newRequest(e)
	if err != nil {
		return messenger.Permanent(err)
	}
	if p.slots != nil {
		select {
		case p.slots <- struct{}{}:
			defer func() { <-p.slots }()
		case <-ctx.Done():
			return fmt.Errorf("all %d subprocesses stayed busy: %w", cap(p.slots), ctx.Err())
		}
	}
	for {
		s, err := p.take(request)
		if err != nil {
			return err
		}
		answer, err := s.ask(ctx, request)
		if errors.Is(err, errUnread) {
			continue
		}
		if err != nil {
			return err
		}
		p.put(s)
		return answer.result(s.name)
	}
}

// take prefers the subprocess that was used last, whose caches are warm.
func (p *Pipe) take(first request) (*subprocess, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closing.Err() != nil {
		return nil, errPipeClosed
	}
	if last := len(p.idle) - 1; last >= 0 {
		s := p.idle[last]
		p.idle = p.idle[:last]
		return s, nil
	}
	s, err := startSubprocess(p.command, first.label)
	if err == nil {
		p.living.Go(func() { s.attend(p.closing) })
	}
	return s, err
}

func (p *Pipe) put(s *subprocess) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, s)
}

// Close closes the stdin of each subprocess, kills those that do not exit, and
// returns when all are gone.
func (p *Pipe) Close() error {
	p.mu.Lock()
	p.close()
	p.mu.Unlock()
	p.living.Wait()
	return nil
}
