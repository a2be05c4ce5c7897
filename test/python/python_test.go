// Package python_test runs the Python client's own tests against the real service.
package python_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func TestClient(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), lidtest.Need(t, "pytest"), "-q", "-p", "no:cacheprovider", "--basetemp", t.TempDir())
	cmd.Dir = filepath.Join(lidtest.Root(), "clients", "python")
	cmd.Env = append(os.Environ(), "LIDGATE_TEST_BINARY="+lidtest.Binary(t), "PYTHONDONTWRITEBYTECODE=1", "LANGSMITH_TRACING=false")
	// Go caches a pass unless a file that the test itself has looked at changes.
	sources, _ := filepath.Glob(filepath.Join(cmd.Dir, "*", "*.*"))
	for _, source := range sources {
		os.Stat(source)
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
