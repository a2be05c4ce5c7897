package egress

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const bare = "  allowed_endpoints: ['api.test:PORT']"

func TestATunnelIsNotDecrypted(t *testing.T) {
	r := newRig(t, lidtest.Site(t, mirror, "h2", "http/1.1"), bare)
	for _, version := range versions {
		r.client = r.speaking(version)
		if issuer := r.expect(200, version, "GET https://api.test/", "").TLS.PeerCertificates[0].Issuer; issuer.CommonName != "test sites" {
			t.Errorf("the certificate is from %s", issuer)
		}
		r.expect(403, `"verdict":"deny"`, "GET https://other.test/", "")
		r.expect(403, `Lidgate refused this`, "POST http://other.test/", strings.Repeat("x", 4<<20))
	}
}

func TestAClientThatCannotTrustUsGetsAnAlert(t *testing.T) {
	r := newRig(t, lidtest.Site(t, mirror, "http/1.1"), bare)
	r.trusted.Store(false)
	if err := r.dialTLS("other.test", "other.test").Handshake(); err == nil || !strings.Contains(err.Error(), "access denied") {
		t.Errorf("got %v", err)
	}
}

func TestPlainTCPBothWaysWithAHalfClose(t *testing.T) {
	port := lidtest.Listen(t, func(conn *net.TCPConn) {
		_, _ = conn.Write([]byte("220 ready\r\n"))
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
	})
	for _, policy := range []string{bare, bare + "\n  rate_limit: {per_hour: 9}"} {
		conn := newRig(t, port, policy).dial("api.test")
		hear(t, conn, "220 ready\r\n")
		sent := make([]byte, 3<<20)
		_, _ = rand.Read(sent[1:])
		_, _ = conn.Write(sent)
		_ = conn.CloseWrite()
		if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("%d of %d bytes came back: %v", len(got), len(sent), err)
		}
	}
}

func TestTalkGoesOnAfterBulk(t *testing.T) {
	conn := newRig(t, lidtest.Listen(t, echo), bare).dial("api.test")
	const size = 9 << 20
	go func() { _, _ = conn.Write(make([]byte, size)) }()
	_, err := io.CopyN(io.Discard, conn, size)
	must(t, err)
	talk(t, conn)
}

func TestNamesMustAgree(t *testing.T) {
	const request = "GET / HTTP/1.1\r\nConnection: close\r\nHost: "
	for _, policy := range []string{bare, "  allowed_endpoints: ['GET api.test:PORT/**']"} {
		r := newRig(t, lidtest.Site(t, mirror, "http/1.1"), policy)
		r.say(r.dialTLS("api.test", "API.test"), request+"Api.Test.:PORT\r\n\r\n", "200 OK")
		r.say(r.dialTLS("api.test", "other.test"), request+"api.test:PORT\r\n\r\n", "403", "the TLS hello names other.test")
		r.recorded("the TLS hello names other.test")

		r = newRig(t, lidtest.Site(t, mirror), policy)
		r.say(r.dial("api.test"), request+"api.test:PORT\r\n\r\n", "200 OK")
		r.say(r.dial("api.test"), request+"other.test:PORT\r\n\r\n", "403", "the Host header names other.test")
	}
}

// pausing waits after the first byte that it writes.
type pausing struct {
	net.Conn
	once sync.Once
}

func (p *pausing) Write(data []byte) (n int, err error) {
	p.once.Do(func() {
		n, _ = p.Conn.Write(data[:1])
		time.Sleep(1200 * time.Millisecond)
	})
	rest, err := p.Conn.Write(data[n:])
	return n + rest, err
}

func TestASlowHelloIsCheckedToo(t *testing.T) {
	for name, want := range map[string]string{"api.test": "200 OK", "other.test": "the TLS hello names other.test"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, lidtest.Site(t, mirror, "http/1.1"), bare)
			r.say(tls.Client(&pausing{Conn: r.dial("api.test")}, &tls.Config{ServerName: name, RootCAs: r.roots}), "GET /"+ending+"\r\n", want)
		})
	}
}

