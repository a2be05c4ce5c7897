package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// exitRefusedCode is machine code for exit_group(126).
const exitRefusedCode = "\xb8\xe7\x00\x00\x00" + "\xbf\x7e\x00\x00\x00" + "\x0f\x05"

// legacyPathCalls are the calls on paths that newer architectures leave out.
func legacyPathCalls() []pathCall {
	return []pathCall{
		{nr: unix.SYS_OPEN, flags: 1, operands: []operand{{cwd, 0, Read}}},
		{nr: unix.SYS_CREAT, operands: []operand{{cwd, 0, Write}}},
		{nr: unix.SYS_MKDIR, onLink: true, operands: []operand{{cwd, 0, Write}}},
		{nr: unix.SYS_MKNOD, onLink: true, operands: []operand{{cwd, 0, Write}}},
		{nr: unix.SYS_CHMOD, operands: []operand{{cwd, 0, Write}}},
		{nr: unix.SYS_SYMLINK, onLink: true, operands: []operand{{cwd, 1, Write}}},
		{nr: unix.SYS_LINK, onLink: true, operands: []operand{{cwd, 0, Read}, {cwd, 1, Write}}},
		{nr: unix.SYS_UNLINK, onLink: true, operands: []operand{{cwd, 0, Delete}}},
		{nr: unix.SYS_RMDIR, onLink: true, implied: unix.AT_REMOVEDIR, operands: []operand{{cwd, 0, Delete}}},
		{nr: unix.SYS_RENAME, onLink: true, operands: []operand{{cwd, 0, Delete}, {cwd, 1, Write}}},
		{nr: unix.SYS_STAT, operands: []operand{{cwd, 0, Look}}},
		{nr: unix.SYS_LSTAT, onLink: true, operands: []operand{{cwd, 0, Look}}},
		{nr: unix.SYS_ACCESS, operands: []operand{{cwd, 0, Look}}},
		{nr: unix.SYS_READLINK, onLink: true, operands: []operand{{cwd, 0, Look}}},
	}
}

// legacyModeCalls are the further calls that set a file's mode.
func legacyModeCalls() []modeCall {
	return []modeCall{{unix.SYS_CHMOD, 1, 0}, {unix.SYS_CREAT, 1, 0}, {unix.SYS_MKNOD, 1, 0}, {unix.SYS_OPEN, 2, 1}}
}

// skipSyscall makes a tracee at a seccomp stop return result without running the call.
func skipSyscall(tid int, result int64) error {
	var regs unix.PtraceRegs
	if err := unix.PtraceGetRegs(tid, &regs); err != nil {
		return err
	}
	regs.Orig_rax, regs.Rax = ^uint64(0), uint64(result)
	return unix.PtraceSetRegs(tid, &regs)
}
