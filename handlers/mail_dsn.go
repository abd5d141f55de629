package handlers

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	gomail "github.com/wneessen/go-mail"
)

// No error here repeats the DSN: in a malformed one, any part may be the password.
var errMailDSN = errors.New("the mail dsn is not of the form smtp://user:password@host:587 or smtps://user:password@host:465: correct it, and percent-encode any / ? # or % in the password")

// An smtpServer is what a mail DSN says.
type smtpServer struct {
	host, address  string
	user, password string
	localDomain    string

	implicitTLS bool             // from the first byte
	startTLS    gomail.TLSPolicy // otherwise
	verify      bool
	rootCAs     *x509.CertPool
}

func parseMailDSN(dsn string) (smtpServer, error) {
	u, err := url.Parse(strings.TrimSpace(dsn))
	if err != nil || u.Hostname() == "" || len(u.Path) > 1 || u.Fragment != "" {
		return smtpServer{}, errMailDSN
	}
	defaultPort, known := map[string]string{"smtp": "25", "smtps": "465"}[u.Scheme]
	port := cmp.Or(u.Port(), defaultPort)
	query, queryErr := url.ParseQuery(u.RawQuery)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || queryErr != nil || !known {
		return smtpServer{}, errMailDSN
	}
	s := smtpServer{
		host: u.Hostname(), address: net.JoinHostPort(u.Hostname(), port),
		user: u.User.Username(), implicitTLS: u.Scheme == "smtps" || port == "465",
	}
	s.password, _ = u.User.Password()
	return s, s.readOptions(query)
}

func (s *smtpServer) readOptions(query url.Values) error {
	flags := map[string]bool{}
	for name := range query {
		switch value := query.Get(name); name {
		case "auto_tls", "require_tls", "verify_peer":
			flag, err := strconv.ParseBool(value)
			if err != nil {
				return fmt.Errorf("the mail dsn's %s must be true or false", name)
			}
			flags[name] = flag
		case "local_domain":
			if strings.ContainsFunc(value, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }) {
				return errors.New("the mail dsn's local_domain must be a host name")
			}
			s.localDomain = value
		default:
			return errors.New("the mail dsn has an unknown option: it takes require_tls, auto_tls, verify_peer and local_domain")
		}
	}
	flag := func(name string, otherwise bool) bool {
		if value, set := flags[name]; set {
			return value
		}
		return otherwise
	}

	local := strings.EqualFold(s.host, "localhost") || net.ParseIP(s.host).IsLoopback()
	switch auto := flag("auto_tls", true); {
	case s.implicitTLS:
		s.startTLS = gomail.NoTLS
	case flag("require_tls", auto && !local):
		s.startTLS = gomail.TLSMandatory
	case auto:
		s.startTLS = gomail.TLSOpportunistic
	default:
		s.startTLS = gomail.NoTLS
	}
	// A local relay seldom has a certificate for "localhost", and plain text would do for it.
	s.verify = flag("verify_peer", !local || s.implicitTLS || s.startTLS == gomail.TLSMandatory)
	return nil
}

func (s smtpServer) tlsConfig() *tls.Config {
	return &tls.Config{ServerName: s.host, RootCAs: s.rootCAs, InsecureSkipVerify: !s.verify}
}

func (s smtpServer) dial(ctx context.Context) (net.Conn, error) {
	if s.implicitTLS {
		return (&tls.Dialer{Config: s.tlsConfig()}).DialContext(ctx, "tcp", s.address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", s.address)
}

func (s smtpServer) options() []gomail.Option {
	options := []gomail.Option{
		gomail.WithTLSPolicy(s.startTLS), gomail.WithTLSConfig(s.tlsConfig()),
		gomail.WithTimeout(smtpTimeout), gomail.WithoutNoop(), gomail.WithoutRset(),
	}
	if s.localDomain != "" {
		options = append(options, gomail.WithHELO(s.localDomain))
	}
	if s.user != "" {
		// The TLS policy has already decided whether a password may travel in the clear.
		options = append(options, gomail.WithUsername(s.user), gomail.WithPassword(s.password),
			gomail.WithOpportunisticSMTPAuth(gomail.SMTPAuthPlainNoEnc, gomail.SMTPAuthLoginNoEnc))
	}
	return options
}
