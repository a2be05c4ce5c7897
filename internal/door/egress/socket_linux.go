package egress

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// quickConn reads and writes a socket, which never blocks, without telling Go's scheduler. Each
// ordinary system call after a pause wakes the runtime's monitor thread, and on a proxy that
// pauses twice a request, that thread took a sixth of all the time.
type quickConn struct {
	tcp *net.TCPConn
	raw syscall.RawConn
}

// quick returns the fastest way to read and write conn.
func quick(conn net.Conn) io.ReadWriter {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return &quickConn{tcp, raw}
		}
	}
	return conn
}

// transfer makes one call that moves bytes, and reports false if it must wait.
func transfer(call, fd uintptr, p []byte, flags uintptr) (n int, errno syscall.Errno, done bool) {
	for {
		moved, _, errno := unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags|unix.MSG_DONTWAIT, 0, 0)
		if errno == 0 {
			return int(moved), 0, true
		}
		if errno != unix.EINTR {
			return 0, errno, errno != unix.EAGAIN
		}
	}
}

func (q *quickConn) Read(p []byte) (n int, err error) {
	var errno syscall.Errno
	if len(p) == 0 {
		return 0, nil
	}
	err = q.raw.Read(func(fd uintptr) (done bool) {
		n, errno, done = transfer(unix.SYS_RECVFROM, fd, p, 0)
		return done
	})
	if err = q.failure("read", err, errno); err == nil && n == 0 {
		return 0, io.EOF
	}
	return n, err
}

func (q *quickConn) Write(p []byte) (sent int, err error) {
	var errno syscall.Errno
	err = q.raw.Write(func(fd uintptr) (done bool) {
		for done = true; done && sent < len(p); {
			var n int
			if n, errno, done = transfer(unix.SYS_SENDTO, fd, p[sent:], unix.MSG_NOSIGNAL); errno != 0 {
				break
			}
			sent += n
		}
		return done
	})
	return sent, q.failure("write", err, errno)
}

func (q *quickConn) failure(op string, err error, errno syscall.Errno) error {
	if err != nil || errno == 0 {
		return err
	}
	return &net.OpError{Op: op, Net: "tcp", Addr: q.tcp.RemoteAddr(), Err: os.NewSyscallError(op, errno)}
}

// wakeAt says how many bytes must gather before a waiting reader of conn wakes.
func wakeAt(conn net.Conn, bytes int) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT, bytes) })
		}
	}
}

// hungUp reports whether the peer has closed conn, whatever is still unread.
func hungUp(conn net.Conn) bool { return polled(conn, unix.POLLRDHUP) }

// readable reports whether the peer has closed s or written to it.
func readable(s *stream) bool { return polled(s, unix.POLLIN|unix.POLLRDHUP) }

func polled(conn net.Conn, events int16) bool {
	file, ok := socket(conn).(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return true
	}
	poll, now := unix.PollFd{Events: events}, unix.Timespec{}
	err = raw.Control(func(fd uintptr) {
		poll.Fd = int32(fd)
		_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	})
	return err != nil || poll.Revents != 0
}
