package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/transport"
)

type dispatchFlags struct {
	request        ops.DispatchRequest
	latest, unique bool
	headers        []string
	file           string
}

func dispatchCommand(e *env) *cobra.Command {
	var f dispatchFlags
	cmd := &cobra.Command{
		Use:   "dispatch TYPE [JSON]",
		Short: "Send a message, or a file of them",
		Long:  "Send a message to the transports that its type is routed to, and print its id.\nThe body defaults to {}; - reads it from stdin.",
		Example: `  worker dispatch coffee.order '{"size":"large"}' --delay 5s
  worker dispatch user.sync '{"id":42}' --key user-42 --latest
  echo '{"type":"coffee.order","body":{"size":"small"},"delay":"1m"}' | worker dispatch --file -`,
		Args: f.checkUsage,
		RunE: e.withApp(create, func(ctx context.Context, a *app.App, args []string) error {
			// Dying rolls back, and a context could not end the wait for stdin.
			signal.Reset(os.Interrupt, syscall.SIGTERM)
			if f.file != "" {
				return e.dispatchFile(ctx, a, f.file)
			}
			return e.dispatchOne(ctx, a, &f, args)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.request.Delay, "delay", "", "wait this `DURATION` before it is due, such as 30s")
	flags.StringVar(&f.request.At, "at", "", "the `TIME` when it is due, such as 2030-01-31T09:00:00Z")
	flags.StringVar(&f.request.TTL, "ttl", "", "let it expire if it has not started within this `DURATION`")
	flags.StringVar(&f.request.Transport, "transport", "", "send it to the transport `NAME`, whatever its route")
	flags.StringVar(&f.request.Key, "key", "", "run the messages with this `KEY` one at a time, in order")
	flags.BoolVar(&f.latest, "latest", false, "replace those of its type and key that are not running")
	flags.BoolVar(&f.unique, "unique", false, "drop it if one of its type and key is waiting or running")
	flags.StringArrayVar(&f.headers, "header", nil, "add a header, as `NAME=VALUE`; may be repeated")
	flags.StringVar(&f.file, "file", "", "send all or none of the JSON Lines in `FILE`; - is stdin")
	return cmd
}

func (f *dispatchFlags) checkUsage(cmd *cobra.Command, args []string) error {
	for _, name := range []string{"delay", "at", "ttl", "transport", "key", "latest", "unique", "header", "file"} {
		switch flag := cmd.Flag(name); {
		case flag.Changed && flag.Value.String() == "": // an unset shell variable must not drop a key or a delay
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		case flag.Changed && f.file != "" && name != "file":
			return fmt.Errorf("--%s does not apply to --file; put it in each line, as a field", name)
		}
	}
	switch {
	case f.file != "" && len(args) > 0:
		return errors.New("--file takes the types and bodies from the file; leave out the arguments")
	case f.file != "":
		return nil
	case f.latest && f.unique:
		return errors.New("--latest replaces the older message and --unique keeps it; give only one")
	case len(args) > 0 && strings.HasPrefix(strings.TrimSpace(args[0]), "{"): // a catch-all route would take it for a type
		return errors.New("the type is missing; give it before the JSON, as in `worker dispatch coffee.order '{}'`")
	}
	return argCount(1, 2)(cmd, args)
}

func (e *env) dispatchOne(ctx context.Context, a *app.App, f *dispatchFlags, args []string) error {
	request, err := f.toRequest(args, e.stdin)
	if err != nil {
		return err
	}
	envelope, err := request.Envelope(a.Bus)
	if err != nil {
		return err
	}
	if envelope, err = a.Bus.Dispatch(ctx, envelope); err != nil {
		return err
	}
	receipts := dispatchReceipts{ids: e.stdout}
	receipts.add(envelope)
	if receipts.duplicates > 0 {
		e.notef("dropped as a duplicate: a message of type %s with the key %q is already waiting or running", request.Type, request.Key)
	}
	e.noteUnconsumed(ctx, a, receipts.transports)
	return nil
}

func (f *dispatchFlags) toRequest(args []string, stdin io.Reader) (r ops.DispatchRequest, err error) {
	r = f.request
	r.Type, r.Headers = args[0], map[string]string{}
	for _, header := range f.headers {
		name, value, ok := strings.Cut(header, "=")
		if !ok || name == "" {
			return r, errors.New("a --header needs a name and a value; write it as in --header tenant=42")
		}
		if _, taken := r.Headers[name]; taken {
			return r, ops.Repeated("header", name)
		}
		r.Headers[name] = value
	}
	if f.latest {
		r.KeyMode = transport.Latest
	} else if f.unique {
		r.KeyMode = transport.Unique
	}
	if len(args) > 1 {
		r.Body, err = readBody(args[1], stdin)
	}
	return r, err
}

func readBody(argument string, stdin io.Reader) (json.RawMessage, error) {
	source := io.Reader(strings.NewReader(argument))
	if argument == "-" {
		source = stdin
	}
	body, err := io.ReadAll(io.LimitReader(ops.AsText(source), transport.MaxBody+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the body: %w; give it as JSON in UTF-8", err)
	}
	if len(body) > transport.MaxBody {
		return nil, ops.ErrRequestTooLarge
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return nil, errors.New("the body is empty; give JSON, or leave it out for {}")
	}
	if err := json.Unmarshal(body, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf(`the body is not valid JSON (%w); in a shell, quote it as in '{"size":"large"}'`, err)
	}
	return body, nil
}

// dispatchReceipts prints the id of each copy that was stored, and sums them up.
type dispatchReceipts struct {
	ids        io.Writer
	stored     int
	duplicates int
	transports []string
}

func (r *dispatchReceipts) add(envelope *messenger.Envelope) {
	for _, sent := range envelope.Sent {
		if sent.Duplicate {
			r.duplicates++
			continue
		}
		r.stored++
		_, _ = fmt.Fprintln(r.ids, sent.ID)
		if !slices.Contains(r.transports, sent.Transport) {
			r.transports = append(r.transports, sent.Transport)
		}
	}
}

// noteUnconsumed is only a hint, so an error goes unreported.
func (e *env) noteUnconsumed(ctx context.Context, a *app.App, transports []string) {
	unconsumed, _ := ops.New(a.Bus, a.Store).WithoutWorkers(ctx, transports)
	for _, name := range unconsumed {
		if a.Config.IsFailureTransport(name) {
			e.notef("%q is a failure transport, so what is sent there is a dead letter; run it with `worker failed retry ID --to TRANSPORT`", name)
		} else {
			e.notef("no worker consumes %q right now; start one with `worker supervise` or `worker consume %s`", name, name)
		}
	}
}
