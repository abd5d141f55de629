package app

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/messenger/messenger/config"
	"github.com/messenger/messenger/consumer"
	"github.com/messenger/messenger/internal/suggest"
	"github.com/messenger/messenger/internal/units"
	"github.com/messenger/messenger/supervisor"
)

// CheckPools reports why the named pools, or with no names any, could not run.
// Call it after the application's setup: a fresh worker is as large as this process.
func (a *App) CheckPools(names []string) error {
	pools, err := choosePools(a.Config, names)
	if err != nil {
		return err
	}
	errs := []error{a.alerting.unresolved}
	size := new(memoryGauge).read()
	for _, p := range pools {
		if err := p.Unresolved.Err(); err != nil {
			errs = append(errs, err)
		} else if err := a.checkPool(p, size); err != nil {
			errs = append(errs, config.Problem{File: a.Config.Path, Setting: "pools." + p.Name, Message: err.Error()})
		}
	}
	return errors.Join(errs...)
}

func choosePools(c *config.Config, names []string) ([]config.Pool, error) {
	if len(c.Pools) == 0 {
		return nil, errors.New("the config has no pools; add one, such as pools: {main: {consume: [async], processes: 2}}")
	}
	var known []string
	var chosen []config.Pool
	for _, p := range c.Pools {
		if known = append(known, p.Name); len(names) == 0 || slices.Contains(names, p.Name) {
			chosen = append(chosen, p)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no pool %.60q; %s", name, suggest.Hint(name, known))
		}
	}
	return chosen, nil
}

func (a *App) checkPool(p config.Pool, freshSize int64) error {
	if len(p.Command) > 0 {
		return nil
	}
	for key, limit := range map[string]int64{"memory_limit": p.MemoryLimit, "memory_max": p.MemoryMax} {
		if limit > 0 && limit <= freshSize {
			return fmt.Errorf("%s is %s, but a worker takes about %dM before its first message; raise it", key, units.FormatSize(limit), freshSize>>20+1)
		}
	}
	_, err := a.Consumed(shareWords(p))
	return err
}

// supervisedPools describes pools to the supervisor. Workers get the snapshot of c.
func supervisedPools(c *config.Config, snapshot []byte, o SupervisorOptions) ([]supervisor.Pool, error) {
	chosen, err := choosePools(c, o.Pools)
	if err != nil {
		return nil, err
	}
	pools := make([]supervisor.Pool, len(chosen))
	for i, p := range chosen {
		pools[i] = supervisor.Pool{
			Name: p.Name, Command: p.Command, Env: c.ExtraEnv(p.Env), Dir: p.Dir, Foreign: len(p.Command) > 0,
			Min: p.Processes.Min, Max: p.Processes.Max, Grace: c.Grace,
			MemoryMax: p.MemoryMax, MemoryLimit: p.MemoryLimit, TimeLimit: p.TimeLimit,
		}
		if !pools[i].Foreign {
			pools[i].Command, pools[i].Payload = slices.Concat(o.Command, ConsumeArgs(p)), snapshot
		}
	}
	return pools, nil
}

// ConsumeArgs returns the command line of a pool's workers, from "consume" on.
func ConsumeArgs(p config.Pool) []string {
	args := append([]string{"consume"}, shareWords(p)...)
	for _, flag := range []struct {
		name, value string
		set         bool
	}{
		{"--concurrency", strconv.Itoa(p.Concurrency), p.Concurrency > 1},
		{"--limit", strconv.Itoa(p.Limit), p.Limit > 0},
		{"--failure-limit", strconv.Itoa(p.FailureLimit), p.FailureLimit > 0},
		{"--memory-limit", units.FormatSize(p.MemoryLimit), p.MemoryLimit > 0},
		{"--time-limit", units.FormatDuration(p.TimeLimit), p.TimeLimit > 0},
		{"--sleep", units.FormatDuration(p.Sleep), p.Sleep != consumer.DefaultSleep},
	} {
		if flag.set {
			args = append(args, flag.name, flag.value)
		}
	}
	return args
}

func shareWords(p config.Pool) (words []string) {
	for _, share := range p.Consume {
		words = append(words, share.String())
	}
	return words
}
