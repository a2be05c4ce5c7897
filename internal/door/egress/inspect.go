package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

const (
	// A client that says nothing for this long waits for the server, so it does not speak HTTP.
	inspectedSilence = 15 * time.Second
	sniffedSilence   = 2 * time.Second
	refusedSilence   = 3 * time.Second
	// probeTimeout bounds the wait to learn which HTTP a server speaks.
	probeTimeout = 5 * time.Second
)

const notHTTP = "rules on requests cover this endpoint, so it must be spoken to in HTTP"

// inspect serves a connection on which each request is an action. With probe, the server may be
// reached before the first request, since its name is the policy's and carries no data.
func (c *connection) inspect(probe bool) {
	c.mu.Lock()
	c.tunneled = false
	c.mu.Unlock()
	client, wait := c.client, inspectedSilence
	if c.refusal != nil {
		wait = refusedSilence
	}
	if !c.awaits(client, wait) {
		return
	}
	if !c.to.tls && startsTLS(client) {
		secured := c.decrypt(probe)
		if secured == nil {
			return
		}
		defer func() { _ = secured.Close() }()
		if client, c.to.tls = asStream(secured), true; !c.awaits(client, 0) {
			return
		}
	}
	c.to.plain = !c.to.tls
	switch first := client.pending; {
	case strings.HasPrefix(http2Preface, string(first[:min(len(first), len(http2Preface))])) && len(first) > 2:
		c.serveHTTP2(client)
	case startsHTTP(first):
		newHTTP1(c, client, newWire(client)).serve(nil)
	default:
		if c.refusal == nil {
			c.refusal = refusing(c.refuse(c.connect(), notHTTP))
		}
		refuseOther(client, c.refusal)
	}
}

// awaits waits for the client's first byte. With a wait of zero, an idle client is no fault.
func (c *connection) awaits(client *stream, wait time.Duration) bool {
	if c.refusal != nil {
		wait = max(wait, refusedSilence)
	}
	if wait > 0 {
		_ = client.SetReadDeadline(time.Now().Add(wait))
	}
	err := client.peek(1)
	_ = client.SetReadDeadline(time.Time{})
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() && c.refusal == nil {
		c.refuse(c.connect(), notHTTP)
	}
	return err == nil
}

// turnAway gives the same answer to whatever the client asks.
func (c *connection) turnAway(answer func(*http.Request) *http.Response) {
	if c.connecting {
		writeLast(c.client, answer(&http.Request{}))
		return
	}
	c.refusal = answer
	defer time.AfterFunc(headTimeout, c.cancel).Stop()
	c.inspect(false)
}

// decrypt completes the client's handshake under the proxy's CA, or returns nil.
func (c *connection) decrypt(probe bool) *tls.Conn {
	_ = c.client.SetDeadline(time.Now().Add(headTimeout))
	defer func() { _ = c.client.SetDeadline(time.Time{}) }()
	if c.refusal != nil && !c.trusted.Load() {
		const accessDenied = "\x15\x03\x03\x00\x02\x02\x31"
		_, _ = c.client.Write([]byte(accessDenied))
		linger(c.client)
		return nil
	}
	secured := tls.Server(c.client, &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) { return c.configFor(hello, probe) },
	})
	err := secured.Handshake()
	if err == nil {
		return secured
	}
	if c.refusal == nil && strings.Contains(err.Error(), "certificate") {
		c.refuse(c.connect(), "rules on requests cover this endpoint, but the program does not trust Lidgate's CA: point it at $SSL_CERT_FILE")
	}
	return nil
}

func (c *connection) configFor(hello *tls.ClientHelloInfo, probe bool) (*tls.Config, error) {
	host := c.to.host
	if !c.to.agrees(hello.ServerName) {
		if c.refusal == nil {
			c.refusal = refusing(c.refuse(c.connect(), c.to.disagreement("the TLS hello", hello.ServerName)))
		}
		if named, err := action.CanonicalHost(hello.ServerName); err == nil {
			host = named // so that the client can read its refusal
		}
	} else if action.IsLocalhost(host) {
		host = "localhost"
	}
	leaf, err := c.ca.leaf(host)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*leaf}, SessionTicketsDisabled: true,
		DynamicRecordSizingDisabled: true,
		// This hop stays on the machine or beside it, and a post-quantum exchange doubles its cost.
		CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384},
	}
	one, two := slices.Contains(hello.SupportedProtos, "http/1.1"), slices.Contains(hello.SupportedProtos, "h2")
	if two && (!one || c.refusal == nil && (!probe || c.probe())) {
		config.NextProtos = []string{"h2"}
	} else if one {
		config.NextProtos = []string{"http/1.1"}
	}
	return config, nil
}

// probe reports whether the server speaks HTTP/2, so that the client gets the version that it
// would get with no proxy. The connection is kept for the first request.
func (c *connection) probe() bool {
	ctx, cancel := context.WithTimeout(c.ctx, probeTimeout)
	defer cancel()
	to := c.to
	to.tls = true
	conn, err := c.reach(ctx, to, "h2", "http/1.1")
	if err != nil {
		return true // the first request meets the error again, and reports it
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.early = &earlyConn{Conn: conn, secured: true}
	return conn.(*tls.Conn).ConnectionState().NegotiatedProtocol == "h2"
}

// unreachedError says that a request never left.
type unreachedError struct{ error }

func (e unreachedError) Unwrap() error { return e.error }

// reach returns a connection to a server that is ready for a request.
func (c *connection) reach(ctx context.Context, to server, protocols ...string) (conn net.Conn, err error) {
	c.mu.Lock()
	early := c.early
	c.early = nil
	c.mu.Unlock()
	d := c.dialer.Load()
	if early != nil && to.host == c.to.host && to.port == c.to.port && to.named == c.to.named && !hungUp(early.Conn) {
		if conn = early.Conn; early.secured {
			return conn, nil
		}
	} else {
		if early != nil {
			_ = early.Close()
		}
		if conn, err = d.dial(ctx, to); err != nil {
			return nil, unreachedError{err}
		}
		conn = c.hold(conn)
	}
	if to.tls {
		if conn, err = d.secure(ctx, conn, to.host, protocols...); err != nil {
			return nil, unreachedError{err}
		}
	}
	return conn, nil
}
