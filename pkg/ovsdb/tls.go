package ovsdb

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"

	"ovn-bgp-agent/pkg/ovsdb/remote"
)

// TLS holds the settings of ssl: remotes. The files are PEM, and are read at
// each connection so that renewed ones need no restart.
type TLS struct {
	PrivateKey  string
	Certificate string
	CACert      string
	// VerifyHostname also requires the server's certificate to name the remote's
	// host. Open vSwitch does not check that, and ovs-pki's certificates name no host.
	VerifyHostname bool
}

// config reads the files, and returns the settings for one connection to a server.
func (t TLS) config(server remote.Server) (*tls.Config, error) {
	host, _, err := net.SplitHostPort(server.Address)
	if err != nil {
		return nil, err
	}
	roots, err := t.readCA()
	if err != nil {
		return nil, err
	}
	var clientCert tls.Certificate
	if t.Certificate != "" || t.PrivateKey != "" {
		clientCert, err = tls.LoadX509KeyPair(t.Certificate, t.PrivateKey)
		if err != nil {
			return nil, fmt.Errorf("load certificate %q with key %q: %w", t.Certificate, t.PrivateKey, err)
		}
	}

	verify := x509.VerifyOptions{Roots: roots}
	if t.VerifyHostname {
		verify.DNSName = host
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		// By default, Go withholds a certificate whose issuer the server does not list.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &clientCert, nil
		},
		// Go's own verification always checks the host name, so it is replaced.
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection verifies the certificate.
		VerifyConnection: func(state tls.ConnectionState) error {
			return verifyChain(state.PeerCertificates, verify)
		},
	}, nil
}

// readCA returns the certificates that may have signed the server's.
func (t TLS) readCA() (*x509.CertPool, error) {
	if t.CACert == "" {
		return nil, errors.New("an ssl remote needs a CA certificate")
	}
	pem, err := os.ReadFile(t.CACert)
	if err != nil {
		return nil, fmt.Errorf("read the CA certificate: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", t.CACert)
	}
	return roots, nil
}

// verifyChain verifies the first certificate of a chain, with the rest as intermediates.
func verifyChain(chain []*x509.Certificate, opts x509.VerifyOptions) error {
	if len(chain) == 0 {
		return errors.New("the server sent no certificate")
	}
	opts.Intermediates = x509.NewCertPool()
	for _, c := range chain[1:] {
		opts.Intermediates.AddCert(c)
	}
	_, err := chain[0].Verify(opts)
	return err
}
