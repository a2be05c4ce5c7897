package sandbox

import (
	"cmp"
	"fmt"
	"math"
	"os/signal"
	"path"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// launch is the calls with which a child of init confines itself and becomes the command.
type launch struct {
	batch
	// listener, if there is to be one, holds the seccomp listener once it exists.
	listener *int32
	// execs are the attempts to run the program, one for each place where it may be.
	execs  []result
	traced bool
}

// newLaunch plans the launch.
func (s *Sandbox) newLaunch(streams *streams, rules *ruleset) *launch {
	caught := s.broker.caught()
	byTrace := s.byTrace && len(caught) > 0
	l := &launch{batch: batch{calls: make([]call, 0, 160)}, traced: byTrace || s.spec.Exec != nil}
	s.quota.join(&l.batch)
	s.job.join(&l.batch)
	l.dropPrivileges()
	l.doing("enter the working folder", strconv.Quote(s.spec.Dir))
	l.add(unix.SYS_CHDIR, cmp.Or(s.spec.Dir, "/"))
	l.add(unix.SYS_UMASK, s.base.value(s.base.umask))
	l.doing("apply the Landlock rules", "")
	l.add(unix.SYS_LANDLOCK_RESTRICT_SELF, rules.fd, 0)
	l.filter(s.refusals(streams), caught, byTrace)
	l.raise(s.init.state.filtered)
	l.keepOnly(streams)
	l.resetSignals()
	l.exec(s.spec.Argv, s.spec.Env)
	return l
}

// refusals returns the seccomp table for this sandbox.
func (s *Sandbox) refusals(streams *streams) []refusal {
	table := alwaysRefused()
	for _, part := range []struct {
		applies bool
		entries func() []refusal
	}{
		{s.spec.Exec != nil, refusedWhileJudging},
		{!s.kernel.guardsSockets(), refusedWithoutSocketGuard},
		{!s.kernel.guardsTruncate() && streams.readOnlyFile, refusedWithoutTruncateGuard},
		{!s.kernel.guardsSignals() && s.job.group == hostGroup, refusedInHostGroup},
		{s.quota.cores != nil, refusedWhenPinned},
		{hostRoot(), refusedToRoot},
	} {
		if part.applies {
			table = append(table, part.entries()...)
		}
	}
	return table
}

// dropPrivileges leaves no capability, and no way to gain one, even for user 0.
func (l *launch) dropPrivileges() {
	const noRoot, noRootLocked = 1 << 0, 1 << 1
	l.doing("drop privileges", "")
	l.add(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	l.add(unix.SYS_PRCTL, unix.PR_SET_SECUREBITS, noRoot|noRootLocked)
	for capability := range unix.CAP_LAST_CAP + 1 {
		l.calls[l.add(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)].tolerate = unix.EINVAL
	}
	l.add(unix.SYS_CAPSET, &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, new([2]unix.CapUserData))
}

func (l *launch) filter(table []refusal, caught []uint32, byTrace bool) {
	catch, flags := uint32(unix.SECCOMP_RET_TRACE), 0
	if len(caught) > 0 && !byTrace {
		catch, flags = unix.SECCOMP_RET_USER_NOTIF, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	code := compileFilter(table, caught, catch)
	l.doing("apply the seccomp filter", "")
	install := l.add(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, &unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]})
	if flags != 0 {
		l.listener = l.pointerTo(install)
		*l.listener = -1
	}
}

// keepOnly leaves the supervisor's table of descriptors, which now holds the listener, and sets up the command's.
func (l *launch) keepOnly(streams *streams) {
	l.doing("pass in the standard streams", "")
	l.add(unix.SYS_UNSHARE, unix.CLONE_FILES)
	var copies [3]result
	for i, file := range streams.files {
		copies[i] = l.add(unix.SYS_FCNTL, descriptor(file), unix.F_DUPFD, len(copies))
	}
	for i, fd := range copies {
		l.add(unix.SYS_DUP3, fd, i, 0)
	}
	l.add(unix.SYS_CLOSE_RANGE, len(copies), math.MaxUint32, 0)
	if limit := originalFileLimit(); limit != nil {
		l.add(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, limit, 0)
	}
}

// originalFileLimit returns the limit on open files as it was before Go raised it, since programs
// that use select need it low. Go tells nobody that value, but restores it before any exec, even one that fails.
var originalFileLimit = sync.OnceValue(func() *unix.Rlimit {
	var raised, original unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &raised) != nil {
		return nil
	}
	_ = syscall.Exec("", nil, nil)
	err := unix.Getrlimit(unix.RLIMIT_NOFILE, &original)
	if unix.Setrlimit(unix.RLIMIT_NOFILE, &raised) != nil || err != nil {
		return nil
	}
	return &original
})

