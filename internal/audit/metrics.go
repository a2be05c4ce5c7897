package audit

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

// buckets are the bounds of the histogram of decisions, in seconds. The last ones hold waits for people.
var buckets = [...]float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .1, .5, 2.5, 10, 60}

// Metrics counts one process's decisions, and serves them with the store's gauges in Prometheus's
// text format. No label holds an agent's text, so an agent can neither read nor multiply them.
type Metrics struct {
	store  *store.Store
	config func() Config

	mu        sync.Mutex
	decisions map[[2]string]int64
	failures  int64
	durations [len(buckets) + 1]int64
	total     time.Duration
}

// NewMetrics returns metrics that have counted nothing yet.
func NewMetrics(s *store.Store, config func() Config) *Metrics {
	return &Metrics{store: s, config: config, decisions: map[[2]string]int64{}}
}

// Gate returns g with its decisions counted.
func (m *Metrics) Gate(g action.Gate) action.Gate { return countedGate{g, m} }

type countedGate struct {
	action.Gate
	metrics *Metrics
}

func (g countedGate) Decide(ctx context.Context, who action.Identity, a action.Action) (action.Verdict, error) {
	start := time.Now()
	v, err := g.Gate.Decide(ctx, who, a)
	if a.Dry || v.Needs != nil {
		return v, err
	}
	took := time.Since(start)
	kind, _ := a.Kind() // a malformed action counts under ""
	bucket, _ := slices.BinarySearch(buckets[:], took.Seconds())
	m := g.metrics
	m.mu.Lock()
	defer m.mu.Unlock()
	m.decisions[[2]string{string(kind), string(v.Verdict)}]++
	m.durations[bucket]++
	m.total += took
	if err != nil {
		m.failures++
	}
	return v, err
}

type exposition struct{ bytes.Buffer }

func (e *exposition) family(name, kind, help string) {
	fmt.Fprintf(e, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

func (e *exposition) single(name, kind, help string, value any) {
	e.family(name, kind, help)
	fmt.Fprintln(e, name, value)
}

func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var page, gauges exposition
	m.writeCounts(&page)
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	up := 0
	if m.writeGauges(ctx, &gauges) == nil {
		up = 1
		page.Write(gauges.Bytes())
	}
	page.single("lidgate_store_up", "gauge", "Whether the store could be read.", up)
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	page.single("go_memstats_heap_alloc_bytes", "gauge", "Bytes of heap objects.", heap[0].Value.Uint64())
	page.single("go_goroutines", "gauge", "Goroutines that exist.", runtime.NumGoroutine())
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write(page.Bytes()) // the scraper has gone
}

func (m *Metrics) writeCounts(e *exposition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e.family("lidgate_decisions_total", "counter", "Decisions by this process.")
	for _, key := range slices.SortedFunc(maps.Keys(m.decisions), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		fmt.Fprintf(e, "lidgate_decisions_total{kind=%q,verdict=%q} %d\n", key[0], key[1], m.decisions[key])
	}
	e.single("lidgate_decision_errors_total", "counter", "Decisions that denied because something failed.", m.failures)
	e.family("lidgate_decision_seconds", "histogram", "Time to a verdict, waits for approval included.")
	var n int64
	for i, count := range m.durations {
		bound := "+Inf"
		if i < len(buckets) {
			bound = fmt.Sprint(buckets[i])
		}
		n += count
		fmt.Fprintf(e, "lidgate_decision_seconds_bucket{le=%q} %d\n", bound, n)
	}
	fmt.Fprintf(e, "lidgate_decision_seconds_sum %g\nlidgate_decision_seconds_count %d\n", m.total.Seconds(), n)
}

func (m *Metrics) writeGauges(ctx context.Context, e *exposition) error {
	v, now := m.store.View(ctx), time.Now()
	head, err := m.store.Head(ctx)
	if err != nil {
		return err
	}
	e.single("lidgate_audit_records_total", "counter", "Records ever sealed in the store.", head.Seq)
	pending, err := v.CountPending(now)
	if err != nil {
		return err
	}
	e.single("lidgate_approvals_pending", "gauge", "Requests that wait for a person.", pending)
	e.family("lidgate_audit_unshipped_records", "gauge", "Records that a collector has yet to take.")
	listed := map[string]bool{}
	for _, c := range m.config().Audit.Ship {
		name := cursorName(c)
		shipped, err := v.Cursor(name)
		if err != nil {
			return err
		}
		if !listed[name] {
			fmt.Fprintf(e, "lidgate_audit_unshipped_records{collector=%q} %d\n", strings.ReplaceAll(name, " ", "-"), max(head.Seq-shipped, 0))
		}
		listed[name] = true
	}
	return nil
}
