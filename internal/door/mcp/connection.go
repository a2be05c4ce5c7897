package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"
)

// probeWait is how long a server that let a call time out has to show that it is alive.
const probeWait = 2 * time.Second

// connection is one run of a server's process, or one session with it over HTTP.
type connection struct {
	server *server
	link   link
	ctx    context.Context
	end    context.CancelCauseFunc

	mu     sync.Mutex
	lastID int64
	calls  map[int64]*call
	asks   map[string]context.CancelFunc // the server's own requests, by id
}

func newConnection(srv *server) (*connection, error) {
	s := srv.session
	if s.ctx.Err() != nil {
		return nil, context.Cause(s.ctx)
	}
	conn := &connection{server: srv, calls: map[int64]*call{}, asks: map[string]context.CancelFunc{}}
	conn.ctx, conn.end = context.WithCancelCause(s.ctx)
	conn.mu.Lock() // the server may speak before link is set
	defer conn.mu.Unlock()
	var err error
	if conn.link, err = srv.dial(conn); err != nil {
		conn.end(err)
		return nil, err
	}
	go conn.watch()
	return conn, nil
}

// onEnd runs cleanUp when the connection ends. Closing the session waits for it.
func (conn *connection) onEnd(cleanUp func()) {
	s := conn.server.session
	counted := s.enter()
	context.AfterFunc(conn.ctx, func() {
		cleanUp()
		if counted {
			s.running.Done()
		}
	})
}

func (conn *connection) roundTrip(ctx context.Context, c *call) (*message, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	c.answer = make(chan *message, 1)
	conn.mu.Lock()
	conn.lastID++
	c.id, c.heard = conn.lastID, time.Now()
	conn.calls[c.id] = c
	conn.mu.Unlock()
	m := &message{id: strconv.AppendInt(nil, c.id, 10), method: c.method, params: c.params}
	if err := conn.link.send(ctx, m, c); err != nil {
		conn.fail(c, err)
	}
	var answer *message
	select {
	case answer = <-c.answer:
	case <-ctx.Done():
		conn.giveUp(c, context.Cause(ctx))
		answer = <-c.answer
	case <-conn.ctx.Done():
		conn.fail(c, context.Cause(conn.ctx))
		answer = <-c.answer
	}
	if answer.unreadable != nil {
		return nil, answer.unreadable
	}
	return answer, nil
}

// settle gives a call its one answer, and reports whether this was it.
func (conn *connection) settle(id int64, answer *message) bool {
	conn.mu.Lock()
	c := conn.calls[id]
	delete(conn.calls, id)
	conn.mu.Unlock()
	if c != nil {
		c.answer <- answer
	}
	return c != nil
}

func (conn *connection) fail(c *call, err error) bool {
	return conn.settle(c.id, &message{unreadable: err})
}

// giveUp fails a call that the server may still be working on.
func (conn *connection) giveUp(c *call, err error) {
	if conn.fail(c, err) && c.method != "initialize" { // which may not be cancelled
		go func() { _ = conn.tell(cancellation(strconv.AppendInt(nil, c.id, 10))) }()
	}
}

func (conn *connection) waitsFor(c *call) bool {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	return conn.calls[c.id] != nil
}

// tell sends a message that has no answer. A server that will not take it is hung.
func (conn *connection) tell(m *message) error {
	timer := time.AfterFunc(conn.server.timeout, func() { conn.end(errors.New("it stopped reading")) })
	defer timer.Stop()
	return conn.link.send(conn.ctx, m, nil)
}

// watch times out calls. A server that then ignores a ping too is hung, and is replaced, so that it
// costs no further call.
func (conn *connection) watch() {
	timeout := conn.server.timeout
	ticker := time.NewTicker(min(timeout/4+time.Millisecond, time.Second))
	defer ticker.Stop()
	for {
		select {
		case <-conn.ctx.Done():
			return
		case <-ticker.C:
		}
		overdue := conn.overdue()
		if len(overdue) == 0 {
			continue
		}
		err := fmt.Errorf("it gave no answer in %v; the call may have run", timeout)
		if !conn.alive() {
			conn.end(err)
		}
		for _, c := range overdue {
			conn.giveUp(c, err)
		}
	}
}

