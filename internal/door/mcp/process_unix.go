//go:build unix

package mcp

import (
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// ownGroup lets a server be stopped with all that it started, as npx and shell wrappers need.
func ownGroup(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func terminateGroup(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGTERM) }

func killGroup(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }

// Stdio returns standard input and output, made fit for Serve until restore is called: waiting on
// a pipe or a socket then ties up no thread, which saves each call a hand-over between threads.
func Stdio() (in io.Reader, out io.Writer, restore func()) {
	in, restoreIn := unblocked(os.Stdin, 0)
	out, restoreOut := unblocked(os.Stdout, 1)
	return in, out, func() { restoreOut(); restoreIn() }
}

// unblocked leaves alone a file that is also standard error, which the servers inherit.
func unblocked(f *os.File, fd uintptr) (io.ReadWriter, func()) {
	info, err := f.Stat()
	stderr, _ := os.Stderr.Stat()
	if err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 || os.SameFile(info, stderr) {
		return f, func() {}
	}
	flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
	if err != nil {
		return f, func() {}
	}
	own, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil || syscall.SetNonblock(own, true) != nil {
		return f, func() {}
	}
	f = os.NewFile(uintptr(own), f.Name())
	return newPipe(f), func() {
		_ = f.Close() // first, so that no read of ours can block
		_, _ = unix.FcntlInt(fd, unix.F_SETFL, flags)
	}
}
