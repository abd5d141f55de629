//go:build linux

// Campaign runs supervisors, workers and producers through random faults, and
// checks what they did against the promises in docs/guarantees.md.
//
//	go run ./tests/campaign -database postgres -seed 1 -messages 1000000 -faults 500
//
// The seed decides the messages, and the faults with their order and lengths.
// What each fault hits is up to the scheduler.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/messenger/messenger/cli"
)

func main() {
	playRole()
	o := options{}
	flag.StringVar(&o.database, "database", postgres, "postgres or sqlite")
	flag.Uint64Var(&o.seed, "seed", 1, "decides the messages and the faults")
	flag.IntVar(&o.messages, "messages", 50_000, "how many to get accepted, at least")
	flag.IntVar(&o.faults, "faults", 50, "how many to inject")
	flag.DurationVar(&o.lease, "lease", defaultLease, "the workers' lease, and so the length of faults")
	flag.Func("only", "inject only these `kinds` of fault, with commas between", func(list string) error {
		o.only = strings.Split(list, ",")
		return nil
	})
	flag.Parse()
	if err := runAndPrint(o); err != nil {
		fmt.Fprintln(os.Stderr, "campaign:", err)
		os.Exit(1)
	}
}

// playRole makes this program the application or a producer, if it was started under that name.
func playRole() {
	switch filepath.Base(os.Args[0]) {
	case appRole:
		cli.Main(setUpHandlers)
	case producerRole:
		if err := produce(); err != nil {
			fmt.Fprintln(os.Stderr, "producer:", err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

func runAndPrint(o options) (err error) {
	if o.program, err = os.Executable(); err != nil {
		return err
	}
	if o.dir, err = os.MkdirTemp("", "messenger-campaign-"); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	began := time.Now()
	report, err := run(ctx, o)
	if report != nil {
		fmt.Printf("%s, seed %d, lease %s, %s\n%s", o.database, o.seed, o.lease, time.Since(began).Round(time.Second), report)
		if len(report.Breaches) > 0 {
			err = errors.Join(err, errors.New("promises were broken"))
		}
	}
	if err != nil {
		return fmt.Errorf("%w\nthe journal and the log are in %s", err, o.dir)
	}
	return os.RemoveAll(o.dir)
}
