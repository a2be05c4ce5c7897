package bench

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/checkpoint"
	"github.com/lidgate/lidgate/internal/lidtest"
)

// BenchmarkCheckpoint snapshots an unchanged repository of 10,000 files, beside `git status` there.
func BenchmarkCheckpoint(b *testing.B) {
	dir, files := b.TempDir(), map[string]string{}
	for i := range 10_000 {
		files[fmt.Sprintf("pkg%d/sub%d/file%d.go", i%50, i%500, i)] = fmt.Sprintf("package p // %d\n", i)
	}
	lidtest.WriteFiles(b, dir, files)
	sh := func(argv ...string) time.Duration {
		cmd, start := exec.Command(argv[0], argv[1:]...), time.Now()
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, out)
		}
		return time.Since(start)
	}
	sh("sh", "-c", "sleep 1; git init -q && git add . && git -c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm all && git gc -q && git status")
	shelf := checkpoint.In(b.TempDir())
	rules := []action.FileRule{{Path: dir, Access: action.ReadWrite}, {Path: dir + "/**/.env", Access: action.Denied}}
	take := func() time.Duration {
		start := time.Now()
		if _, err := shelf.Take(b.Context(), checkpoint.Of("s", dir, rules), checkpoint.Prompt); err != nil {
			b.Fatal(err)
		}
		return time.Since(start)
	}
	first := take()
	var ours, git time.Duration
	for b.Loop() {
		ours, git = ours+take(), git+sh("git", "status")
	}
	b.ReportMetric(first.Seconds(), "s/first")
	b.ReportMetric(float64(ours)/float64(git), "x-git-status")
}
