// Package config turns config.yaml into plain, validated structs.
//
// [Load] reads a file. Without one, fill in a [Config] and call [Config.Prepare]:
// a zero value stands for the default. The field comments describe a prepared Config.
//
// An unset ${NAME} is an error only where its section is used. Loading succeeds, and the
// section records it in an [Unresolved], whose Err must be nil before the section is used.
// [Config.Check] reports them all.
package config

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	// Unlimited is the RetryStrategy.MaxRetries that never gives up.
	Unlimited = math.MaxInt
	// NoTimeout is the Timeout that lets a handler run for ever.
	NoTimeout time.Duration = -1
)

// Config describes a whole system.
type Config struct {
	Path string            // the file, absolute; empty for a Config built in code
	Dir  string            // where relative paths start: the file's folder, else the working directory
	Env  map[string]string // the variables of env_file that the real environment does not override

	Database           string // sqlite:// and an absolute path, or a PostgreSQL URL
	Schema             string // PostgreSQL only; empty for the connection's own
	NoAutoSetup        bool   // auto_setup: false
	DatabaseUnresolved Unresolved

	Lease            time.Duration
	Grace            time.Duration
	RetryStrategy    RetryStrategy // no field is nil
	FailureTransport string

	Transports []Transport // in file order, then the failure transport if it was not listed
	Routes     []Route     // in file order, as are the lists below
	Handlers   []Handler
	Pools      []Pool
	Schedules  []Schedule
	Alerts     []Alert
	HTTP       *HTTP   // nil when off
	Symfony    string  // the absolute path of a Symfony project, or empty
	Imported   *Import // what Load took from that project; nil without one

	lines map[string]int // the line of each setting, by its path
}

// RetryStrategy says how often and how soon a failed message runs again. A nil field is inherited.
type RetryStrategy struct {
	MaxRetries *int // may be Unlimited
	Delay      *time.Duration
	Multiplier *float64
	MaxDelay   *time.Duration // zero for no cap
	Jitter     *float64
}

// Transport is one queue of a store.
type Transport struct {
	Name             string
	DSN              string // empty for a queue in Config.Database
	QueueName        string
	RetryStrategy    RetryStrategy // no field is nil
	MaxCrashes       int
	Timeout          time.Duration // may be NoTimeout
	KeepHandled      time.Duration // zero for off
	RateLimit        Rate          // zero for none
	MaxConcurrency   int           // zero for none
	Delay            time.Duration
	TTL              time.Duration // zero for none
	OnExpire         string        // empty when an expired message becomes a dead letter
	FailureTransport string        // a failure transport that names no other names itself
	Serializer       string        // "json", "php", or empty for the store's own choice
	Options          map[string]string
	Unresolved       Unresolved
}

// Rate is Limit messages per Interval, of which Burst may start together.
type Rate struct {
	Limit    int
	Interval time.Duration
	Burst    int
}

// Route sends a copy of each message whose type matches Pattern to each of Transports.
type Route struct {
	Pattern    string
	Transports []string
}

// Handler is a ready-made handler for one message type. Exactly one of Exec, Pipe, HTTP and Mail is set.
type Handler struct {
	Type string // or a pattern, as in a Route
	Name string // unique within Type; defaults to the kind, numbered from the second on: exec, exec-2

	Exec []string // a program and its arguments; shell: true has become /bin/sh -c SCRIPT
	Pipe []string // likewise
	HTTP *Webhook
	Mail *Mail

	Processes     int           // Pipe only: the most subprocesses per worker; zero for one per running message
	Timeout       time.Duration // may be NoTimeout; zero for the transport's, but http has its own default
	RetryStrategy RetryStrategy // only what the handler overrides: see RetryStrategy.Over
	Env           map[string]string
	Dir           string // absolute
	FromTransport string // empty for any
	Unresolved    Unresolved
}

// Webhook is where the http handler posts, and the secret that it signs with, if any.
type Webhook struct {
	URL    string
	Secret string
}

// Mail is an SMTP server and a sender. To is for alerts only.
type Mail struct {
	DSN  string
	From string
	To   []string
}

