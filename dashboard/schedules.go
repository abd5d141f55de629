package dashboard

import (
	"cmp"
	"net/http"
	"time"

	"github.com/messenger/messenger/internal/ops"
)

// overdueAfter is how late a tick may be before that is news.
const overdueAfter = time.Minute

func (d *Dashboard) schedules(r *http.Request) (map[string][]ops.Schedule, error) {
	schedules, _ := d.app.Schedules() // the page says why any are left out
	listed, err := d.ops.Schedules(r.Context(), schedules)
	return map[string][]ops.Schedule{"schedules": listed}, err
}

func (d *Dashboard) runSchedule(r *http.Request) (map[string][]ops.Dispatched, error) {
	schedules, broken := d.app.Schedules()
	envelopes, err := d.ops.RunSchedule(r.Context(), schedules, argument(r, "name"))
	if err != nil {
		return nil, cmp.Or(broken, err)
	}
	return map[string][]ops.Dispatched{"messages": ops.DispatchedOf(envelopes)}, nil
}

func (d *Dashboard) pressRunSchedule(r *http.Request) (notice, error) {
	_, err := d.runSchedule(r)
	return told("Dispatched %s. Its next tick stays as it was.", argument(r, "name")), err
}

func (d *Dashboard) locks(r *http.Request) (map[string][]ops.Lock, error) {
	locks, err := d.ops.Locks(r.Context())
	return map[string][]ops.Lock{"locks": locks}, err
}

type schedulesView struct {
	Schedules []ops.Schedule
	Broken    error
	Overdue   time.Time // a tick before this is
	Locks     []ops.Lock
}

func (d *Dashboard) schedulesPage(w http.ResponseWriter, r *http.Request) (err error) {
	schedules, broken := d.app.Schedules()
	v := schedulesView{Broken: broken, Overdue: time.Now().Add(-overdueAfter)}
	if v.Schedules, err = d.ops.Schedules(r.Context(), schedules); err != nil {
		return err
	}
	if v.Locks, err = d.ops.Locks(r.Context()); err != nil {
		return err
	}
	d.render(w, r, http.StatusOK, view{Template: "schedules", Title: "Schedules and locks", Live: true, Page: v})
	return nil
}
