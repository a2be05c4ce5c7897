package sandbox

import (
	"encoding/binary"
	"path"

	"golang.org/x/sys/unix"
)

// pathCall describes a system call that takes paths.
type pathCall struct {
	nr       uint32
	operands []operand
	// flags, if not zero, is the argument that holds open's, unlinkat's or renameat2's flags.
	flags int
	// implied are the flags of a call that has no argument for them.
	implied uint64
	// onLink says that the call acts on a link itself.
	onLink bool
}

// operand is one path of a call: the arguments that hold its folder and its text.
type operand struct {
	dir, path int
	use       Use
}

// cwd is the dir of an operand that starts from the working folder.
const cwd = -1

func pathCalls() []pathCall {
	return append(legacyPathCalls(), []pathCall{
		{nr: unix.SYS_OPENAT, flags: 2, operands: []operand{{0, 1, Read}}},
		{nr: unix.SYS_OPENAT2, flags: 2, operands: []operand{{0, 1, Read}}},
		{nr: unix.SYS_EXECVE, operands: []operand{{cwd, 0, Read}}},
		{nr: unix.SYS_EXECVEAT, operands: []operand{{0, 1, Read}}},
		{nr: unix.SYS_TRUNCATE, operands: []operand{{cwd, 0, Write}}},
		{nr: unix.SYS_FCHMODAT, operands: []operand{{0, 1, Write}}},
		{nr: unix.SYS_UTIMENSAT, operands: []operand{{0, 1, Write}}},
		{nr: unix.SYS_MKDIRAT, onLink: true, operands: []operand{{0, 1, Write}}},
		{nr: unix.SYS_MKNODAT, onLink: true, operands: []operand{{0, 1, Write}}},
		{nr: unix.SYS_SYMLINKAT, onLink: true, operands: []operand{{1, 2, Write}}},
		{nr: unix.SYS_LINKAT, onLink: true, operands: []operand{{0, 1, Read}, {2, 3, Write}}},
		{nr: unix.SYS_UNLINKAT, flags: 2, onLink: true, operands: []operand{{0, 1, Delete}}},
		{nr: unix.SYS_RENAMEAT, onLink: true, operands: []operand{{0, 1, Delete}, {2, 3, Write}}},
		{nr: unix.SYS_RENAMEAT2, flags: 4, onLink: true, operands: []operand{{0, 1, Delete}, {2, 3, Write}}},
		{nr: unix.SYS_NEWFSTATAT, operands: []operand{{0, 1, Look}}},
		{nr: unix.SYS_STATX, operands: []operand{{0, 1, Look}}},
		{nr: unix.SYS_FACCESSAT, operands: []operand{{0, 1, Look}}},
		{nr: unix.SYS_FACCESSAT2, operands: []operand{{0, 1, Look}}},
		{nr: unix.SYS_READLINKAT, onLink: true, operands: []operand{{0, 1, Look}}},
		{nr: unix.SYS_CHDIR, operands: []operand{{cwd, 0, Look}}},
	}...)
}

func (c pathCall) flagsOf(r *request) uint64 {
	if c.flags == 0 {
		return c.implied
	}
	if c.nr == unix.SYS_OPENAT2 {
		var how [8]byte
		r.read(r.args[c.flags], how[:])
		return binary.NativeEndian.Uint64(how[:])
	}
	return uint64(uint32(r.args[c.flags]))
}

// usePaths reports a call's paths, and makes the call if it is a removal that only the supervisor can.
func (b *broker) usePaths(r *request, c pathCall) answer {
	files := make([]string, len(c.operands))
	for i, o := range c.operands {
		dir := unix.AT_FDCWD
		if o.dir != cwd {
			dir = int(int32(r.args[o.dir]))
		}
		if files[i] = r.absolute(dir, r.text(r.args[o.path])); files[i] == "" {
			return proceed
		}
	}
	flags := c.flagsOf(r)
	if b.box.spec.Open != nil {
		b.report(r, c, files, flags)
	}
	if c.operands[0].use == Delete && len(b.removable) > 0 && r.waiting() {
		return b.remove(files, flags)
	}
	return proceed
}

func (b *broker) report(r *request, c pathCall, files []string, flags uint64) {
	process := b.process(r.thread)
	for i, file := range files {
		open := Open{Called: path.Clean(file), Use: c.operands[i].use, Process: process}
		switch {
		case open.Use != Read:
		case flags&unix.O_PATH != 0:
			if open.Use = Look; !b.box.spec.Looks {
				continue
			}
		case flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) != 0:
			open.Use = Write
		}
		follow := 0
		if c.onLink {
			follow = unix.O_NOFOLLOW
		}
		open.Path, open.Exists = b.box.view.real(file, follow)
		b.box.spec.Open(open)
	}
}

// removesByBroker says that Landlock gives the node no right to remove, though the Spec does.
func (n *node) removesByBroker() bool { return n.keeps && (n.Kind == Writable || n.Kind == Tmpfs) }

// remove unlinks one path or renames two, if they lie in a mount where removal is brokered. What
// it does not do itself is left to Landlock, which refuses.
func (b *broker) remove(files []string, flags uint64) answer {
	var args []any
	for _, file := range files {
		dir, name := splitLast(file)
		fd, err := b.box.view.open(dir, unix.O_DIRECTORY, 0)
		if err != nil {
			return proceed
		}
		defer closeFD(fd)
		if mount, _ := mountOf(fd); !b.removable[mount] || name == "" {
			return proceed
		}
		args = append(args, fd, name)
	}
	nr := uintptr(unix.SYS_UNLINKAT)
	if len(files) == 2 {
		if nr = unix.SYS_RENAMEAT2; flags&unix.RENAME_WHITEOUT != 0 {
			return unix.EPERM
		}
	}
	// Init makes the call, as only inside does the kernel protect the mount points there. It sets
	// its capabilities aside meanwhile, so that file modes count as they would for the command.
	var calls batch
	calls.doing("remove", "")
	header, held := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, new([2]unix.CapUserData)
	if err := unix.Capget(&unix.CapUserHeader{Version: header.Version, Pid: int32(b.box.init.pid)}, &held[0]); err != nil {
		return answerFor(err)
	}
	aside := *held
	for i := range held {
		held[i].Effective, aside[i].Effective = held[i].Permitted, 0
	}
	calls.add(unix.SYS_CAPSET, header, &aside)
	removal := calls.try(nr, append(args, int(flags))...)
	calls.add(unix.SYS_CAPSET, header, held)
	if err := b.box.init.run(&calls); err != nil {
		return answerFor(err)
	}
	return calls.errno(removal)
}
