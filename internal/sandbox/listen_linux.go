package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// socket returns a socket of the sandbox's network namespace.
func (s *Sandbox) socket(family, kind, protocol int) (int, error) {
	return s.init.do("open a socket inside", unix.SYS_SOCKET, family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
}

func sockaddr(address netip.AddrPort) (family int, sa unix.Sockaddr) {
	if ip := address.Addr(); ip.Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: int(address.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
}

// ipSocket returns a socket inside after calling use, which is bind or connect, on it.
func (s *Sandbox) ipSocket(kind int, address string, use func(int, unix.Sockaddr) error) (*os.File, error) {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	family, sa := sockaddr(parsed)
	fd, err := s.socket(family, kind, 0)
	if err != nil {
		return nil, err
	}
	if err := use(fd, sa); err != nil {
		closeFD(fd)
		return nil, fmt.Errorf("cannot use %s inside: %w", address, err)
	}
	return os.NewFile(uintptr(fd), address), nil
}

func bindAndListen(fd int, sa unix.Sockaddr) error {
	if err := unix.Bind(fd, sa); err != nil {
		return err
	}
	return unix.Listen(fd, unix.SOMAXCONN)
}

// Listen listens inside, on "tcp" (an IP address and port) or, before Start, on "unix" (a path
// that lies under no Mount, such as /run/lidgate/gate.sock).
func (s *Sandbox) Listen(network, address string) (net.Listener, error) {
	var file *os.File
	var err error
	switch network {
	case "tcp":
		file, err = s.ipSocket(unix.SOCK_STREAM, address, bindAndListen)
	case "unix":
		file, err = s.listenUnix(path.Clean(address))
	default:
		err = net.UnknownNetworkError(network)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileListener(file)
}

func (s *Sandbox) listenUnix(file string) (*os.File, error) {
	address := &unix.RawSockaddrUnix{Family: unix.AF_UNIX}
	if !path.IsAbs(file) || len(file) >= len(address.Path) || s.spec.Argv != nil {
		return nil, fmt.Errorf("cannot listen on %q: it must be a short absolute path, named before the start", file)
	}
	for i, c := range []byte(file[1:]) {
		address.Path[i] = int8(c)
	}
	var b batch
	b.doing("listen on", file)
	b.mkdirAll(path.Dir(file[1:]))
	fd := b.add(unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	b.add(unix.SYS_BIND, fd, address, unix.SizeofSockaddrUnix)
	b.add(unix.SYS_LISTEN, fd, unix.SOMAXCONN)
	if err := s.init.run(&b); err != nil {
		if b.value(fd) > 0 {
			closeFD(b.value(fd))
		}
		return nil, err
	}
	s.sockets = append(s.sockets, file)
	return os.NewFile(uintptr(b.value(fd)), file), nil
}

// ListenPacket listens inside, on "udp".
func (s *Sandbox) ListenPacket(network, address string) (net.PacketConn, error) {
	if network != "udp" {
		return nil, net.UnknownNetworkError(network)
	}
	file, err := s.ipSocket(unix.SOCK_DGRAM, address, unix.Bind)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FilePacketConn(file)
}

// Dial connects to a "tcp" server inside, by IP address and port.
func (s *Sandbox) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if network != "tcp" {
		return nil, net.UnknownNetworkError(network)
	}
	file, err := s.ipSocket(unix.SOCK_STREAM, address, func(fd int, sa unix.Sockaddr) error {
		if err := unix.Connect(fd, sa); !errors.Is(err, unix.EINPROGRESS) {
			return err
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.SetWriteDeadline(time.Unix(1, 0)) })()
	if err := awaitConnected(file); err != nil {
		return nil, fmt.Errorf("cannot connect to %s inside: %w", address, errors.Join(ctx.Err(), err))
	}
	return net.FileConn(file)
}

func awaitConnected(file *os.File) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var failure int
	err = conn.Write(func(fd uintptr) bool {
		failure, _ = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR)
		_, unconnected := unix.Getpeername(int(fd))
		return failure != 0 || unconnected == nil
	})
	return errors.Join(err, asError(unix.Errno(failure)))
}
