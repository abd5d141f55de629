package dashboard

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/supervisor"
)

const shownExits = 8

// A host is one machine's share of an [ops.Fleet].
type host struct {
	Name        string
	Supervisors []ops.Supervisor
	Pools       []*pool
	Exits       []supervisor.Exit // the latest, newest first
	Troubles    []string
}

// A pool has no name if its workers were started by hand.
type pool struct {
	Name    string
	Workers []ops.Worker
	Alive   int64
	Memory  int64

	// These are known only under a supervisor.
	Supervised        bool
	Size              int
	Restarts, Crashes int64
	CrashLoop         bool
}

func hostsOf(fleet ops.Fleet) (hosts []*host) {
	named := func(name string) *host {
		i := slices.IndexFunc(hosts, func(h *host) bool { return h.Name == name })
		if i < 0 {
			i, hosts = len(hosts), append(hosts, &host{Name: name})
		}
		return hosts[i]
	}
	for _, s := range fleet.Supervisors {
		named(s.Host).addSupervisor(s)
	}
	for _, w := range fleet.Workers {
		named(w.Host).pool(w.Pool).add(w)
	}
	slices.SortFunc(hosts, func(a, b *host) int { return cmp.Compare(a.Name, b.Name) })
	return hosts
}

func (h *host) addSupervisor(s ops.Supervisor) {
	if h.Supervisors = append(h.Supervisors, s); s.Silent {
		return
	}
	status := s.Status()
	for _, reported := range status.Pools {
		p := h.pool(reported.Name)
		p.Supervised, p.CrashLoop = true, p.CrashLoop || reported.CrashLoop
		p.Size += reported.Size
		p.Restarts += int64(reported.Restarts)
		p.Crashes += int64(reported.Crashes)
	}
	if status.ReloadError != "" {
		h.Troubles = append(h.Troubles, "The last reload was refused: "+status.ReloadError)
	}
	h.Exits = append(h.Exits, status.Exits...)
	slices.SortFunc(h.Exits, func(a, b supervisor.Exit) int { return b.At.Compare(a.At) })
	h.Exits = h.Exits[:min(len(h.Exits), shownExits)]
}

func (h *host) pool(name string) *pool {
	i := slices.IndexFunc(h.Pools, func(p *pool) bool { return p.Name == name })
	if i < 0 {
		i, h.Pools = len(h.Pools), append(h.Pools, &pool{Name: name})
	}
	return h.Pools[i]
}

func (p *pool) add(w ops.Worker) {
	if p.Workers = append(p.Workers, w); !w.Silent {
		p.Alive++
		p.Memory += w.Memory
	}
}

func (d *Dashboard) workersPage(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := briefly(r)
	defer cancel()
	fleet := d.snapshot.fleet.get(ctx)
	if fleet.Err != nil {
		return fleet.Err
	}
	d.render(w, r, http.StatusOK, view{Template: "workers", Title: "Workers", Live: true, AsOf: fleet.At, Loading: !fleet.Known(), Page: hostsOf(fleet.Value)})
	return nil
}
