package sandbox

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lidgate/lidgate/internal/action"
)

// examiner runs the probe in sandboxes, with a folder of its own at /trial.
type examiner struct {
	probe []string
	dir   string
}

// Examine tries each feature for real. probe is a command that calls Probe with one more argument.
func Examine(probe []string) []Check {
	e := &examiner{probe: probe}
	checks := []Check{try("user namespaces", true, tryNamespaces), try("Landlock", true, tryLandlock)}
	if !checks[0].OK || !checks[1].OK {
		return checks
	}
	defer func() { _ = os.RemoveAll(e.dir) }()
	if err := e.makeFolder(); err != nil {
		return append(checks, Check{Name: "temporary folder", Required: true}.failed(err))
	}
	return append(checks,
		try("files", true, e.tryFiles),
		try("system call filter", true, func() (string, error) { return "seccomp", e.passes("filter", Spec{}, nil) }),
		try("host sockets", true, e.trySockets),
		try("network rules", true, e.tryNetwork),
		try("command rules", false, e.tryCommands),
		try("/proc", false, e.tryProc),
		try("limit: processes", false, e.tryQuota(action.Quota{Processes: 256})),
		try("limit: memory", false, e.tryQuota(action.Quota{Memory: 1 << 30})),
		try("limit: cpu", false, e.tryQuota(action.Quota{CPU: 1})),
		try("limit: cpu_time", false, e.tryQuota(action.Quota{CPUTime: time.Hour})),
		try("limit: temp_space", false, e.tryQuota(action.Quota{TempSpace: 1 << 20})),
	)
}

func try(name string, required bool, attempt func() (means string, err error)) Check {
	means, err := attempt()
	check := Check{Name: name, OK: true, Required: required, Detail: means}
	if err != nil {
		return check.failed(err)
	}
	return check
}

func tryNamespaces() (string, error) {
	b := newBase()
	p, err := startInit(&b.batch)
	if err != nil {
		return "", explain(err)
	}
	err = p.ready()
	p.dismiss(b.descriptors())()
	return "Linux " + thisHost().read("proc/sys/kernel/osrelease"), err
}

func tryLandlock() (string, error) {
	k, err := probeKernel()
	return fmt.Sprint("version ", k.landlock), err
}

func (e *examiner) makeFolder() (err error) {
	if e.dir, err = os.MkdirTemp("", "lidgate-doctor"); err != nil {
		return err
	}
	for _, name := range [...]string{"hidden", "kept", "plain"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(e.dir, name), []byte(name), 0o600))
	}
	return err
}

// run runs the probe, and returns the ended sandbox and what the probe printed.
func (e *examiner) run(trial string, spec Spec) (box *Sandbox, exit Exit, output string, err error) {
	spec.Argv, spec.Quota.Duration = append(slices.Clone(e.probe), trial), time.Minute
	spec.Mounts = append(spec.Mounts, Mount{Path: e.probe[0], Source: e.probe[0]}, Mount{Kind: Writable, Path: "/trial", Source: e.dir})
	for _, libraries := range [...]string{"/usr", "/lib", "/lib64"} {
		spec.Mounts = append(spec.Mounts, Mount{Path: libraries, Optional: true})
	}
	printed, stderr, err := os.Pipe()
	if err != nil {
		return nil, exit, "", err
	}
	defer printed.Close()
	spec.Stderr = stderr
	if box, err = New(); err == nil {
		defer box.Close()
		if err = box.Start(spec); err == nil {
			exit, err = box.Wait()
		}
	}
	_ = stderr.Close()
	if err == nil {
		text, _ := io.ReadAll(printed)
		output = strings.TrimSpace(string(text))
	}
	return box, exit, output, err
}

// passes runs a trial that must succeed, and then shows the sandbox to look, if there is one.
func (e *examiner) passes(trial string, spec Spec, look func(*Sandbox)) error {
	box, exit, output, err := e.run(trial, spec)
	if err == nil && exit.Status != 0 {
		err = fmt.Errorf("the trial ended with status %d: %s", exit.Status, output)
	}
	if err == nil && look != nil {
		look(box)
	}
	return err
}

