package dashboard

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/messenger/messenger/internal/ops"
)

// largestBulk is how many messages one request may dispatch.
const largestBulk = 10_000

//go:embed openapi.yaml
var openAPI string

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = io.WriteString(w, openAPI) // fails only if the client has gone
	return nil
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // fails only if the client has gone
}

// answer serves a result as JSON.
func answer[T any](get func(*http.Request) (T, error)) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		result, err := get(r)
		if err == nil {
			writeJSON(w, http.StatusOK, result)
		}
		return err
	}
}

// change is answer for what the snapshot must show at once. It refuses
// parameters in the address, where a filter or dry_run would go unseen.
func change[T any](d *Dashboard, act func(*http.Request) (T, error)) func(http.ResponseWriter, *http.Request) error {
	return answer(func(r *http.Request) (result T, err error) {
		if err := checkParameters(r.URL.Query()); err != nil {
			return result, err
		}
		defer d.snapshot.expire()
		return act(r)
	})
}

func (d *Dashboard) dispatchOne(w http.ResponseWriter, r *http.Request) error {
	sent, err := d.dispatch(r, 1)
	switch {
	case err != nil:
		return err
	case len(sent) == 0:
		return badRequest(`the request has no message; send one such as {"type":"coffee.order","body":{}}`)
	case sent[0].Duplicate:
		writeJSON(w, http.StatusOK, sent[0])
	default:
		writeJSON(w, http.StatusCreated, sent[0])
	}
	return nil
}

func (d *Dashboard) dispatchBulk(w http.ResponseWriter, r *http.Request) error {
	sent, err := d.dispatch(r, largestBulk)
	if err == nil {
		writeJSON(w, http.StatusCreated, map[string][]ops.Dispatched{"messages": sent})
	}
	return err
}

func (d *Dashboard) dispatch(r *http.Request, most int) ([]ops.Dispatched, error) {
	if err := checkParameters(r.URL.Query()); err != nil {
		return nil, err
	}
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	return d.ops.Dispatch(r.Context(), body, most)
}

func (d *Dashboard) listMessages(r *http.Request) (ops.Page, error) {
	q, err := parseQuery(r.URL.Query(), messageParameters)
	if err != nil {
		return ops.Page{}, err
	}
	return d.ops.Messages(r.Context(), q)
}

func (d *Dashboard) getMessage(r *http.Request) (ops.Detail, error) {
	id, err := idOf(r)
	if err != nil {
		return ops.Detail{}, err
	}
	return d.ops.Message(r.Context(), "", id)
}

func idOf(r *http.Request) (int64, error) { return ops.ParseID(argument(r, "id")) }

// argument is in the path of a call to the API, and in the query of a page's.
func argument(r *http.Request, name string) string {
	if value := r.PathValue(name); value != "" {
		return value
	}
	return r.URL.Query().Get(name)
}

func (d *Dashboard) cancel(r *http.Request) (ops.Cancelled, error) {
	id, err := idOf(r)
	if err != nil {
		return ops.Cancelled{}, err
	}
	return d.ops.Cancel(r.Context(), []int64{id})
}

type rerun struct {
	ID int64 `json:"id"`
}

func (d *Dashboard) rerun(r *http.Request) (again rerun, err error) {
	id, err := idOf(r)
	if err == nil {
		again.ID, err = d.ops.Rerun(r.Context(), id)
	}
	return again, err
}

func (d *Dashboard) listDeadLetters(r *http.Request) (ops.Page, error) {
	q, err := parseQuery(r.URL.Query(), deadParameters)
	if err != nil {
		return ops.Page{}, err
	}
	return d.ops.DeadLetters(r.Context(), q)
}

func (d *Dashboard) groupDeadLetters(r *http.Request) (ops.DeadStats, error) {
	q, err := parseQuery(r.URL.Query(), deadParameters)
	if err != nil {
		return ops.DeadStats{}, err
	}
	return d.ops.DeadStats(r.Context(), q)
}

func (d *Dashboard) retry(r *http.Request) (*ops.Tally, error) {
	c, err := readJSON[retryChoice](r)
	if err != nil {
		return nil, err
	}
	return d.retryChosen(r.Context(), c)
}

func (d *Dashboard) remove(r *http.Request) (*ops.Tally, error) {
	c, err := readJSON[choice](r)
	if err != nil {
		return nil, err
	}
	return d.removeChosen(r.Context(), c)
}

func (d *Dashboard) retryChosen(ctx context.Context, c retryChoice) (*ops.Tally, error) {
	selection, err := d.choose(ctx, c.choice)
	if err != nil {
		return nil, err
	}
	return withProgress(selection.Retry(ctx, ops.Retry{Run: ops.Run{DryRun: c.DryRun}, To: c.To, OutOfOrder: c.OutOfOrder}))
}

func (d *Dashboard) removeChosen(ctx context.Context, c choice) (*ops.Tally, error) {
	selection, err := d.choose(ctx, c)
	if err != nil {
		return nil, err
	}
	return withProgress(selection.Remove(ctx, ops.Run{DryRun: c.DryRun}))
}

func (d *Dashboard) choose(ctx context.Context, c choice) (*ops.Selection, error) {
	f, err := c.parse()
	if err != nil {
		return nil, err
	}
	return d.ops.Select(ctx, ops.Choice{IDs: c.IDs, All: c.All, Filter: f, Transport: c.Transport})
}

// withProgress adds to an error how far the work got.
func withProgress(tally *ops.Tally, err error) (*ops.Tally, error) {
	if err != nil && tally.Done() > 0 {
		err = fmt.Errorf("stopped after %d of %d dead letters: %w", tally.Done(), tally.Selected, err)
	}
	return tally, err
}

func (d *Dashboard) stats(r *http.Request) (ops.Stats, error) {
	stats, err := d.snapshot.stats.fresh(r.Context())
	if len(stats.Transports) > 0 { // each carries the error of its store
		return stats, nil
	}
	return stats, err
}

func (d *Dashboard) activity(r *http.Request) (ops.Activity, error) {
	span, err := ops.ParseSpan(r.URL.Query().Get("span"))
	if err != nil {
		return ops.Activity{}, err
	}
	return d.snapshot.activity[span].fresh(r.Context())
}

type switched struct {
	Changed bool `json:"changed"`
}

func (d *Dashboard) pause(r *http.Request) (switched, error) {
	changed, err := d.ops.Pause(r.Context(), argument(r, "name"))
	return switched{changed}, err
}

func (d *Dashboard) resume(r *http.Request) (switched, error) {
	changed, err := d.ops.Resume(r.Context(), argument(r, "name"))
	return switched{changed}, err
}

func (d *Dashboard) workers(r *http.Request) (ops.Fleet, error) {
	return d.snapshot.fleet.fresh(r.Context())
}

func (d *Dashboard) stopWorkers(r *http.Request) (ops.Stop, error) {
	which, err := readJSON[struct {
		Pool string `json:"pool"`
	}](r)
	if err != nil {
		return ops.Stop{}, err
	}
	return d.ops.StopWorkers(r.Context(), which.Pool)
}
