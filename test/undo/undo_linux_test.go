package undo

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func TestScripts(t *testing.T) { lidtest.Scripts(t, "testdata") }

func TestAKilledUndoCanBeRunAgain(t *testing.T) {
	dir, twin, home := t.TempDir(), t.TempDir(), t.TempDir()
	files := map[string]string{".git/HEAD": "ref", ".git/objects/a": "1", ".git/refs/a": "1"}
	for i := range 600 {
		files[fmt.Sprintf("d%d/f%d", i%20, i)] = fmt.Sprint(i)
	}
	lidtest.WriteFiles(t, dir, files)
	lidtest.WriteFiles(t, twin, files)
	lidgate := func(args ...string) *exec.Cmd {
		cmd := exec.Command(lidtest.Binary(t), args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "LIDGATE_HOME="+home)
		return cmd
	}
	must := func(cmd *exec.Cmd) {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", cmd.Args, err, out)
		}
	}
	must(lidgate("run", "--checkpoint", "--", "sh", "-c", "rm -rf ./* .git; echo work > late"))
	undo := lidgate("undo", "--yes")
	if err := undo.Start(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if _, err := os.Stat(filepath.Join(dir, "d1")); err == nil {
			break
		}
	}
	undo.Process.Kill()
	undo.Wait()
	must(lidgate("undo", "--yes"))
	must(exec.Command("diff", "-r", dir, twin))
	must(lidgate("undo", "--yes", "--to", "2", "--", "late"))
	must(exec.Command("grep", "-q", "work", filepath.Join(dir, "late")))
}
