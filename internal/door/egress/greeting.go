package egress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

// headTimeout bounds a handshake, and the other waits for something that should come at once.
const headTimeout = 30 * time.Second

const http2Preface = "PRI * HTTP/2.0\r\n"

// greeting is what a client's first bytes say.
type greeting struct {
	tls, http bool
	// host is the name in the TLS hello or the Host header, if any.
	host string
	// unsaid says that a TLS hello names no protocol.
	unsaid bool
	// broken says that the bytes start as TLS does, but are no hello.
	broken bool
}

// greet looks at the bytes that s has pending. It waits for more only inside a TLS hello.
func greet(s *stream) (g greeting) {
	if !startsTLS(s) {
		if bytes.HasPrefix(s.pending, []byte(http2Preface)) {
			return greeting{http: true}
		}
		line, _, whole := bytes.Cut(s.pending, []byte("\n"))
		partial := !whole && startsHTTP(line) && bytes.Contains(line, []byte(" /"))
		if g.http = partial || bytes.Contains(line, []byte(" HTTP/1.")); g.http {
			if r, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(s.pending))); err == nil {
				g.host, _ = splitAuthority(r.Host)
			}
		}
		return g
	}
	g = greeting{tls: true, broken: true}
	_ = s.SetReadDeadline(time.Now().Add(headTimeout))
	_ = tls.Server(&lookAhead{Conn: s, stream: s}, &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			g.host, g.unsaid, g.broken = hello.ServerName, len(hello.SupportedProtos) == 0, false
			g.http = slices.ContainsFunc(hello.SupportedProtos, func(name string) bool { return name == "h2" || strings.HasPrefix(name, "http/1.") })
			return nil, errors.ErrUnsupported // the hello is all that we want
		},
	}).Handshake()
	_ = s.SetReadDeadline(time.Time{})
	return g
}

// startsTLS reports whether s, which has a byte pending, starts with a handshake record. What stops
// short of telling counts as one, or a pause would take a hello past the check of its name.
func startsTLS(s *stream) bool {
	if s.pending[0] != 22 {
		return false
	}
	_ = s.SetReadDeadline(time.Now().Add(headTimeout))
	defer func() { _ = s.SetReadDeadline(time.Time{}) }()
	return s.peek(2) != nil || s.pending[1] == 3 && (s.peek(6) != nil || s.pending[5] == 1)
}

// startsHTTP reports whether first can be the start of a request.
func startsHTTP(first []byte) bool {
	method, _, _ := bytes.Cut(first, []byte(" "))
	return len(method) > 0 && !bytes.ContainsFunc(method, func(r rune) bool { return r != '-' && (r|0x20 < 'a' || r|0x20 > 'z') })
}

// lookAhead reads a stream without using it up, and writes nothing.
type lookAhead struct {
	net.Conn
	stream *stream
	at     int
}

func (l *lookAhead) Read(p []byte) (int, error) {
	if err := l.stream.peek(l.at + 1); err != nil {
		return 0, err
	}
	n := copy(p, l.stream.pending[l.at:])
	l.at += n
	return n, nil
}

func (*lookAhead) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

// splitAuthority splits a Host header. The port may be missing.
func splitAuthority(authority string) (host, port string) {
	if host, port, err := net.SplitHostPort(authority); err == nil {
		return host, port
	}
	return strings.TrimSuffix(strings.TrimPrefix(authority, "["), "]"), ""
}

// agrees reports whether a name that the client gave, if any, is the destination's.
func (s server) agrees(name string) bool {
	if name == "" || name == s.host {
		return true
	}
	host, err := action.CanonicalHost(name)
	return err == nil && (host == s.host || action.IsLocalhost(host) && action.IsLocalhost(s.host))
}

func (s server) disagreement(where, name string) string {
	return where + " names " + action.Printable(action.Clip(name, 300)) + ", but the connection is to " + s.String()
}
