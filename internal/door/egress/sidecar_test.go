package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
	"github.com/lidgate/lidgate/internal/lidtest"
)

// newSidecar returns a rig whose client names a sidecar. Each token is its own agent and session.
func newSidecar(t *testing.T, port uint16, rest string) (r *rig, address string) {
	r = &rig{t: t, gate: openGate(t, network(port, rest)), port: port, roots: x509.NewCertPool()}
	s := &Sidecar{Gate: r.gate, Authority: new(Authority), Getenv: getenv("KEY=" + realKey)}
	s.Authenticate = func(_ context.Context, token string) (action.Identity, error) {
		who := action.Identity{Agent: token, Session: token}
		switch token {
		case "wrong":
			return who, errors.New("no such token")
		case "busy":
			return who, api.Errorf(http.StatusTooManyRequests, "later")
		case "brief":
			who.Expires = time.Now().Add(3 * time.Second)
		}
		return who, nil
	}
	l, _ := net.Listen("tcp", "127.0.0.1:0")
	done := make(chan error)
	go func() { done <- s.Serve(t.Context(), l) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	address = l.Addr().String()
	r.client = &http.Client{Timeout: patience, Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: address, User: url.UserPassword("agent", "good")}), TLSClientConfig: &tls.Config{RootCAs: r.roots},
	}}
	r.roots.AppendCertsFromPEM([]byte(r.say(dialSidecar(t, address), "GET /ca.pem HTTP/1.1\r\nAuthorization: Bearer good\r\n\r\n", "CERTIFICATE")))
	return r, address
}

func dialSidecar(t *testing.T, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return conn
}

func TestTheSidecarNeedsAToken(t *testing.T) {
	r, address := newSidecar(t, lidtest.Site(t, mirror), bare)
	const get, token = "GET http://api.test:PORT/a HTTP/1.1\r\n", "Proxy-Authorization: Bearer good\r\n\r\n"
	for request, want := range map[string]string{
		get + "\r\n": "407",
		get + "Proxy-Authorization: Bearer busy\r\n\r\n":  "429",
		get + "Proxy-Authorization: Bearer wrong\r\n\r\n": "no such token",
		get + token + get + "\r\n":                        "407", // the first request's token does not cover the second
		get + "Connection: close\r\n" + token:             "GET /a",
		"CONNECT api.test:PORT HTTP/1.1\r\n\r\n":          "407",
		"CONNECT other.test:PORT HTTP/1.1\r\n" + token:    `"verdict":"deny"`,
		"CONNECT api.test HTTP/1.1\r\n" + token:           "400",
		"GET /env HTTP/1.1\r\n\r\n":                       "401",
	} {
		if got := r.say(dialSidecar(t, address), request, want); strings.Contains(got, "good") {
			t.Errorf("the token was passed on: %s", got)
		}
	}
	r.expect(200, "GET /a", "GET http://api.test/a", "")
	r.expect(403, "deny", "GET http://other.test/a", "")
	r.expect(200, "body b", "POST http://api.test/a", "b")
}

func TestTheSidecarInspectsAndHoldsSecrets(t *testing.T) {
	r, address := newSidecar(t, lidtest.Site(t, http.HandlerFunc(locate), "http/1.1"), withSecret)
	_, key, _ := strings.Cut(r.say(dialSidecar(t, address), "GET /env HTTP/1.1\r\nAuthorization: Bearer good\r\n\r\n"), "KEY=")
	r.expect(200, "[basic ]", "GET https://api.test/v1/a", "", basic(strings.TrimSpace(key)))
	r.expect(200, "[]", "GET https://other.test/v1/a", "", basic(strings.TrimSpace(key)))
}

func TestTheSidecarClosesWhatLosesItsRight(t *testing.T) {
	r, address := newSidecar(t, lidtest.Listen(t, echo), "  allowed_endpoints: ['api.test:PORT', 'other.test:PORT']")
	connect := func(token, host string) io.ReadWriter {
		conn := dialSidecar(t, address)
		fmt.Fprintf(conn, "CONNECT %s:%d HTTP/1.1\r\nProxy-Authorization: Bearer %s\r\n\r\n\x00early", host, r.port, token)
		hear(t, conn, "HTTP/1.1 200 OK\r\n\r\n\x00early")
		return conn
	}
	kept, forbidden, killed, expired := connect("good", "api.test"), connect("good", "other.test"), connect("doomed", "api.test"), connect("brief", "api.test")
	r.gate.kill("doomed")
	closed(t, killed)
	r.say(dialSidecar(t, address), "CONNECT api.test:PORT HTTP/1.1\r\nProxy-Authorization: Bearer doomed\r\n\r\n", "403")
	talk(t, forbidden)
	r.gate.use(network(r.port, bare))
	closed(t, forbidden)
	closed(t, expired)
	talk(t, kept)
}
