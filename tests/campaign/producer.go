//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/tests/campaign/journal"
)

const (
	// batchesAtOnce is how many a producer has under way.
	batchesAtOnce = 4
	// failurePause keeps a producer from spending batches on a database that is away.
	failurePause = 200 * time.Millisecond
)

var errChangedMind = errors.New("rolled back as told")

// produce is a producer's life. Each line of its input is a seed and the number of
// a batch to dispatch. Each line of its output asks for another, and says how
// many messages were accepted since the last.
func produce() error {
	ctx := context.Background()
	product, err := app.Open(ctx, "config.yaml")
	if err != nil {
		return err
	}
	a, err := newApplication(ctx, product)
	if err != nil {
		return err
	}
	for range batchesAtOnce {
		fmt.Println(0)
	}
	var batches sync.WaitGroup
	for {
		var seed uint64
		var number int
		if _, err := fmt.Fscanln(os.Stdin, &seed, &number); err != nil {
			batches.Wait()
			return a.Close()
		}
		batches.Go(func() {
			tasks, how := newBatch(seed, number)
			fmt.Println(a.dispatch(ctx, tasks, how))
		})
	}
}

func (a *application) dispatch(ctx context.Context, tasks []task, how method) (accepted int) {
	if how == singly {
		var callers sync.WaitGroup
		var total atomic.Int64
		for i := range tasks {
			callers.Go(func() { total.Add(int64(a.dispatch(ctx, tasks[i:i+1], together))) })
		}
		callers.Wait()
		return int(total.Load())
	}

	entries := make([]journal.Entry, len(tasks))
	for i, t := range tasks {
		entries[i] = journal.Entry{Kind: journal.Offered, Message: t.Number, Spec: t.Spec}
	}
	a.record(entries...)
	envelopes, err := a.send(ctx, tasks, how)
	if err != nil {
		if !errors.Is(err, errChangedMind) {
			slog.Warn("a dispatch failed", "first", tasks[0].Number, "error", err)
			time.Sleep(failurePause)
		}
		return 0
	}
	for i, e := range envelopes {
		entries[i] = journal.Entry{Kind: journal.Dropped, Message: tasks[i].Number, ID: idOf(e)}
		if !e.Duplicate() {
			entries[i].Kind = journal.Accepted
			accepted++
		}
	}
	a.record(entries...)
	return accepted
}

func (a *application) send(ctx context.Context, tasks []task, how method) (envelopes []*messenger.Envelope, err error) {
	if how == together {
		return messenger.DispatchAll(ctx, a.Bus, tasks)
	}
	err = a.transact(ctx, func(ctx context.Context) error {
		if envelopes, err = messenger.DispatchAll(ctx, a.Bus, tasks); err != nil {
			return err
		}
		if err := write(ctx, `INSERT INTO campaign_commits VALUES ($1)`, tasks[0].Tx); err != nil || how == committed {
			return err
		}
		return errChangedMind
	})
	return envelopes, err
}
