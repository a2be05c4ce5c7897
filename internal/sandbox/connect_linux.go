package sandbox

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The network namespace has only loopback, so nothing leaves it by itself. To let a connection
// out, the supervisor borrows the caller's socket and connects it to the relay. It acts on its own
// copy of the address, which the caller cannot change afterwards.

// relayPort is privileged, so no server inside can be using it.
const relayPort = 1

// relay is the listener inside at which outward connections arrive.
type relay struct {
	// mu pairs each connect with its accept.
	mu       sync.Mutex
	listener *net.TCPListener
}

func (b *broker) connect(r *request) answer {
	const sizeofSockaddrStorage = 128
	size := int32(r.args[2])
	if size < 2 || size > sizeofSockaddrStorage {
		return unix.EINVAL
	}
	address := r.read(r.args[1], make([]byte, size))
	if len(address) != int(size) {
		return unix.EFAULT
	}
	to, isIP := parseIPAddress(address)
	if isIP && to.Port() == relayPort && to.Addr().IsLoopback() && !b.leadsOut(to) {
		return unix.ECONNREFUSED
	}
	outward := isIP && b.leadsOut(to)
	if !outward && b.box.kernel.guardsSockets() {
		return proceed
	}
	socket, err := r.borrow(int(int32(r.args[0])), b.box.kernel)
	if err != nil {
		return answerFor(err)
	}
	defer closeFD(socket)
	if protocol, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PROTOCOL); outward && (protocol == unix.IPPROTO_TCP || protocol == unix.IPPROTO_MPTCP) {
		return b.connectOut(r, socket, to)
	}
	if b.box.kernel.guardsSockets() {
		return proceed
	}
	return b.connectWithin(r, socket, address)
}

func parseIPAddress(sa []byte) (to netip.AddrPort, ok bool) {
	var ip netip.Addr
	switch family := binary.NativeEndian.Uint16(sa); {
	case family == unix.AF_INET && len(sa) >= unix.SizeofSockaddrInet4:
		ip = netip.AddrFrom4([4]byte(sa[4:8]))
	case family == unix.AF_INET6 && len(sa) >= 24:
		ip = netip.AddrFrom16([16]byte(sa[8:24])).Unmap()
	default:
		return to, false
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(sa[2:])), true
}

func (b *broker) leadsOut(to netip.AddrPort) bool {
	return b.box.spec.Connect != nil && leadsOut(to, b.box.spec.HostPorts)
}

// leadsOut says whether an address is for Spec.Connect, not for a server inside.
func leadsOut(to netip.AddrPort, hostPorts []uint16) bool {
	ip := to.Addr()
	if !ip.IsLoopback() && !ip.IsUnspecified() {
		return true
	}
	return ip.Is4() && ip.As4()[1] >= 128 || slices.Contains(hostPorts, to.Port())
}

func (b *broker) connectOut(r *request, socket int, to netip.AddrPort) answer {
	process := b.process(r.thread)
	if !r.waiting() {
		return unix.EINTR
	}
	// A loopback destination is kept, so that getpeername gives the address that was asked for.
	via := to.Addr()
	if !via.IsLoopback() {
		if via = netip.IPv6Loopback(); to.Addr().Is4() {
			via = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
	}
	if family, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); family == unix.AF_INET6 {
		via = netip.AddrFrom16(via.As16())
	}
	conn, err := b.relay.join(b.box, socket, netip.AddrPortFrom(via, relayPort))
	if conn != nil {
		go b.box.spec.Connect(Connection{Conn: conn, To: to, Process: process})
	}
	return answerFor(err)
}

// join connects a socket to the relay and returns the other end, with what connect itself said.
func (r *relay) join(box *Sandbox, socket int, via netip.AddrPort) (*net.TCPConn, error) {
	const tcpClose = 7
	if info, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.State != tcpClose {
		return nil, unix.EISCONN // a second connect, by which some programs ask how the first went
	}
	// With this option connect would send nothing until the first write.
	_ = unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_FASTOPEN_CONNECT, 0)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.open(box); err != nil {
		return nil, err
	}
	_, sa := sockaddr(via)
	outcome := unix.Connect(socket, sa)
	if errors.Is(outcome, unix.EINTR) {
		outcome = nil // the handshake goes on, and the accept below waits for it
	}
	if outcome != nil && !errors.Is(outcome, unix.EINPROGRESS) {
		return nil, outcome
	}
	conn, err := r.accept(localAddress(socket), via.Addr().Unmap())
	if err != nil {
		return nil, unix.ETIMEDOUT
	}
	return conn, outcome
}

// open starts listening at the first need, so that a command with no use for the network pays nothing.
func (r *relay) open(box *Sandbox) error {
	if r.listener != nil {
		return nil
	}
	listener, err := box.Listen("tcp", netip.AddrPortFrom(netip.IPv6Unspecified(), relayPort).String())
	if err != nil {
		listener, err = box.Listen("tcp", netip.AddrPortFrom(netip.IPv4Unspecified(), relayPort).String())
	}
	r.listener, _ = listener.(*net.TCPListener)
	return err
}

// accept returns the connection between two ends, and drops any that reached the relay by itself.
func (r *relay) accept(from netip.AddrPort, to netip.Addr) (*net.TCPConn, error) {
	_ = r.listener.SetDeadline(time.Now().Add(10 * time.Second))
	for {
		conn, err := r.listener.AcceptTCP()
		if err != nil {
			return nil, err
		}
		if unmapped(conn.RemoteAddr()) == from && unmapped(conn.LocalAddr()).Addr() == to {
			return conn, nil
		}
		_ = conn.Close()
	}
}

func unmapped(address net.Addr) netip.AddrPort {
	tcp, _ := address.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}

func localAddress(socket int) netip.AddrPort {
	var sa [unix.SizeofSockaddrInet6]byte
	size := uint32(len(sa))
	_, _, _ = unix.Syscall(unix.SYS_GETSOCKNAME, uintptr(socket), uintptr(unsafe.Pointer(&sa)), uintptr(unsafe.Pointer(&size)))
	address, _ := parseIPAddress(sa[:])
	return address
}
