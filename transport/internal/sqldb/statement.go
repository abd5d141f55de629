package sqldb

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A Statement is one SQL statement in PostgreSQL's words, with @names for its
// arguments. Our messenger_* names are put in the schema, and there are three
// functions of our own:
//
//	after(time, seconds)   the time that many seconds later
//	seconds(time)          the time as seconds since 1970; see [Time]
//	moment(time)           the same in a result, at less cost; see [Moment]
//
// SQLite gets the same statement with these forms translated: now(), casts,
// = ANY(@array), = ANY(ARRAY(subquery)), = ANY(ARRAY[column]),
// unnest(@a, @b) AS t(a, b), to_timestamp, greatest, least, strpos and FOR UPDATE.
// Where that is not enough, a statement has its own text for each dialect.
type Statement struct {
	SQL string // for both dialects

	// A dialect that has no text skips the step.
	Postgres string
	SQLite   string

	compiled sync.Map // of target to *query
}

// target is what a statement is compiled for.
type target struct {
	dialect Dialect
	schema  string // quoted
}

type query struct {
	text   string
	params []string
}

type rewrite struct {
	form *regexp.Regexp
	with string
}

func rule(form, with string) rewrite { return rewrite{regexp.MustCompile(form), with} }

const (
	operand    = `((?:[^(),]|\((?:[^()]|\([^()]*\))*\))+)` // with up to two levels of brackets inside
	sqliteTime = `strftime('%Y-%m-%d %H:%M:%f', `

	// nowParam is the time at which a SQLite transaction got its lock. The
	// host's clock is SQLite's.
	nowParam = "now"
	// zipSeparator joins the names of arrays that SQLite gets as one array of rows.
	zipSeparator = "__"
)

// grammar is compiled on first use, to spare the commands that open no database.
var grammar = sync.OnceValue(func() (g struct {
	rules                 map[Dialect][]rewrite
	table, unnest, params *regexp.Regexp
}) {
	comment, after, seconds := rule(`--.*`, ``), `\bafter\(`+operand+`, `+operand+`\)`, `\bseconds\(`+operand+`\)`
	g.rules = map[Dialect][]rewrite{
		Postgres: {
			comment,
			rule(after, `($1 + ($2) * interval '1 second')`),
			rule(seconds, `date_part('epoch', $1)`),
			rule(`\bmoment\(`, `(`),
			rule(`\bnow\(\)`, `statement_timestamp()`), // not the transaction's start, which may be long past
		},
		SQLite: {
			comment,
			rule(`::\w+(\[\])?`, ``),
			rule(after, sqliteTime+`$1, ($2) || ' seconds')`),
			rule(`\bmoment\(`, `seconds(`),
			rule(seconds, `unixepoch($1, 'subsec')`),
			rule(`\bto_timestamp\(([@\w.]+)\)`, sqliteTime+`$1, 'unixepoch')`),
			rule(`\bnow\(\)`, `@`+nowParam),
			rule(`= ANY\((@\w+)\)`, `IN (SELECT value FROM json_each($1))`),
			rule(`= ANY\(ARRAY\[([\w.]+)\]\)`, `= $1`),
			rule(`= ANY\(ARRAY\(`, `IN (SELECT * FROM (`),
			rule(`\bgreatest\(`, `max(`),
			rule(`\bleast\(`, `min(`),
			rule(`\bstrpos\(`, `instr(`),
			rule(`\bFOR UPDATE( SKIP LOCKED)?`, ``),
		},
	}
	g.table = regexp.MustCompile(`([^'"\w])(messenger_\w+)`)
	g.unnest = regexp.MustCompile(`unnest\(([^()]+)\)\s+AS (\w+)\(([^()]+)\)`)
	g.params = regexp.MustCompile(`@\w+`)
	return g
})

// compile returns nil if the dialect skips the statement.
func (s *Statement) compile(t target) *query {
	if q, ok := s.compiled.Load(t); ok {
		return q.(*query)
	}
	text := s.SQL + s.Postgres
	if t.dialect == SQLite {
		text = s.SQL + s.SQLite
	}
	var q *query
	if text != "" {
		q = translate(text, t)
	}
	s.compiled.Store(t, q)
	return q
}

func translate(text string, t target) *query {
	g := grammar()
	for _, r := range g.rules[t.dialect] {
		text = r.form.ReplaceAllString(text, r.with)
	}
	placeholder, unnest := "$%d", unnestInStep
	if t.dialect == SQLite {
		placeholder, unnest = "?%d", unnestAsJSON
	}
	text = g.unnest.ReplaceAllStringFunc(text, unnest)

	q := new(query)
	text = g.params.ReplaceAllStringFunc(text, func(param string) string {
		if !slices.Contains(q.params, param[1:]) {
			q.params = append(q.params, param[1:])
		}
		return fmt.Sprintf(placeholder, slices.Index(q.params, param[1:])+1)
	})
	if t.dialect == Postgres { // last, as a schema may have any name
		text = g.table.ReplaceAllString(text, "${1}"+strings.ReplaceAll(t.schema, "$", "$$")+".${2}")
	}
	q.text = strings.TrimSpace(text)
	return q
}

// unnestInStep walks the arrays side by side. In FROM, PostgreSQL would first
// copy each into a table of its own, which adds a third to a bulk insert.
func unnestInStep(form string) string {
	parts := grammar().unnest.FindStringSubmatch(form)
	return fmt.Sprintf("(SELECT unnest(%s)) AS %s(%s)", strings.Join(listOf(parts[1]), "), unnest("), parts[2], parts[3])
}

func unnestAsJSON(form string) string {
	parts := grammar().unnest.FindStringSubmatch(form)
	arrays, columns := listOf(strings.ReplaceAll(parts[1], "@", "")), listOf(parts[3])
	for i, name := range columns {
		columns[i] = fmt.Sprintf("value ->> %d AS %s", i, name)
	}
	return fmt.Sprintf("(SELECT %s FROM json_each(@%s%s)) AS %s",
		strings.Join(columns, ", "), strings.Join(arrays, zipSeparator), zipSeparator, parts[2])
}

func listOf(items string) []string { return strings.Fields(strings.ReplaceAll(items, ",", " ")) }
