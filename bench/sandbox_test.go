//go:build linux

package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
	"github.com/lidgate/lidgate/internal/sandbox"
)

// These measure the sandbox's mechanics alone, with no policy, gate or audit.

func sandboxSpec(argv ...string) sandbox.Spec {
	spec := sandbox.Spec{Argv: argv, Connect: func(c sandbox.Connection) { _ = c.Conn.Close() }}
	for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		spec.Mounts = append(spec.Mounts, sandbox.Mount{Path: dir, Optional: true})
	}
	return spec
}

func startSandbox(b *testing.B, spec sandbox.Spec) *sandbox.Sandbox {
	box, err := sandbox.New()
	if err == nil {
		err = box.Start(spec)
	}
	if err != nil {
		b.Fatal(err)
	}
	return box
}

// sandboxAgainst reports the time of a Spec as a multiple of a command's on the host.
func sandboxAgainst(b *testing.B, spec sandbox.Spec, unit string, baseline ...string) {
	var ours, theirs time.Duration
	for b.Loop() {
		began := time.Now()
		box := startSandbox(b, spec)
		if exit, err := box.Wait(); err != nil || exit.Status != 0 || box.Close() != nil {
			b.Fatal(exit, err)
		}
		between := time.Now()
		if err := exec.Command(baseline[0], baseline[1:]...).Run(); err != nil {
			b.Fatal(err)
		}
		ours, theirs = ours+between.Sub(began), theirs+time.Since(between)
	}
	b.ReportMetric(float64(ours)/float64(theirs), unit)
}

func BenchmarkSandboxAlone(b *testing.B) {
	sandboxAgainst(b, sandboxSpec("/bin/true"), "x-bwrap", lidtest.Need(b, "bwrap"), "--unshare-all", "--ro-bind", "/", "/", "/bin/true")
}

func BenchmarkSandboxTracedCommands(b *testing.B) {
	spec := sandboxSpec("/bin/sh", "-c", "for i in $(seq 300); do /bin/true; done")
	spec.Exec = func(*sandbox.Process) error { return nil }
	sandboxAgainst(b, spec, "x-unconfined", spec.Argv...)
}

// BenchmarkSandboxRemask times the host's save of a hidden file, up to the report that it is covered again.
func BenchmarkSandboxRemask(b *testing.B) {
	dir := b.TempDir()
	file := filepath.Join(dir, ".env")
	lidtest.WriteFiles(b, dir, map[string]string{".env": ""})
	covered := make(chan string)
	spec := sandboxSpec("sleep", "600")
	spec.Mounts = append(spec.Mounts, sandbox.Mount{Kind: sandbox.Writable, Path: dir}, sandbox.Mount{Kind: sandbox.Hidden, Path: file})
	spec.Remasked = func(path string) { covered <- path }
	defer startSandbox(b, spec).Close()
	var open time.Duration
	for b.Loop() {
		lidtest.WriteFiles(b, dir, map[string]string{"new": ""})
		began := time.Now()
		if err := os.Rename(filepath.Join(dir, "new"), file); err != nil {
			b.Fatal(err)
		}
		<-covered
		open += time.Since(began)
	}
	b.ReportMetric(float64(open.Microseconds())/float64(b.N), "µs-uncovered")
}
