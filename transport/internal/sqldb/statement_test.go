package sqldb

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTranslation(t *testing.T) {
	const stamp = `strftime('%Y-%m-%d %H:%M:%f', `
	for _, test := range []struct{ sql, postgres, sqlite string }{
		{`@b, @a, @b`, `$1, $2, $1`, `?1, ?2, ?1`},
		{`@a::text, @b::bigint[]`, `$1::text, $2::bigint[]`, `?1, ?2`},
		{"a -- not @this\nb", "a \nb", "a \nb"},
		{`now(), snow()`, `statement_timestamp(), snow()`, `?1, snow()`},
		{`after(t, -ttl)`, `(t + (-ttl) * interval '1 second')`, stamp + `t, (-ttl) || ' seconds')`},
		{`after(t, nullif(f(a, b), 0))`, `(t + (nullif(f(a, b), 0)) * interval '1 second')`, stamp + `t, (nullif(f(a, b), 0)) || ' seconds')`},
		{`seconds(min(t)) - seconds(u)`, `date_part('epoch', min(t)) - date_part('epoch', u)`, `unixepoch(min(t), 'subsec') - unixepoch(u, 'subsec')`},
		{`moment(t)`, `(t)`, `unixepoch(t, 'subsec')`},
		{`to_timestamp(q.at)`, `to_timestamp(q.at)`, stamp + `q.at, 'unixepoch')`},
		{`id = ANY(@ids)`, `id = ANY($1)`, `id IN (SELECT value FROM json_each(?1))`},
		{`id = ANY(ARRAY[s.id])`, `id = ANY(ARRAY[s.id])`, `id = s.id`},
		{`id = ANY(ARRAY(SELECT 1))`, `id = ANY(ARRAY(SELECT 1))`, `id IN (SELECT * FROM (SELECT 1))`},
		{`greatest(a, least(b, c))`, `greatest(a, least(b, c))`, `max(a, min(b, c))`},
		{`a FOR UPDATE SKIP LOCKED`, `a FOR UPDATE SKIP LOCKED`, `a`},
		{
			`unnest(@a::text[], @b::int[]) AS t(x, y)`, `(SELECT unnest($1::text[]), unnest($2::int[])) AS t(x, y)`,
			`(SELECT value ->> 0 AS x, value ->> 1 AS y FROM json_each(?1)) AS t`,
		},
		{
			`FROM messenger_a, 'messenger_b', my_messenger_c`, `FROM "@odd $1".messenger_a, 'messenger_b', my_messenger_c`,
			`FROM messenger_a, 'messenger_b', my_messenger_c`,
		},
	} {
		s := &Statement{SQL: test.sql}
		for on, want := range map[target]string{{Postgres, `"@odd $1"`}: test.postgres, {dialect: SQLite}: test.sqlite} {
			if got := s.compile(on).text; got != want {
				t.Errorf("%s became\n%s, want\n%s", test.sql, got, want)
			}
		}
	}
}

func TestDialectWithoutTextSkipsTheStatement(t *testing.T) {
	s := &Statement{Postgres: `SELECT @b, @a`}
	if q := s.compile(target{dialect: SQLite}); q != nil {
		t.Errorf("SQLite got %+v", q)
	}
	if q := s.compile(target{dialect: Postgres}); !slices.Equal(q.params, []string{"b", "a"}) {
		t.Errorf("PostgreSQL got %+v", q)
	}
}

func TestBinding(t *testing.T) {
	now := time.Date(2030, 1, 2, 4, 4, 5, 6_900_000, time.FixedZone("east", 3600))
	args := Args{
		"delay": time.Second, "zero": time.Duration(0), "none": []int64(nil), "later": &[]int64{1 << 60},
		"names": []string{`"`, "7"}, "delays": []time.Duration{0, time.Second},
	}
	for _, test := range []struct {
		sql              string
		postgres, sqlite []any
	}{
		{`@delay, @zero`, []any{1.0, 0.0}, []any{(time.Second + sqliteTick).Seconds(), 0.0}},
		{`@none, @later`, []any{[]int64(nil), []int64{1 << 60}}, []any{"[]", "[1152921504606846976]"}},
		{`now()`, []any{}, []any{"2030-01-02 03:04:05.006"}},
		{`unnest(@names, @delays) AS t(a, b)`, []any{args["names"], []float64{0, 1}}, []any{`[["\"",0],["7",1.001]]`}},
	} {
		for dialect, want := range map[Dialect][]any{Postgres: test.postgres, SQLite: test.sqlite} {
			got, err := translate(test.sql, target{dialect: dialect}).bind(dialect, args, now)
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s was given %#v, %v, want %#v", test.sql, got, err, want)
			}
		}
	}
}

func TestMissingArgumentIsNamed(t *testing.T) {
	for _, dialect := range []Dialect{Postgres, SQLite} {
		_, err := translate(`unnest(@lost) AS t(a)`, target{dialect: dialect}).bind(dialect, nil, time.Time{})
		if err == nil || !strings.Contains(err.Error(), "@lost") {
			t.Errorf("got %v", err)
		}
	}
}
