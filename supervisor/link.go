package supervisor

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/messenger/messenger/internal/proc"
)

// A Link is a worker's line to its supervisor. It lasts as long as the process.
// Its methods are safe for concurrent use, and do nothing on a nil Link.
//
// A signal sent to a whole service reaches a worker twice, the second time
// from the supervisor. So a worker must not take a second SIGTERM for impatience.
type Link struct {
	// ID is random and positive, and returns in this worker's Exit.
	ID      int64
	Pool    string
	Payload []byte
	// TimeLimit is the pool's, staggered for this worker; zero means none.
	TimeLimit time.Duration

	retired, gone chan struct{}
	alive         atomic.Pointer[func() bool]

	mu      sync.Mutex
	reports *json.Encoder
	said    report
}

// Attach returns this process's Link and starts its heartbeat, or returns nil
// if no supervisor started the process. Call it before starting any subprocess,
// which would inherit the link until then. Later calls give the same result.
func Attach() (*Link, error) { return attachOnce() }

var attachOnce = sync.OnceValues(attach)

func attach() (*Link, error) {
	if os.Getenv(linkVariable) == "" {
		return nil, nil
	}
	if err := os.Unsetenv(linkVariable); err != nil {
		return nil, err
	}
	orders := json.NewDecoder(inherit(ordersFD))
	var h hello
	if err := orders.Decode(&h); err != nil {
		return nil, fmt.Errorf("%s is set but no supervisor answers (unset it to run alone): %w", linkVariable, err)
	}
	l := &Link{
		ID: h.ID, Pool: h.Pool, Payload: h.Payload, TimeLimit: h.TimeLimit,
		retired: make(chan struct{}),
		gone:    make(chan struct{}),
		reports: json.NewEncoder(inherit(reportsFD)),
	}
	go l.obey(orders)
	go l.beat(h.Heartbeat)
	return l, nil
}

func inherit(fd int) *os.File {
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "link")
}

// Retired is closed when the worker should finish what it is running, however
// long that takes, and exit 0. That includes the supervisor being gone.
func (l *Link) Retired() <-chan struct{} {
	if l == nil {
		return nil
	}
	return l.retired
}

// Gone is closed when the supervisor has died.
func (l *Link) Gone() <-chan struct{} {
	if l == nil {
		return nil
	}
	return l.gone
}

// Probe makes each heartbeat depend on alive, so that a worker whose main loop
// is stuck gets killed. It may block. It must not depend on outside services.
func (l *Link) Probe(alive func() bool) {
	if l != nil {
		l.alive.Store(&alive)
	}
}

// Ready says that the worker has started and can take an old one's place.
func (l *Link) Ready() { l.say(func(r *report) { r.Ready = true }) }

// Draining says that the worker takes no new work and should be replaced now.
func (l *Link) Draining() { l.say(func(r *report) { r.Draining = true }) }

// Signalled says that SIGTERM or SIGINT arrived. Call it before Draining and
// before exiting, so that no replacement starts if the supervisor is next.
func (l *Link) Signalled() { l.say(func(r *report) { r.Signalled = true }) }

// Trouble puts a short text in the status line. An empty text clears it.
func (l *Link) Trouble(text string) {
	l.say(func(r *report) { r.Trouble = fmt.Sprintf("%.200s", text) })
}

// Note sets Exit.Note. It arrives even if the process dies straight after.
func (l *Link) Note(note string) { l.say(func(r *report) { r.Note = note }) }

// Exiting sets Exit.Reason, such as "reached limit 5000".
func (l *Link) Exiting(reason string) { l.say(func(r *report) { r.Reason = reason }) }

// Close is the worker's last call. If the supervisor is gone, it kills whatever
// the worker's session still runs, as the supervisor would have.
func (l *Link) Close() error {
	select {
	case <-l.Gone():
		return proc.EndSession(os.Getpid())
	default:
		return nil
	}
}

func (l *Link) say(change func(*report)) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.said
	if change(&l.said); l.said != before {
		l.send()
	}
}

// send needs l.mu.
func (l *Link) send() {
	_ = l.reports.Encode(l.said) // fails only without a supervisor, which obey notices
}

func (l *Link) obey(orders *json.Decoder) {
	retire := sync.OnceFunc(func() { close(l.retired) })
	for {
		var o order
		if orders.Decode(&o) != nil {
			close(l.gone)
			retire()
			return
		}
		if o.Retire {
			retire()
		}
	}
}

func (l *Link) beat(every time.Duration) {
	for {
		if alive := l.alive.Load(); alive == nil || (*alive)() {
			l.mu.Lock()
			l.send()
			l.mu.Unlock()
		}
		select {
		case <-l.gone:
			return
		case <-time.After(every):
		}
	}
}
