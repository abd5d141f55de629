package handlers

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Command is the program behind an [Exec] or a [Pipe]. No shell is involved.
type Command struct {
	// Args is the program and its arguments. A program with a slash in its name
	// is found from Dir, and any other on the PATH, which Env may set.
	Args []string
	// Env holds NAME=VALUE pairs that are added to this process's environment.
	Env []string
	// Dir is where the program runs. It defaults to the working directory.
	Dir string
	// Logger takes each line of output, at Info. It defaults to [slog.Default].
	Logger *slog.Logger
}

// name stands for the command in errors. The arguments may be secrets.
func (c Command) name() string { return c.Args[0] }

func (c Command) logger() *slog.Logger { return cmp.Or(c.Logger, slog.Default()) }

// check reports why the command cannot be started, without starting it.
func (c Command) check() error {
	path, err := c.locate()
	if err != nil {
		return err
	}
	if err := c.checkScript(path); err != nil {
		return c.cannotRun(err)
	}
	return nil
}

func (c Command) cannotRun(cause error) error {
	return fmt.Errorf("cannot run %s: %w", c.name(), cause)
}

// locate returns the absolute path of the program.
func (c Command) locate() (string, error) {
	if len(c.Args) == 0 || c.Args[0] == "" {
		return "", errors.New("the command is empty: name a program")
	}
	dir := c.fromDir(".")
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", c.cannotRun(fmt.Errorf("there is no folder %s to run it in: create it, or correct dir", dir))
	}
	path, err := c.find(c.name())
	if err == nil {
		return path, nil
	}
	if program, _, spaced := strings.Cut(c.name(), " "); spaced {
		if _, err := c.find(program); err == nil { // the rest are arguments, so they stay out of the error
			return "", fmt.Errorf("cannot run %s: its arguments are part of its name: put a comma after each word of the list", program)
		}
	}
	return "", c.cannotRun(err)
}

func (c Command) find(name string) (string, error) {
	if strings.Contains(name, "/") {
		return c.findFile(name)
	}
	return c.findOnPath(name)
}

func (c Command) fromDir(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	path = filepath.Join(c.Dir, path)
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

func (c Command) findFile(name string) (string, error) {
	path := c.fromDir(name)
	switch _, err := exec.LookPath(path); {
	case err == nil:
		return path, nil
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("there is no file %s: correct the command or its dir", path)
	case errors.Is(err, fs.ErrPermission):
		return "", fmt.Errorf("this user may not execute %s: allow it with chmod +x", path)
	default:
		return "", fmt.Errorf("%s is not a program: %w", path, errors.Unwrap(err))
	}
}

// findOnPath searches the command's own PATH, where [exec.LookPath] would search ours.
func (c Command) findOnPath(name string) (string, error) {
	search := os.Getenv("PATH")
	for _, pair := range c.Env {
		if value, ok := strings.CutPrefix(pair, "PATH="); ok {
			search = value
		}
	}
	for _, dir := range filepath.SplitList(search) {
		if path, err := c.findFile(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	if _, err := os.Stat(c.fromDir(name)); err == nil {
		return "", fmt.Errorf("it is not on the PATH: for the file in %s, write ./%s", c.fromDir("."), name)
	}
	return "", fmt.Errorf("it is not on the PATH (%s): install it, or give its full path", search)
}

// checkScript finds the faults of a #! line, which the system reports as a
// missing file or a bad format.
func (c Command) checkScript(path string) error {
	head := headOf(path)
	if head == nil || slices.Contains(head, 0) {
		return nil // a binary, which need not be readable
	}
	line, _, _ := bytes.Cut(head, []byte("\n"))
	rest, isScript := strings.CutPrefix(string(line), "#!")
	words := strings.Fields(rest)
	switch {
	case strings.HasPrefix(rest, "\uFEFF#!"):
		return errors.New("it starts with a byte-order mark: save it as UTF-8 without one")
	case !isScript || len(words) == 0:
		return errors.New("its first line names no interpreter: add one such as #!/bin/sh")
	case strings.HasSuffix(rest, "\r"):
		return errors.New("it has Windows line endings: save it with Unix ones")
	}
	if _, err := c.findFile(words[0]); err != nil {
		return fmt.Errorf("its interpreter %s cannot be run: install it, or correct the #! line", words[0])
	}
	return nil
}

// headOf returns as much of a file as the system reads for a #! line, or nil.
func headOf(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	head := make([]byte, 256)
	n, _ := file.Read(head) // an empty head is reported as a missing #! line
	return head[:n]
}
