package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/lmittmann/tint"
	"golang.org/x/term"

	"github.com/messenger/messenger"
)

// newLogger logs from the usual level up. -v logs from Debug, which has how each
// message ended, and -vv also when it was received.
func newLogger(w io.Writer, usual slog.Level, verbosity int) *slog.Logger {
	out := &logOutput{w: w, journal: isJournal(w)}
	options := &tint.Options{
		Level:       usual,
		TimeFormat:  "2006-01-02 15:04:05.000",
		NoColor:     !isTerminal(w) || os.Getenv("NO_COLOR") != "",
		ReplaceAttr: out.replaceAttr,
	}
	if verbosity > 0 {
		options.Level = slog.LevelDebug
	}
	return slog.New(&logHandler{Handler: tint.NewTextHandler(out, options), out: out, showReceived: verbosity > 1})
}

// logHandler tells its output what tint's text does not: each record's level and stack.
type logHandler struct {
	slog.Handler
	out          *logOutput
	showReceived bool
}

func (h *logHandler) Handle(ctx context.Context, record slog.Record) error {
	if record.Message == string(messenger.MessageReceived) && record.Level == slog.LevelDebug && !h.showReceived {
		return nil
	}
	h.out.mu.Lock()
	defer h.out.mu.Unlock()
	h.out.level, h.out.stack = record.Level, ""
	record.Attrs(func(attr slog.Attr) bool {
		if attr.Key == stackKey {
			h.out.stack = attr.Value.String()
		}
		return true
	})
	return h.Handler.Handle(ctx, record)
}

func (h *logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &logHandler{h.Handler.WithAttrs(attrs), h.out, h.showReceived}
}

func (h *logHandler) WithGroup(name string) slog.Handler {
	return &logHandler{h.Handler.WithGroup(name), h.out, h.showReceived}
}

// stackKey names the attribute that is shown below its record, indented.
const stackKey = "stack"

type logOutput struct {
	w       io.Writer
	journal bool

	mu    sync.Mutex // held while a record is written
	level slog.Level
	stack string
}

func (o *logOutput) replaceAttr(groups []string, attr slog.Attr) slog.Attr {
	switch {
	case attr.Key == stackKey, o.journal && len(groups) == 0 && (attr.Key == slog.TimeKey || attr.Key == slog.LevelKey):
		return slog.Attr{}
	case attr.Key == slog.MessageKey:
		return slog.String(attr.Key, printable(attr.Value.String()))
	case attr.Value.Kind() == slog.KindString, attr.Value.Kind() == slog.KindAny:
		// tint quotes other control characters, but lets colours through.
		if text := attr.Value.String(); strings.Contains(text, "\x1b") {
			return slog.String(attr.Key, printable(text))
		}
	}
	return attr
}

// Write takes one record, and passes it on in one piece, as workers share stderr.
func (o *logOutput) Write(line []byte) (int, error) {
	var prefix string
	if o.journal {
		prefix = priorityPrefix(o.level)
	}
	text := append([]byte(prefix), line...)
	for frame := range strings.Lines(o.stack) {
		text = fmt.Appendf(text, "%s    %s\n", prefix, printable(strings.ReplaceAll(strings.TrimSuffix(frame, "\n"), "\t", "    ")))
	}
	_, err := o.w.Write(text)
	return len(line), err
}

// priorityPrefix is how journald learns a line's level, as in sd-daemon(3).
func priorityPrefix(level slog.Level) string {
	switch {
	case level >= slog.LevelError:
		return "<3>"
	case level >= slog.LevelWarn:
		return "<4>"
	case level >= slog.LevelInfo:
		return "<6>"
	}
	return "<7>"
}

// isJournal compares w with $JOURNAL_STREAM, which stays set when output is redirected.
func isJournal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	var stat syscall.Stat_t
	return syscall.Fstat(int(file.Fd()), &stat) == nil && os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}

// isTerminal takes stdin, stdout or stderr.
func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
