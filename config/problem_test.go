package config

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// mistakes each give exactly one line, which starts with want after the file's name, and never says hunter2.
var mistakes = []struct{ source, want string }{
	{"# nothing\n", ": the file has no settings"},
	{"lease: 1s\n---\ngrace: 1s", ":2: a second YAML document"},
	{"lease: caf\xe9", " is not UTF-8 text"},
	{"database:postgres://u:hunter2@h", ":1: expected keys with values"},
	{"pools:\n\tp: 1", ":2: not valid YAML"},
	{"routing:\n  *: a", ":2: not valid YAML"},
	{"schema: \"a\nlease: 1s\n", ":1: not valid YAML"},
	{"http:\n  token: *hunter2", ":2: not valid YAML"},
	{"http:\n  token: !hunter2 x", ":2: YAML reads text that starts with ! as a tag"},
	{"lease: 1s\nhttp: {token: “secret”}", ":2: YAML takes curly quotes"},
	{"transports: {a: {}}\nrouting: {‘coffee.order’: a}", ":2: YAML takes curly quotes"},
	{"lease: 1s\ngrace:\u00A01s", ":2: has a no-break space"},
	{"handlers: {a: {exec: echo\u00A0hi, shell: true}}", ":1: handlers.a.exec: has a no-break space"},
	{"```yaml\nlease: 1s\n```", ":1: not valid YAML (found character that cannot start any token); remove the Markdown fence"},
	{"x-a: &a [*a]", ":1: nested more than 100 deep"},
	{"pools:\n  p:\n    proceses: 2", `:3: pools.p: unknown key "proceses"; did you mean "processes"?`},
	{"http: {token:hunter2}", `:1: http: unknown key "token:..."; put a space after the colon`},
	{"lease: 1s\ngrace: 1s\nlease: 2s", `:3: "lease" is already set on line 1`},
	{"transports:\n  a:\n  a:", `:3: transports: "a" is already set on line 2`},
	{"lease: 15", ":1: lease: a duration needs its unit"},
	{"grace: 0s", ":1: grace: cannot be zero"},
	{"lease: ${T_SECRET}", ":1: lease: not a duration"},
	{"lease: ${T_UNSET}", ":1: lease: ${T_UNSET} is not set"},
	{"lease: ${T_UNSET:-${B}}", ":1: lease: a default cannot hold another"},
	{"lease: $T_LEASE", ":1: lease: a variable needs braces"},
	{"env_file: missing.env", ":1: env_file: cannot read"},
	{"env_file: broken.env", ":1: env_file: /"},
	{"database:", ":1: database: has no value"},
	{"database: ${T_UNSET:-}", ":1: database: is empty"},
	{"database: mysql://u:hunter2@h/d", ":1: database: MySQL"},
	{"database: host=h password=hunter2", ":1: database: not a SQLite or PostgreSQL URL"},
	{"database: 'sqlite://:memory:'", ":1: database: SQLite needs a file"},
	{"retry_strategy: {jitter: 2}\ntransports: {a: {}}", ":1: retry_strategy.jitter: is a share"},
	{"transports:\n  a: {retry_strategy: {multiplier: 0.5}}", ":2: transports.a.retry_strategy.multiplier: is below 1"},
	{"transports: [a, b]", ":1: transports: expected keys with values"},
	{"transports: {a: 'postgres://u:hunter2@h'}", ":1: transports.a.dsn: a transport has no database"},
	{"transports: {a: sync}", ":1: transports.a.dsn: not a DSN"},
	{"transports: {a b: {}}", ":1: transports.a b: the name cannot hold a space"},
	{"transports: {a: {serializer: php}}", ":1: transports.a.serializer: is only for"},
	{"transports: {a: {dsn: 'redis://h', serializer: jsno}}", `:1: transports.a.serializer: "jsno" is unknown; did you mean "json"?`},
	{"transports:\n  a:\n  b: {queue_name: a}", `:3: transports.b.queue_name: "a" is also the queue of transport "a"`},
	{"transports: {a: {queue_name: " + strings.Repeat("é", 191) + "}}", ":1: transports.a.queue_name: the name has 191 characters"},
	{"transports: {a: {rate_limit: {burst: 2}}}", ":1: transports.a.rate_limit: needs a limit"},
	{"transports: {a: {on_expire: a}}", ":1: transports.a.on_expire: an expired message must leave"},
	{"transports: {b: {on_expire: a}, a: {on_expire: b}}", ":1: transports.a.on_expire: messages would go round for ever (a -> b -> a)"},
	{"transports: {a: {failure_transport: b}, b: {failure_transport: a}}", ":1: transports.a.failure_transport: messages would go round"},
	{"transports: {a: {failure_transport: a}}", ":1: transports.a.failure_transport: a transport cannot hold its own"},
	{"transports: {a: {failure_transport: faild}}", `:1: transports.a.failure_transport: "faild" is not under transports; did you mean "failed"?`},
	{"transports: {failed: {ttl: 1d}}", ":1: transports.failed.ttl: dead letters are kept"},
	{"transports: {a: {}, failed: {on_expire: a}}", ":1: transports.failed.on_expire: dead letters are kept"},
	{"failure_transport: s\ntransports: {s: 'sync://'}", `:1: failure_transport: "s" is a sync:// transport`},
	{"routing: {a: 'amqp://u:hunter2@h'}", `:1: routing.a: "amqp:..." is not under transports`},
	{"routing: {a: failed}", `:1: routing.a: "failed" is a failure transport`},
	{"routing: {a: }", ":1: routing.a: names no transport"},
	{"transports: {a: {}}\nrouting: {order*: a}", ":2: routing.order*: * stands for one whole word"},
	{"transports: {a: {}}\nrouting: {x: [a, a]}", `:2: routing.x: "a" is listed twice`},
	{"routing:\r\n  #.paid: a\r\nlease: 1s\r\n#.late: a", `:2: routing: YAML reads this route as a comment; write "#.paid" in quotes`},
	{"routing:\n  ####\n  #...\n  # #.paid: a\n  #: a", `:5: routing: YAML reads this route as a comment; write "#" in quotes`},
	{"handlers: {a: }", ":1: handlers.a: has no handler"},
	{"handlers: {a: {timeout: 1s}}", ":1: handlers.a: has nothing to run"},
	{"handlers: {a: {exec: x, pipe: y}}", ":1: handlers.a: has exec and pipe"},
	{"handlers: {a: {exec: php x --password hunter2}}", ":1: handlers.a.exec: a command with arguments is a list"},
	{"handlers: {a: {exec: [x, y], shell: true}}", ":1: handlers.a.exec: shell: true takes one string"},
	{"handlers: {a: {exec: x y, shell: maybe}}", ":1: handlers.a.shell: write true or false"},
	{"handlers: {a: {exec: []}}", ":1: handlers.a.exec: names no program"},
	{"handlers: {a: {exec: x, processes: 2}}", ":1: handlers.a.processes: is only for a pipe"},
	{"handlers: {a: {exec: x, from_transport: b}}", `:1: handlers.a.from_transport: "b" is not under transports`},
	{"handlers: {a: {exec: x, env: {A=hunter2}}}", ":1: handlers.a.env.A=...: has no value"},
	{"handlers:\n  a:\n  - exec: x\n  - http: h/hunter2", ":4: handlers.a[1].http.url: not a web address"},
	{"handlers:\n  a:\n  - {exec: x, name: n}\n  - {exec: y, name: n}", `:4: handlers.a[1].name: "n" is listed twice`},
	{"handlers: {a: {mail: {from: a@b.example}}}", ":1: handlers.a.mail.dsn: needs a mail server"},
	{"pools: {p: {}}", ":1: pools.p: needs either consume"},
	{"transports: {high: {}}\npools: {p: {consume: hihg}}", `:2: pools.p.consume: "hihg" is not under transports; did you mean "high"?`},
	{"pools: {p: {consume: ['failed:0']}}", ":1: pools.p.consume: a weight is"},
	{"pools: {p: {consume: failed, dir: x}}", ":1: pools.p.dir: is only for a pool with a command"},
	{"pools: {p: {command: x, limit: 5}}", ":1: pools.p.limit: is only for a pool that consumes"},
	{"pools: {p: {command: x, processes: {min: 3, max: 2}}}", ":1: pools.p.processes: max is below min"},
	{"pools: {p: {command: x, processes: {min: 1, max: 2}}}", ":1: pools.p.processes: can be a range only"},
	{"pools: {p: {command: x, memory_limit: 128}}", ":1: pools.p.memory_limit: is below 1M"},
	{"pools: {p: {command: x, memory_limit: 1G, memory_max: 5M}}", ":1: pools.p.memory_max: would kill"},
	{"schedule: {s: {type: a}}", ":1: schedule.s: needs either cron or every"},
	{"schedule: {s: {every: 1h}}", ":1: schedule.s: has no type"},
	{"schedule: {s: {type: a, cron: '61 * * * *'}}", ":1: schedule.s.cron: not a cron expression"},
	{"schedule: {s: {type: a, cron: '0 0 30 2 *'}}", ":1: schedule.s.cron: names a time that never comes"},
	{"schedule: {s: {type: a, every: 1h, timezone: Mars}}", ":1: schedule.s.timezone: unknown time zone"},
	{"schedule: {s: {type: a, every: 1h, body: {zip: 01234}}}", ":1: schedule.s.body.zip: JSON has no such number"},
	{"alerts: [{on: dead_leter, exec: x}]", `:1: alerts[0].on: "dead_leter" is unknown; did you mean "dead_letter"?`},
	{"alerts: [{on: old_message, exec: x}]", ":1: alerts[0]: old_message needs an age"},
	{"alerts: {on: crash_loop}", ":1: alerts: tells nobody"},
	{"alerts: [{on: crash_loop, mail: {dsn: 'smtp://u:hunter2@h', from: a@b.example}}]", ":1: alerts[0].mail.to: is missing"},
	{"http: {listen: ':80'}", ":1: http: needs a token"},
	{"http: {token: ''}", ":1: http.token: is empty"},
	{"http: {token: hunter2, dispatch_token: hunter2}", ":1: http.dispatch_token: is the same as token"},
	{"http: {token: hunter2, listen: 8080}", ":1: http.listen: not a host and a port"},
}

