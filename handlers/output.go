package handlers

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/messenger/messenger"
)

const (
	maxLine = 4 << 10
	maxTail = 800 // with the words before it, this fits a stored error uncut
	// maxDrain is the most that a pipe can hold. A drain stops there, so that a
	// writer that never pauses cannot hold up a flush.
	maxDrain = 1 << 20
)

// An output logs one stream of a process, line by line, until its last writer closes it.
//
// It reads without blocking, so that flush can take exactly what has been
// written. Waiting for the end instead would wait for every background child.
type output struct {
	logger *slog.Logger
	stream string
	pipe   syscall.RawConn

	mu     sync.Mutex
	label  []slog.Attr
	buffer [16 << 10]byte
	line   []byte // so far, of at most maxLine+1 bytes
	tail   []byte // of at most maxTail+1 bytes
}

// labelOf names a message in the log.
func labelOf(e *messenger.Envelope) []slog.Attr {
	return []slog.Attr{slog.String("id", e.ID()), slog.String("type", e.MessageType())}
}

// newOutput also returns the end to write to, which the caller must close.
func newOutput(logger *slog.Logger, stream string, label []slog.Attr) (*output, *os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	pipe, _ := r.SyscallConn() // fails only for a nil file
	o := &output{logger: logger, stream: stream, pipe: pipe, label: label}
	go func() {
		defer r.Close()
		o.follow()
	}()
	return o, w, nil
}

func (o *output) follow() {
	var err error
	readable := func(fd uintptr) bool {
		err = o.drain(fd)
		return !errors.Is(err, syscall.EAGAIN)
	}
	for err == nil && o.pipe.Read(readable) == nil {
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.endLine()
}

// drain takes what is in the pipe. It returns EAGAIN once that is empty, and nil if there is more.
func (o *output) drain(fd uintptr) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for total := 0; total < maxDrain; {
		switch n, err := syscall.Read(int(fd), o.buffer[:]); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return err
		case n == 0:
			return io.EOF
		default:
			o.take(o.buffer[:n])
			total += n
		}
	}
	return nil
}

func (o *output) take(data []byte) {
	o.tail = append(o.tail, data...)
	o.tail = slices.Delete(o.tail, 0, max(0, len(o.tail)-maxTail-1))
	for part := range bytes.Lines(data) {
		part, complete := bytes.CutSuffix(part, []byte("\n"))
		o.line = append(o.line, part[:min(len(part), maxLine+1-len(o.line))]...)
		if complete {
			o.endLine()
		}
	}
}

func (o *output) endLine() {
	line := strings.TrimSuffix(string(o.line), "\r")
	if len(o.line) > maxLine {
		line = string(o.line[:maxLine]) + "..."
	}
	o.line = o.line[:0]
	if line != "" {
		attrs := append(slices.Clip(o.label), slog.String("line", strings.ToValidUTF8(line, "\uFFFD")))
		o.logger.LogAttrs(context.Background(), slog.LevelInfo, o.stream, attrs...)
	}
}

// relabel names the message that later lines belong to.
func (o *output) relabel(label []slog.Attr) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.label = label
}

// flush logs what has been written so far, and returns the end of what came since the last flush.
func (o *output) flush() string {
	_ = o.pipe.Control(func(fd uintptr) { _ = o.drain(fd) }) // a closed pipe has been drained
	o.mu.Lock()
	defer o.mu.Unlock()
	o.endLine()
	tail := string(o.tail)
	if len(tail) > maxTail {
		tail = "..." + tail[1:]
	}
	o.tail = o.tail[:0]
	return strings.TrimSpace(strings.ToValidUTF8(tail, "\uFFFD"))
}
