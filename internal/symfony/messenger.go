package symfony

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const phpSerializer = "messenger.transport.native_php_serializer"

var (
	serializers = map[string]string{phpSerializer: "php", "messenger.transport.symfony_serializer": "json"}
	schemes     = []string{"doctrine", "amqp", "amqps", "redis", "rediss", "sync", "in-memory"}
	dsnScheme   = regexp.MustCompile(`^([a-z][a-z0-9+-]{0,30})://`)

	// PollingOptions are those of a doctrine:// transport that only tune PHP's workers.
	PollingOptions = []string{"use_notify", "check_delayed_interval", "get_notify_timeout"}
)

func (p *Project) readMessenger(messenger *node) {
	p.ignoreOthers("", messenger, "enabled", "transports", "routing", "failure_transport", "serializer")
	p.ignoreOthers("serializer.symfony_serializer.", messenger.get("serializer").get("symfony_serializer"), "format")
	transports := messenger.get("transports")
	for _, name := range transports.keys {
		p.Transports = append(p.Transports, p.readTransport(name, transports.get(name), messenger))
	}
	routing := messenger.get("routing")
	for _, class := range routing.keys {
		p.readRoute(class, routing.get(class))
	}
}

// ignoreOthers notes each key of a section that is not among those taken.
func (p *Project) ignoreOthers(path string, section *node, taken ...string) {
	for _, key := range section.keys {
		if value := section.get(key); !slices.Contains(taken, key) && (value.text != "" || len(value.keys) > 0) {
			p.Ignored = append(p.Ignored, path+key)
		}
	}
}

func (p *Project) readTransport(name string, n, messenger *node) Transport {
	path := "transports." + name + "."
	p.ignoreOthers(path, n, "dsn", "options", "serializer", "failure_transport", "retry_strategy")
	retry := n.get("retry_strategy")
	p.ignoreOthers(path+"retry_strategy.", retry, "max_retries", "delay", "multiplier", "max_delay", "jitter")
	if retry.text != "" {
		p.Ignored = append(p.Ignored, path+"retry_strategy")
	}

	r := &reader{values: p.values}
	t := Transport{
		Name: name, DSN: r.text(n.get("dsn")), Options: map[string]string{}, Retry: r.retry(retry),
		FailureTransport: cmp.Or(r.text(n.get("failure_transport")), r.text(messenger.get("failure_transport"))),
	}
	r.flatten(t.Options, "", n.get("options"))
	switch scheme := schemeOf(t.DSN); {
	case !slices.Contains(schemes, scheme):
		r.fail(UnsupportedError(fmt.Sprintf("there is no store for %s:// here", scheme)))
	case scheme == "sync", scheme == "in-memory":
		t.Options = nil
	case scheme == "doctrine":
		r.fail(p.gatherOptions(&t))
		fallthrough
	default:
		t.Serializer = r.serializer(n, messenger.get("serializer"))
	}
	t.Err = r.err
	return t
}

// schemeOf returns the start of a DSN, or nothing if that could be a secret.
func schemeOf(dsn string) string {
	if match := dsnScheme.FindStringSubmatch(dsn); match != nil {
		return match[1]
	}
	return ""
}

func (r *reader) retry(n *node) Retry {
	milliseconds := func(key string, fallback float64) time.Duration {
		return time.Duration(r.number(n, key, fallback) * float64(time.Millisecond))
	}
	return Retry{
		MaxRetries: int(r.number(n, "max_retries", 3)), Delay: milliseconds("delay", 1000), MaxDelay: milliseconds("max_delay", 0),
		Multiplier: r.number(n, "multiplier", 2), Jitter: r.number(n, "jitter", 0.1),
	}
}

func (r *reader) flatten(options map[string]string, name string, n *node) {
	if len(n.keys) == 0 && name != "" {
		options[name] = r.text(n)
	}
	for _, key := range n.keys {
		inner := key
		if name != "" {
			inner = name + "[" + key + "]"
		}
		r.flatten(options, inner, n.get(key))
	}
}

func (r *reader) serializer(transport, settings *node) string {
	service := cmp.Or(r.text(transport.get("serializer")), r.text(settings.get("default_serializer")), phpSerializer)
	format := serializers[service]
	if format == "" {
		r.fail(UnsupportedError(fmt.Sprintf("its serializer %.80s is the project's own", service)))
	}
	if written := cmp.Or(r.text(settings.get("symfony_serializer").get("format")), "json"); format == "json" && written != format {
		r.fail(UnsupportedError(fmt.Sprintf("its serializer writes %.20s, not JSON", written)))
	}
	return format
}

func (p *Project) gatherOptions(t *Transport) (err error) {
	if t.DSN, err = MoveQuery(t.DSN, t.Options); err != nil {
		return err
	}
	t.Options["queue_name"] = cmp.Or(t.Options["queue_name"], "default")
	for _, key := range PollingOptions {
		if _, set := t.Options[key]; set {
			p.Ignored = append(p.Ignored, "transports."+t.Name+".options."+key)
		}
	}
	return nil
}

// MoveQuery returns a doctrine:// DSN without its query, which it lays over the options.
func MoveQuery(dsn string, options map[string]string) (string, error) {
	dsn, text, _ := strings.Cut(dsn, "?")
	query, err := url.ParseQuery(text)
	if err != nil {
		return dsn, errors.New("what follows the ? of the dsn is not name=value&name=value")
	}
	for name, all := range query {
		options[name] = all[len(all)-1]
	}
	return dsn, nil
}

// NameQueue adds the queue that PHP reads to the options of an amqp:// DSN that name an
// exchange and no queue. PHP names it after the DSN's path, where we would take the exchange's name.
func NameQueue(dsn string, options map[string]string) {
	address, err := url.Parse(dsn)
	if err != nil { // which the store will report
		return
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(options)), maps.Keys(address.Query()))
	if !slices.Contains(names, "exchange[name]") || slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "queues") }) {
		return
	}
	_, queue, _ := strings.Cut(strings.Trim(address.EscapedPath(), "/"), "/")
	options["queues["+cmp.Or(queue, "messages")+"]"] = ""
}

func (p *Project) readRoute(class string, n *node) {
	if n.has("senders") {
		n = n.get("senders")
	}
	if n.text != "" {
		n = mapOf("0", n)
	}
	r := &reader{values: p.values}
	route := Route{Class: strings.TrimPrefix(class, `\`)}
	for _, key := range n.keys {
		name := strings.TrimPrefix(r.text(n.get(key)), "messenger.transport.")
		if !slices.Contains(route.Transports, name) {
			route.Transports = append(route.Transports, name)
		}
	}
	unknown := func(name string) bool {
		return !slices.ContainsFunc(p.Transports, func(t Transport) bool { return t.Name == name })
	}
	if r.err != nil || len(route.Transports) == 0 || slices.ContainsFunc(route.Transports, unknown) {
		p.Ignored = append(p.Ignored, "routing."+class)
		return
	}
	p.Routes = append(p.Routes, route)
}
