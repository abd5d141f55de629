//go:build linux

package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	journalPipe = "journal.pipe"
	journalFile = "journal.jsonl"
	logFile     = "log.txt"
)

// A recorder writes the journal and the log for all processes. They reach it
// through pipes, which keep what a killed writer wrote, and know no file size limit.
type recorder struct {
	journal, log *os.File
	copied       chan error
}

func startRecorder(dir string) (*recorder, error) {
	r := &recorder{copied: make(chan error, 2)}
	var journalErr, logErr error
	r.journal, journalErr = r.pipeTo(filepath.Join(dir, journalPipe), filepath.Join(dir, journalFile))
	r.log, logErr = r.pipeTo(filepath.Join(dir, "log.pipe"), filepath.Join(dir, logFile))
	return r, errors.Join(journalErr, logErr)
}

func (r *recorder) pipeTo(pipe, path string) (*os.File, error) {
	if err := unix.Mkfifo(pipe, 0o600); err != nil {
		return nil, err
	}
	from, err := os.OpenFile(pipe, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	writer, err := os.OpenFile(pipe, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	const room = 1 << 20
	_, _ = unix.FcntlInt(writer.Fd(), unix.F_SETPIPE_SZ, room) // a smaller one only makes writers wait
	to, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	go func() {
		_, err := io.CopyBuffer(unhurried{to}, struct{ io.Reader }{from}, make([]byte, room))
		r.copied <- errors.Join(err, from.Close(), to.Close())
	}()
	return writer, nil
}

// unhurried lets lines gather, where waking for each would cost more than the handlers do.
type unhurried struct{ file *os.File }

func (u unhurried) Write(lines []byte) (int, error) {
	defer time.Sleep(2 * time.Millisecond)
	return u.file.Write(lines)
}

// close waits until every other writer has gone.
func (r *recorder) close() error {
	return errors.Join(r.journal.Close(), r.log.Close(), <-r.copied, <-r.copied)
}
