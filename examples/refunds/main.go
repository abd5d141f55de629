// Refunds shows that failure is safe. From this folder, after go build:
//
//	./refunds dispatch refund.issue '{"order":"A1","cents":500}'
//	touch var/processor-is-down
//	./refunds consume --limit 1                  # it fails, and waits for its retry
//	rm var/processor-is-down
//	./refunds consume --limit 1                  # it succeeds by itself
//
//	./refunds dispatch refund.issue '{"order":"B2","cents":1999}'
//	RELEASE=buggy ./refunds consume --limit 1    # a dead letter, and an alert
//	./refunds failed show
//	./refunds failed retry --all
//	./refunds consume --limit 1                  # the fixed release
//	cat var/payouts/*                            # each order once
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/app"
	"github.com/messenger/messenger/cli"
)

// IssueRefund gives a customer's money back.
type IssueRefund struct {
	Order string `json:"order"`
	Cents int    `json:"cents"`
}

func (IssueRefund) MessageType() string { return "refund.issue" }

func main() {
	cli.Main(func(_ context.Context, a *app.App) error {
		payments := processor{dir: filepath.Join(a.Config.Dir, "var")}
		messenger.Handle(a.Bus, func(ctx context.Context, refund IssueRefund) error {
			// A message keeps its id through every retry, a dead letter's too.
			if err := payments.refund(messenger.EnvelopeFrom(ctx).ID(), refund); err != nil {
				return err // retried
			}
			return writeReceipt(refund)
		})
		return nil
	})
}

// writeReceipt has a bug in one release, which strikes when the money has already gone.
func writeReceipt(refund IssueRefund) error {
	if os.Getenv("RELEASE") == "buggy" && refund.Cents%100 != 0 {
		return messenger.Permanent(fmt.Errorf("cannot write a receipt for %d cents", refund.Cents))
	}
	_, err := fmt.Printf("refunded %d cents of order %s\n", refund.Cents, refund.Order)
	return err
}

// processor stands in for a payment API. Like a real one, it pays once for each idempotency key.
type processor struct{ dir string }

func (p processor) refund(idempotencyKey string, refund IssueRefund) error {
	if _, err := os.Stat(filepath.Join(p.dir, "processor-is-down")); !errors.Is(err, fs.ErrNotExist) {
		return errors.New("the payment processor is down")
	}
	payouts := filepath.Join(p.dir, "payouts")
	if err := os.MkdirAll(payouts, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(payouts, idempotencyKey), fmt.Appendln(nil, refund.Order, refund.Cents), 0o600)
}
