package serve

import (
	"context"
	"net"
	"net/http"
	"time"
)

const (
	headTimeout = 10 * time.Second
	// idleTimeout is also the time in which a request must be sent, and each part of an answer taken.
	idleTimeout = 2 * time.Minute
	maxHead     = 64 << 10
)

// seating is a listener whose connections have seats in a crowd.
type seating struct {
	net.Listener
	crowd *crowd
}

func (l seating) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &seatedConn{conn.(*net.TCPConn), l.crowd.enter(conn)}, nil
}

type seatedConn struct {
	*net.TCPConn
	seat *seat
}

func (c *seatedConn) Close() error {
	c.seat.leave()
	return c.TCPConn.Close()
}

// unwrapped returns the connection beneath TLS or the lane.
func unwrapped(conn net.Conn) net.Conn {
	if outer, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return outer.NetConn()
	}
	return conn
}

// withSeat lets a connection's requests find its seat.
func withSeat(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, seatKey{}, unwrapped(conn).(*seatedConn).seat)
}

// arrive seats a connection of the proxy, which needs it as it is.
func (c *crowd) arrive(ctx context.Context, conn net.Conn) (_ context.Context, leave func()) {
	s := c.enter(conn)
	return context.WithValue(ctx, seatKey{}, s), s.leave
}

// httpServer serves a seating, and gives up on a client that is slow to send or to read.
func httpServer(handler http.Handler) *http.Server {
	return &http.Server{
		ReadHeaderTimeout: headTimeout, ReadTimeout: idleTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHead, ConnContext: withSeat,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			timed := timedWriter{w}
			defer func() {
				_ = r.Context().Value(seatKey{}).(*seat).carry(0) // less is never refused
				timed.renew()                                     // for what is still buffered
			}()
			handler.ServeHTTP(timed, r.WithContext(r.Context())) // a copy, as its body may be replaced
		}),
	}
}

// timedWriter starts the clock at each write. The server's own WriteTimeout would also count the
// time for which an action is held.
type timedWriter struct{ http.ResponseWriter }

func (w timedWriter) renew() {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(idleTimeout)) // a broken connection fails its next write
}

func (w timedWriter) Write(p []byte) (int, error) {
	w.renew()
	return w.ResponseWriter.Write(p)
}

func (w timedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// ServeMCP serves a gateway that listens by itself, under the service's limits, until ctx ends.
func ServeMCP(ctx context.Context, l net.Listener, gateway http.Handler) error {
	server := httpServer(gateway)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return stopped(server.Serve(seating{l, new(crowd)}))
}

func stopped(err error) error {
	if err == http.ErrServerClosed { //nolint:errorlint // Serve returns it bare
		return nil
	}
	return err
}
