package serve

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// laneBuffer is the largest request, headers and body together, that the lane answers.
const laneBuffer = 16 << 10

// lane is a listener that answers a door's small, plain calls by itself, with the same parser and
// handler as net/http, but without the goroutine, context and timers that it spends on each.
// At the first request of any other sort, Accept yields the connection with that request unread.
type lane struct {
	net.Listener
	handler http.Handler
	calls   context.Context
	log     *slog.Logger

	open    context.Context
	shut    context.CancelFunc
	yielded chan net.Conn
	serving sync.WaitGroup
}

func newLane(calls context.Context, inner net.Listener, handler http.Handler, log *slog.Logger) *lane {
	l := &lane{Listener: inner, handler: handler, calls: calls, log: log, yielded: make(chan net.Conn)}
	l.open, l.shut = context.WithCancel(context.Background())
	l.serving.Go(l.run)
	return l
}

func (l *lane) run() {
	for {
		conn, err := l.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			l.shut()
			return
		case err != nil: // out of descriptors, most likely
			l.log.Warn("could not accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
		default:
			l.serving.Go(func() { l.serve(conn) })
		}
	}
}

func (l *lane) Accept() (net.Conn, error) {
	select {
	case conn := <-l.yielded:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

// Close also closes the idle connections. The others close after their answer.
func (l *lane) Close() error {
	l.shut()
	return l.Listener.Close()
}

// drain waits until the closed lane has answered its last call, or ctx ends.
func (l *lane) drain(ctx context.Context) {
	ctx, drained := context.WithCancel(ctx)
	go func() {
		defer drained()
		l.serving.Wait()
	}()
	<-ctx.Done()
}

// laneConn is a connection, and the answer that is being written to it.
type laneConn struct {
	net.Conn
	lane  *lane
	calls context.Context
	in    *bufio.Reader

	// mu guards the read deadline, which also wakes an idle connection when the lane closes.
	mu      sync.Mutex
	renewed time.Time

	heads laneHeads

	status int
	header http.Header
	body   bytes.Buffer
	// wire holds the request's body, and then the whole answer.
	wire bytes.Buffer
	date []byte
}

// Read serves net/http, once the connection is yielded.
func (c *laneConn) Read(p []byte) (int, error) { return c.in.Read(p) }

// CloseWrite lets net/http refuse a long body without its answer being lost in a reset.
func (c *laneConn) CloseWrite() error { return c.Conn.(*seatedConn).CloseWrite() }

// NetConn is for unwrapped.
func (c *laneConn) NetConn() net.Conn { return c.Conn }

func (l *lane) serve(conn net.Conn) {
	c := &laneConn{Conn: conn, lane: l, calls: withSeat(l.calls, conn), in: bufio.NewReaderSize(conn, laneBuffer), header: http.Header{}}
	wake := context.AfterFunc(l.open, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		_ = c.SetReadDeadline(time.Now())
	})
	yield := c.loop()
	if wake() && yield && c.SetDeadline(time.Time{}) == nil {
		select {
		case l.yielded <- c:
			return
		case <-l.open.Done():
		}
	}
	_ = c.Close()
}

// loop answers requests, and reports whether the next one is for net/http.
func (c *laneConn) loop() (yield bool) {
	defer func() {
		if fault := recover(); fault != nil {
			c.lane.log.Error("a request failed", "panic", fault)
		}
	}()
	for patience := headTimeout; c.renew(patience); patience = idleTimeout {
		if patience == idleTimeout {
			// As net/http does, forgive the line end that some clients add after a body.
			start, err := c.in.Peek(4)
			if err != nil {
				return false
			}
			_, _ = c.in.Discard(len(start) - len(bytes.TrimLeft(start, "\r\n"))) // they are there
		}
		if _, err := c.in.Peek(1); err != nil {
			return false
		}
		r := c.next()
		if r == nil {
			return true
		}
		if c.answer(r) != nil {
			return false
		}
	}
	return false
}

// renew moves the deadlines on, at most once a second, and reports whether the lane is still open.
func (c *laneConn) renew(patience time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lane.open.Err() != nil {
		return false
	}
	if time.Since(c.renewed) >= time.Second {
		now := time.Now()
		if c.date = now.UTC().AppendFormat(c.date[:0], http.TimeFormat); patience == idleTimeout {
			c.renewed = now
		}
		return c.SetDeadline(now.Add(patience)) == nil
	}
	return true
}

// next takes a request that is for the lane. It leaves any other unread, a malformed one included.
func (c *laneConn) next() *http.Request {
	arrived, _ := c.in.Peek(c.in.Buffered())
	r, head := c.heads.read(arrived)
	if r == nil || r.ContentLength > int64(laneBuffer-head) {
		return nil
	}
	whole, err := c.in.Peek(head + int(r.ContentLength))
	if err != nil {
		return nil
	}
	// The body is copied, because watching for a hang-up moves the buffer.
	c.wire.Reset()
	c.wire.Write(whole[head:])
	r.Body = io.NopCloser(&c.wire)
	_, _ = c.in.Discard(len(whole)) // it is all there
	return r
}

func (c *laneConn) answer(r *http.Request) error {
	call := &laneCall{Context: c.calls, conn: c}
	defer call.end()
	c.status = http.StatusOK
	clear(c.header)
	c.body.Reset()
	c.lane.handler.ServeHTTP(laneWriter{c}, r.WithContext(call))
	call.end()
	if !c.renew(idleTimeout) { // the answer may have taken any time
		_ = c.SetWriteDeadline(time.Now().Add(lastWords))
		c.header.Set("Connection", "close")
	}
	out := &c.wire
	out.Reset()
	out.WriteString("HTTP/1.1 ")
	out.Write(strconv.AppendInt(out.AvailableBuffer(), int64(c.status), 10))
	out.WriteByte(' ')
	out.WriteString(http.StatusText(c.status))
	out.WriteString("\r\nDate: ")
	out.Write(c.date)
	out.WriteString("\r\nContent-Length: ")
	out.Write(strconv.AppendInt(out.AvailableBuffer(), int64(c.body.Len()), 10))
	out.WriteString("\r\n")
	_ = c.header.Write(out) // a buffer takes all
	out.WriteString("\r\n")
	out.Write(c.body.Bytes())
	_, err := c.Write(out.Bytes())
	return err
}

type laneWriter struct{ c *laneConn }

func (w laneWriter) Header() http.Header         { return w.c.header }
func (w laneWriter) WriteHeader(status int)      { w.c.status = status }
func (w laneWriter) Write(p []byte) (int, error) { return w.c.body.Write(p) }