func TestAWildcardDoesNotReachLoopback(t *testing.T) {
	var reached atomic.Int32
	port := lidtest.Site(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }), "h2", "http/1.1")
	for _, path := range []string{"", "/**"} {
		r := newRig(t, port, "  allowed_endpoints: ['*.wild.test:PORT"+path+"']")
		r.unfix("a.wild.test")
		r.expect(403, "has a loopback address", "GET https://a.wild.test/", "")
		r.recorded("has a loopback address")
		r = newRig(t, port, "  allowed_endpoints: ['a.wild.test:PORT"+path+"']")
		r.unfix("a.wild.test")
		r.expect(200, "", "GET https://a.wild.test/", "")
	}
	if reached.Load() != 2 {
		t.Errorf("the server was reached %d times", reached.Load())
	}
}

func TestARateCountsRequestsAndOtherConnections(t *testing.T) {
	const limited = bare + "\n  rate_limit: {per_hour: 2}"
	for _, version := range versions {
		r := newRig(t, lidtest.Site(t, mirror, "h2", "http/1.1"), limited)
		r.client = r.speaking(version)
		r.expect(200, version, "GET https://api.test/", "")
		r.expect(200, version, "GET https://api.test/", "")
		if r.expect(429, `"retry_after"`, "GET https://api.test/", "").Header.Get("Retry-After") == "" {
			t.Error("no Retry-After")
		}
	}
	r := newRig(t, lidtest.Listen(t, echo), limited)
	talk(t, r.dial("api.test"))
	talk(t, r.dial("api.test"))
	if got := r.say(r.dial("api.test"), "\x00ping"); got != "" {
		t.Errorf("a third connection got %q", got)
	}
}

func TestARateLetsOtherProtocolsUseTLS(t *testing.T) {
	r := newRig(t, lidtest.Listen(t, func(conn *net.TCPConn) {
		secured := tls.Server(conn, lidtest.SiteTLS())
		_, _ = secured.Write([]byte("* ready\r\n"))
		_, _ = io.Copy(secured, secured)
	}), bare+"\n  rate_limit: {per_hour: 2}")
	for _, protocols := range [][]string{nil, {"imap"}} {
		conn := r.dialTLS("api.test", "api.test", protocols...)
		hear(t, conn, "* ready\r\n")
		talk(t, conn)
	}
	if got := r.say(r.dialTLS("api.test", "api.test"), ""); got != "" {
		t.Errorf("a third connection got %q", got)
	}
}

// Under a rate, the gate lets a connection in before it knows what will be asked of it.
func TestANameIsNotLookedUpBeforeItsVerdict(t *testing.T) {
	site := lidtest.Site(t, mirror, "h2", "http/1.1")
	var lookups atomic.Int32
	start := func(rest string) *rig {
		r := newRig(t, site, "  rate_limit: {per_hour: 99}\n"+rest)
		r.dialer.Load().lookup = func(context.Context, string, string) ([]netip.Addr, error) {
			lookups.Add(1)
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		}
		return r
	}
	for rest, want := range map[string]struct {
		reason  string
		lookups int32
	}{
		"otherwise: ask\napprovals: {wait: 10ms}":   {"approv", 0},
		"  allowed_endpoints: ['*.wild.test:PORT']": {"loopback address", 4},
	} {
		lookups.Store(0)
		r := start(rest)
		for _, version := range versions {
			r.client = r.speaking(version)
			r.expect(403, want.reason, "GET https://data.wild.test/", "")
		}
		r.say(r.dial("data.wild.test"), "SSH-2.0-x\r\n", want.reason)
		r.say(r.dialTLS("data.wild.test", "data.wild.test"), "SSH-2.0-x\r\n", want.reason)
		if lookups.Load() != want.lookups {
			t.Errorf("%s: %d lookups, want %d", rest, lookups.Load(), want.lookups)
		}
	}
}

