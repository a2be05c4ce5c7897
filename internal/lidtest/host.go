package lidtest

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience is how long a test waits for anything on a loaded machine.
const patience = 4 * time.Minute

// KernelWithout is the variable that names kernel features for the program to do without.
const KernelWithout = "LIDGATE_KERNEL_WITHOUT"

// Host is a user's machine in a temporary folder: a home, a workspace in it, and Lidgate's state.
type Host struct {
	tb                     testing.TB
	Dir, Home, Work, State string
	Env                    []string
}

// NewHost makes a host whose user is known to git.
func NewHost(tb testing.TB) *Host {
	tb.Helper()
	dir, err := filepath.EvalSymlinks(tb.TempDir())
	if err != nil {
		tb.Fatal(err)
	}
	h := &Host{tb: tb, Dir: dir, Home: dir + "/home", Work: dir + "/home/work", State: dir + "/home/.state"}
	h.Env = []string{
		"HOME=" + h.Home, "LIDGATE_HOME=" + h.State, "LANG=C.UTF-8", "TERM=xterm", "TOP=" + dir, "lidgate=" + Binary(tb),
		"PATH=" + os.Getenv("PATH"), "PYENV_VERSION=" + os.Getenv("PYENV_VERSION"), "GORACE=" + os.Getenv("GORACE"), KernelWithout + "=" + os.Getenv(KernelWithout),
	}
	WriteFiles(tb, h.Home, map[string]string{".gitconfig": "[user]\n\tname = Kim Lee\n\temail = kim@example.com\n[init]\n\tdefaultBranch = main\n"})
	if err := os.Mkdir(h.Work, 0o755); err != nil {
		tb.Fatal(err)
	}
	return h
}

// Write writes files by their paths from the workspace.
func (h *Host) Write(files map[string]string) { h.tb.Helper(); WriteFiles(h.tb, h.Work, files) }

// Policy puts a policy in force whose relative paths start from the workspace.
func (h *Host) Policy(text string) {
	h.Write(map[string]string{"policy.yaml": text})
	h.Env = append(h.Env, "LIDGATE_POLICY="+h.Work+"/policy.yaml")
}

// Outcome is how a command ended. Output holds both of its streams.
type Outcome struct {
	tb     testing.TB
	Output string
	Status int
}

// Want fails the test unless the status is this one and the output holds each text.
func (o Outcome) Want(status int, texts ...string) Outcome {
	o.tb.Helper()
	if o.Status != status {
		o.tb.Fatalf("status %d, want %d:\n%s", o.Status, status, o.Output)
	}
	for _, text := range texts {
		if !strings.Contains(o.Output, text) {
			o.tb.Fatalf("no %q in:\n%s", text, o.Output)
		}
	}
	return o
}

// Without fails the test if the output holds one of the texts.
func (o Outcome) Without(texts ...string) Outcome {
	o.tb.Helper()
	for _, text := range texts {
		if strings.Contains(o.Output, text) {
			o.tb.Fatalf("%q is in:\n%s", text, o.Output)
		}
	}
	return o
}

// Shell runs a script in the workspace, unconfined. There $lidgate is the program, and $TOP is Dir.
func (h *Host) Shell(script string) Outcome { return h.Start("bash", "-ec", script).Wait() }

// Inside runs a script in the sandbox.
func (h *Host) Inside(script string, flags ...string) Outcome {
	return h.StartInside(script, flags...).Wait()
}

// Lidgate runs the program.
func (h *Host) Lidgate(args ...string) Outcome { return h.Start(Binary(h.tb), args...).Wait() }

// StartInside starts a script in the sandbox.
func (h *Host) StartInside(script string, flags ...string) *Running {
	return h.Start(Binary(h.tb), append(append([]string{"run"}, flags...), "--", "bash", "-ec", script)...)
}

// Running is a command that has been started.
type Running struct {
	*exec.Cmd
	tb    testing.TB
	input io.WriteCloser
	ended chan struct{}

	mu     sync.Mutex
	output strings.Builder
}

// Start starts a command in the workspace. It is killed when the test ends.
func (h *Host) Start(program string, args ...string) *Running {
	h.tb.Helper()
	ctx, cancel := context.WithTimeout(h.tb.Context(), patience)
	r := &Running{Cmd: exec.CommandContext(ctx, program, args...), tb: h.tb, ended: make(chan struct{})}
	output, writer, err := os.Pipe()
	if err != nil {
		h.tb.Fatal(err)
	}
	r.Dir, r.Env, r.Stdout, r.Stderr = h.Work, h.Env, writer, writer
	r.input, _ = r.StdinPipe()
	if err := errors.Join(r.Start(), writer.Close()); err != nil {
		h.tb.Fatal(err)
	}
	go func() {
		defer close(r.ended)
		defer cancel()
		for lines, err := bufio.NewReader(output), error(nil); err == nil; {
			var line string
			line, err = lines.ReadString('\n')
			r.mu.Lock()
			r.output.WriteString(line)
			r.mu.Unlock()
		}
		_, _ = r.Cmd.Wait(), output.Close()
	}()
	context.AfterFunc(ctx, func() { _ = output.Close() }) // a child may hold it open
	h.tb.Cleanup(func() { <-r.ended })
	return r
}

func (r *Running) text() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.output.String()
}

// Await waits until the command has printed a text.
func (r *Running) Await(text string) {
	r.tb.Helper()
	for !strings.Contains(r.text(), text) {
		select {
		case <-r.ended:
			Outcome{r.tb, r.text(), 0}.Want(0, text)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Wait closes the command's input, which lets a `read` in it go on, and waits for its end.
func (r *Running) Wait() Outcome {
	_ = r.input.Close()
	return r.Ended()
}

// Ended waits for the command to end by itself.
func (r *Running) Ended() Outcome {
	<-r.ended
	return Outcome{r.tb, r.text(), r.ProcessState.ExitCode()}
}
