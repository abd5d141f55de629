package config

import (
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/messenger/messenger/internal/suggest"
)

const (
	maxNameLength = 190
	tokenHint     = "set a long random one, such as the output of `openssl rand -hex 32`"
)

// validator checks a Config whose defaults are in place. It skips sections with unset names.
type validator struct {
	report
	transports map[string]*Transport
}

func (c *Config) validate() error {
	v := &validator{report{config: c}, map[string]*Transport{}}
	for i, t := range c.Transports {
		v.transports[t.Name] = &c.Transports[i]
	}
	v.checkDatabase()
	notNegative(v, "", map[string]time.Duration{"lease": c.Lease, "grace": c.Grace})
	v.checkRetryStrategy("", c.RetryStrategy, RetryStrategy{})
	v.checkTransports()
	v.checkRoutes()
	v.checkHandlers()
	v.checkPools()
	v.checkSchedules()
	v.checkAlerts()
	v.checkHTTP()
	return joinProblems(v.problems)
}

func (v *validator) checkDatabase() {
	c := v.config
	if len(c.DatabaseUnresolved) > 0 {
		return
	}
	const forms = "write sqlite://var/messenger.db or postgres://user@host/name"
	switch schemeOf(c.Database) {
	case "postgres", "postgresql":
	case "sqlite":
		if !namesFile(strings.TrimPrefix(c.Database, sqlitePrefix)) {
			v.fail("database", "SQLite needs a file, which all workers share; %s", forms)
		}
	case "mysql", "mariadb":
		v.fail("database", "MySQL and MariaDB are not supported; %s", forms)
	default:
		v.fail("database", "not a SQLite or PostgreSQL URL; %s", forms)
	}
	if len(c.Schema) > 63 {
		v.fail("schema", "PostgreSQL cuts names at 63 bytes; choose a shorter one")
	}
}

var schemePrefix = regexp.MustCompile(`^([a-z][a-z0-9+.-]*)://`)

func schemeOf(dsn string) string {
	if match := schemePrefix.FindStringSubmatch(dsn); match != nil {
		return match[1]
	}
	return ""
}

// checkRetryStrategy leaves alone what s inherited, which is checked where it was written.
func (v *validator) checkRetryStrategy(section string, s, inherited RetryStrategy) {
	at := child(section, "retry_strategy")
	if own(s.MaxRetries, inherited.MaxRetries) {
		notNegative(v, at, map[string]int{"max_retries": *s.MaxRetries})
	}
	if own(s.Delay, inherited.Delay) {
		notNegative(v, at, map[string]time.Duration{"delay": *s.Delay})
	}
	if own(s.MaxDelay, inherited.MaxDelay) {
		notNegative(v, at, map[string]time.Duration{"max_delay": *s.MaxDelay})
	}
	if own(s.Multiplier, inherited.Multiplier) && *s.Multiplier < 1 {
		v.fail(child(at, "multiplier"), "is below 1, which would shorten the delays; write 1 for a fixed delay")
	}
	if own(s.Jitter, inherited.Jitter) && (*s.Jitter < 0 || *s.Jitter > 1) {
		v.fail(child(at, "jitter"), "is a share of the delay; write a number from 0 to 1")
	}
}

func own[T any](field, inherited *T) bool { return field != nil && field != inherited }

func (v *validator) checkRoutes() {
	patterns := map[string]bool{}
	for _, route := range v.config.Routes {
		at := child("routing", route.Pattern)
		v.checkPattern(at, route.Pattern)
		v.checkUnique(at, route.Pattern, patterns)
		if len(route.Transports) == 0 {
			v.fail(at, "names no transport; give it one, or a list")
		}
		targets := map[string]bool{}
		for _, name := range route.Transports {
			v.checkUnique(at, name, targets)
			v.checkTarget(at, name)
		}
	}
}

