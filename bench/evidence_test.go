package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/evidence"
	"github.com/lidgate/lidgate/internal/lidtest"
	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/store"
)

func evidenceGate(b *testing.B, consumed int) *open.Opened {
	dir := b.TempDir()
	lidtest.WriteFiles(b, dir, lidtest.EvidenceFiles())
	g, err := open.Gate(b.Context(), open.Options{Policy: filepath.Join(dir, "p.yaml"), Store: filepath.Join(dir, "store.db")})
	for done := 0; done < consumed && err == nil; done += 50_000 {
		err = g.Store.Commit(b.Context(), func(tx *store.Tx) (err error) {
			for i := 0; i < 50_000 && err == nil; i++ {
				_, err = tx.Consume(evidence.Key("old", strconv.Itoa(done+i)), "pass", time.Now())
			}
			return err
		})
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { g.Close() })
	return g
}

// BenchmarkEvidence times a refusal, its evidence and the retry, each durable, on a store with
// a million consumed keys and on one with none.
func BenchmarkEvidence(b *testing.B) {
	gates := []*open.Opened{evidenceGate(b, 0), evidenceGate(b, 1_000_000)}
	who, task := action.Identity{Session: "s"}, 0
	var took [2]time.Duration
	for b.Loop() {
		task++
		mail := action.Action{Tool: "mail", Args: fmt.Appendf(nil, `{"task":%d}`, task)}
		for i, g := range gates {
			start := time.Now()
			refusal, _ := g.Decide(b.Context(), who, mail)
			proof, _ := g.Submit(b.Context(), who, refusal.ID, map[string]string{"task": strconv.Itoa(task)})
			if retry, _ := g.Decide(b.Context(), who, mail); refusal.Runs() || !retry.Runs() {
				b.Fatal(refusal.Reason, proof.Reason, retry.Reason)
			}
			took[i] += time.Since(start)
		}
	}
	b.ReportMetric(took[0].Seconds()*1000/float64(b.N), "ms/round")
	b.ReportMetric(float64(took[1])/float64(took[0]), "x-empty-store")
}

// BenchmarkFlowGuard times a guarded send in a tainted session that has vouched for 100,000
// targets, and in one that has vouched for one.
func BenchmarkFlowGuard(b *testing.B) {
	file := filepath.Join(b.TempDir(), "p.yaml")
	os.WriteFile(file, []byte(`
tools: {page: {effect: read, labels: [untrusted]}, mail: {effect: send, targets: [to]}}
rules: [{tools: [{name: "*", action: allow}]}]`), 0o600)
	g, err := open.Gate(b.Context(), open.Options{Policy: file, Store: file + ".db"})
	if err != nil {
		b.Fatal(err)
	}
	defer g.Close()
	decide := func(session string, a action.Action) time.Duration {
		start := time.Now()
		if v, _ := g.Decide(b.Context(), action.Identity{Session: session, Vouches: true}, a); !v.Runs() {
			b.Fatal(v.Reason)
		}
		return time.Since(start)
	}
	for session, prompts := range map[string]int{"short": 0, "long": 500} {
		decide(session, action.Action{Prompt: "Mail kim@example.com"})
		for i := range prompts {
			prompt := ""
			for j := range 100 {
				prompt += fmt.Sprintf("p%d.%d@example.com ", i, j)
			}
			decide(session, action.Action{Prompt: prompt})
			decide(session, action.Action{Tool: "page"})
		}
		decide(session, action.Action{Tool: "page"})
	}
	mail := action.Action{Tool: "mail", Args: []byte(`{"to": "kim@example.com", "text": "Here is the report."}`)}
	var short, long time.Duration
	for b.Loop() {
		short, long = short+decide("short", mail), long+decide("long", mail)
	}
	b.ReportMetric(float64(long)/float64(short), "x-short-session")
}
