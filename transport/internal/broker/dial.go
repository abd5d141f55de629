package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"time"
)

// An Endpoint is where a broker listens, and how to secure the way there.
type Endpoint struct {
	Address string
	Timeout time.Duration // for connecting

	TLS, SkipVerify bool
	CA, Cert, Key   string // paths of PEM files
}

// Dial connects. It reads the files each time, so that it sees renewed ones.
func (e Endpoint) Dial(ctx context.Context) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: e.Timeout}
	if !e.TLS {
		return dialer.DialContext(ctx, "tcp", e.Address)
	}
	config, err := e.tlsConfig()
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", e.Address)
}

func (e Endpoint) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: e.SkipVerify}
	if e.CA != "" {
		pem, err := os.ReadFile(e.CA)
		if err != nil {
			return nil, fmt.Errorf("read the CA certificate: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", e.CA)
		}
	}
	if e.Cert != "" {
		pair, err := tls.LoadX509KeyPair(e.Cert, cmp.Or(e.Key, e.Cert))
		if err != nil {
			return nil, fmt.Errorf("read the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
