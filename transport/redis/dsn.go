package redis

import (
	"cmp"
	"strings"
	"time"

	"github.com/messenger/messenger/transport/internal/broker"
	"github.com/messenger/messenger/transport/serializer"
)

// A server is all that it takes to connect.
type server struct {
	broker.Endpoint
	user, password string
	database       int
}

// A layout is one transport: a stream, its group, and a sorted set of delayed messages.
type layout struct {
	name   string
	format serializer.Format

	stream, group    string
	autoSetup        bool
	deleteAfterAck   bool
	maxEntries       int
	redeliverTimeout time.Duration // for consumers that are not ours
	// wrapped says that PHP's client passes each entry through serialize().
	wrapped bool
}

func (l *layout) delayed() string { return l.stream + "__queue" }

func parse(q Queue) (server, *layout, error) {
	d, err := broker.ParseDSN(q.DSN, q.Options)
	if err != nil {
		return server{}, nil, err
	}
	if strings.Contains(q.DSN, ":///") {
		d.Fail("Unix sockets are not supported; name a host, as in redis://localhost/messages")
	}
	if len(d.Path) > 3 {
		d.Fail("the DSN's path is /STREAM/GROUP/CONSUMER and no more")
	}
	if d.Text("sentinel_master", "")+d.Text("redis_sentinel", "") != "" {
		d.Fail("Sentinel is not supported; name the primary, or a proxy that follows it")
	}
	// Each worker makes up its own consumer name, and keeps its own times.
	d.Ignore("consumer", "claim_interval", "delete_after_reject", "lazy", "persistent_id", "read_timeout", "retry_interval")
	s, l := parseServer(d), parseLayout(d)
	l.name, l.format = q.Name, q.Format
	return s, l, d.Err()
}

func parseServer(d *broker.DSN) server {
	s := server{
		Endpoint: broker.Endpoint{
			Address: d.Address("6379"), Timeout: d.Seconds("timeout", callTimeout),
			TLS: d.Bool("tls", false) || d.Scheme == "rediss", SkipVerify: !d.Bool("ssl[verify_peer]", true),
			CA: d.Text("ssl[cafile]", ""), Cert: d.Text("ssl[local_cert]", ""), Key: d.Text("ssl[local_pk]", ""),
		},
		database: d.Int("dbindex", 0),
	}
	s.user = d.User.Username()
	if s.password, _ = d.User.Password(); s.password == "" { // one word before the @ is the password
		s.user, s.password = "", s.user
	}
	s.user, s.password = d.Text("auth[0]", s.user), cmp.Or(d.Text("auth[1]", ""), d.Text("auth", ""), s.password)
	return s
}

func parseLayout(d *broker.DSN) *layout {
	l := &layout{
		stream:           d.Segment(0, d.Text("stream", "messages")),
		group:            d.Segment(1, d.Text("group", "symfony")),
		autoSetup:        d.Bool("auto_setup", true),
		deleteAfterAck:   d.Bool("delete_after_ack", true),
		maxEntries:       d.Int("stream_max_entries", 0),
		redeliverTimeout: d.Seconds("redeliver_timeout", time.Hour),
	}
	if l.stream == "" || l.group == "" {
		d.Fail("the stream or the group is empty; give it a name, or leave it out")
	}
	wrapping := d.Int("serializer", 1)
	if l.wrapped = wrapping == 1; wrapping > 1 {
		d.Fail("the option serializer must be 0 (none) or 1 (PHP's)")
	}
	return l
}
