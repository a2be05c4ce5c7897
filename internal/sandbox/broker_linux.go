package sandbox

import (
	"errors"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// request is a system call that waits for the supervisor.
type request struct {
	thread
	nr   uint32
	args [6]uint64
	// waiting says whether the call still waits. If it does, all that was read by its thread's id was its own.
	waiting func() bool
}

// answer is the errno with which a request returns, zero included, or proceed.
type answer = syscall.Errno

// proceed lets the kernel run the call. The caller may have changed its arguments since they were
// read, so this is only ever the answer where the kernel's own checks suffice.
const proceed = ^answer(0)

func answerFor(err error) answer {
	if errno, ok := errors.AsType[syscall.Errno](err); ok || err == nil {
		return errno
	}
	return unix.EIO
}

// maxRequests bounds the calls in hand. Each may hold one of the supervisor's threads.
const maxRequests = 2048

// broker handles the calls that the seccomp filter catches.
type broker struct {
	box       *Sandbox
	pathCalls map[uint32]pathCall
	relay     relay
	// removable holds the mounts in which the supervisor removes for the command.
	removable map[uint64]bool
	// sockets holds the sockets that the Spec grants, where Landlock cannot guard them.
	sockets map[inode]bool
	inHand  chan struct{}
	// images maps a traced thread's id to its *Process.
	images sync.Map
}

func newBroker(s *Sandbox) *broker {
	b := &broker{box: s, pathCalls: map[uint32]pathCall{}, inHand: make(chan struct{}, maxRequests)}
	brokersRemoval := false
	for _, n := range s.tree.nodes {
		brokersRemoval = brokersRemoval || n.removesByBroker()
	}
	if s.spec.Open == nil && !brokersRemoval {
		return b
	}
	for _, c := range pathCalls() {
		use := c.operands[0].use
		if s.spec.Open != nil && (use != Look || s.spec.Looks) || brokersRemoval && use == Delete {
			b.pathCalls[c.nr] = c
		}
	}
	return b
}

// caught lists the calls to catch.
func (b *broker) caught() (numbers []uint32) {
	if b.box.spec.Connect != nil || !b.box.kernel.guardsSockets() {
		numbers = append(numbers, unix.SYS_CONNECT)
	}
	for nr := range b.pathCalls {
		numbers = append(numbers, nr)
	}
	return numbers
}

// learnTree notes the mounts and sockets that the broker must know again.
func (b *broker) learnTree() {
	b.removable, b.sockets = map[uint64]bool{}, map[inode]bool{}
	for _, n := range b.box.tree.nodes {
		socket := n.bound() && n.format == unix.S_IFSOCK
		if !socket && !n.removesByBroker() {
			continue
		}
		fd, err := b.box.view.open(n.Path, unix.O_NOFOLLOW, unix.RESOLVE_NO_SYMLINKS)
		if err != nil {
			continue
		}
		if id, _, err := inodeOf(fd); socket && err == nil {
			b.sockets[id] = true
		} else if mount, _ := mountOf(fd); mount != 0 {
			b.removable[mount] = true
		}
		closeFD(fd)
	}
}

func (b *broker) handle(r *request) answer {
	select {
	case b.inHand <- struct{}{}:
		defer func() { <-b.inHand }()
	default:
		return unix.EAGAIN
	}
	if r.nr == unix.SYS_CONNECT {
		return b.connect(r)
	}
	if c, ok := b.pathCalls[r.nr]; ok {
		return b.usePaths(r, c)
	}
	return proceed
}

// process returns what a thread is running.
func (b *broker) process(t thread) *Process {
	if image, ok := b.images.Load(t); ok {
		if p, _ := image.(*Process); p != nil {
			return p
		}
	}
	return &Process{PID: t.leader(), Program: t.link("exe")}
}

// notification is struct seccomp_notif.
type notification struct {
	id     uint64
	tid, _ uint32
	nr, _  uint32
	_      uint64
	args   [6]uint64
}

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

func ioctl[T any](fd int, request uintptr, arg *T) error {
	for {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(arg))); errno != unix.EINTR {
			return asError(errno)
		}
	}
}

// listen serves a seccomp listener until no process uses its filter.
func (b *broker) listen(listener int) {
	var handlers sync.WaitGroup
	defer closeFD(listener)
	defer handlers.Wait()
	// From Linux 6.6 the caller and the supervisor can hand one CPU back and forth.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	polls := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(polls, -1); err == nil && polls[0].Revents&(unix.POLLHUP|unix.POLLNVAL) != 0 {
			return
		} else if err != nil || polls[0].Revents&unix.POLLIN == 0 {
			continue
		}
		n := new(notification)
		if ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, n) == nil {
			handlers.Go(func() { b.respond(listener, n) })
		}
	}
}

func (b *broker) respond(listener int, n *notification) {
	reply := response{id: n.id}
	waiting := func() bool { return ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, &n.id) == nil }
	if a := b.handle(&request{thread(n.tid), n.nr, n.args, waiting}); a == proceed {
		reply.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	} else {
		reply.errno = -int32(a)
	}
	_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &reply) // fails only if the caller was killed
}

func (b *broker) close() {
	if b != nil && b.relay.listener != nil {
		_ = b.relay.listener.Close()
	}
}
