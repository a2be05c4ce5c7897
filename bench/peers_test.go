//go:build linux

package bench

import (
	"path/filepath"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// BenchmarkPeersStart runs `true` in each agent sandbox in turn. Lidgate and sandbox-runtime have
// network rules. Codex has no network and starts without its Node launcher, which both favour it.
func BenchmarkPeersStart(b *testing.B) {
	h := runHost(b)
	modules, _ := filepath.Abs("node_modules")
	codex, _ := filepath.Glob(modules + "/@openai/codex-linux-*/vendor/*/bin/codex")
	if len(codex) == 0 {
		b.Fatal("run `make bench`, which installs the peers")
	}
	lidtest.Need(b, "socat")
	lidtest.Need(b, "rg")
	h.Write(map[string]string{"srt.json": `{"network": {"allowedDomains": ["api.test"], "deniedDomains": []},
		"filesystem": {"denyRead": [".env"], "allowWrite": ["."], "denyWrite": []}}`})
	peers := map[string][]string{
		"codex":           {codex[0], "sandbox", "--", "true"},
		"sandbox-runtime": {modules + "/.bin/srt", "--settings", "srt.json", "true"},
	}
	times := map[string][]float64{}
	for b.Loop() {
		times[""] = append(times[""], runTimed(b, h, lidtest.Binary(b), "run", "--", "true"))
		for name, argv := range peers {
			times[name] = append(times[name], runTimed(b, h, argv...))
		}
	}
	for name := range peers {
		b.ReportMetric(runMedian(times[name]), name+"-ms")
		b.ReportMetric(runMedian(times[name])/runMedian(times[""]), "x-faster-than-"+name)
	}
}