func (v *validator) checkHTTP() {
	h := v.config.HTTP
	if h == nil || len(h.Unresolved) > 0 {
		return
	}
	_, port, _ := net.SplitHostPort(h.Listen) // on an error there is no port
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		v.fail("http.listen", `not a host and a port; write one such as "127.0.0.1:8080"`)
	}
	switch {
	case strings.TrimSpace(h.Token) == "":
		v.fail("http", "needs a token; %s", tokenHint)
	case strings.TrimSpace(h.Token) == strings.TrimSpace(h.DispatchToken):
		v.fail("http.dispatch_token", "is the same as token, so it would open everything; %s", tokenHint)
	}
}

func (v *validator) checkName(at, name string) {
	switch length := utf8.RuneCountInString(name); {
	case strings.TrimSpace(name) == "":
		v.fail(at, "the name is empty; give it one")
	case length > maxNameLength:
		v.fail(at, "the name has %d characters; shorten it to %d", length, maxNameLength)
	case strings.ContainsFunc(name, unicode.IsControl), name != strings.TrimSpace(name):
		v.fail(at, "the name has a control character, or a space at one end; remove it")
	}
}

// checkWord is for a name that is also typed on the command line.
func (v *validator) checkWord(at, name string) {
	v.checkName(at, name)
	if strings.ContainsAny(name, " ,:") {
		v.fail(at, "the name cannot hold a space, a comma or a colon; use - or _")
	}
}

func (v *validator) checkPattern(at, pattern string) {
	v.checkName(at, pattern)
	for word := range strings.SplitSeq(strings.TrimSuffix(pattern, `\*`), ".") {
		if len(word) > 1 && strings.Contains(word, "*") {
			v.fail(at, `* stands for one whole word between dots, and # for any number; write it as in "order.*" or "order.#"`)
			return
		}
	}
}

func (v *validator) checkUnique(at, name string, seen map[string]bool) {
	if seen[name] {
		v.fail(at, "%q is listed twice; keep one", shown(name))
	}
	seen[name] = true
}

// findTransport returns nil, having said so, if there is none of that name.
func (v *validator) findTransport(at, name string) *Transport {
	t := v.transports[name]
	if t == nil && !v.full() {
		names := v.config.TransportNames()
		for i := range names {
			names[i] = shown(names[i])
		}
		v.fail(at, "%q is not under transports; %s", shown(name), suggest.Hint(name, names))
	}
	return t
}

// checkQueue is for a transport in which messages must be able to wait.
func (v *validator) checkQueue(at, name string) {
	if t := v.findTransport(at, name); t != nil && schemeOf(t.DSN) == "sync" {
		v.fail(at, "%q is a sync:// transport, in which no message waits; name another", shown(name))
	}
}

// checkTarget is for a transport that new messages are sent to.
func (v *validator) checkTarget(at, name string) {
	if v.findTransport(at, name) != nil && v.config.IsFailureTransport(name) {
		v.fail(at, "%q is a failure transport, which is only for dead letters; name another", shown(name))
	}
}

// notNegative guards a Config built in code. The file's parsers take no sign.
func notNegative[T ~int | ~int64](v *validator, section string, settings map[string]T) {
	negative := map[string]bool{}
	for key, n := range settings {
		negative[key] = n < 0
	}
	v.refuse(section, "cannot be negative; raise it, or leave it out", negative)
}

// refuse reports each key of a section that is set, and must not be.
func (v *validator) refuse(section, why string, isSet map[string]bool) {
	for _, key := range keysSet(isSet) {
		v.fail(child(section, key), "%s", why)
	}
}

func (v *validator) checkTimeout(section string, timeout time.Duration) {
	if timeout < 0 && timeout != NoTimeout {
		v.fail(child(section, "timeout"), "cannot be negative; use NoTimeout for none")
	}
}

func (v *validator) checkOneOf(at, word string, known ...string) {
	if !slices.Contains(known, word) {
		v.fail(at, "%q is unknown; %s", shown(word), suggest.Hint(word, known))
	}
}
