package sqldb

import (
	"context"
	"testing"
	"time"

	"github.com/messenger/messenger/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func eachDB(t *testing.T, test func(t *testing.T, db DB)) {
	testenv.EachDatabase(t, func(t *testing.T, dsn string) {
		db, err := Open(dsn, Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		test(t, db)
	})
}

func sqlStep(text string) Step { return (&Statement{SQL: text}).With(nil) }

func TestReadsAfterTheCommitHoldUpNoWriter(t *testing.T) {
	eachDB(t, func(t *testing.T, db DB) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		err := db.Run(ctx, sqlStep(`CREATE TABLE counter AS SELECT 0 AS n`))
		if err != nil {
			t.Fatal(err)
		}
		add := sqlStep(`UPDATE counter SET n = n + 1`)
		var first, second int64
		err = db.Run(ctx, add, Commit, sqlStep(`SELECT n FROM counter`).Each(func(row Row) error {
			if err := row.Scan(&first); err != nil {
				return err
			}
			return db.Run(ctx, add, sqlStep(`SELECT n FROM counter`).Into(&second))
		}))
		if err != nil || first != 1 || second != 2 {
			t.Errorf("read %d and %d, with the error %v", first, second, err)
		}
	})
}

func TestNullIsReadAsZeroAfterAValue(t *testing.T) {
	eachDB(t, func(t *testing.T, db DB) {
		var (
			text   Text
			number Number
			moment Moment
		)
		for _, test := range []struct {
			columns string
			text    Text
			number  Number
			moment  Moment
		}{
			{`'a', 7, moment('2001-09-09 01:46:40.250+00:00'::timestamptz)`, "a", 7, 1_000_000_000.25},
			{`'b', -1, moment('0001-01-01 00:00:00+00:00'::timestamptz)`, "b", -1, -62_135_596_800},
			{`NULL::text, NULL::bigint, moment(NULL::timestamptz)`, "", 0, 0},
		} {
			err := db.Read(t.Context(), sqlStep(`SELECT `+test.columns).Into(&text, &number, &moment))
			if err != nil || text != test.text || number != test.number || moment != test.moment {
				t.Errorf("%s gave %q, %d, %v and the error %v", test.columns, text, number, moment, err)
			}
		}
	})
}

func TestBusyReadersHoldUpNoReservedCall(t *testing.T) {
	eachDB(t, func(t *testing.T, db DB) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		var readWithin func(others int) error
		readWithin = func(others int) error {
			if others == 0 {
				return db.Reserved().Read(ctx, sqlStep(`SELECT 1`))
			}
			return db.Read(ctx, sqlStep(`SELECT 1`).Each(func(Row) error { return readWithin(others - 1) }))
		}
		if err := readWithin(4); err != nil {
			t.Error(err)
		}
	})
}
