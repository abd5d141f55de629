package handlers

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/textproto"
	"strings"
	"time"

	gomail "github.com/wneessen/go-mail"

	"github.com/messenger/messenger"
)

// smtpTimeout bounds logging in, and then sending.
const smtpTimeout = 2 * time.Minute

// MailOptions describe a [Mail] handler.
type MailOptions struct {
	// DSN is smtp://user:password@host:587, which requires STARTTLS unless the
	// host is loopback, or smtps://user:password@host:465. It takes the options
	// require_tls, auto_tls, verify_peer and local_domain.
	DSN string
	// From is the sender of messages that name none.
	From string
	// To are the recipients of messages that name none.
	To []string
	// RootCAs, if set, take the place of the system's certificate authorities.
	RootCAs *x509.CertPool
}

// Mail sends messages in the form of email.Message over SMTP, whatever their type.
//
// A 4xx reply, a refused login and a network error are retried. Any other 5xx,
// and a message that is not a valid email, is a permanent failure.
type Mail struct {
	server   smtpServer
	from     string
	to       []string
	redactor *strings.Replacer
}

// NewMail returns a handler that sends through one server. It connects for each message.
func NewMail(options MailOptions) (*Mail, error) {
	server, err := parseMailDSN(options.DSN)
	if err != nil {
		return nil, err
	}
	server.rootCAs = options.RootCAs
	if options.From != "" {
		if _, err := parseSender(options.From); err != nil {
			return nil, err
		}
	}
	if _, err := parseAddresses("to", options.To); err != nil {
		return nil, err
	}
	return &Mail{server: server, from: options.From, to: options.To, redactor: newRedactor(server.password)}, nil
}

// Handle is a [messenger.HandlerFunc].
func (m *Mail) Handle(ctx context.Context, e *messenger.Envelope) error {
	message, err := m.compose(e)
	if err != nil {
		return messenger.Permanent(err)
	}
	err = m.send(ctx, message)
	switch {
	case message.IsDelivered(): // a failed goodbye must not send it twice
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s did not take the mail in time: %w", m.server.address, ctx.Err())
	}
	failure := fmt.Errorf("cannot send mail through %s: %.*s", m.server.address, maxExcerpt, m.redactor.Replace(err.Error()))
	if isFinalRefusal(err) {
		return messenger.Permanent(failure)
	}
	return failure
}

// send closes the connection itself, because the mailer heeds ctx only while it
// dials, and leaves the connection open after a failed login.
func (m *Mail) send(ctx context.Context, message *gomail.Msg) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	dial := func(dialing context.Context, _, _ string) (net.Conn, error) {
		conn, err := m.server.dial(dialing)
		if err == nil {
			context.AfterFunc(ctx, func() { conn.Close() })
		}
		return conn, err
	}
	client, err := gomail.NewClient(m.server.host, append(m.server.options(), gomail.WithDialContextFunc(dial))...)
	if err != nil {
		return err
	}
	return client.DialAndSendWithContext(ctx, message)
}

// isFinalRefusal is true of a 5xx reply, unless it is about logging in: that is
// mended in the config, and the mail should then still go.
func isFinalRefusal(err error) bool {
	const loginRequired = 530
	if refusal, ok := errors.AsType[*gomail.SendError](err); ok {
		return refusal.ErrorCode() >= 500 && refusal.ErrorCode() != loginRequired
	}
	reply, ok := errors.AsType[*textproto.Error](err)
	return ok && reply.Code >= 500 && !strings.Contains(err.Error(), "SMTP AUTH failed") // the mailer has no type for it
}
