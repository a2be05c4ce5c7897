package egress

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// hungUp reports whether the peer has closed conn, whatever is still unread.
func hungUp(conn net.Conn) bool { return polled(conn, unix.POLLRDHUP) }

// stale reports whether a server has closed, or written to, a connection that should be idle.
func stale(w *wire) bool {
	return w.Buffered() > 0 || polled(w.source.conn, unix.POLLIN|unix.POLLRDHUP)
}

func polled(conn net.Conn, events int16) bool {
	file, ok := socket(conn).(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return true
	}
	ready := 0
	err = raw.Control(func(fd uintptr) { ready, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0) })
	return err != nil || ready > 0
}