func assertRefused(t *testing.T, dir, source, want string) {
	t.Helper()
	path := write(t, dir, "config.yaml", source)
	_, err := Load(path)
	got := fmt.Sprint(err)
	if !strings.Contains(got, path+want) || strings.Contains(got, "\n") || strings.Contains(got, "hunter2") || !strings.Contains(got, "; ") && !strings.Contains(got, "write") {
		t.Errorf("%.200s\ngot  %s\nwant %s", source, got, path+want)
	}
}

func TestEachMistakeGetsOneLineAndNoSecret(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("T_SECRET", "hunter2")
	write(t, dir, "broken.env", "A-B=hunter2\n")
	for _, m := range mistakes {
		assertRefused(t, dir, m.source, m.want)
	}
}

func TestInputPastALimitIsRefused(t *testing.T) {
	dir := t.TempDir()
	assertRefused(t, dir, strings.Repeat("#\n", maxFileSize), " is larger than the limit of 1 MiB")

	var bomb, many strings.Builder
	bomb.WriteString("{x-0: &a0 [x, x]")
	for i := range 40 {
		fmt.Fprintf(&bomb, ", x-%d: &a%[1]d [*a%d, *a%[2]d]", i+1, i)
	}
	assertRefused(t, dir, bomb.String()+"}", ":1: the file expands past the limit")

	for i := range maxTransports {
		fmt.Fprintf(&many, "  t%d:\n", i)
	}
	assertRefused(t, dir, "transports:\n"+many.String(), ":1: transports: more than the limit of 1000")
}

func TestAConfigBuiltInCodeIsValidatedToo(t *testing.T) {
	c := Config{Lease: -time.Second, Transports: []Transport{{Name: "a"}, {Name: "a"}}}
	want := "config: lease: cannot be negative; raise it, or leave it out\n" + `config: transports.a: "a" is listed twice; keep one`
	if got := fmt.Sprint(c.Prepare()); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
