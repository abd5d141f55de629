package sqldb

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"
)

// bind returns the values of the query's parameters, in order.
func (q *query) bind(dialect Dialect, args Args, now time.Time) ([]any, error) {
	values := make([]any, len(q.params))
	for i, name := range q.params {
		var err error
		switch {
		case dialect == Postgres:
			values[i], err = args.value(name, 0)
		case name == nowParam:
			values[i] = now.UTC().Format("2006-01-02 15:04:05.000")
		default:
			values[i], err = args.sqliteValue(name)
		}
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

// value returns an argument with its durations as seconds. Those above zero
// get slack added.
func (a Args) value(name string, slack time.Duration) (any, error) {
	seconds := func(d time.Duration) float64 {
		if d > 0 {
			d += slack
		}
		return d.Seconds()
	}
	value, ok := a[name]
	switch v := value.(type) {
	case time.Duration:
		return seconds(v), nil
	case []time.Duration:
		all := make([]float64, len(v))
		for i, d := range v {
			all[i] = seconds(d)
		}
		return all, nil
	case *[]int64:
		return *v, nil
	}
	if !ok {
		return nil, fmt.Errorf("sqldb: no value for @%s", name)
	}
	return value, nil
}

// sqliteTick makes up for SQLite's clock, which drops the rest of a
// millisecond, so that no delay ends early.
const sqliteTick = time.Millisecond

// sqliteValue passes arrays as JSON.
func (a Args) sqliteValue(name string) (any, error) {
	if names, zipped := strings.CutSuffix(name, zipSeparator); zipped {
		return a.zip(strings.Split(names, zipSeparator))
	}
	value, err := a.value(name, sqliteTick)
	if v := reflect.ValueOf(value); err == nil && v.Kind() == reflect.Slice {
		if v.Len() == 0 {
			return "[]", nil
		}
		return asJSON(value)
	}
	return value, err
}

// zip turns arrays of equal length into one JSON array of rows.
func (a Args) zip(names []string) (string, error) {
	rows := [][]any{}
	for _, name := range names {
		value, err := a.value(name, sqliteTick)
		if err != nil {
			return "", err
		}
		column := reflect.ValueOf(value)
		for i := range column.Len() {
			if i == len(rows) {
				rows = append(rows, make([]any, 0, len(names)))
			}
			rows[i] = append(rows[i], column.Index(i).Interface())
		}
	}
	return asJSON(rows)
}

func asJSON(value any) (string, error) {
	encoded, err := json.Marshal(value)
	return string(encoded), err
}
