// Package doctor finds what is wrong with a live system, and says what to do.
// It changes no message, and needs no privilege beyond a worker's.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/messenger/messenger"
	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/transport"
	"github.com/messenger/messenger/transport/sqlqueue"
)

// A Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Fault  Severity = "fault"  // messages are not being handled, or soon will not be
	Advice Severity = "advice" // the system works, and this may be meant
)

// A Finding is one thing that is wrong. Its texts may quote users' text.
type Finding struct {
	Severity Severity `json:"severity"`
	Check    string   `json:"check"` // a fixed name, such as old_transaction
	Problem  string   `json:"problem"`
	Remedy   string   `json:"remedy"`
}

// Findings come with the faults first.
type Findings []Finding

// Faults counts the findings that are more than advice.
func (f Findings) Faults() (n int) {
	for _, finding := range f {
		if finding.Severity == Fault {
			n++
		}
	}
	return n
}

// A Doctor examines one system. It is safe for concurrent use.
type Doctor struct {
	bus   *messenger.Bus
	store *sqlqueue.Store
	ops   *ops.Ops
}

// New takes the store that holds the workers, which is the config's database.
func New(bus *messenger.Bus, store *sqlqueue.Store) *Doctor {
	return &Doctor{bus: bus, store: store, ops: ops.New(bus, store)}
}

// Quick runs the checks that are cheap enough to repeat every few seconds, on
// stats that the caller already has. A check that cannot be made is a finding.
func (d *Doctor) Quick(ctx context.Context, stats ops.Stats) Findings {
	x := &exam{Doctor: d, stats: stats}
	return x.run(ctx, x.quickChecks()...)
}

// A Plan is what the config's pools would run.
type Plan struct {
	Processes int      // the most that would use the database, the supervisor included
	Consumed  []string // the transports of all pools
}

// Full runs every check, which takes up to a few seconds. The bus should have its handlers.
func (d *Doctor) Full(ctx context.Context, plan Plan) Findings {
	x := &exam{Doctor: d, plan: plan, thorough: true}
	return x.run(ctx, slices.Concat([]check{x.count}, x.quickChecks(), []check{x.checkPlan, x.checkTypes, x.checkBrokers, x.checkWakeUps})...)
}

// An exam is one round of checks.
type exam struct {
	*Doctor
	stats    ops.Stats
	plan     Plan
	thorough bool

	server   sqlqueue.Server
	findings Findings
}

type check func(ctx context.Context) error

func (x *exam) quickChecks() []check {
	return []check{x.checkServer, x.checkHolders, x.checkTransports, x.checkFleet, x.checkKeys, x.checkAlerts}
}

func (x *exam) run(ctx context.Context, checks ...check) Findings {
	x.findings = Findings{}
	if x.reach(ctx) {
		for _, check := range checks {
			if err := check(ctx); err != nil {
				x.failed(err)
			}
		}
	}
	slices.SortStableFunc(x.findings, func(a, b Finding) int { return cmp.Compare(b.Severity, a.Severity) })
	return x.findings
}

// reach reports whether the database can be examined at all.
func (x *exam) reach(ctx context.Context) bool {
	err := x.store.Ready(ctx)
	if err == nil {
		x.server, err = x.store.Server(ctx)
	}
	if _, unfit := errors.AsType[*transport.SetupError](err); unfit {
		x.add(Explain("schema", err, "run `worker migrate`"))
	} else if err != nil {
		x.failed(err)
	}
	return err == nil
}

func (x *exam) failed(err error) {
	x.add(Explain("connection", err, "check the store, its address and the user's rights"))
}

// Explain makes a fault of an error, which may end in its own next step.
func Explain(check string, err error, otherwise string) Finding {
	return fromSentence(Fault, check, err.Error(), otherwise)
}

// fromSentence splits the product's usual "cause; next step".
func fromSentence(severity Severity, check, sentence, otherwise string) Finding {
	if i := strings.LastIndex(sentence, "; "); i >= 0 {
		return Finding{severity, check, sentence[:i], sentence[i+2:]}
	}
	return Finding{severity, check, sentence, otherwise}
}

func (x *exam) add(f Finding) {
	if !slices.Contains(x.findings, f) {
		x.findings = append(x.findings, f)
	}
}

func (x *exam) report(severity Severity, check, problem, remedy string) {
	x.add(Finding{severity, check, problem, remedy})
}

func faultIf(serious bool) Severity {
	if serious {
		return Fault
	}
	return Advice
}
