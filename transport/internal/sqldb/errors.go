package sqldb

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

const insufficientPrivilege = "42501"

var errClosed = errors.New("the database has been closed")

// explained is an error in one line for an operator, with its cause still inside.
type explained struct {
	text  string
	cause error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.cause }

func (s *server) explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	var text string
	switch {
	case connecting && refused:
		text = fmt.Sprintf("%s refused the connection: %s; check the user, password and name in the database address", s, refusal.Message)
	case refused && refusal.Code == insufficientPrivilege:
		text = fmt.Sprintf("%s: %s; grant that to this user, or use the owner's name in the database address", s, refusal.Message)
	case refused:
		text = fmt.Sprintf("%s: %s (SQLSTATE %s)", s, refusal.Message, refusal.Code)
	case errors.Is(err, context.DeadlineExceeded):
		text = fmt.Sprintf("%s did not answer in time; check the server and the network", s)
	case connecting:
		// There is a line for each address and TLS mode tried, and the last says the most.
		lines := strings.Split(err.Error(), "\n")
		parts := strings.Split(lines[len(lines)-1], ": ")
		text = fmt.Sprintf("cannot reach %s: %s; check that it is running and that the address is right", s, parts[len(parts)-1])
	default:
		text = fmt.Sprintf("%s: %v", s, err)
	}
	return &explained{text, err}
}

// Rejected reports whether the database refused a statement for its data. Its
// transaction then certainly had no effect.
func Rejected(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		const data, constraint, tooLarge, raised = "22", "23", "54", "P0"
		class := refusal.Code[:min(2, len(refusal.Code))]
		return class == data || class == constraint || class == tooLarge || class == raised
	}
	return sqliteRejected(err)
}
