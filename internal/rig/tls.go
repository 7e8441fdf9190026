package rig

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"math/big"
	"net"
	"testing"
	"time"
)

// TLSConfig returns a new configuration that serves both roles on 127.0.0.1, ::1 and
// localhost, and demands a certificate of clients. Every call, in any process, has
// the same authority, so the results trust each other.
func TLSConfig(t testing.TB) *tls.Config {
	t.Helper()
	config, err := NewTLSConfig("test")
	Check(t, err)
	return config
}

// NewTLSConfig is TLSConfig with an authority of the caller's choice, and without a
// test. The keys follow from the authority's name, and so protect nothing.
func NewTLSConfig(authority string) (*tls.Config, error) {
	root, err := certify(authority, &x509.Certificate{IsCA: true, KeyUsage: x509.KeyUsageCertSign}, nil)
	if err != nil {
		return nil, err
	}
	leaf, err := certify(authority+" node", &x509.Certificate{
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}, root)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	pool.AddCert(root.Leaf)
	return &tls.Config{
		Certificates: []tls.Certificate{*leaf},
		RootCAs:      pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}

// certify completes a template, and has the issuer sign it, or else its own key.
func certify(name string, template *x509.Certificate, issuer *tls.Certificate) (*tls.Certificate, error) {
	seed := sha256.Sum256([]byte(name))
	key := ed25519.NewKeyFromSeed(seed[:])
	template.Subject, template.SerialNumber = pkix.Name{CommonName: name}, new(big.Int).SetBytes(seed[:8])
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(48*time.Hour)
	template.BasicConstraintsValid = true
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	leaf, parseErr := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, errors.Join(err, parseErr)
}
