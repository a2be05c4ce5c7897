package bench

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// BenchmarkHook times one whole `lidgate hook` process, its audit record included, against an empty Node program.
func BenchmarkHook(b *testing.B) {
	lidgate, node := lidtest.Binary(b), lidtest.Need(b, "node")
	for _, c := range []struct{ name, line string }{{"read", "git status && grep -n main a.go | head"}, {"edit", "sed -i s/a/b/ a.go"}} {
		b.Run(c.name, func(b *testing.B) {
			dir, home := b.TempDir(), b.TempDir()
			event := `{"session_id":"s","hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"` + c.line + `"}}`
			timed := func(want string, argv ...string) time.Duration {
				cmd := exec.Command(argv[0], argv[1:]...)
				cmd.Dir, cmd.Env, cmd.Stdin = dir, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}, strings.NewReader(event)
				start := time.Now()
				if out, err := cmd.Output(); err != nil || !strings.Contains(string(out), want) {
					b.Fatalf("%v: %s", err, out)
				}
				return time.Since(start)
			}
			hook := func() time.Duration { return timed(`"allow"`, lidgate, "hook", "claude", "--mode", "accept-edits") }
			hook() // makes the store
			var ours, theirs time.Duration
			for b.Loop() {
				ours += hook()
				theirs += timed("", node, "-e", "0")
			}
			b.ReportMetric(ours.Seconds()*1000/float64(b.N), "ms/hook")
			b.ReportMetric(float64(ours)/float64(theirs), "x-node")
		})
	}
}
