package smtptest

import (
	"crypto/tls"
	"crypto/x509"

	"github.com/messenger/messenger/internal/testenv"
)

// selfSigned returns a server's TLS settings for 127.0.0.1, and the pool that trusts them.
func selfSigned() (*tls.Config, *x509.CertPool, error) {
	pem, err := testenv.CertificatePEM()
	if err != nil {
		return nil, nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	pair, err := tls.X509KeyPair(pem, pem)
	return &tls.Config{Certificates: []tls.Certificate{pair}}, roots, err
}
