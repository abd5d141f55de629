// Package smtptest runs a real SMTP server on loopback, and keeps the mail that it takes.
package smtptest

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/mail"
	"net/url"
	"slices"
	"sync"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/messenger/messenger/internal/testenv"
)

// Security is how a server offers TLS.
type Security int

// The kinds of security.
const (
	StartTLS Security = iota
	ImplicitTLS
	NoTLS
)

// Options describe a server. The zero value offers STARTTLS and asks for no login.
type Options struct {
	Security       Security
	User, Password string
	// Refuse, if set, returns the reply code for a recipient, or zero to accept it.
	Refuse func(recipient string) int
}

// A Server is a running SMTP server.
type Server struct {
	// DSN reaches the server, with its login. With [ImplicitTLS] the client needs RootCAs too.
	DSN     string
	RootCAs *x509.CertPool

	options Options
	smtp    *smtp.Server
	served  chan struct{}
	socket  net.Listener

	mu   sync.Mutex
	mail []Mail
}

// Mail is one email that the server took.
type Mail struct {
	From string   // of the SMTP envelope
	To   []string // likewise, so with Bcc
	TLS  bool
	Raw  []byte

	Header  mail.Header
	Subject string // decoded, as are the fields below
	Text    string
	HTML    string
	Files   map[string][]byte // attachments, by name
}

// New starts a server that ends with the test.
func New(t testing.TB, options Options) *Server {
	t.Helper()
	s, err := Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

// Start starts a server, which the caller must Close.
func Start(options Options) (*Server, error) {
	config, roots, err := selfSigned()
	if err != nil {
		return nil, err
	}
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{RootCAs: roots, options: options, socket: socket, served: make(chan struct{})}
	s.smtp = smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) {
		return &session{server: s, conn: conn}, nil
	}))
	s.smtp.Domain = "localhost"
	s.smtp.ErrorLog = log.New(io.Discard, "", 0)

	dsn := url.URL{Scheme: "smtp", Host: socket.Addr().String()}
	if options.User != "" {
		dsn.User = url.UserPassword(options.User, options.Password)
	}
	switch options.Security {
	case StartTLS:
		s.smtp.TLSConfig = config
	case ImplicitTLS:
		socket, dsn.Scheme = tls.NewListener(socket, config), "smtps"
	case NoTLS:
		s.smtp.AllowInsecureAuth = true
	}
	s.DSN = dsn.String()
	go func() {
		defer close(s.served)
		_ = s.smtp.Serve(socket) // it returns when the socket is closed
	}()
	return s, nil
}

// Close stops the server.
func (s *Server) Close() error {
	err := s.socket.Close()
	<-s.served
	s.smtp.Close() // for its connections
	return err
}

// Mail returns what the server has taken so far.
func (s *Server) Mail() []Mail {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.mail)
}

// Wait returns the mail once there is at least count of it.
func (s *Server) Wait(t testing.TB, count int) []Mail {
	t.Helper()
	testenv.Eventually(t, "mail", func() bool { return len(s.Mail()) >= count })
	return s.Mail()
}

// A session is one client's connection.
type session struct {
	server   *Server
	conn     *smtp.Conn
	loggedIn bool
	mail     Mail
}

func (s *session) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *session) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		s.loggedIn = user == s.server.options.User && password == s.server.options.Password
		if !s.loggedIn {
			return smtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (s *session) Mail(from string, _ *smtp.MailOptions) error {
	if s.server.options.User != "" && !s.loggedIn {
		return &smtp.SMTPError{Code: 530, Message: "Authentication required"}
	}
	s.mail.From = from
	return nil
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	if refuse := s.server.options.Refuse; refuse != nil {
		if code := refuse(to); code != 0 {
			return &smtp.SMTPError{Code: code, Message: "Recipient refused"}
		}
	}
	s.mail.To = append(s.mail.To, to)
	return nil
}

func (s *session) Data(r io.Reader) (err error) {
	if s.mail.Raw, err = io.ReadAll(r); err != nil {
		return err
	}
	if err := s.mail.decode(bytes.NewReader(s.mail.Raw)); err != nil {
		return err
	}
	_, s.mail.TLS = s.conn.TLSConnectionState()
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	s.server.mail = append(s.server.mail, s.mail)
	return nil
}

func (s *session) Reset()        { s.mail = Mail{} }
func (s *session) Logout() error { return nil }
