package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// tracer follows every thread inside with ptrace. At the stop after an exec the new program has
// not run and shares its memory with nobody, so what is judged there is what runs.
//
// The kernel takes ptrace calls from one thread only. So that thread never blocks on a callback:
// it hands the work to a goroutine, and leaves the tracee stopped until the outcome comes back.
type tracer struct {
	box     *Sandbox
	tracees map[thread]*tracee
	// outcomes carries the steps that finish the work that is out.
	outcomes chan func()
	out      int
	children chan os.Signal
	gone     chan struct{}
}

// tracee is one thread. A new one is started once both its own first stop and its parent's report have come.
type tracee struct {
	image              *Process
	announced, arrived bool
	// orphaned starts the thread if its parent is killed before reporting it.
	orphaned *time.Timer
}

const traceOptions = unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACESECCOMP |
	unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE

func ptrace(request int, t thread, addr, data uintptr) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t), addr, data, 0, 0)
	return asError(errno)
}

// startTracer attaches to init until it starts the command, which is thus traced from its birth.
func startTracer(s *Sandbox) error {
	t := &tracer{
		box: s, tracees: map[thread]*tracee{thread(s.init.pid): {announced: true, arrived: true}},
		outcomes: make(chan func()), children: make(chan os.Signal, 1), gone: make(chan struct{}),
	}
	attached := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := ptrace(unix.PTRACE_SEIZE, thread(s.init.pid), 0, traceOptions)
		if attached <- err; err == nil {
			t.run()
		}
	}()
	if err := <-attached; err != nil {
		return fmt.Errorf("cannot trace the sandbox's commands: %w\n\thint: this needs kernel.yama.ptrace_scope below 3, and no debugger following lidgate's children", err)
	}
	s.traceEnded = t.gone
	return nil
}

func (t *tracer) run() {
	signal.Notify(t.children, unix.SIGCHLD)
	defer signal.Stop(t.children)
	defer close(t.gone)
	for {
		// These flags select this thread's tracees, and none of the supervisor's ordinary children.
		flags := unix.WCLONE | unix.WNOTHREAD
		if t.out > 0 {
			flags |= unix.WNOHANG
		}
		var status unix.WaitStatus
		tid, err := unix.Wait4(-1, &status, flags, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return
		case tid > 0:
			t.event(thread(tid), status)
			select { // a storm of events must not starve the work that is done
			case finish := <-t.outcomes:
				finish()
			default:
			}
		default:
			select {
			case finish := <-t.outcomes:
				finish()
			case <-t.children:
			}
		}
	}
}

// aside runs work off the tracer's thread, and what it returns back on it, if the tracee still lives.
func (t *tracer) aside(tid thread, work func() func()) {
	t.out++
	state := t.tracees[tid]
	go func() { t.deliver(tid, state, work()) }()
}

func (t *tracer) deliver(tid thread, state *tracee, finish func()) {
	select {
	case t.outcomes <- func() {
		if t.out--; t.tracees[tid] == state {
			finish()
		}
	}:
	case <-t.gone:
	}
}

func resume(tid thread, sig unix.Signal) { _ = ptrace(unix.PTRACE_CONT, tid, 0, uintptr(sig)) }

func (t *tracer) event(tid thread, status unix.WaitStatus) {
	if !status.Stopped() {
		t.forget(tid)
		return
	}
	switch event := int(status >> 16); event {
	case unix.PTRACE_EVENT_FORK, unix.PTRACE_EVENT_VFORK, unix.PTRACE_EVENT_CLONE:
		t.forked(tid)
	case unix.PTRACE_EVENT_EXEC:
		t.loaded(tid)
	case unix.PTRACE_EVENT_SECCOMP:
		t.caught(tid)
	case unix.PTRACE_EVENT_STOP:
		t.stopped(tid, status.StopSignal())
	default:
		resume(tid, status.StopSignal())
	}
}

func (t *tracer) tracee(tid thread) *tracee {
	if t.tracees[tid] == nil {
		t.tracees[tid] = &tracee{}
	}
	return t.tracees[tid]
}

func (t *tracer) forget(tid thread) {
	delete(t.tracees, tid)
	t.box.broker.images.Delete(tid)
}

func (t *tracer) setImage(tid thread, image *Process) {
	t.tracee(tid).image = image
	t.box.broker.images.Store(tid, image)
}

