package handlers

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"
)

// exitGrace is how long a subprocess gets to exit by itself, once its stdin or
// its descriptor 3 is closed.
const exitGrace = 2 * time.Second

// errUnread says that a subprocess left between messages, so another may have this one at no cost.
var errUnread = errors.New("the subprocess ended before it read the message")

// A subprocess is one member of a [Pipe]. One caller at a time may ask it.
type subprocess struct {
	*process
	requests *os.File
	// stdin is the subprocess's own end of requests. What is left in it after
	// a death shows whether the message was read.
	stdin   *os.File
	answers *os.File
	lines   *bufio.Scanner // of answers

	kill   func()
	killed <-chan struct{}
	gone   chan struct{} // closed when its whole tree has ended
	unread int64         // bytes of stdin; set once gone is closed

	asking  sync.Mutex // keeps answers open while an answer may be in it
	veteran bool       // it has answered before
}

func startSubprocess(command Command, label []slog.Attr) (*subprocess, error) {
	stdin, requests, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s := &subprocess{stdin: stdin, requests: requests, gone: make(chan struct{})}
	var descriptor3 *os.File
	if s.answers, descriptor3, err = os.Pipe(); err == nil {
		defer descriptor3.Close()
		s.process, err = command.start(launch{stdin: stdin, extra: []*os.File{descriptor3}, label: label})
	}
	if err != nil {
		s.closeFiles()
		return nil, err
	}
	s.lines = bufio.NewScanner(s.answers)
	s.lines.Buffer(nil, maxAnswer)
	killing, kill := context.WithCancel(context.Background())
	s.killed, s.kill = killing.Done(), kill
	return s, nil
}

func (s *subprocess) closeFiles() {
	s.stdin.Close()
	s.requests.Close()
	s.answers.Close()
}

// attend waits for the subprocess to exit, be killed or be closed, and leaves nothing of it behind.
func (s *subprocess) attend(closing context.Context) {
	select {
	case <-s.exited:
	case <-s.killed:
	case <-closing.Done():
		s.requests.Close()
		s.exitsWithin(exitGrace)
	}
	s.end()
	s.requests.Close()
	s.unread, _ = io.Copy(io.Discard, s.stdin)
	// A descendant that we could not end may hold descriptor 3 open for ever.
	_ = s.answers.SetReadDeadline(time.Now().Add(exitGrace))
	close(s.gone)

	s.asking.Lock()
	defer s.asking.Unlock()
	s.flush()
	s.closeFiles()
}

// ask has the subprocess handle one message. After an error the subprocess is gone.
func (s *subprocess) ask(ctx context.Context, r request) (answer, error) {
	s.asking.Lock()
	defer s.asking.Unlock()
	s.relabel(r.label)
	defer s.relabel(nil)

	spare := context.AfterFunc(ctx, s.kill)
	written, _ := s.requests.Write(r.line) // it fails only once the subprocess has ended, which the read reports
	a, err := s.readAnswer(r.id)
	if !spare() {
		// An answer may be a reply to our SIGTERM, and so says nothing of the work.
		err = fmt.Errorf("was stopped before it answered on descriptor 3 (%w)", ctx.Err())
	}
	if err == nil {
		s.veteran = true
		a.stderr = s.flush()
		return a, nil
	}

	s.kill()
	<-s.gone
	if s.veteran && s.unread >= int64(written) && ctx.Err() == nil {
		return answer{}, errUnread
	}
	return answer{}, withDetail(fmt.Errorf("%s %w", s.name, err), s.flush())
}

func (s *subprocess) relabel(label []slog.Attr) {
	s.stdout.relabel(label)
	s.stderr.relabel(label)
}

// readAnswer's error continues a sentence that starts with the command's name.
func (s *subprocess) readAnswer(id string) (answer, error) {
	for s.lines.Scan() {
		if line := bytes.TrimSpace(s.lines.Bytes()); len(line) > 0 {
			return parseAnswer(line, id)
		}
	}
	switch {
	case errors.Is(s.lines.Err(), bufio.ErrTooLong):
		return answer{}, errors.New("gave an answer over the limit of 1 MiB")
	case s.exitsWithin(exitGrace):
		return answer{}, errors.New(s.ending() + " before it answered")
	default:
		return answer{}, errors.New("closed descriptor 3, which must stay open for its answers")
	}
}
