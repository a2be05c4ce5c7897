// Package lidtest holds what the tests of several packages share.
package lidtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// Root returns the top folder of the source tree.
func Root() string { return root }

var root = func() string {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "lidgate")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}()

var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("LIDGATE_TEST_BINARY"); path != "" {
		return path, nil
	}
	path := filepath.Join(root, "bin", "lidgate")
	cmd := exec.Command("go", "build", "-o", path, "./cmd/lidgate")
	cmd.Dir, cmd.Stderr = root, os.Stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	return path, cmd.Run()
})

// Binary returns the path of the lidgate program. `make test` builds it once for all packages.
func Binary(tb testing.TB) string {
	tb.Helper()
	path, err := build()
	if err != nil {
		tb.Fatalf("building lidgate: %v", err)
	}
	return path
}

// Skip skips a test that this machine cannot run. In CI it fails instead.
func Skip(tb testing.TB, format string, args ...any) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf(format, args...)
	}
	tb.Skipf(format, args...)
}

// Need returns the path of a program that the test needs.
func Need(tb testing.TB, program string) string {
	tb.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Skip(tb, "%s is not installed", program)
	}
	return path
}

// Corpus returns the path of a file of outside test data. Tests that call it have the build tag
// "corpus", which `make test` sets when LIDGATE_CORPUS names the data's folder.
func Corpus(tb testing.TB, name string) string {
	tb.Helper()
	dir := os.Getenv("LIDGATE_CORPUS")
	if dir == "" {
		tb.Fatal("set LIDGATE_CORPUS to the folder of test data")
	}
	return filepath.Join(dir, name)
}

// WriteFiles writes each text to its path under dir, making folders as needed.
func WriteFiles(tb testing.TB, dir string, files map[string]string) {
	tb.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			tb.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			tb.Fatal(err)
		}
	}
}

// NeedNode is Need for Node of at least a major version.
func NeedNode(tb testing.TB, major int) {
	tb.Helper()
	if exec.Command(Need(tb, "node"), "-e", fmt.Sprintf("process.exit(+(parseInt(process.versions.node) < %d))", major)).Run() != nil {
		Skip(tb, "Node %d or later is not installed", major)
	}
}