func (t *tracer) forked(parent thread) {
	if message, err := unix.PtraceGetEventMsg(int(parent)); err == nil && isTracee(thread(message)) {
		t.announce(thread(message), t.tracee(parent).image)
	}
	if int(parent) == t.box.init.pid {
		t.forget(parent)
		_ = ptrace(unix.PTRACE_DETACH, parent, 0, 0)
		return
	}
	resume(parent, 0)
}

// isTracee is false for a child that was killed and collected before its parent reported it.
// A record of that one would never be dropped, and would pass to the next thread with its id.
func isTracee(tid thread) bool {
	return unix.Waitid(unix.P_PID, int(tid), nil, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WCLONE|unix.WNOTHREAD, nil) == nil
}

func (t *tracer) announce(tid thread, image *Process) {
	child := t.tracee(tid)
	if child.announced {
		return
	}
	child.announced = true
	t.setImage(tid, image)
	if child.arrived {
		if child.orphaned.Stop() {
			t.out--
		}
		resume(tid, 0)
	}
}

// stopped handles a new thread's first stop, and job control.
func (t *tracer) stopped(tid thread, sig unix.Signal) {
	state := t.tracee(tid)
	first := !state.arrived
	state.arrived = true
	switch {
	case first && !state.announced:
		t.out++
		state.orphaned = time.AfterFunc(5*time.Second, func() { t.deliver(tid, state, func() { t.announce(tid, nil) }) })
	case sig == unix.SIGTRAP:
		resume(tid, 0)
	default:
		_ = ptrace(unix.PTRACE_LISTEN, tid, 0, 0)
	}
}

func (t *tracer) loaded(tid thread) {
	// A thread that execs takes its leader's id. Work that is out for the old leader is void.
	former := tid
	if message, err := unix.PtraceGetEventMsg(int(tid)); err == nil {
		former = thread(message)
	}
	parent := t.tracee(former).image
	t.forget(former)
	t.tracees[tid] = &tracee{announced: true, arrived: true}
	if t.box.spec.Exec == nil {
		resume(tid, 0)
		return
	}
	t.aside(tid, func() func() {
		process, err := describe(tid, t.box.view, parent)
		if err == nil {
			err = t.box.spec.Exec(process)
		}
		if err != nil {
			t.tell(tid, err)
			return func() { endRefused(tid) }
		}
		return func() {
			t.setImage(tid, process)
			resume(tid, 0)
		}
	})
}

// tell writes a refusal on the process's own standard error.
func (t *tracer) tell(tid thread, refusal error) {
	if !t.traces(tid) {
		return
	}
	if stderr, err := tid.borrow(2, t.box.kernel); err == nil {
		// With the signal blocked, a terminal takes the text from a supervisor in the background.
		withSignalsBlocked(func() { _, _ = unix.Write(stderr, []byte(refusal.Error()+"\n")) })
		closeFD(stderr)
	}
}

// traces says whether an id is still that of a thread inside: one may die, and its id be reused, while it is held.
func (t *tracer) traces(tid thread) bool {
	return tid.link("ns/pid") == thread(t.box.init.pid).link("ns/pid")
}

// endRefused overwrites the program's first instructions with an exit.
func endRefused(tid thread) {
	var regs unix.PtraceRegs
	err := unix.PtraceGetRegs(int(tid), &regs)
	if err == nil {
		_, err = unix.PtracePokeText(int(tid), uintptr(regs.PC()), []byte(exitRefusedCode))
	}
	if err != nil {
		_ = unix.Kill(int(tid), unix.SIGKILL)
	}
	resume(tid, 0)
}

// caught serves a call as the seccomp listener would, on a host where another program holds that.
func (t *tracer) caught(tid thread) {
	var info struct { // struct ptrace_syscall_info
		op, arch uint32
		pc, sp   uint64
		nr       uint64
		args     [6]uint64
		data     uint64
	}
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(tid), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0); errno != 0 {
		return // it was killed
	}
	t.aside(tid, func() func() {
		a := t.box.broker.handle(&request{tid, uint32(info.nr), info.args, func() bool { return t.traces(tid) }})
		return func() {
			if a != proceed && skipSyscall(int(tid), -int64(a)) != nil {
				_ = unix.Kill(int(tid), unix.SIGKILL)
			}
			resume(tid, 0)
		}
	})
}
