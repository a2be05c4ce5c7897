package soak

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// TestManySandboxesLeaveNothing has 20 alive at once, or LIDGATE_SANDBOXES. Each has a process in the
// background. A third end by themselves, a third on SIGTERM, and a third lose their supervisor to SIGKILL.
func TestManySandboxesLeaveNothing(t *testing.T) {
	count, err := strconv.Atoi(cmp.Or(os.Getenv("LIDGATE_SANDBOXES"), "20"))
	if err != nil {
		t.Fatalf("LIDGATE_SANDBOXES: %v", err)
	}
	h := lidtest.NewHost(t)
	h.Write(map[string]string{".env": "KEY=1"})
	lidtest.WriteFiles(t, h.Dir, map[string]string{"tmp/kept": ""})
	h.Policy(`{filesystem: {read_write: [.], denied: [.env]}, execution: {allowed_commands: [bash, sleep], env: [TOP]}}`)
	h.Env = append(h.Env, "TMPDIR="+h.Dir+"/tmp", "XDG_RUNTIME_DIR="+h.Dir+"/tmp")
	h.Inside("true").Want(0) // makes the store
	before, began := files(t, h.Dir), time.Now()

	var runs []*process
	for range count {
		runs = append(runs, start(t, h, "run", "--", "bash", "-c", `echo x >/tmp/scratch; sleep 3600 & echo ready; read -r _`))
	}
	for _, run := range runs {
		run.line()
	}
	mark := "TOP=" + h.Dir + "\x00"
	alive, mounted := holding("environ", mark), holding("mountinfo", h.Dir)
	if len(alive) < 3*count || len(mounted) < 2*count {
		t.Fatalf("%d sandboxes show as only %d processes, %d with mounts", count, len(alive), len(mounted))
	}
	t.Logf("%d sandboxes, %d processes, up in %s", count, len(alive), time.Since(began).Round(time.Millisecond))

	for i, run := range runs {
		if i%3 == 0 {
			_, err = run.in.Write([]byte("\n"))
		} else {
			err = run.Process.Signal([]syscall.Signal{1: syscall.SIGTERM, 2: syscall.SIGKILL}[i%3])
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for deadline := time.Now().Add(patience); len(alive)+len(mounted) > 0; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("left behind: processes %v, mounts in %v", alive, mounted)
		}
		alive, mounted = holding("environ", mark), holding("mountinfo", h.Dir)
	}
	for i, run := range runs {
		if err := run.Wait(); (err == nil) != (i%3 == 0) {
			t.Errorf("sandbox %d ended with %v: %s", i, err, &run.complaints)
		}
	}
	if kept, _ := os.ReadDir(h.State + "/runs"); len(kept) > count/3 {
		t.Errorf("%d journals are left, but only %d supervisors were killed", len(kept), count/3)
	}
	h.Inside("true").Want(0) // checks what the killed ones left, and removes their journals
	h.Lidgate("log", "verify").Want(0)
	if after := files(t, h.Dir); !slices.Equal(before, after) {
		t.Errorf("the files were %q\nand are %q", before, after)
	}
}

// holding lists the processes that have a text in this file of theirs.
func holding(file, text string) (found []string) {
	for dir, content := range eachProcess(file) {
		if strings.Contains(content, text) {
			found = append(found, dir)
		}
	}
	return found
}

// files lists all under dir but SQLite's side files, which come and go.
func files(t *testing.T, dir string) (paths []string) {
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if !strings.HasSuffix(path, "-wal") && !strings.HasSuffix(path, "-shm") {
			paths = append(paths, strings.TrimPrefix(path, dir))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}
