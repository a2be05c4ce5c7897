package sandbox

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const auditArch = unix.AUDIT_ARCH_AARCH64

// exitRefusedCode is machine code for exit_group(126).
const exitRefusedCode = "\xc8\x0b\x80\xd2" + "\xc0\x0f\x80\xd2" + "\x01\x00\x00\xd4"

func legacyPathCalls() []pathCall { return nil }

func legacyModeCalls() []modeCall { return nil }

// skipSyscall makes a tracee at a seccomp stop return result without running the call.
func skipSyscall(tid int, result int64) error {
	const systemCallRegset = 0x404 // NT_ARM_SYSTEM_CALL
	var regs unix.PtraceRegs
	if err := unix.PtraceGetRegs(tid, &regs); err != nil {
		return err
	}
	regs.Regs[0] = uint64(result)
	if err := unix.PtraceSetRegs(tid, &regs); err != nil {
		return err
	}
	none := int32(-1)
	vector := unix.Iovec{Base: (*byte)(unsafe.Pointer(&none)), Len: 4}
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SETREGSET, uintptr(tid), systemCallRegset, uintptr(unsafe.Pointer(&vector)), 0, 0)
	return asError(errno)
}
