package egress

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"
)

const (
	authorityLife = 10 * 365 * 24 * time.Hour
	leafLife      = 7 * 24 * time.Hour
	maxLeaves     = 1024
)

// Authority is the CA that signs the certificates which the proxy shows to clients. The zero
// value makes its key on first use and keeps it in memory only.
type Authority struct {
	mu     sync.Mutex
	root   *x509.Certificate
	key    crypto.PrivateKey
	leaves map[string]*tls.Certificate
}

// LoadAuthority reads a CA's certificate and key from one PEM file, and first makes the file if it
// is missing. Replicas that share the file are trusted alike.
func LoadAuthority(file string) (*Authority, error) {
	text, err := readText(file)
	if errors.Is(err, fs.ErrNotExist) {
		if err = saveAuthority(file); err == nil {
			text, err = readText(file)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the proxy's CA: %w", err)
	}
	pair, err := tls.X509KeyPair(text, text)
	if err != nil {
		return nil, fmt.Errorf("%s must hold a CA's certificate and its key, as PEM: %w", file, err)
	}
	if !pair.Leaf.IsCA || time.Now().After(pair.Leaf.NotAfter) {
		return nil, fmt.Errorf("the certificate in %s is not a CA's, or has expired", file)
	}
	return &Authority{root: pair.Leaf, key: pair.PrivateKey}, nil
}

// saveAuthority writes a new CA, unless another process is first.
func saveAuthority(file string) error {
	a := new(Authority)
	text, err := a.certificate()
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(a.key)
	if err != nil {
		return err
	}
	draft := file + "." + rand.Text()
	defer func() { _ = os.Remove(draft) }()
	if err := os.WriteFile(draft, append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600); err != nil {
		return err
	}
	if err := os.Link(draft, file); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// ready makes the key if there is none. The caller holds a.mu.
func (a *Authority) ready() error {
	if a.root != nil {
		return nil
	}
	root, err := issue(&x509.Certificate{
		Subject:  pkix.Name{Organization: []string{"Lidgate"}, CommonName: "Lidgate CA " + rand.Text()[:8]},
		NotAfter: time.Now().Add(authorityLife),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:     true, MaxPathLenZero: true,
	}, nil, nil)
	if err == nil {
		a.root, a.key = root.Leaf, root.PrivateKey
	}
	return err
}

func (a *Authority) certificate() ([]byte, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.ready(); err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Raw}), nil
}

// leaf returns a certificate for a canonical host.
func (a *Authority) leaf(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf := a.leaves[host]; leaf != nil && time.Until(leaf.Leaf.NotAfter) > time.Hour {
		return leaf, nil
	}
	if err := a.ready(); err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{Organization: []string{"Lidgate"}},
		NotAfter:    time.Now().Add(leafLife),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	if host == "localhost" {
		template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	}
	leaf, err := issue(template, a.root, a.key)
	if err != nil {
		return nil, err
	}
	if a.leaves == nil || len(a.leaves) >= maxLeaves {
		a.leaves = map[string]*tls.Certificate{}
	}
	a.leaves[host] = leaf
	return leaf, nil
}

// issue makes a key and its certificate. With no parent, the certificate signs itself.
func issue(template, parent *x509.Certificate, signer crypto.PrivateKey) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if parent == nil {
		parent, signer = template, key
	}
	template.NotBefore, template.BasicConstraintsValid = time.Now().Add(-time.Hour), true
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, fmt.Errorf("making a certificate: %w", err)
	}
	parsed, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: parsed}, err
}
