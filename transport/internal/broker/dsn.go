// Package broker holds what the RabbitMQ and Redis stores have in common.
// Doctrine's table, which has no column for crashes either, counts them in the same way.
package broker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/messenger/messenger/internal/suggest"
)

// A DSN is a broker's address and options. Reading an option marks it as known,
// and [DSN.Err] reports the rest. No error holds a value, which may be a secret.
type DSN struct {
	Scheme string
	User   *url.Userinfo
	Path   []string // its segments, decoded

	host, port string
	options    map[string]string
	known      []string
	err        error
}

var errMalformed = errors.New("the DSN is not a valid URL; in a password or option, write @ / ? # % ; as %40 %2F %3F %23 %25 %3B")

// ParseDSN reads a DSN, whose query wins over options, as in Messenger. Nested
// options have PHP's names, such as exchange[type].
func ParseDSN(dsn string, options map[string]string) (*DSN, error) {
	if strings.Count(dsn, "://") > 1 {
		return nil, errors.New("the DSN lists several servers, and clusters are not supported; name one")
	}
	u, err := url.Parse(strings.TrimSpace(dsn))
	// An @ past the host shows that part of a password was read as something else.
	if err != nil || u.Opaque != "" || u.Fragment != "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@") {
		return nil, errMalformed
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errMalformed
	}
	d := &DSN{Scheme: u.Scheme, User: u.User, host: u.Hostname(), port: u.Port(), options: map[string]string{}}
	for segment := range strings.FieldsFuncSeq(u.EscapedPath(), func(r rune) bool { return r == '/' }) {
		decoded, _ := url.PathUnescape(segment) // url.Parse has checked it
		d.Path = append(d.Path, decoded)
	}
	maps.Copy(d.options, options)
	for name, values := range query {
		d.setAll(name, values)
	}
	return d, nil
}

func (d *DSN) setAll(name string, values []string) {
	list, isList := strings.CutSuffix(name, "[]")
	if !isList {
		d.options[name] = values[len(values)-1]
		return
	}
	for i, value := range values {
		d.options[fmt.Sprintf("%s[%d]", list, i)] = value
	}
}

// Segment returns a segment of the path, or fallback if it is shorter.
func (d *DSN) Segment(i int, fallback string) string {
	if i < len(d.Path) {
		return d.Path[i]
	}
	return fallback
}

// Address returns host:port.
func (d *DSN) Address(defaultPort string) string {
	return net.JoinHostPort(cmp.Or(d.Text("host", d.host), "localhost"), cmp.Or(d.Text("port", d.port), defaultPort))
}

// Fail records a problem, unless there is one already.
func (d *DSN) Fail(format string, args ...any) {
	d.err = cmp.Or(d.err, fmt.Errorf(format, args...))
}

// Ignore accepts options that only mean something to PHP's client.
func (d *DSN) Ignore(names ...string) { d.known = append(d.known, names...) }

// Text returns an option as it is written.
func (d *DSN) Text(name, fallback string) string {
	d.known = append(d.known, name)
	if value, ok := d.options[name]; ok {
		return value
	}
	return fallback
}

// Bool takes PHP's words for true and false.
func (d *DSN) Bool(name string, fallback bool) bool {
	switch strings.ToLower(d.Text(name, strconv.FormatBool(fallback))) {
	case "1", "true", "on", "yes":
		return true
	case "0", "false", "off", "no", "":
		return false
	}
	d.Fail("the option %s must be true or false", name)
	return fallback
}

// Int returns an option that is a whole number.
func (d *DSN) Int(name string, fallback int) int {
	n, err := strconv.ParseUint(d.Text(name, strconv.Itoa(fallback)), 10, 31)
	if err != nil {
		d.Fail("the option %s must be a whole number, 0 or more", name)
	}
	return int(n)
}

// Seconds returns an option that is a number of seconds. Zero means fallback.
func (d *DSN) Seconds(name string, fallback time.Duration) time.Duration {
	seconds, err := strconv.ParseFloat(d.Text(name, "0"), 64)
	if inRange := seconds >= 0 && seconds < 1e9; err != nil || !inRange {
		d.Fail("the option %s must be a number of seconds", name)
		return fallback
	}
	return cmp.Or(time.Duration(seconds*float64(time.Second)), fallback)
}

// Keys lists what stands in brackets after parent, in order.
func (d *DSN) Keys(parent string) (keys []string) {
	for name := range d.options {
		if rest, ok := strings.CutPrefix(name, parent+"["); ok {
			key, _, _ := strings.Cut(rest, "]")
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Err reports the first bad value, or else the first option that nobody read.
func (d *DSN) Err() error {
	for _, name := range slices.Sorted(maps.Keys(d.options)) {
		if !slices.Contains(d.known, name) {
			d.Fail("there is no option %.80q; %s", name, suggest.Hint(name, d.known))
		}
	}
	return d.err
}
