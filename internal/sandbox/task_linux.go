package sandbox

import (
	"reflect"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file is all the code that runs inside the sandbox before its command does.
//
// A task is a process that shares the supervisor's memory and descriptors but has no Go runtime:
// starting a second runtime, or even copying this one's page tables, would cost more than the
// namespaces do. So each function here is nosplit, stores no pointer, and runs with every signal
// blocked. Two tasks exist: the sandbox's init, and the command until its exec.

// task is the memory of one task.
type task struct {
	// calls is what the task runs: the command's once, and init's each time that it is woken.
	calls []call
	// init is nil for the command.
	init  *initState
	entry uintptr
	stack [2048]uintptr
}

// The descriptors that init waits on.
const (
	pollSupervisor = iota // a pidfd: readable when the supervisor is dead
	pollWork              // an eventfd: calls are ready
	pollChildren          // a signalfd for SIGCHLD
	pollDeadline          // a timerfd, kept here so that it also fires while the supervisor is suspended
	pollCount
)

// initState is what init shares with the supervisor.
type initState struct {
	polls [pollCount]unix.PollFd
	// These eventfds are raised when init's calls have run, when the command has its seccomp
	// filter, and when the command has stopped or ended.
	done, filtered, changed uintptr
	// command is the command's pid inside.
	command uintptr
	// status is the command's last wait status. ended says that no process but init is left.
	status, ended, overdue uint32

	one     uint64
	reaped  uint32
	discard [128]byte
}

// sysSpawn is a call that starts the task in its spawn field and waits for its exec or exit.
const sysSpawn = ^uintptr(0)

// rawClone is clone(2). A failure is a negative errno. The child calls entry(arg) on stack, by
// Go's register convention: the wrapper for the other convention may call into the runtime.
func rawClone(flags, stack, entry, arg, pidfd uintptr) (result int)

func newTask(calls []call, init *initState) *task {
	return &task{calls: calls, init: init, entry: reflect.ValueOf(taskMain).Pointer()}
}

// clone starts t.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (t *task) clone(flags, pidfd uintptr) int {
	top := uintptr(unsafe.Pointer(&t.stack[len(t.stack)-8])) &^ 15
	return rawClone(flags|unix.CLONE_VM|unix.CLONE_FILES|uintptr(unix.SIGCHLD), top, t.entry, uintptr(unsafe.Pointer(t)), pidfd)
}

//go:nosplit
//go:norace
//go:nocheckptr
func taskMain(t *task) {
	if t.init == nil {
		t.run()
	} else {
		t.serve()
	}
	raw(unix.SYS_EXIT_GROUP, 125, 0, 0)
}

// serve is init's life. When it returns, the kernel kills every process in the sandbox.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (t *task) serve() {
	s := t.init
	for {
		if raw(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&s.polls)), pollCount, 0) < 0 {
			continue
		}
		if s.polls[pollSupervisor].Revents != 0 {
			return
		}
		if s.take(&s.polls[pollWork]) {
			t.run()
			raw(unix.SYS_WRITE, s.done, uintptr(unsafe.Pointer(&s.one)), 8)
		}
		if s.take(&s.polls[pollDeadline]) || s.overdue != 0 {
			s.overdue = 1
			raw(unix.SYS_KILL, ^uintptr(0), uintptr(unix.SIGKILL), 0)
		}
		if s.take(&s.polls[pollChildren]) {
			s.reap()
		}
	}
}

// take clears a descriptor that is ready, and says whether it was.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (s *initState) take(p *unix.PollFd) bool {
	return p.Revents != 0 && raw(unix.SYS_READ, uintptr(p.Fd), uintptr(unsafe.Pointer(&s.discard)), uintptr(len(s.discard))) > 0
}

// reap collects init's children. When the command has ended it kills the rest.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (s *initState) reap() {
	exited := false
	for {
		pid := raw(unix.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&s.reaped)), unix.WALL|unix.WNOHANG|unix.WUNTRACED)
		if pid < 0 && s.command == ^uintptr(0) {
			s.ended, exited = 1, true
		}
		if pid <= 0 {
			break
		}
		if uintptr(pid) != s.command {
			continue
		}
		s.status = s.reaped
		if s.reaped&0xff == 0x7f {
			raw(unix.SYS_WRITE, s.changed, uintptr(unsafe.Pointer(&s.one)), 8)
			continue
		}
		s.command = ^uintptr(0)
		raw(unix.SYS_KILL, ^uintptr(0), uintptr(unix.SIGKILL), 0)
	}
	if exited {
		raw(unix.SYS_WRITE, s.changed, uintptr(unsafe.Pointer(&s.one)), 8)
	}
}

// run makes the task's calls, up to the first that fails and must not.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (t *task) run() {
	calls := t.calls
	for i := uint(0); i < uint(len(calls)); i++ {
		c := &calls[i]
		for a := range c.args {
			if from := uint(c.args[a]); c.results>>a&1 != 0 && from < uint(len(calls)) {
				c.args[a] = uintptr(calls[from].result)
			}
		}
		if c.nr == sysSpawn {
			c.result = c.spawn.clone(unix.CLONE_VFORK, 0)
			t.init.command, t.init.status, t.init.ended = uintptr(max(c.result, 0)), 0, 0
		} else {
			r, _, errno := syscall.RawSyscall6(c.nr, c.args[0], c.args[1], c.args[2], c.args[3], c.args[4], c.args[5])
			if c.result = int(r); errno != 0 {
				c.result = -int(errno)
			}
		}
		c.ran = true
		if c.copyTo != nil {
			*c.copyTo = int32(c.result)
		}
		if c.result < 0 {
			if c.tolerate != anyErrno && c.tolerate != syscall.Errno(-c.result) {
				return
			}
			i += c.skip
		}
	}
}

// raw is a system call whose result is negative when it fails.
//
//go:nosplit
//go:norace
func raw(nr, a, b, c uintptr) int {
	r, _, _ := syscall.RawSyscall6(nr, a, b, c, 0, 0, 0)
	return int(r)
}
