package dashboard

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/messenger/messenger/internal/ops"
	"github.com/messenger/messenger/transport"
)

const noticeCookie = "messenger_notice"

// A notice tells the next page what a button did.
type notice struct {
	Text string
	Bad  bool
	ID   int64 // of a message to link to
}

func told(format string, args ...any) notice { return notice{Text: fmt.Sprintf(format, args...)} }

// button acts, and sends the browser back to its page. A button's arguments are
// in its address, since a form's fields would change the line ends of an error.
func (d *Dashboard) button(press func(*http.Request) (notice, error)) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		n, err := press(r)
		d.snapshot.expire()
		if err != nil {
			_, text := explain(err)
			n = notice{Text: sentence(text), Bad: true}
		}
		leaveNotice(w, r, n)
		redirect(w, backOf(r))
		return nil
	}
}

func leaveNotice(w http.ResponseWriter, r *http.Request, n notice) {
	n.Text = transport.CleanText(n.Text, 480) // however it is escaped, it fits a cookie
	encoded, _ := json.Marshal(n)             // plain data always encodes
	setCookie(w, r, noticeCookie, base64.RawURLEncoding.EncodeToString(encoded), time.Minute)
}

// takeNotice returns the zero notice if none was left.
func takeNotice(w http.ResponseWriter, r *http.Request) (n notice) {
	cookie, err := r.Cookie(noticeCookie)
	if err != nil {
		return n
	}
	setCookie(w, r, noticeCookie, "", -time.Second)
	encoded, _ := base64.RawURLEncoding.DecodeString(cookie.Value)
	_ = json.Unmarshal(encoded, &n)
	return n
}

func (d *Dashboard) pressPause(r *http.Request) (notice, error) {
	_, err := d.pause(r)
	return told("Paused %s. What is running will finish, and the rest will wait.", argument(r, "name")), err
}

func (d *Dashboard) pressResume(r *http.Request) (notice, error) {
	_, err := d.resume(r)
	return told("Resumed %s.", argument(r, "name")), err
}

func (d *Dashboard) pressCancel(r *http.Request) (notice, error) {
	cancelled, err := d.cancel(r)
	if len(cancelled.Interrupted) > 0 {
		return told("Interrupted message %s. It leaves once its handler has returned.", argument(r, "id")), err
	}
	return told("Cancelled message %s.", argument(r, "id")), err
}

func (d *Dashboard) pressRerun(r *http.Request) (notice, error) {
	again, err := d.rerun(r)
	return notice{Text: "Dispatched a copy.", ID: again.ID}, err
}

func (d *Dashboard) pressRetry(r *http.Request) (notice, error) {
	c, err := choiceOf(r)
	if err != nil {
		return notice{}, err
	}
	tally, err := d.retryChosen(r.Context(), retryChoice{choice: c, To: r.FormValue("to"), OutOfOrder: r.FormValue("out_of_order") == "true"})
	if err != nil {
		return notice{}, err
	}
	n := tallied("Retried", tally.Retried, tally)
	if len(c.IDs) == 1 {
		n.ID = c.IDs[0]
	}
	return n, nil
}

func (d *Dashboard) pressRemove(r *http.Request) (notice, error) {
	c, err := choiceOf(r)
	if err != nil {
		return notice{}, err
	}
	tally, err := d.removeChosen(r.Context(), c)
	if err != nil {
		return notice{}, err
	}
	return tallied("Removed", tally.Removed, tally), nil
}

func choiceOf(r *http.Request) (choice, error) {
	query := r.URL.Query()
	c := choice{filter: filterOf(query), All: query.Get("all") == "true"}
	if !query.Has("id") {
		return c, nil
	}
	id, err := idOf(r)
	c.IDs = []int64{id}
	return c, err
}

func tallied(verb string, count int64, tally *ops.Tally) notice {
	parts := []string{fmt.Sprintf("%s %s.", verb, counted(count, "dead letter"))}
	if tally.Superseded > 0 {
		parts = append(parts, fmt.Sprintf("Removed %s that a newer message has replaced.", number(tally.Superseded)))
	}
	for _, s := range tally.Skipped {
		parts = append(parts, fmt.Sprintf("Left %s (%s): %s.", number(s.Count), s.Examples(), s.Note))
	}
	return notice{Text: strings.Join(parts, " "), Bad: len(tally.Skipped) > 0}
}

func (d *Dashboard) pressStopWorkers(r *http.Request) (notice, error) {
	stop, err := d.ops.StopWorkers(r.Context(), argument(r, "pool"))
	return told("Asked %s to finish and exit. A supervisor starts new ones.", counted(int64(stop.Reached), "worker")), err
}
