package lidtest

import (
	"os"
	"os/exec"
	"syscall"
)

const (
	quitSignal = syscall.SIGQUIT
	nobody     = 65534
)

// withoutRoot has cmd run as an ordinary user who owns dir, and end if the test is killed.
func withoutRoot(cmd *exec.Cmd, dir string) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: quitSignal}
	if os.Geteuid() != 0 {
		return nil
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return os.Chown(dir, nobody, nobody)
}
