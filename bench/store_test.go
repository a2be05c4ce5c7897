package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/gate"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

func openStore(b *testing.B, path string) *store.Store {
	b.Helper()
	s, err := store.Open(path)
	if err != nil {
		b.Fatal(err)
	}
	return s
}

// BenchmarkStoreBriefProcess is what the store adds to each `run` and `hook`: open, one durable commit, close.
func BenchmarkStoreBriefProcess(b *testing.B) {
	path := filepath.Join(b.TempDir(), "store.db")
	for b.Loop() {
		s, id := openStore(b, path), action.NewID()
		err := s.Commit(b.Context(), func(tx *store.Tx) error {
			if _, _, err := tx.OpenSession(store.Session{ID: id}); err != nil {
				return err
			}
			return tx.Record(&action.Record{ID: id, Session: id})
		})
		if err != nil || s.Close() != nil {
			b.Fatal(err)
		}
	}
}

// filledTrail holds n records. Each task has 1,000, spread among those of 99 others; 20 are refusals.
func filledTrail(b *testing.B, n int) (path string) {
	path = filepath.Join(b.TempDir(), "store.db")
	s := openStore(b, path)
	for i := range n {
		task := fmt.Sprint("task-", i/100_000*100+i%100)
		r := action.Record{ID: action.NewID(), Time: time.Now(), Kind: "tool", Session: task, Task: task, Target: "get_order", Verdict: action.Allow}
		if i/100%50 == 0 {
			r.Verdict = action.Deny
		}
		if err := s.Append(&r); err != nil {
			b.Fatal(err)
		}
	}
	if err := s.Close(); err != nil {
		b.Fatal(err)
	}
	return path
}

// BenchmarkAuditSearch finds one task's refusals among 100,000 records and among a million, in
// turns. Each search is timed twice: first with none of the store in memory, the kernel's cache
// included, and then again. LIDGATE_BENCH_RECORDS=10000000 needs 5 GB of disk and some minutes.
func BenchmarkAuditSearch(b *testing.B) {
	sizes := [2]int{100_000, 1_000_000}
	if n, err := strconv.Atoi(os.Getenv("LIDGATE_BENCH_RECORDS")); err == nil {
		sizes[1] = n
	}
	trails := [2]string{filledTrail(b, sizes[0]), filledTrail(b, sizes[1])}
	var times [2][2][]time.Duration
	for round := 0; b.Loop(); round++ {
		for i, path := range trails {
			uncache(b, path)
			s := openStore(b, path)
			filter := store.Filter{Task: fmt.Sprint("task-", round*7919%(sizes[i]/1000)), Verdict: action.Deny}
			for try := range times[i] {
				start := time.Now()
				found, err := s.List(b.Context(), filter)
				if times[i][try] = append(times[i][try], time.Since(start)); len(found) != 20 {
					b.Fatal(len(found), err)
				}
			}
			_ = s.Close() // it was only read
		}
	}
	median := func(all []time.Duration) float64 {
		slices.Sort(all)
		return float64(all[len(all)/2].Nanoseconds()) / 1000
	}
	b.ReportMetric(median(times[0][0]), "µs-small")
	b.ReportMetric(median(times[1][0]), "µs-large")
	b.ReportMetric(median(times[1][0])/median(times[0][0]), "x-100k-records-first")
	b.ReportMetric(median(times[1][1])/median(times[0][1]), "x-100k-records-again")
}

// uncache has the kernel drop its copy of a file.
func uncache(b *testing.B, path string) {
	if out, err := exec.Command("dd", "if="+path, "iflag=nocache", "count=0").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
}

// auditedGate returns a function that has the real gate decide n calls of a tool, from some callers at once.
// "save" is durable before it runs, and "look" is batched.
func auditedGate(b *testing.B) func(tool string, callers, n int) time.Duration {
	dir := b.TempDir()
	p, err := policy.Parse(filepath.Join(dir, "lidgate.yaml"), []byte("tools: {look: {effect: read}}\nrules: [{tools: [{name: [save, look], action: allow}]}]"))
	if err != nil {
		b.Fatal(err)
	}
	s := openStore(b, filepath.Join(dir, "store.db"))
	g, err := gate.New(p, s, gate.Options{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { g.Close(); _ = s.Close() })
	return func(tool string, callers, n int) time.Duration {
		start := time.Now()
		var wg sync.WaitGroup
		for caller := range callers {
			wg.Go(func() {
				who := action.Identity{Agent: "bench", Session: fmt.Sprint("s", caller)}
				for range n / callers {
					if v, err := g.Decide(b.Context(), who, action.Action{Tool: tool, Args: []byte(`{"id":7}`)}); !v.Runs() {
						b.Error(v.Reason, err)
						return
					}
				}
			})
		}
		wg.Wait()
		return time.Since(start)
	}
}

// BenchmarkDurableDecisions compares the rate of 64 callers with that of one.
func BenchmarkDurableDecisions(b *testing.B) {
	const n = 1280
	decide := auditedGate(b)
	var one, many time.Duration
	for b.Loop() {
		one += decide("save", 1, n)
		many += decide("save", 64, n)
	}
	b.ReportMetric(float64(n*b.N)/one.Seconds(), "decisions/s-1-caller")
	b.ReportMetric(float64(n*b.N)/many.Seconds(), "decisions/s-64-callers")
	b.ReportMetric(float64(one)/float64(many), "x-one-caller")
}

// BenchmarkMemoryOverAMillionDecisions compares the live heap at the end with that after the first tenth.
func BenchmarkMemoryOverAMillionDecisions(b *testing.B) {
	decide := auditedGate(b)
	heapAfter := func(n int) float64 {
		decide("look", 8, n/10*9)
		decide("save", 64, n/10)
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc) / (1 << 20)
	}
	for b.Loop() {
		early := heapAfter(102_400)
		late := heapAfter(9 * 102_400)
		b.ReportMetric(late, "MiB-heap")
		b.ReportMetric(late/early, "x-first-tenth")
	}
}
