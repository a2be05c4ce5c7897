package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

var errEnded = errors.New("the sandbox has ended")

// initProcess is the supervisor's handle on process 1 of the sandbox, which makes system calls
// for it in the sandbox's namespaces. The two share one table of descriptors.
//
// The command cannot reach init: it lacks init's capabilities, and Landlock keeps it from tracing
// any process outside its own domain.
type initProcess struct {
	task  *task
	state *initState
	pid   int
	pidfd int32
	// freeing keeps a late kill from using pidfd's number after it is closed.
	freeing sync.Mutex
	freed   bool

	// mu is held from submitting a batch until it has run.
	mu sync.Mutex
	// pending is a batch that was submitted and that nobody has waited for.
	pending *batch
	// broken is why no more batches can run.
	broken error
}

// startInit starts init in a user and a pid namespace, and hands it its first batch.
func startInit(first *batch) (*initProcess, error) {
	state, err := newInitState()
	if err != nil {
		return nil, fmt.Errorf("cannot prepare the sandbox: %w", err)
	}
	p := &initProcess{task: newTask(nil, state), state: state}
	p.submit(first)
	withSignalsBlocked(func() {
		p.pid = p.task.clone(unix.CLONE_NEWUSER|unix.CLONE_NEWPID|unix.CLONE_PIDFD, uintptr(unsafe.Pointer(&p.pidfd)))
	})
	if p.pid < 0 {
		state.close()
		return nil, fmt.Errorf("cannot create a user namespace: %w", syscall.Errno(-p.pid))
	}
	return p, nil
}

func newInitState() (*initState, error) {
	var failed error
	fd := func(fd int, err error) int32 {
		if err != nil {
			failed = err
			return -1
		}
		return int32(fd)
	}
	event := func() int32 { return fd(unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)) }
	s := &initState{one: 1, done: uintptr(event()), filtered: uintptr(event()), changed: uintptr(event())}
	for i, descriptor := range [pollCount]int32{
		pollSupervisor: fd(unix.PidfdOpen(os.Getpid(), 0)),
		pollWork:       event(),
		pollChildren:   fd(unix.Signalfd(-1, signalSet(unix.SIGCHLD), unix.SFD_CLOEXEC|unix.SFD_NONBLOCK)),
		pollDeadline:   fd(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)),
	} {
		s.polls[i] = unix.PollFd{Fd: descriptor, Events: unix.POLLIN}
	}
	if failed != nil {
		s.close()
	}
	return s, failed
}

func (s *initState) close() {
	closeFD(int(s.done))
	closeFD(int(s.filtered))
	closeFD(int(s.changed))
	for _, p := range s.polls {
		closeFD(int(p.Fd))
	}
}

func signalSet(sig syscall.Signal) *unix.Sigset_t {
	return &unix.Sigset_t{Val: [16]uint64{1 << (sig - 1)}}
}

// withSignalsBlocked runs f on a thread that takes no signal.
func withSignalsBlocked(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, &before)
	f()
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
}

// run has init make the batch's calls.
func (p *initProcess) run(b *batch) error { return p.runWhile(b, func() {}) }

// runWhile is run, and does other work while init is busy.
func (p *initProcess) runWhile(b *batch, meanwhile func()) error {
	if b.err != nil {
		return b.err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.settle(); err != nil {
		return err
	}
	p.submit(b)
	meanwhile()
	return p.collect()
}

// ready waits for the first batch.
func (p *initProcess) ready() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.settle()
}

func (p *initProcess) settle() error {
	if p.pending != nil && p.broken == nil {
		p.broken = explain(p.collect())
	}
	return p.broken
}

func (p *initProcess) submit(b *batch) {
	p.pending, p.task.calls = b, b.calls
	_, _ = unix.Write(int(p.state.polls[pollWork].Fd), []byte{1, 0, 0, 0, 0, 0, 0, 0})
}

func (p *initProcess) collect() error {
	if !p.await(p.state.done) {
		p.broken = errEnded
		return errEnded
	}
	b := p.pending
	p.pending = nil
	return b.failure()
}

// await clears one of init's eventfds once it is raised. It returns false if init dies first.
func (p *initProcess) await(event uintptr) bool {
	polls := []unix.PollFd{{Fd: int32(event), Events: unix.POLLIN}, {Fd: p.pidfd, Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(polls, -1); err != nil {
			continue
		}
		if polls[0].Revents == 0 {
			return false
		}
		var count [8]byte
		_, _ = unix.Read(int(event), count[:])
		return true
	}
}

// do has init make one call, and returns its result.
func (p *initProcess) do(verb string, nr uintptr, args ...any) (int, error) {
	var b batch
	b.doing(verb, "")
	r := b.add(nr, args...)
	err := p.run(&b)
	return b.value(r), err
}

// kill ends init, and with it every process in the sandbox.
func (p *initProcess) kill() {
	p.freeing.Lock()
	defer p.freeing.Unlock()
	if !p.freed {
		_ = unix.PidfdSendSignal(int(p.pidfd), unix.SIGKILL, nil, 0)
	}
}

// dismiss has init close some descriptors and exit, and then frees it. Closing a watch and
// dropping namespaces both wait on the kernel for milliseconds, which the supervisor's own exit
// need not do.
func (p *initProcess) dismiss(slowToClose []int) (wait func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var last batch
	for _, fd := range slowToClose {
		last.try(unix.SYS_CLOSE, fd)
	}
	last.try(unix.SYS_EXIT_GROUP, 0)
	if p.settle() == nil {
		p.submit(&last)
	} else {
		p.kill()
	}
	p.broken = errEnded
	return func() {
		for errors.Is(unix.Waitid(unix.P_PIDFD, int(p.pidfd), nil, unix.WEXITED, nil), unix.EINTR) {
			continue
		}
		for i, fd := range slowToClose {
			if !last.calls[i].ran {
				closeFD(fd)
			}
		}
		p.state.close()
		p.freeing.Lock()
		defer p.freeing.Unlock()
		p.freed = true
		closeFD(int(p.pidfd))
		runtime.KeepAlive(p.task)
	}
}
