//go:build unix

package mcp

import (
	"os"
	"os/exec"
	"syscall"
)

// ownGroup lets a server be stopped with all that it started, as npx and shell wrappers need.
func ownGroup(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func terminateGroup(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGTERM) }

func killGroup(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }

// Stdin returns standard input, made fit for Serve: if it is a pipe or a socket, a read of it then
// ties up no thread, which saves each call a hand-over between threads.
func Stdin() *os.File {
	in, err := os.Stdin.Stat()
	if err != nil || in.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return os.Stdin
	}
	if out, err := os.Stdout.Stat(); err != nil || os.SameFile(in, out) || syscall.SetNonblock(0, true) != nil {
		return os.Stdin
	}
	return os.NewFile(0, "standard input")
}
