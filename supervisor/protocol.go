package supervisor

import "time"

// The link is a pair of pipes that carry JSON values. After a deploy its two
// ends are different releases, so a field may be added but never changed.
const (
	linkVariable = "MESSENGER_SUPERVISED"
	ordersFD     = 3
	reportsFD    = 4
)

// hello is the first value that a worker reads.
type hello struct {
	ID        int64         `json:"id"`
	Pool      string        `json:"pool"`
	Payload   []byte        `json:"payload"`
	TimeLimit time.Duration `json:"time_limit"`
	Heartbeat time.Duration `json:"heartbeat"`
}

// An order is any later one.
type order struct {
	Retire bool `json:"retire"`
}

// A report is all that a worker has to say so far. Each is also a heartbeat.
type report struct {
	Ready     bool   `json:"ready,omitempty"`
	Draining  bool   `json:"draining,omitempty"`
	Signalled bool   `json:"signalled,omitempty"`
	Trouble   string `json:"trouble,omitempty"`
	Note      string `json:"note,omitempty"`
	Reason    string `json:"reason,omitempty"`
}
