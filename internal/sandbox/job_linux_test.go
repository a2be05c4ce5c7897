package sandbox

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// console is an interactive shell on the host, on a terminal of its own.
type console struct {
	t        *testing.T
	keyboard *os.File
}

// newConsole starts the shell. $S runs a command in a sandbox.
func newConsole(t *testing.T, options string) console {
	keyboard, terminal := newTerminal(t)
	shell := exec.Command("bash", "--norc", "--noediting", "-i")
	shell.Env = append(os.Environ(), "PS1=outer> ", "TERM=dumb", "HISTFILE=", "LC_ALL=C", "S="+strings.Join(act("supervise", options), " "))
	shell.Stdin, shell.Stdout, shell.Stderr = terminal, terminal, terminal
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	check(t, shell.Start())
	t.Cleanup(func() { _, _ = shell.Process.Signal(unix.SIGHUP), shell.Wait() })
	c := console{t, keyboard}
	c.step("", "outer> ")
	return c
}

// step types keys and waits for each text in turn.
func (c console) step(keys string, texts ...string) {
	c.t.Helper()
	must(c.keyboard.WriteString(keys))
	for _, text := range texts {
		expect(c.t, c.keyboard, text)
	}
}

const ctrlC, ctrlZ, ctrlD = "\x03", "\x1a", "\x04"

func onEachSupervisor(t *testing.T, test func(*testing.T, console)) {
	for name, without := range map[string]string{"plain": "", "trace": "", "old": oldest} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(withoutVariable, os.Getenv(withoutVariable)+","+without)
			test(t, newConsole(t, name))
		})
	}
}

func TestSuspendAndResume(t *testing.T) {
	onEachSupervisor(t, func(_ *testing.T, c console) {
		for _, rest := range []string{"", " | cat"} {
			c.step("$S tr a-z A-Z"+rest+"\none\n"+ctrlD, "ONE", "outer> ")
			c.step("$S sed -u s/x/y/"+rest+"\nx1\n", "y1")
			c.step(ctrlZ, "Stopped", "outer> ")
			c.step("echo $((40+2))\n", "42", "outer> ")
			c.step("fg\n", "sed -u")
			c.step("x2\n", "y2")
			c.step(ctrlC, "outer> ")
			c.step("echo status=${PIPESTATUS[0]}\n", "status=130", "outer> ")
		}
	})
}

func TestBackgroundJobWaitsForTheTerminal(t *testing.T) {
	onEachSupervisor(t, func(_ *testing.T, c console) {
		c.step("set -b; $S sed -u s/x/y/ &\n", "Stopped")
		c.step("echo x$((40+2))\n", "x42", "outer> ")
		c.step("fg\n", "sed -u")
		c.step("x1\n", "y1")
		c.step(ctrlD, "outer> ")
	})
}

func TestInteractiveShellInside(t *testing.T) {
	onEachSupervisor(t, func(t *testing.T, c console) {
		// The outer sh does no job control, so it reads again only if the terminal is given back.
		c.step(`sh -c '$S bash --norc --noediting -i; echo status=$?; read line; echo got $line'`+"\n", "inner> ")
		c.step("tty; echo $((1+1))nd >/dev/tty; echo $((1+2))rd >/dev/stderr\n", "/dev/console", "2nd", "3rd", "inner> ")
		c.step("sed -u s/x/y/\nx1\n", "y1")
		c.step(ctrlZ, "Stopped", "inner> ")
		c.step("fg\n", "sed -u")
		c.step("x2\n", "y2")
		c.step(ctrlC, "inner> ")
		c.step(`sh -c 'trap "stty size; exit" WINCH; echo $((2+2))th; while :; do sleep 0.02; done'`+"\n", "4th")
		check(t, unix.IoctlSetWinsize(descriptor(c.keyboard), unix.TIOCSWINSZ, &unix.Winsize{Row: 31, Col: 97}))
		c.step("", "31 97", "inner> ")
		c.step("exit 3\n", "status=3")
		c.step("it\n", "got it", "outer> ")
	})
}

func TestTerminalInputIsOutOfReach(t *testing.T) {
	c := newConsole(t, "plain")
	c.step("$S "+self+" act type; echo status=$?\n", "operation not permitted", "status=1", "outer> ")
	// A command that was not given the terminal cannot open it.
	c.step("$S sh -c ': </dev/tty' </dev/null 2>&1 | cat; echo status=${PIPESTATUS[0]}\n", "status=2", "outer> ")
	c.step("sh -c ': </dev/tty' </dev/null 2>&1 | cat; echo status=${PIPESTATUS[0]}\n", "status=0", "outer> ")
	if thisHost().read("proc/sys/dev/tty/legacy_tiocsti") != "0" {
		c.step(self+" act type; echo status=$?\n", "status=0")
	}
}

func TestOwnPseudoTerminals(t *testing.T) {
	prints(t, system([]string{"script", "-qc", "tty", "/dev/null"}), "/dev/pts/0\r\n")
}
