package supervisor

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Status is a snapshot of a Supervisor. Callers share it and must not change it.
type Status struct {
	Pools []PoolStatus `json:"pools"`
	// Exits holds the latest few, newest first.
	Exits     []Exit `json:"exits"`
	Stopping  bool   `json:"stopping"`
	Reloading bool   `json:"reloading"`
	// ReloadError says why the last reload was refused, if it was.
	ReloadError string `json:"reload_error,omitempty"`
}

// PoolStatus is a snapshot of one pool.
type PoolStatus struct {
	Name    string `json:"name"`
	Foreign bool   `json:"foreign"`
	Min     int    `json:"min"`
	Max     int    `json:"max"`
	// Size is the number of workers that the pool should have now.
	Size    int            `json:"size"`
	Workers []WorkerStatus `json:"workers"`
	// Restarts counts the workers whose exit or draining called for a new one, planned or not.
	Restarts  int   `json:"restarts"`
	Crashes   int   `json:"crashes"`
	CrashLoop bool  `json:"crash_loop"`
	LastExit  *Exit `json:"last_exit,omitempty"`
}

// WorkerStatus is a snapshot of one worker.
type WorkerStatus struct {
	ID      int64     `json:"id,string"`
	PID     int       `json:"pid"`
	State   State     `json:"state"`
	Started time.Time `json:"started"`
	// Memory is the resident bytes of its session, or zero until measured.
	Memory  int64  `json:"memory"`
	Trouble string `json:"trouble,omitempty"`
}

// A State is a stage in a worker's life.
type State string

// The states, in order.
const (
	Starting State = "starting"
	Running  State = "running"
	Outdated State = "outdated" // running until its replacement is ready
	Leaving  State = "leaving"
)

// Status returns the latest snapshot, without waiting.
func (s *Supervisor) Status() Status { return *s.status.Load() }

// Line sums the status up in one line, as systemctl shows it.
func (s Status) Line() string {
	var parts []string
	if s.Stopping {
		parts = append(parts, "stopping")
	}
	for _, p := range s.Pools {
		parts = append(parts, p.line())
	}
	if s.ReloadError != "" {
		parts = append(parts, "reload refused: "+s.ReloadError)
	}
	// A newline would start another command to systemd, which drops any
	// notification of over 4 KiB.
	return fmt.Sprintf("%.900s", strings.Join(strings.Fields(strings.Join(parts, "; ")), " "))
}

func (p PoolStatus) line() string {
	count, trouble := make(map[State]int), ""
	for _, w := range p.Workers {
		count[w.State]++
		trouble = cmp.Or(trouble, w.Trouble)
	}
	line := fmt.Sprintf("%s: %d/%d running", p.Name, count[Running], p.Size)
	for _, state := range []State{Outdated, Leaving} {
		if count[state] > 0 {
			line += fmt.Sprintf(", %d %s", count[state], state)
		}
	}
	if p.CrashLoop {
		line += ", crash loop: " + p.LastExit.describe()
	}
	if trouble != "" {
		line += ", " + trouble
	}
	return line
}

func (s Status) pids() []int {
	var pids []int
	for _, p := range s.Pools {
		for _, w := range p.Workers {
			pids = append(pids, w.PID)
		}
	}
	return pids
}

func (s *Supervisor) publish() Status {
	status := Status{Exits: s.exits, Stopping: s.stopping, Reloading: s.reloading, ReloadError: s.reloadErr}
	for _, p := range s.pools {
		status.Pools = append(status.Pools, p.status())
	}
	s.status.Store(&status)
	return status
}

func (p *pool) status() PoolStatus {
	status := PoolStatus{
		Name: p.Name, Foreign: p.Foreign, Min: p.Min, Max: p.Max, Size: p.size,
		Restarts: p.restarts, Crashes: p.crashes, CrashLoop: p.looping, LastExit: p.lastExit,
	}
	for _, w := range p.workers {
		status.Workers = append(status.Workers, WorkerStatus{
			ID: w.id, PID: w.process.Pid, State: w.state(), Started: w.started, Memory: w.memory, Trouble: w.said.Trouble,
		})
	}
	return status
}

func (w *worker) state() State {
	switch {
	case w.leaving:
		return Leaving
	case !w.ready:
		return Starting
	case !w.placed:
		return Outdated
	default:
		return Running
	}
}
