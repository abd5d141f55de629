package sqldb

import "slices"

// Args gives values to a statement's @names. It may hold more than the
// statement uses.
//
// A time.Duration is bound as seconds. A slice is an array. On SQLite a *[]int64
// is read when its step runs, so an earlier step can fill it.
type Args map[string]any

// A Row is one row of a result.
type Row interface {
	Scan(into ...any) error
}

// A Step is a statement with its arguments, and what to do with its result.
type Step struct {
	statement *Statement
	args      Args
	each      func(Row) error
	changed   *int64
}

// Commit ends a transaction early. The steps after it only read, with no locks
// held. On PostgreSQL they share the transaction's round trip.
var Commit = Step{}

// atCommit splits steps into a transaction and the reads after its [Commit].
func atCommit(steps []Step) (transaction, reads []Step) {
	if i := slices.IndexFunc(steps, func(s Step) bool { return s.statement == nil }); i >= 0 {
		return steps[:i], steps[i+1:]
	}
	return steps, nil
}

// With makes a step of the statement.
func (s *Statement) With(args Args) Step { return Step{statement: s, args: args} }

// Each calls scan for each row of the result.
func (s Step) Each(scan func(Row) error) Step {
	s.each = scan
	return s
}

// Into scans the result's only row, and leaves the targets alone if it has none.
func (s Step) Into(targets ...any) Step {
	return s.Each(func(row Row) error { return row.Scan(targets...) })
}

// Count adds to n the number of rows that the step changed or returned.
func (s Step) Count(n *int64) Step {
	s.changed = n
	return s
}

// Collect returns a scan for [Step.Each] that appends a one-column result to values.
func Collect[T any](values *[]T) func(Row) error {
	var value T
	return func(row Row) error {
		err := row.Scan(&value)
		*values = append(*values, value)
		return err
	}
}

type rows interface {
	Row
	Next() bool
	Err() error
}

func (s Step) consume(rows rows) error {
	var n int64
	for ; rows.Next(); n++ {
		if err := s.each(rows); err != nil {
			return err
		}
	}
	s.count(n)
	return rows.Err()
}

func (s Step) count(n int64) {
	if s.changed != nil {
		*s.changed += n
	}
}
