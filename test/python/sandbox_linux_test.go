package python_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const agent = `
import lidgate
gate = lidgate.Gate()
print(gate.guard(lambda: "found", name="lookup")(), gate.guard(lambda: "wiped", name="wipe")())
`

func TestClientUsesTheSandboxSocket(t *testing.T) {
	python := lidtest.Need(t, "/usr/bin/python3")
	s := lidtest.NewInstall(t, `
filesystem: {read_write: [work]}
execution: {allowed_commands: ["*"]}
rules: [{tools: [{name: lookup, action: allow}]}]
`)
	if err := os.CopyFS(filepath.Join(s.Dir, "work", "lidgate"), os.DirFS(filepath.Join(lidtest.Root(), "clients", "python", "lidgate"))); err != nil {
		t.Fatal(err)
	}
	out, err := s.Command("run", "--", python, "-c", agent).Output()
	if !strings.HasPrefix(string(out), "found Lidgate refused this") {
		t.Fatalf("%s: %v", out, err)
	}
}
