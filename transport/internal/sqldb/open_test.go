package sqldb

import (
	"net/url"
	"regexp"
	"strings"
	"testing"
)

// describe returns all that a user could be shown of an address. It does not connect.
func describe(dsn string) string {
	db, err := Open(dsn, Options{})
	if err != nil {
		return err.Error()
	}
	defer db.Close()
	return db.String()
}

func TestAddresses(t *testing.T) {
	for dsn, want := range map[string]string{
		"postgres://app:hunter2@db:6432/shop":                            "PostgreSQL at db:6432/shop",
		"PostgreSQL://app:hunter2@[::1]:1/shop":                          "PostgreSQL at [::1]:1/shop",
		"postgres://app:hunter2@db:1/shop?serverVersion=16&charset=utf8": "PostgreSQL at db:1/shop",
		"postgres://db:1/shop?user=app@example.com&password=a@hunter2":   "PostgreSQL at db:1/shop",

		"postgres://app:a@hunter2@db/shop":                 "percent-encoded",
		"postgres://app:12/hunter2==@db/shop":              "percent-encoded",
		"postgres://app:100%hunter2@db/shop":               "percent-encoded",
		"postgres://app:hunter2":                           "not valid",
		"postgres://app:hunter2@db/shop?sslmode=sometimes": "not valid",
		"mysql://app:hunter2@db/shop":                      "not supported",
		"host=db password=hunter2":                         "must start with",
		"":                                                 "must start with",
		"sqlite://":                                        "SQLite needs",
		"sqlite://:memory:":                                "SQLite needs",
	} {
		if got := describe(dsn); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s gave %q, want %q and no password", dsn, got, want)
		}
	}
}

func FuzzPasswordIsNeverShown(f *testing.F) {
	for _, around := range [][2]string{{"", ""}, {"a@", ""}, {"1/", "="}, {"?a=b@", ""}, {"%", "#"}, {"@b/", "?c=d"}, {"\n@", "\x00"}} {
		f.Add(around[0], around[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		password := before + "hunter2" + after
		if regexp.MustCompile(`[?&](user|password|application_name)=`).MatchString(password) {
			t.Skip("this is another address, and a valid one")
		}
		if got := describe("postgres://app:" + password + "@db:1/shop"); strings.Contains(got, "hunter2") || strings.Contains(got, "\n") {
			t.Errorf("with the password %q: %s", password, got)
		}

		config, err := parsePostgres(url.UserPassword("app", password).String() + "@db:1/shop")
		if !strings.Contains(password, "\x00") && (err != nil || config.ConnConfig.Password != password) {
			t.Errorf("the password %q does not survive percent-encoding: %v", password, err)
		}
	})
}
