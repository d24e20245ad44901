package remote

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
)

var errNoCA = errors.New("an ssl remote needs a CA certificate")

// TLSFiles names the PEM files of ssl: connections. They are read for each connection, so
// a renewed certificate needs no restart.
type TLSFiles struct {
	PrivateKey  string
	Certificate string
	CACert      string
	// VerifyHostname also requires the server's certificate to name the server's host.
	// Open vSwitch does not check that, and the certificates of ovs-pki name no host.
	VerifyHostname bool
}

// Config reads the files, and returns the TLS settings for a connection to server.
func (f TLSFiles) Config(server Server) (*tls.Config, error) {
	credentials, err := f.Read()
	if err != nil {
		return nil, err
	}
	return credentials.Config(server)
}

// Read returns the contents of the files, and checks that they are usable.
func (f TLSFiles) Read() (Credentials, error) {
	if f.CACert == "" {
		return Credentials{}, errNoCA
	}
	ca, err := os.ReadFile(f.CACert)
	if err != nil {
		return Credentials{}, fmt.Errorf("read the CA certificate: %w", err)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(ca) {
		return Credentials{}, fmt.Errorf("%s holds no PEM certificate", f.CACert)
	}

	credentials := Credentials{CACert: ca, VerifyHostname: f.VerifyHostname}
	if f.Certificate == "" && f.PrivateKey == "" {
		return credentials, nil
	}
	credentials.Certificate, credentials.PrivateKey, err = f.readKeyPair()
	if err != nil {
		return Credentials{}, fmt.Errorf("load certificate %q with key %q: %w", f.Certificate, f.PrivateKey, err)
	}
	return credentials, nil
}

func (f TLSFiles) readKeyPair() (certificate, key PEM, err error) {
	certificate, err = os.ReadFile(f.Certificate)
	if err != nil {
		return nil, nil, err
	}
	key, err = os.ReadFile(f.PrivateKey)
	if err != nil {
		return nil, nil, err
	}
	_, err = tls.X509KeyPair(certificate, key)
	return certificate, key, err
}

// PEM is the contents of a PEM file.
type PEM []byte

// Validate refuses contents without a PEM block. The error does not quote them, since they
// may be a private key.
func (p PEM) Validate() error {
	block, _ := pem.Decode(p)
	if block == nil {
		return errors.New("the text is not PEM")
	}
	return nil
}

// Credentials holds the contents of TLSFiles. The root helper is given these, so that its
// caller cannot name a file for root to read.
type Credentials struct {
	PrivateKey     PEM  `json:"private_key,omitempty"`
	Certificate    PEM  `json:"certificate,omitempty"`
	CACert         PEM  `json:"ca_cert,omitempty"`
	VerifyHostname bool `json:"verify_hostname,omitzero"`
}

// Config returns the TLS settings for a connection to server.
func (c Credentials) Config(server Server) (*tls.Config, error) {
	host, _, err := net.SplitHostPort(server.Address)
	if err != nil {
		return nil, err
	}

	verify := x509.VerifyOptions{Roots: x509.NewCertPool()}
	if !verify.Roots.AppendCertsFromPEM(c.CACert) {
		return nil, errNoCA
	}
	if c.VerifyHostname {
		verify.DNSName = host
	}

	var own tls.Certificate
	if len(c.Certificate) > 0 || len(c.PrivateKey) > 0 {
		own, err = tls.X509KeyPair(c.Certificate, c.PrivateKey)
		if err != nil {
			return nil, fmt.Errorf("load the certificate: %w", err)
		}
	}

	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		// With the field Certificates, Go would withhold a certificate whose issuer the server does not list.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &own, nil
		},
		// Go's own check insists on the host name, so VerifyConnection replaces that check.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			return verifyChain(state.PeerCertificates, verify)
		},
	}, nil
}

// verifyChain checks the certificates that a server has sent, its own first.
func verifyChain(chain []*x509.Certificate, opts x509.VerifyOptions) error {
	if len(chain) == 0 {
		return errors.New("the server sent no certificate")
	}
	opts.Intermediates = x509.NewCertPool()
	for _, certificate := range chain[1:] {
		opts.Intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(opts)
	return err
}
