package handlers

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/messenger/messenger"
)

// exitPermanent is EX_DATAERR of sysexits.h: the input was wrong.
const exitPermanent = 65

// Exec runs a command once for each message, with the body on stdin and the
// rest in MESSENGER_* variables. Exit 0 is done, 65 is a permanent failure, and
// anything else is retried. The end of stderr becomes the error.
type Exec struct {
	command Command
}

// NewExec returns a handler that runs the command.
func NewExec(command Command) *Exec { return &Exec{command: command} }

// Check reports why the command cannot be run, without running it.
func (x *Exec) Check() error { return x.command.check() }

// Handle is a [messenger.HandlerFunc]. If ctx ends, it ends the command and all
// that the command started before it returns.
func (x *Exec) Handle(ctx context.Context, e *messenger.Envelope) error {
	body, err := e.Body()
	if err != nil {
		return messenger.Permanent(err)
	}
	env, err := environmentOf(e)
	if err != nil {
		return messenger.Permanent(err)
	}
	stdin, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	defer feed.Close()
	p, err := x.command.start(launch{env: env, stdin: stdin, label: labelOf(e)})
	stdin.Close()
	if err != nil {
		return err
	}
	go func() {
		defer feed.Close()
		_, _ = feed.Write(body) // the command need not read it
	}()

	select {
	case <-p.exited:
		return resultOf(p)
	case <-ctx.Done():
		p.end()
		return withDetail(fmt.Errorf("%s was stopped (%w)", p.name, ctx.Err()), p.flush())
	}
}

func environmentOf(e *messenger.Envelope) ([]string, error) {
	headers, err := headersOf(e)
	if err != nil {
		return nil, err
	}
	// Escaping for HTML could push the headers past the system's limit on one variable.
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(headers); err != nil {
		return nil, err
	}
	transport := ""
	if e.Received != nil {
		transport = e.Received.Transport.Name
	}
	env := []string{
		"MESSENGER_ID=" + e.ID(),
		"MESSENGER_TYPE=" + e.MessageType(),
		"MESSENGER_TRANSPORT=" + transport,
		"MESSENGER_KEY=" + e.Key(),
		"MESSENGER_HEADERS=" + strings.TrimSpace(encoded.String()),
		"MESSENGER_ATTEMPT=" + strconv.Itoa(e.Attempt()),
	}
	for name, value := range traceOf(e) {
		env = append(env, strings.ToUpper(name)+"="+value)
	}
	return env, nil
}

func resultOf(p *process) error {
	stderr := p.flush()
	if p.state.ExitCode() == 0 {
		return nil
	}
	err := withDetail(fmt.Errorf("%s %s", p.name, p.ending()), stderr)
	if p.state.ExitCode() == exitPermanent {
		return messenger.Permanent(err)
	}
	return err
}
