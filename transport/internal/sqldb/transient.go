package sqldb

import (
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// A refusal is PostgreSQL's own error, from any driver.
type refusal interface {
	error
	SQLState() string
}

// Transient reports whether a transaction lost to others, and had no effect.
func Transient(err error) bool {
	if refused, ok := errors.AsType[refusal](err); ok {
		const serialisation, deadlock, lockTimeout = "40001", "40P01", "55P03"
		return slices.Contains([]string{serialisation, deadlock, lockTimeout}, refused.SQLState())
	}
	return Busy(err)
}

// Outage reports whether the database was away, could not write or did not answer in time.
func Outage(err error) bool {
	if refused, ok := errors.AsType[refusal](err); ok {
		const connection, shutdown, tooManyConnections = "08", "57P", "53300"
		state := refused.SQLState()
		return strings.HasPrefix(state, connection) || strings.HasPrefix(state, shutdown) || state == tooManyConnections
	}
	_, network := errors.AsType[net.Error](err) // as context.DeadlineExceeded is too
	return network || Busy(err) || Unwritable(err) || slices.ContainsFunc(
		[]error{io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, pgconn.ErrConnClosed},
		func(lost error) bool { return errors.Is(err, lost) })
}