func (conn *connection) overdue() (late []*call) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	now := time.Now()
	for _, c := range conn.calls {
		if len(conn.asks) > 0 { // it is the server that waits
			c.heard = now
		}
		if !c.patient && now.Sub(c.heard) > conn.server.timeout {
			late = append(late, c)
		}
	}
	return late
}

func (conn *connection) alive() bool {
	ctx, cancel := context.WithTimeout(conn.ctx, probeWait)
	defer cancel()
	answered := make(chan bool, 1)
	go func() { // an error is an answer too, which is all that later revisions give to a ping
		_, err := conn.roundTrip(ctx, &call{method: "ping", patient: true})
		answered <- err == nil
	}()
	select {
	case alive := <-answered:
		return alive
	case <-ctx.Done():
		return false
	}
}

// receive takes what a server sends. Over HTTP, carrier is the call on whose stream it came.
func (conn *connection) receive(f frame, carrier *call) {
	conn.server.session.pace()
	for _, m := range f.messages {
		switch {
		case m.method == "":
			id, err := strconv.ParseInt(string(m.id), 10, 64)
			if err != nil && carrier != nil {
				id = carrier.id
			}
			if !conn.settle(id, m) && m.unreadable != nil {
				conn.server.session.gateway.warn("MCP server %q sent something that is no message: %v", conn.server.name, m.unreadable)
			}
		case m.isRequest():
			conn.asked(m, conn.subject(m, carrier))
		case m.method == "notifications/cancelled":
			if id := m.params.get("requestId"); !conn.endAsk(id) {
				conn.endSubscription(id)
			}
		case m.unreadable == nil:
			conn.server.notified(m, conn.subject(m, carrier))
		}
	}
}

// subject returns the call that a request or notification is about, or nil. A stream does not say
// for logs and requests, which go with the latest call.
func (conn *connection) subject(m *message, carrier *call) *call {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if id, err := strconv.ParseInt(string(m.params.child("_meta").get(metaSubscription)), 10, 64); err == nil {
		return conn.calls[id]
	}
	progress := m.method == "notifications/progress"
	if carrier == nil && (progress || m.isRequest() || m.method == "notifications/message") {
		for _, c := range conn.calls {
			if c.from != nil && (carrier == nil || c.id > carrier.id) &&
				(!progress || bytes.Equal(c.from.meta.get("progressToken"), m.params.get("progressToken"))) {
				carrier = c
			}
		}
	}
	if carrier != nil && progress {
		carrier.heard = time.Now()
	}
	return carrier
}

func (conn *connection) asked(m *message, about *call) {
	ctx, cancel := context.WithCancel(conn.ctx)
	conn.mu.Lock()
	_, repeated := conn.asks[string(m.id)]
	if repeated || len(conn.asks) >= maxAsks {
		conn.mu.Unlock()
		cancel()
		conn.end(fmt.Errorf("it repeated a request's id, or made more than %d requests at once", maxAsks))
		return
	}
	conn.asks[string(m.id)] = cancel
	conn.mu.Unlock()
	go func() {
		var answer *message
		if m.unreadable != nil {
			answer = m.complaint()
		} else {
			answer = conn.server.answerAsk(ctx, m, about)
		}
		if conn.endAsk(m.id) {
			_ = conn.tell(answer.to(m.id)) // a server that is gone wants no answer
		}
	}()
}

// endAsk reports whether the server still waited for an answer to its request.
func (conn *connection) endAsk(id []byte) bool {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	cancel, found := conn.asks[string(id)]
	if found {
		cancel()
		delete(conn.asks, string(id))
	}
	return found
}

// endSubscription ends a subscriptions/listen that the server has cancelled.
func (conn *connection) endSubscription(id []byte) {
	number, _ := strconv.ParseInt(string(id), 10, 64)
	conn.mu.Lock()
	c := conn.calls[number]
	conn.mu.Unlock()
	if c != nil && c.subscription != nil {
		conn.settle(number, success(nil))
	}
}
