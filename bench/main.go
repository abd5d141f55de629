// Bench measures messenger beside other SQL queues and prints a Markdown table.
// It runs on Linux, from this directory:
//
//	go run . [flags] [workload...]
//
// All contenders share one throwaway PostgreSQL server with its default,
// durable settings; SQLite runs with WAL and synchronous=FULL. Each run gets a
// new database and its own processes, and starts after a checkpoint. It counts
// only if the contender's table shows that every message was stored, or done.
// Peers are tuned for throughput; for latency, all poll at their default intervals.
//
// Some workloads measure only messenger, against a fixed bound or its own plain
// rate. The long ones run when named, or with -long. To see where the time goes:
//
//	go run . -rounds 1 -contenders messenger -profiles /tmp drain
//	go tool pprof -top /tmp/drain-messenger-1.prof
//
// Processes are numbered as they start: in a drain 0 is the producer and 1 the worker.
//
// To add a contender, implement [queue] and list it in [contenders].
// To add a workload, script it with a [trial] and list it in [workloads].
// An [installation] runs the real binary.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/messenger/messenger/internal/testenv"
)

var contenders = []contender{
	messengerContender, riverContender, graphile(smallLocalQueue), graphile(largeLocalQueue), goqiteContender,
	bareContender, bareListener, bareClient,
}

// A plan is what the command line asks for.
type plan struct {
	workloads  []workload
	contenders []contender
	rounds     int
	scale      float64
	timeout    time.Duration
	profiles   string
	scratch    string // a directory that is removed at the end
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	run := benchmark
	if os.Getenv(contenderVariable) != "" {
		run = serve
	}
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func benchmark(ctx context.Context) error {
	p, err := parsePlan()
	if err != nil {
		return err
	}
	if err := p.prepareContenders(); err != nil {
		return err
	}
	if p.scratch, err = os.MkdirTemp("", "messenger-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(p.scratch)
	server, err := testenv.StartPostgres(testenv.PostgresOptions{Durable: true})
	if err != nil {
		return err
	}
	defer server.Close()
	machine, err := describeMachine(ctx, server)
	if err != nil {
		return err
	}
	rows, err := p.measure(ctx, server)
	fmt.Print(table(p.contenders, rows))
	fmt.Printf("\nMedians, with half the range in per cent. Rounds: %d. Scale: %g.\n%s\n", p.rounds, p.scale, machine)
	return err
}

func parsePlan() (p plan, err error) {
	flag.IntVar(&p.rounds, "rounds", 3, "runs of each workload by each contender")
	flag.Float64Var(&p.scale, "scale", 1, "factor on every number of messages, and on the time of those workloads that run for a time")
	flag.DurationVar(&p.timeout, "timeout", 15*time.Minute, "time allowed for one run")
	flag.StringVar(&p.profiles, "profiles", "", "`directory` for a CPU profile of each Go process")
	long := flag.Bool("long", false, "run the long workloads too")
	chosen := flag.String("contenders", "", "comma-separated `names` out of "+names(contenders)+" (default all)")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "Usage: go run . [flags] [workload...]\n\nWorkloads: %s\n\nLong workloads: %s\n\n",
			names(workloadsThatAre(false)), names(workloadsThatAre(true)))
		flag.PrintDefaults()
	}
	flag.Parse()
	if p.rounds < 1 || p.scale <= 0 {
		return p, errors.New("-rounds and -scale must be above zero")
	}
	if p.workloads, err = choose(workloads, flag.Args()); err != nil {
		return p, err
	}
	if flag.NArg() == 0 && !*long {
		p.workloads = workloadsThatAre(false)
	}
	p.contenders, err = choose(contenders, strings.Fields(strings.ReplaceAll(*chosen, ",", " ")))
	p.contenders = slices.DeleteFunc(p.contenders, func(c contender) bool { return !slices.ContainsFunc(p.workloads, c.canRun) })
	if err == nil && len(p.contenders) == 0 {
		err = errors.New("none of these contenders can run these workloads: leave out -contenders")
	}
	return p, err
}

func workloadsThatAre(long bool) []workload {
	return slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return w.long != long })
}

// choose returns the wanted items, or all if none is named.
func choose[T fmt.Stringer](all []T, wanted []string) ([]T, error) {
	for _, name := range wanted {
		if !slices.ContainsFunc(all, func(item T) bool { return item.String() == name }) {
			return nil, fmt.Errorf("%q is unknown: choose from %s", name, names(all))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool {
		return len(wanted) > 0 && !slices.Contains(wanted, item.String())
	}), nil
}

func names[T fmt.Stringer](all []T) string {
	var list []string
	for _, item := range all {
		list = append(list, item.String())
	}
	return strings.Join(list, ", ")
}

func (p plan) prepareContenders() error {
	for _, c := range p.contenders {
		if c.prepare == nil {
			continue
		}
		if err := c.prepare(); err != nil {
			return fmt.Errorf("%s: %w", c, err)
		}
	}
	return nil
}

// measure goes on after a failed run, so that one contender's fault does not cost the whole table.
func (p plan) measure(ctx context.Context, server *testenv.Postgres) (rows []row, failures error) {
	for _, w := range p.workloads {
		figures := newRows(w)
		rows = append(rows, figures...)
		entrants := slices.DeleteFunc(slices.Clone(p.contenders), func(c contender) bool { return !c.canRun(w) })
		for round := range p.rounds {
			for turn := range entrants {
				c := entrants[(round+turn)%len(entrants)] // each round has another go first
				values, err := p.runTrial(ctx, server, w, c)
				if ctx.Err() != nil {
					return rows, errors.New("interrupted")
				}
				if err != nil {
					failures = errors.Join(failures, fmt.Errorf("%s, %s: %w", w, c, err))
				}
				fmt.Fprintf(os.Stderr, "%s, round %d, %s: %s\n", w, round+1, c, record(figures, c, values, err))
			}
		}
	}
	return rows, failures
}