func (e *examiner) tryFiles() (string, error) {
	mounts := []Mount{{Kind: Hidden, Path: "/trial/hidden"}, {Path: "/trial/kept", Source: filepath.Join(e.dir, "kept")}}
	return "mounts and Landlock", e.passes("files", Spec{Mounts: mounts}, nil)
}

func (e *examiner) trySockets() (means string, err error) {
	listener, err := net.Listen("unix", filepath.Join(e.dir, "socket"))
	if err != nil {
		return "", err
	}
	defer listener.Close()
	err = e.passes("sockets", Spec{}, func(box *Sandbox) {
		if means = "Landlock"; !box.kernel.guardsSockets() {
			means = "the supervisor checks each connect; unix datagram sockets are refused"
		}
	})
	return means, err
}

func (e *examiner) tryNetwork() (means string, err error) {
	greet := func(c Connection) {
		_, _ = io.WriteString(c.Conn, c.To.String())
		_ = c.Conn.Close()
	}
	err = e.passes("network", Spec{Connect: greet}, func(box *Sandbox) {
		if means = "seccomp notification"; box.byTrace {
			means = "ptrace, as another program holds the seccomp listener; debuggers fail inside"
		}
	})
	return means, err
}

func (e *examiner) tryCommands() (string, error) {
	var seen atomic.Bool
	_, exit, output, err := e.run("nothing", Spec{Exec: func(p *Process) error {
		seen.Store(slices.Contains(p.Argv, "nothing"))
		return errors.New("refused")
	}})
	if err == nil && (!seen.Load() || exit.Status != 126 || output != "refused") {
		err = fmt.Errorf("a refused command ended with status %d: %s", exit.Status, output)
	}
	return "ptrace", err
}

func (e *examiner) tryProc() (string, error) {
	masked := false
	err := e.passes("nothing", Spec{}, func(box *Sandbox) { masked = len(box.notices) > 0 })
	if masked {
		err = errors.New("this host masks parts of its /proc, so the sandbox's is incomplete" +
			"\n\thint: start the container with --security-opt systempaths=unconfined, or in Kubernetes with procMount: Unmasked")
	}
	return "the sandbox's own", err
}

func (e *examiner) tryQuota(bounds action.Quota) func() (string, error) {
	return func() (means string, err error) {
		err = e.passes("nothing", Spec{Quota: bounds}, func(box *Sandbox) {
			switch {
			case bounds.TempSpace > 0:
				means = "tmpfs"
			case box.quota.byRlimit:
				means = "RLIMIT_NPROC"
			case box.quota.cores != nil:
				means = "CPU affinity, in whole cores"
			default:
				means = "cgroup"
			}
		})
		return means, err
	}
}

// Probe does Examine's bidding inside a sandbox. Anywhere else it does nothing.
func Probe(trial string) error {
	if !thisHost().has(store) {
		return errors.New("this is not a sandbox")
	}
	switch trial {
	case "files":
		_, hidden := os.ReadFile("/trial/hidden")
		return errors.Join(os.WriteFile("/trial/plain", nil, 0),
			refused("reading a hidden file", hidden), refused("writing a read-only file", os.WriteFile("/trial/kept", nil, 0)))
	case "filter":
		_, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_THREAD_KEYRING, true)
		return refused("making a keyring", err)
	case "sockets":
		_, err := net.Dial("unix", "/trial/socket")
		return refused("connecting to a host's socket", err)
	case "network":
		return probeNetwork()
	}
	return nil
}

func refused(act string, err error) error {
	if err == nil {
		return errors.New(act + " was not refused")
	}
	return nil
}

func probeNetwork() error {
	const address = "127.128.0.1:443"
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if greeting, _ := io.ReadAll(conn); string(greeting) != address {
		return errors.New("the connection did not reach the supervisor")
	}
	return nil
}