// Pool is a set of like processes. Exactly one of Consume and Command is set. A zero limit is no limit.
type Pool struct {
	Name    string
	Consume []Share
	Command []string // as Handler.Exec
	Env     map[string]string
	Dir     string // absolute

	Processes    Processes
	Concurrency  int
	Limit        int
	FailureLimit int
	MemoryLimit  int64 // bytes
	MemoryMax    int64 // bytes
	TimeLimit    time.Duration
	Sleep        time.Duration
	Unresolved   Unresolved
}

// Share is a transport that a worker consumes. Weight is zero under strict priority.
type Share struct {
	Transport string
	Weight    int
}

// Processes is the size of a pool, which is fixed when Min equals Max.
type Processes struct {
	Min, Max int
}

// Schedule dispatches a message at set times. Exactly one of Cron and Every is set.
type Schedule struct {
	Name       string
	Cron       string // five fields, or a word such as @daily
	Every      time.Duration
	Timezone   string // a name that time.LoadLocation knows
	Type       string
	Body       json.RawMessage `json:",omitempty"`
	Transport  string          // empty to follow the routes
	Unresolved Unresolved
}

// Event is something that raises an alert.
type Event string

// The events that raise alerts.
const (
	DeadLetter Event = "dead_letter"
	OldMessage Event = "old_message"
	CrashLoop  Event = "crash_loop"
)

// Alert tells someone of events, by each of Webhook, Mail and Exec that is set.
type Alert struct {
	On         []Event
	OlderThan  time.Duration // for OldMessage
	Transport  string        // for OldMessage; empty for any
	Webhook    string
	Mail       *Mail
	Exec       []string // as Handler.Exec; runs in Config.Dir
	Unresolved Unresolved
}

// HTTP is where the dashboard, the API and the metrics are served.
type HTTP struct {
	Listen        string
	Token         string
	DispatchToken string // optional
	Unresolved    Unresolved
}

// Transport finds a transport by name.
func (c *Config) Transport(name string) (Transport, bool) {
	i := slices.IndexFunc(c.Transports, func(t Transport) bool { return t.Name == name })
	if i < 0 {
		return Transport{}, false
	}
	return c.Transports[i], true
}

// TransportNames lists every transport in order, failure transports included.
func (c *Config) TransportNames() []string {
	names := make([]string, len(c.Transports))
	for i, t := range c.Transports {
		names[i] = t.Name
	}
	return names
}

// IsFailureTransport reports whether the named transport holds dead letters.
func (c *Config) IsFailureTransport(name string) bool {
	return name == c.FailureTransport ||
		slices.ContainsFunc(c.Transports, func(t Transport) bool { return t.FailureTransport == name })
}

// ExtraEnv is what to append to os.Environ for a handler or pool whose own Env is given:
// the variables of env_file and its own, which win, as NAME=VALUE.
func (c *Config) ExtraEnv(own map[string]string) []string {
	merged := map[string]string{}
	maps.Copy(merged, c.Env)
	maps.Copy(merged, own)
	var env []string
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		env = append(env, name+"="+merged[name])
	}
	return env
}

// SQLiteFile is the path of the database, if that is SQLite.
func (c *Config) SQLiteFile() (path string, ok bool) {
	return strings.CutPrefix(c.Database, sqlitePrefix)
}

// Scheme is what stands before :// in the DSN, and empty for a queue in Config.Database.
func (t Transport) Scheme() string { return schemeOf(t.DSN) }

// Kind is "exec", "pipe", "http" or "mail".
func (h Handler) Kind() string {
	if kinds := h.kinds(); len(kinds) > 0 {
		return kinds[0]
	}
	return ""
}

func (h Handler) kinds() []string {
	return keysSet(map[string]bool{"exec": len(h.Exec) > 0, "pipe": len(h.Pipe) > 0, "http": h.HTTP != nil, "mail": h.Mail != nil})
}

// keysSet lists, in order, the keys whose value is true.
func keysSet(isSet map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(isSet)), func(key string) bool { return !isSet[key] })
}