func TestOtherProtocolsHearWhy(t *testing.T) {
	r := newRig(t, lidtest.Listen(t, echo), "  allowed_endpoints: ['api.test:PORT/path']")
	r.say(r.dial("other.test"), "SSH-2.0-x\r\n", "SSH-2.0-Lidgate", "Lidgate refused this")
	r.say(r.dial("api.test"), "SSH-2.0-x\r\n", "must be spoken to in HTTP")
	r.say(r.dial("api.test"), "\x00\x00\x00\x09\x00\x03\x00\x00\x00", "FATAL", "must be spoken to in HTTP")
	r.recorded("must be spoken to in HTTP")
}

func TestAServerThatIsDownIsNoRefusal(t *testing.T) {
	l, _ := net.Listen("tcp", "127.0.0.1:0")
	_ = l.Close()
	for _, policy := range []string{bare, "  allowed_endpoints: ['api.test:PORT/**']"} {
		newRig(t, l.Addr().(*net.TCPAddr).AddrPort().Port(), policy).expect(502, "connection refused", "GET https://api.test/", "")
	}
}

func TestTheHostsProxyIsUsed(t *testing.T) {
	site := lidtest.Site(t, mirror, "http/1.1")
	parent := lidtest.Listen(t, func(conn *net.TCPConn) {
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil || request.RequestURI != fmt.Sprint("far.wild.test:", site) || request.Header.Get("Proxy-Authorization") != "Basic dTpwdw==" {
			_, _ = conn.Write([]byte("HTTP/1.1 407 No\r\n\r\n"))
			return
		}
		server, _ := net.Dial("tcp", fmt.Sprint("127.0.0.1:", site))
		_, _ = conn.Write([]byte("HTTP/1.1 200 OK\r\n\r\n"))
		go func() { _ = pour(server, conn) }()
		_ = pour(conn, server)
	})
	for _, path := range []string{"", "/**"} {
		policy := "  allowed_endpoints: ['far.wild.test:PORT" + path + "']"
		newRig(t, site, policy, fmt.Sprint("HTTPS_PROXY=http://u:pw@127.0.0.1:", parent)).expect(200, "GET /a", "GET https://far.wild.test/a", "")
		newRig(t, site, policy, fmt.Sprint("HTTPS_PROXY=http://127.0.0.1:", parent)).expect(502, "proxy: it answered 407", "GET https://far.wild.test/a", "")
	}
}

func TestTheHostsProxyGetsPlainRequestsWhole(t *testing.T) {
	parent := fmt.Sprint("HTTP_PROXY=http://u:pw@127.0.0.1:", lidtest.Site(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Method, " ", r.RequestURI, " ", r.Header.Get("Proxy-Authorization") == "Basic dTpwdw==")
	})))
	r := newRig(t, 80, "  allowed_endpoints: ['far.wild.test:80']", parent, strings.Replace(parent, "HTTP", "HTTPS", 1))
	r.expect(200, "POST http://far.wild.test/a?b true", "POST http://far.wild.test/a?b", "x")
}

func TestANewPolicyClosesWhatItForbids(t *testing.T) {
	r := newRig(t, lidtest.Listen(t, echo), "  allowed_endpoints: ['api.test:PORT', 'other.test:PORT', 'a.wild.test:PORT']")
	kept, dropped, narrowed := r.dial("api.test"), r.dial("other.test"), r.dial("a.wild.test")
	for _, conn := range []net.Conn{kept, dropped, narrowed} {
		talk(t, conn)
	}
	r.apply("  allowed_endpoints: ['api.test:PORT', 'GET a.wild.test:PORT/**']")
	closed(t, dropped)
	closed(t, narrowed)
	talk(t, kept)
	r.recorded("a new policy closed this connection")
	r.Close()
	closed(t, kept)
	closed(t, r.dial("api.test"))
}
