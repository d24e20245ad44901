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
	// host. Open vSwitch does not, and ovs-pki's certificates name no host.
	VerifyHostname bool
}

func (t TLS) config(r remote.Server) (*tls.Config, error) {
	host, _, err := net.SplitHostPort(r.Address)
	if err != nil {
		return nil, err
	}
	roots, err := t.roots()
	if err != nil {
		return nil, err
	}
	var own tls.Certificate
	if t.Certificate != "" || t.PrivateKey != "" {
		if own, err = tls.LoadX509KeyPair(t.Certificate, t.PrivateKey); err != nil {
			return nil, fmt.Errorf("load certificate %q with key %q: %w", t.Certificate, t.PrivateKey, err)
		}
	}
	verify := x509.VerifyOptions{Roots: roots}
	if t.VerifyHostname {
		verify.DNSName = host
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		// Go would withhold a certificate whose issuer the server does not list.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil },
		InsecureSkipVerify:   true, //nolint:gosec // The built-in check insists on the host name; VerifyConnection replaces it.
		VerifyConnection:     func(s tls.ConnectionState) error { return verifyChain(s.PeerCertificates, verify) },
	}, nil
}

func (t TLS) roots() (*x509.CertPool, error) {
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
