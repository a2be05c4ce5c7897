//go:build !linux

package egress

import (
	"errors"
	"io"
	"net"
	"os"
	"time"
)

func quick(conn net.Conn) io.ReadWriter { return conn }

// hungUp cannot tell here without reading, so the next write finds out.
func hungUp(net.Conn) bool { return false }

// stale reports whether a server has closed, or written to, a connection that should be idle.
func stale(w *wire) bool {
	_ = w.source.conn.SetReadDeadline(time.Now().Add(200 * time.Microsecond))
	_, err := w.Peek(1)
	_ = w.source.conn.SetReadDeadline(time.Time{})
	return !errors.Is(err, os.ErrDeadlineExceeded)
}
