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

func wakeAt(net.Conn, int) {}

// hungUp cannot tell here without reading, so the next write finds out.
func hungUp(net.Conn) bool { return false }

// readable reports whether the peer has closed s or written to it.
func readable(s *stream) bool {
	_ = s.SetReadDeadline(time.Now().Add(200 * time.Microsecond))
	err := s.peek(1)
	_ = s.SetReadDeadline(time.Time{})
	return !errors.Is(err, os.ErrDeadlineExceeded)
}
