package symfony

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
)

// libpqParameters are those of a URL that are for PostgreSQL. The rest, such as serverVersion, are Doctrine's.
var libpqParameters = []string{"sslmode", "sslrootcert", "sslcert", "sslkey", "application_name", "host", "port"}

// Connection returns the address of a connection in doctrine.yaml, as postgres://...
// or as sqlite:// and an absolute path.
func (p *Project) Connection(name string) (string, error) {
	if !p.connections.has(name) {
		return "", fmt.Errorf("doctrine.yaml has no connection %.40q", name)
	}
	n, r := p.connections.get(name), &reader{values: p.values}
	address := r.text(n.get("url"))
	if address == "" {
		address = r.assemble(n)
	}
	scheme, rest, _ := strings.Cut(address, "://")
	rest, query, _ := strings.Cut(rest, "?")
	switch driver := strings.TrimPrefix(strings.ReplaceAll(scheme, "_", "-"), "pdo-"); driver {
	case "postgres", "postgresql", "pgsql":
		return "postgres://" + rest + r.text(n.get("dbname_suffix")) + r.query(n, query), r.err
	case "sqlite", "sqlite3":
		_, path, _ := strings.Cut(rest, "/")
		return "sqlite://" + r.absolute(path), r.err
	case "mysql", "mysql2", "mysqli", "mariadb":
		r.fail(fmt.Errorf("the connection %q is to MySQL or MariaDB, which are not supported; give the transport a connection to PostgreSQL or SQLite", name))
	default:
		r.fail(errors.New("its connection is to neither PostgreSQL nor SQLite; give the transport one that is"))
	}
	return "", r.err
}

// assemble makes a URL of a connection that is given in parts.
func (r *reader) assemble(n *node) string {
	part := func(key, fallback string) string { return cmp.Or(r.text(n.get(key)), fallback) }
	driver := part("driver", "pdo_mysql")
	if strings.Contains(driver, "sqlite") {
		return "sqlite:///" + part("path", "")
	}
	address := url.URL{
		Scheme: driver, User: url.UserPassword(part("user", "root"), part("password", "")),
		Host: net.JoinHostPort(part("host", "localhost"), part("port", "5432")), Path: "/" + part("dbname", ""),
	}
	return address.String()
}

func (r *reader) query(n *node, text string) string {
	query, _ := url.ParseQuery(text) // which keeps all that it can read, as PHP does
	maps.DeleteFunc(query, func(key string, _ []string) bool { return !slices.Contains(libpqParameters, key) })
	for _, key := range n.keys {
		if strings.HasPrefix(key, "ssl") && slices.Contains(libpqParameters, key) && !query.Has(key) {
			query.Set(key, r.text(n.get(key)))
		}
	}
	if len(query) == 0 {
		return ""
	}
	return "?" + query.Encode()
}
