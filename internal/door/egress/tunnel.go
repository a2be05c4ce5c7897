package egress

import (
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// tunnel carries a connection of any protocol, whichever side speaks first. With sniff, one that
// turns out to be HTTP is inspected instead, so that a rate limit counts its requests.
func (c *connection) tunnel(sniff bool) {
	conn, err := c.reach(c.ctx, c.to)
	if err != nil {
		c.turnAway(c.unreached(c.connect(), err))
		return
	}
	if !c.establish() {
		return
	}
	c.join(asStream(conn), sniff)
}

// listenFirst is tunnel with sniff, for a name that the agent chose. Looking it up could carry data
// out, so the server is not reached until a request, or the connection as a whole, is allowed.
func (c *connection) listenFirst() {
	var g greeting
	_ = c.client.SetReadDeadline(time.Now().Add(sniffedSilence))
	err := c.client.peek(1)
	if _ = c.client.SetReadDeadline(time.Time{}); err == nil {
		g = greet(c.client)
	}
	switch {
	case g.http:
		c.inspect(false)
	case c.mayHideHTTP(g):
		c.within(c.listenFirst)
	case c.refusal != nil:
		c.turnAway(c.refusal)
	default:
		if v := c.judgeConnection(true); v.Runs() {
			c.tunnel(false)
		} else {
			c.turnAway(refusing(v))
		}
	}
}

func (c *connection) mayHideHTTP(g greeting) bool {
	return g.unsaid && !c.to.tls && !slices.Contains(otherTLSPorts[:], c.to.port)
}

// within runs serve on the client's decrypted stream.
func (c *connection) within(serve func()) {
	if client := c.decrypt(false); client != nil {
		defer func() { _ = client.Close() }()
		c.client, c.to.tls = asStream(client), true
		serve()
	}
}

func (c *connection) join(server *stream, sniff bool) {
	t := &tunnel{connection: c, server: server, sniff: sniff, down: make(chan struct{})}
	go t.pourDown()
	t.pourUp()
}

type tunnel struct {
	*connection
	server *stream
	sniff  bool
	down   chan struct{} // closed when pourDown ends

	choice sync.Once
	opened bool
	answer func(*http.Request) *http.Response // why it was not opened
}

// open reports whether bytes may flow. The side that speaks first settles that.
func (t *tunnel) open() bool {
	t.choice.Do(func() {
		if t.opened = true; t.sniff {
			if v := t.judgeConnection(true); !v.Runs() {
				t.opened, t.answer = false, refusing(v)
			}
		}
	})
	return t.opened
}

// takeBack keeps the tunnel from opening, if it has not yet.
func (t *tunnel) takeBack() bool {
	t.choice.Do(func() {})
	if t.opened {
		return false
	}
	_ = t.server.SetReadDeadline(time.Unix(1, 0))
	<-t.down
	_ = t.server.SetReadDeadline(time.Time{})
	return true
}

func (t *tunnel) pourDown() {
	defer close(t.down)
	_ = t.server.peek(1) // pour meets an end or an error again
	if t.open() {
		t.ended(pour(t.client, t.server))
	} else if t.answer != nil && len(t.server.pending) > 0 {
		t.cancel() // the client waits for the server, so there is no protocol to answer in
	}
}

func (t *tunnel) pourUp() {
	var g greeting
	if t.client.peek(1) == nil {
		g = greet(t.client)
	}
	switch reason := t.objection(g); {
	case reason != "":
		if v := t.refuse(t.connect(), reason); t.takeBack() {
			_ = t.server.Close()
			t.turnAway(refusing(v))
		}
	case t.sniff && g.http && t.takeBack():
		t.mu.Lock()
		t.early = &earlyConn{Conn: t.server, secured: t.to.tls}
		t.mu.Unlock()
		t.inspect(true)
	case t.sniff && t.mayHideHTTP(g) && t.takeBack():
		t.lookInside()
	case t.open():
		if pour(t.server, t.client) != nil { // the server's last words may still be on their way
			_ = closeWrite(t.server)
			_ = t.server.SetReadDeadline(time.Now().Add(headTimeout))
		}
		<-t.down
	default:
		_ = t.server.Close()
		t.turnAway(t.answer)
	}
}

// otherTLSPorts are where TLS is known not to carry HTTP: mail, LDAP, DNS, queues and databases.
// Their clients often have certificates or roots of their own, which decrypting would break.
var otherTLSPorts = [...]uint16{465, 636, 853, 993, 995, 2484, 5432, 5671, 6379, 6380, 7687, 8883, 9092, 9093, 9094, 9142, 9440, 27017}

// lookInside starts again within the TLS of a client that has not said what it speaks.
func (t *tunnel) lookInside() {
	server, err := t.dialer.Load().secure(t.ctx, t.server, t.to.host)
	if err != nil {
		t.turnAway(t.unreached(t.connect(), err))
		return
	}
	t.within(func() { t.join(asStream(server), true) })
}

func (t *tunnel) objection(g greeting) string {
	switch {
	case g.broken:
		return "the TLS hello cannot be read"
	case t.to.agrees(g.host):
		return ""
	case g.tls:
		return t.to.disagreement("the TLS hello", g.host)
	}
	return t.to.disagreement("the Host header", g.host)
}

// ended passes a server's failure on to the client.
func (c *connection) ended(err error) {
	if err != nil {
		reset(c.client)
		c.cancel()
	}
}

// splice joins an upgraded connection to its server.
func (c *connection) splice(client *stream, server net.Conn, fromServer io.Reader) {
	up := make(chan struct{})
	go func() {
		defer close(up)
		if pour(server, client) != nil {
			c.cancel()
		}
	}()
	c.ended(pour(client, fromServer))
	_ = client.SetReadDeadline(time.Now().Add(headTimeout))
	<-up
}
