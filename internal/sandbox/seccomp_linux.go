package sandbox

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// refusal is one entry of the seccomp table. A call that no entry matches is allowed.
type refusal struct {
	why   string
	errno syscall.Errno
	calls []uint32
	// when must all hold.
	when []argTest
}

// firstUnknownCall is the first number that this table has not judged. From there on, the x32
// range included, every call fails as it would on an older kernel.
const firstUnknownCall = 470

const newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

func calls(numbers ...uint32) []uint32 { return numbers }
func when(tests ...argTest) []argTest  { return tests }

// alwaysRefused holds in every sandbox.
func alwaysRefused() []refusal {
	return []refusal{
		{"io_uring makes calls that no filter sees", unix.ENOSYS,
			calls(unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER), nil},
		{"clone3 keeps its flags where no filter can read them; libraries fall back to clone", unix.ENOSYS,
			calls(unix.SYS_CLONE3), nil},
		{"a new user namespace would hand back every capability", unix.EPERM,
			calls(unix.SYS_CLONE, unix.SYS_UNSHARE), when(argHas(0, newNamespaces))},
		{"an untraced child would run commands unjudged", unix.EPERM,
			calls(unix.SYS_CLONE), when(argHas(0, unix.CLONE_UNTRACED))},
		{"the namespaces and mounts are the boundary", unix.EPERM,
			calls(unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT, unix.SYS_OPEN_TREE,
				unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT,
				unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR), nil},
		{"a file handle opens a file whatever is mounted over it", unix.EPERM,
			calls(unix.SYS_OPEN_BY_HANDLE_AT), nil},
		{"the keyrings are the host user's, and hold credentials", unix.EPERM,
			calls(unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY), nil},
		{"these are large parts of the kernel that exploits lean on and ordinary work does not", unix.EPERM,
			calls(unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_FANOTIFY_INIT), nil},
		{"these read or change the whole machine", unix.EPERM,
			calls(unix.SYS_SYSLOG, unix.SYS_ACCT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD, unix.SYS_REBOOT, unix.SYS_SWAPON,
				unix.SYS_SWAPOFF, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD, unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE,
				unix.SYS_DELETE_MODULE, unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME, unix.SYS_VHANGUP), nil},
		{"a listener of the command's own could answer in the supervisor's place", unix.EPERM,
			calls(unix.SYS_SECCOMP), when(argIs(0, unix.SECCOMP_SET_MODE_FILTER), argHas(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER))},
		{"TIOCSTI types into the host's shell", unix.EPERM,
			calls(unix.SYS_IOCTL), when(argIs(1, unix.TIOCSTI))},
		{"TIOCLINUX pastes into the host's console", unix.EPERM,
			calls(unix.SYS_IOCTL), when(argIs(1, unix.TIOCLINUX))},
		{"a line discipline loads kernel code, and outlives the sandbox", unix.EPERM,
			calls(unix.SYS_IOCTL), when(argIs(1, unix.TIOCSETD))},
		{"the console's keyboard calls can bind a key to any text", unix.EPERM,
			calls(unix.SYS_IOCTL), when(argMasked(1, 0xffffff00, 'K'<<8))},
		{"other socket families, vsock above all, do not stay in a network namespace", unix.EAFNOSUPPORT,
			calls(unix.SYS_SOCKET, unix.SYS_SOCKETPAIR),
			when(argIsNot(0, unix.AF_UNIX), argIsNot(0, unix.AF_INET), argIsNot(0, unix.AF_INET6), argIsNot(0, unix.AF_NETLINK))},
		{"programs need netlink only to list interfaces and sockets", unix.EPROTONOSUPPORT,
			calls(unix.SYS_SOCKET), when(argIs(0, unix.AF_NETLINK), argIsNot(2, unix.NETLINK_ROUTE), argIsNot(2, unix.NETLINK_SOCK_DIAG))},
	}
}

// refusedWhileJudging holds when Spec.Exec is set.
func refusedWhileJudging() []refusal {
	return []refusal{{"another process could rewrite a command line after it was judged", unix.EPERM,
		calls(unix.SYS_PTRACE, unix.SYS_PROCESS_VM_WRITEV), nil}}
}

// refusedWithoutSocketGuard holds where Landlock cannot guard the host's sockets.
func refusedWithoutSocketGuard() []refusal {
	const typeMask = 0xf
	const why = "a unix datagram can be sent to any path without a connect that the supervisor could check"
	var table []refusal
	for _, kind := range [...]uint32{unix.SOCK_DGRAM, unix.SOCK_RAW} {
		table = append(table, refusal{why, unix.EACCES,
			calls(unix.SYS_SOCKET, unix.SYS_SOCKETPAIR), when(argIs(0, unix.AF_UNIX), argMasked(1, typeMask, kind))})
	}
	return table
}

// refusedWithoutTruncateGuard holds where Landlock cannot guard truncation and a stream is a
// host's file that is open only for reading.
func refusedWithoutTruncateGuard() []refusal {
	const why = "through /proc, a host file given as standard input could be emptied"
	table := []refusal{
		{why, unix.EACCES, calls(unix.SYS_TRUNCATE), nil},
		{why, unix.ENOSYS, calls(unix.SYS_OPENAT2), nil},
	}
	for _, c := range modeCalls() {
		if c.flags != 0 {
			// Landlock sees no write in either of these modes.
			for _, mode := range [...]uint32{unix.O_RDONLY, unix.O_ACCMODE} {
				table = append(table, refusal{why, unix.EACCES, calls(c.nr), when(argMasked(c.flags, unix.O_TRUNC|unix.O_ACCMODE, unix.O_TRUNC|mode))})
			}
		}
	}
	return table
}

// refusedInHostGroup holds where the command shares the supervisor's process group and Landlock
// cannot keep signals inside.
func refusedInHostGroup() []refusal {
	return []refusal{{"kill 0 would reach the rest of the host's pipeline", unix.EPERM, calls(unix.SYS_KILL), when(argIs(0, 0))}}
}

// refusedWhenPinned holds when the CPU quota is a set of cores.
func refusedWhenPinned() []refusal {
	return []refusal{{"the cores are the quota", unix.EPERM, calls(unix.SYS_SCHED_SETAFFINITY), nil}}
}

// modeCall is a call that sets a file's mode. flags, if not zero, is the argument with open's flags.
type modeCall struct {
	nr          uint32
	mode, flags int
}

func modeCalls() []modeCall {
	return append(legacyModeCalls(),
		modeCall{unix.SYS_FCHMOD, 1, 0}, modeCall{unix.SYS_FCHMODAT, 2, 0}, modeCall{unix.SYS_FCHMODAT2, 2, 0},
		modeCall{unix.SYS_MKNODAT, 2, 0}, modeCall{unix.SYS_OPENAT, 3, 2})
}

// refusedToRoot holds when root starts the sandbox, as root then owns what the command makes.
func refusedToRoot() []refusal {
	const why = "a set-id program would give root to whoever ran it on the host"
	table := []refusal{{"openat2 keeps its mode where no filter can read it", unix.ENOSYS, calls(unix.SYS_OPENAT2), nil}}
	for _, c := range modeCalls() {
		tests := when(argHas(c.mode, unix.S_ISUID|unix.S_ISGID))
		if c.flags != 0 {
			tests = append(tests, argHas(c.flags, unix.O_CREAT|unix.O_TMPFILE&^unix.O_DIRECTORY))
		}
		table = append(table, refusal{why, unix.EPERM, calls(c.nr), tests})
	}
	return table
}