// sigaction is the kernel's structure. Its zero value is the default action.
type sigaction [4]uint64

const sizeofSigset = 8

// ignoredOutside says whether this process was started with a signal ignored, as by nohup.
func ignoredOutside(sig syscall.Signal) bool {
	return (sig == unix.SIGHUP || sig == unix.SIGINT) && signal.Ignored(sig)
}

// resetSignals takes Go's handlers away before any signal is let in.
func (l *launch) resetSignals() {
	l.doing("reset signals", "")
	none := new(sigaction)
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if sig != unix.SIGKILL && sig != unix.SIGSTOP && !ignoredOutside(sig) {
			l.add(unix.SYS_RT_SIGACTION, int(sig), none, 0, sizeofSigset)
		}
	}
	l.add(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, none, 0, sizeofSigset)
}

func (l *launch) exec(argv, env []string) {
	l.doing("run", "the command")
	arguments, environment := l.texts(argv), l.texts(env)
	for _, file := range candidates(argv[0], env) {
		l.execs = append(l.execs, l.try(unix.SYS_EXECVE, file, arguments, environment))
	}
}

// candidates returns the places where a program may be.
func candidates(name string, env []string) []string {
	if name == "" || strings.Contains(name, "/") {
		return []string{name}
	}
	search := "/usr/local/bin:/usr/bin:/bin"
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	files := strings.Split(search, ":")
	for i, dir := range files {
		files[i] = path.Join(dir, name)
	}
	return files
}

// execFailure returns why no exec succeeded, or zero if one did: that one never returned.
func (l *launch) execFailure() syscall.Errno {
	failure := unix.ENOENT
	for _, attempt := range l.execs {
		switch errno := l.errno(attempt); errno {
		case 0:
			return 0
		case unix.ENOENT, unix.ENOTDIR:
		default:
			failure = errno
		}
	}
	return failure
}

// launch starts the command. If it fails, no process but init is left.
func (s *Sandbox) launch(l *launch) (err error) {
	if l.err != nil {
		return l.err
	}
	if l.traced {
		if err := startTracer(s); err != nil {
			return err
		}
	}
	if err := s.quota.startClock(s.init); err != nil {
		return err
	}
	var b batch
	b.doing("start the command", "")
	spawn := b.add(sysSpawn)
	b.calls[spawn].spawn, b.calls[spawn].tolerate = newTask(l.calls, nil), anyErrno
	b.raise(s.init.state.filtered) // for a launch that fails before its filter
	s.job.catchSignals()
	_, _ = unix.Read(int(s.init.state.filtered), make([]byte, 8)) // an earlier attempt raised it
	err = s.init.runWhile(&b, func() {
		// The command's own exec may be caught, so the listener is served as soon as it exists.
		if l.listener != nil && s.init.await(s.init.state.filtered) && atomic.LoadInt32(l.listener) >= 0 {
			s.users.Go(func() { s.broker.listen(int(*l.listener)) })
		}
	})
	if runtime.KeepAlive(l); err != nil {
		return err
	}
	if errno := b.errno(spawn); errno != 0 {
		return fmt.Errorf("cannot start the command: %w", errno)
	}
	if err = l.failure(); err == nil {
		if errno := l.execFailure(); errno != 0 {
			err = &CommandError{Name: s.spec.Argv[0], Err: errno}
		}
	}
	if err != nil {
		return err
	}
	s.command = b.value(spawn)
	s.job.forwardSignals()
	return nil
}
