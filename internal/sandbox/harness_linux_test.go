package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const patience = 4 * time.Minute // an emulated machine needs it

var self, _ = os.Executable()

// TestMain lets the test program run as one of its acts, inside a sandbox or out.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "act" {
		if err := acts[os.Args[2]](os.Args[3:]); err != nil {
			fmt.Fprintln(os.Stderr, "refused:", err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	os.Exit(m.Run())
}

func act(args ...string) []string { return append([]string{self, "act"}, args...) }
func sh(script string) []string   { return []string{"/bin/sh", "-c", script} }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// system is a Spec in which the host's programs run.
func system(argv []string, mounts ...Mount) Spec {
	base := []Mount{{Kind: Tmpfs, Path: "/tmp"}, {Path: self}}
	for _, dir := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives"} {
		base = append(base, Mount{Path: dir, Optional: true})
	}
	return Spec{Argv: argv, Env: []string{"PATH=/usr/bin:/bin", "GORACE=atexit_sleep_ms=0"}, Mounts: append(base, mounts...)}
}

// workspace makes a folder of files.
func workspace(t *testing.T, files map[string]string) string {
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	lidtest.WriteFiles(t, dir, files)
	return dir
}

// inWorkspace is system, started in a writable folder. The mounts' paths are relative to it.
func inWorkspace(dir string, argv []string, mounts ...Mount) Spec {
	mounts = slices.Clone(mounts)
	for i := range mounts {
		mounts[i].Path = filepath.Join(dir, mounts[i].Path)
	}
	spec := system(argv, append([]Mount{{Kind: Writable, Path: dir}}, mounts...)...)
	spec.Dir = dir
	return spec
}

// running is a started sandbox with pipes to its input and from its output.
type running struct {
	*Sandbox
	t       *testing.T
	in, out *os.File
}

func start(t *testing.T, spec Spec, prepare ...func(*Sandbox)) *running {
	t.Helper()
	r, err := tryStart(t, spec, prepare...)
	check(t, err)
	return r
}

func tryStart(t *testing.T, spec Spec, prepare ...func(*Sandbox)) (*running, error) {
	box, err := New()
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { check(t, box.Close()) })
	for _, f := range prepare {
		f(box)
	}
	stdin, in, _ := os.Pipe()
	out, stdout, _ := os.Pipe()
	t.Cleanup(func() { _, _ = in.Close(), out.Close() })
	defer stdin.Close()
	defer stdout.Close()
	if spec.Stdin == nil {
		spec.Stdin = stdin
	}
	spec.Stdout, spec.Stderr = stdout, stdout
	_, _ = stdin.Fd(), stdout.Fd() // programs expect these ends to block
	_ = out.SetReadDeadline(time.Now().Add(patience))
	return &running{box, t, in, out}, box.Start(spec)
}

// expect reads output until it has seen text.
func expect(t *testing.T, from io.Reader, text string) {
	t.Helper()
	var seen []byte
	for b := make([]byte, 1); !strings.HasSuffix(string(seen), text); seen = append(seen, b[0]) {
		if _, err := from.Read(b); err != nil {
			t.Fatalf("waiting for %q: %v, after %q", text, err, seen)
		}
	}
}

func (r *running) expect(text string) { r.t.Helper(); expect(r.t, r.out, text) }
func (r *running) say(line string)    { must(r.in.WriteString(line + "\n")) }

func (r *running) finish() (string, Exit) {
	r.t.Helper()
	_ = r.in.Close()
	output, err := io.ReadAll(r.out)
	check(r.t, err)
	exit, err := r.Wait()
	check(r.t, err)
	return string(output), exit
}

// succeeds runs a Spec and returns its output.
func succeeds(t *testing.T, spec Spec, prepare ...func(*Sandbox)) string {
	t.Helper()
	output, exit := start(t, spec, prepare...).finish()
	if exit.Status != 0 {
		t.Fatalf("%q: status %d: %s", spec.Argv, exit.Status, output)
	}
	return output
}

func prints(t *testing.T, spec Spec, want string) {
	t.Helper()
	if got := succeeds(t, spec); got != want {
		t.Fatalf("%q printed %q, want %q", spec.Argv, got, want)
	}
}

// refusedOnlyInside holds that a command fails in the sandbox, and then succeeds unconfined.
func refusedOnlyInside(t *testing.T, spec Spec) {
	t.Helper()
	if output, exit := start(t, spec).finish(); exit.Status == 0 || exit.Status == 127 {
		t.Fatalf("%q inside: status %d: %s", spec.Argv, exit.Status, output)
	}
	cmd := exec.Command(spec.Argv[0], spec.Argv[1:]...)
	cmd.Dir, cmd.Env = spec.Dir, spec.Env
	if spec.Stdin != nil {
		cmd.Stdin = spec.Stdin
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%q fails unconfined too, so its refusal shows nothing: %v: %s", spec.Argv, err, output)
	}
}

// oldest is what the oldest supported kernel lacks.
const oldest = "landlock-truncate,thread-pidfds"

// onEachKernel runs a test as this kernel is, and with its optional features switched off.
func onEachKernel(t *testing.T, test func(*testing.T)) {
	for _, without := range []string{"", "landlock-sockets", oldest, "seccomp-listener", oldest + ",seccomp-listener"} {
		t.Run("without="+without, func(t *testing.T) {
			t.Setenv(withoutVariable, os.Getenv(withoutVariable)+","+without)
			test(t)
		})
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// newTerminal returns the two ends of a pseudo-terminal.
func newTerminal(t *testing.T) (keyboard, terminal *os.File) {
	keyboard = must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	check(t, unix.IoctlSetPointerInt(descriptor(keyboard), unix.TIOCSPTLCK, 0))
	name := fmt.Sprint("/dev/pts/", must(unix.IoctlGetUint32(descriptor(keyboard), unix.TIOCGPTN)))
	terminal = os.NewFile(uintptr(must(unix.Open(name, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0))), name)
	check(t, keyboard.SetReadDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _ = errors.Join(keyboard.Close(), terminal.Close()) })
	return keyboard, terminal
}
