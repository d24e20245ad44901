package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"time"
)

// Credentials are the paths of PEM files.
type Credentials struct{ Key, Cert, CA string }

// A CA is a certificate authority that lasts for one test.
type CA struct {
	lab  *Lab
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	file string
}

// NewCA makes an authority that nobody trusts yet.
func (l *Lab) NewCA() *CA {
	l.t.Helper()
	ca := &CA{lab: l, key: l.newKey()}
	ca.cert = &x509.Certificate{
		Subject:               pkix.Name{CommonName: fmt.Sprintf("lab CA %d", next())},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	ca.file = ca.sign(ca.cert, ca.key)
	return ca
}

// Issue makes a key and a certificate, good for a client or a server, for a
// host name or an IP address.
func (ca *CA) Issue(name string) Credentials {
	l := ca.lab
	l.t.Helper()
	cert := &x509.Certificate{Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature}
	if ip := net.ParseIP(name); ip != nil {
		cert.IPAddresses = []net.IP{ip}
	} else {
		cert.DNSNames = []string{name}
	}
	key := l.newKey()
	der, err := x509.MarshalPKCS8PrivateKey(key)
	l.must(err)
	return Credentials{Key: l.writePEM("PRIVATE KEY", der), Cert: ca.sign(cert, key), CA: ca.file}
}

func (ca *CA) sign(cert *x509.Certificate, key *ecdsa.PrivateKey) string {
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, cert, ca.cert, key.Public(), ca.key)
	ca.lab.must(err)
	return ca.lab.writePEM("CERTIFICATE", der)
}

func (l *Lab) newKey() *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	l.must(err)
	return key
}

func (l *Lab) writePEM(kind string, der []byte) string {
	path := l.path("tls.pem")
	l.must(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o644))
	return path
}
