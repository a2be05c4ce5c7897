//go:build !linux

package lidtest

import (
	"os/exec"
	"syscall"
)

const quitSignal = syscall.SIGQUIT

func withoutRoot(*exec.Cmd, string) error { return nil }
