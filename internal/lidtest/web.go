package lidtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

var siteCertificate = sync.OnceValue(func() tls.Certificate {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "test sites"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature, IsCA: true, BasicConstraintsValid: true,
		DNSNames:    []string{"api.test", "other.test", "*.wild.test", "localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
})

// SiteCA returns, as PEM, what makes a client trust a Site.
func SiteCA() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: siteCertificate().Certificate[0]}))
}

// SiteTLS returns the configuration of a server that SiteCA vouches for.
func SiteTLS(protocols ...string) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{siteCertificate()}, NextProtos: protocols}
}

// Site serves HTTP on loopback until the test ends, and returns its port. With protocols, such as
// "h2" and "http/1.1", it uses TLS as api.test, other.test, *.wild.test and localhost.
func Site(tb testing.TB, handler http.Handler, protocols ...string) uint16 {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog, server.Config.Protocols = log.New(io.Discard, "", 0), new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	if len(protocols) == 0 {
		server.Config.Protocols.SetUnencryptedHTTP2(true)
		server.Start()
	} else {
		server.Config.Protocols.SetHTTP2(true)
		server.TLS = SiteTLS(protocols...)
		server.StartTLS()
	}
	tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().(*net.TCPAddr).AddrPort().Port()
}

// Listen serves TCP on loopback until the test ends, and returns its port.
func Listen(tb testing.TB, serve func(*net.TCPConn)) uint16 {
	tb.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			conn, err := l.AcceptTCP()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = conn.Close() }()
				serve(conn)
			}()
		}
	}()
	return l.Addr().(*net.TCPAddr).AddrPort().Port()
}
