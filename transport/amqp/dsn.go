package amqp

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/messenger/messenger/transport/internal/broker"
)

// The flags of PHP's extension, in which Messenger's options are written.
const (
	flagDurable    = 2
	flagPassive    = 4
	flagAutoDelete = 16
)

// A server is all that it takes to connect.
type server struct {
	broker.Endpoint
	vhost, user, password string
	external              bool // the client certificate says who we are
	heartbeat             time.Duration
}

func parse(q Queue) (server, *layout, error) {
	d, err := broker.ParseDSN(q.DSN, q.Options)
	if err != nil {
		return server{}, nil, err
	}
	if len(d.Path) > 2 {
		d.Fail("the DSN's path is /VHOST/EXCHANGE and no more; write a / within either as %%2f")
	}
	d.Ignore("persistent", "prefetch_count", "retry", "frame_max", "channel_max", "connection_name",
		"read_timeout", "write_timeout", "rpc_timeout", "confirm_timeout")
	s, l := parseServer(d), parseLayout(d)
	l.name, l.format = q.Name, q.Format
	return s, l, d.Err()
}

func parseServer(d *broker.DSN) server {
	password, _ := d.User.Password()
	s := server{
		Endpoint: broker.Endpoint{
			Timeout: d.Seconds("connect_timeout", 5*time.Second), TLS: d.Scheme == "amqps", SkipVerify: !d.Bool("verify", true),
			CA: d.Text("cacert", ""), Cert: d.Text("cert", ""), Key: d.Text("key", ""),
		},
		vhost:     d.Text("vhost", d.Segment(0, "/")),
		user:      cmp.Or(d.User.Username(), d.Text("login", ""), d.Text("user", ""), "guest"),
		password:  cmp.Or(password, d.Text("password", ""), "guest"),
		external:  d.Int("sasl_method", 0) == 1,
		heartbeat: max(d.Seconds("heartbeat", 10*time.Second), time.Second),
	}
	if s.Address = d.Address("5672"); s.TLS {
		s.Address = d.Address("5671")
	}
	return s
}

func parseLayout(d *broker.DSN) *layout {
	l := &layout{
		exchange:       parseEntity(d, "exchange", d.Text("exchange[name]", d.Segment(1, "messages"))),
		kind:           d.Text("exchange[type]", amqp091.ExchangeFanout),
		defaultKey:     d.Text("exchange[default_publish_routing_key]", ""),
		delayExchange:  d.Text("delay[exchange_name]", "delays"),
		delayPattern:   d.Text("delay[queue_name_pattern]", "delay_%exchange_name%_%routing_key%_%delay%"),
		delayArguments: parseTable(d, "delay[arguments]"),
		autoSetup:      d.Bool("auto_setup", true),
	}
	if !slices.Contains([]string{"fanout", "direct", "topic", "headers"}, l.kind) && !strings.HasPrefix(l.kind, "x-") {
		d.Fail("the option exchange[type] must be fanout, direct, topic or headers")
	}
	if !strings.Contains(l.delayPattern, "%delay%") {
		d.Fail("the option delay[queue_name_pattern] must hold %%delay%%, as each delay has a queue of its own")
	}
	names := d.Keys("queues")
	// An empty queues option makes a transport that only sends.
	if sendsOnly := slices.Contains([]string{"", "[]"}, d.Text("queues", "unset")); len(names) == 0 && !sendsOnly {
		names = []string{l.exchange.name}
	}
	for _, name := range names {
		l.queues = append(l.queues, parseQueue(d, name))
	}
	return l
}

func parseQueue(d *broker.DSN, name string) queue {
	at := "queues[" + name + "]"
	d.Ignore(at, at+"[binding_keys][0]") // the first may be all that names it; the second is for hints
	if name == "" {
		d.Fail("a queue has no name; give it one, as in queues[orders]")
	}
	q := queue{entity: parseEntity(d, at, name), bindingArguments: parseTable(d, at+"[binding_arguments]")}
	for _, i := range d.Keys(at + "[binding_keys]") {
		q.bindingKeys = append(q.bindingKeys, d.Text(at+"[binding_keys]["+i+"]", ""))
	}
	if q.bindingKeys == nil {
		q.bindingKeys = []string{""}
	}
	return q
}

func parseEntity(d *broker.DSN, at, name string) entity {
	flags := d.Int(at+"[flags]", flagDurable)
	if flags&^(flagDurable|flagPassive|flagAutoDelete) != 0 {
		d.Fail("the option %s[flags] may only add up 2 (durable), 4 (passive) and 16 (auto-delete)", at)
	}
	if at != "exchange" && flags&flagAutoDelete != 0 {
		d.Fail("the option %s[flags] has 16 (auto-delete), so the queue would go between two claims; take it out", at)
	}
	if len(name) > maxShortString {
		d.Fail("the name %.40q... is over RabbitMQ's limit of 255 bytes", name)
	}
	return entity{
		name: name, arguments: parseTable(d, at+"[arguments]"),
		durable: flags&flagDurable != 0, passive: flags&flagPassive != 0, autoDelete: flags&flagAutoDelete != 0,
	}
}

// parseTable gives RabbitMQ's own arguments their types, which a DSN cannot write.
func parseTable(d *broker.DSN, at string) amqp091.Table {
	table := amqp091.Table{}
	for _, name := range d.Keys(at) {
		text := d.Text(at+"["+name+"]", "")
		number, err := strconv.ParseInt(text, 10, 64)
		switch table[name] = text; {
		case !strings.HasPrefix(name, "x-"), strings.HasPrefix(name, "x-dead-letter-"):
		case err == nil:
			table[name] = number
		case text == "true", text == "false":
			table[name] = text == "true"
		}
	}
	return table
}
