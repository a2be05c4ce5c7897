package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// countStep is how much of the chain one query counts. SQLite sorts that much in memory; for more it
// wants a temporary folder, which a container may lack.
const countStep = 10_000

// Total counts the actions that had one verdict, for one key or in one span of time.
type Total struct {
	Key     string    `json:"key,omitempty"`
	Start   time.Time `json:"start,omitzero"`
	Verdict string    `json:"verdict"`
	N       int64     `json:"n"`
}

// Tally counts actions by verdict and by one of session, task, agent, role, user, kind and target.
// The largest totals come first.
func (s *Store) Tally(ctx context.Context, f Filter, by string) ([]Total, error) {
	switch by {
	case "session", "task", "agent", "role", "kind", "target":
	case "user":
		by = "person"
	default:
		return nil, fmt.Errorf("cannot count by %q: want session, task, agent, role, user, kind or target", by)
	}
	all, err := s.totals(ctx, f, by, func(t *Total) []any { return []any{&t.Key, &t.Verdict, &t.N} })
	slices.SortStableFunc(all, func(a, b Total) int { return cmp.Compare(b.N, a.N) })
	if f.Limit > 0 {
		all = all[:min(len(all), f.Limit)]
	}
	return all, err
}

// Timeline counts actions by verdict in each span of time that has any, the earliest first.
func (s *Store) Timeline(ctx context.Context, f Filter, span time.Duration) ([]Total, error) {
	if span < time.Microsecond {
		return nil, errors.New("a timeline's span must be positive")
	}
	return s.totals(ctx, f, fmt.Sprintf("at - at %% %d", span.Microseconds()), func(t *Total) []any { return []any{&t.Start, &t.Verdict, &t.N} })
}

func (s *Store) totals(ctx context.Context, f Filter, key string, fields func(*Total) []any) ([]Total, error) {
	if err := s.narrow(ctx, &f); err != nil {
		return nil, err
	}
	v := s.searching(ctx, &f)
	pruned, err1 := v.link("pruned")
	head, err2 := v.head()
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	sums, end := map[Total]int64{}, min(cmp.Or(f.Before, head.Seq+1), head.Seq+1)
	for f.After = max(f.After, pruned.Seq); f.After < end-1; f.After += countStep {
		f.Before = min(f.After+countStep+1, end)
		w := f.where()
		w.add("verdict <> ''")
		if f.Kind == "" && key != "kind" { // these are events, and no actions
			w.add("kind not in ('session', 'token', 'policy', 'kill', 'result', 'evidence', 'approval', 'shadow')")
		}
		part, err := list(v.db, fields, "select "+key+", verdict, cast(sum(n) as int8) from records"+w.String()+" group by 1, 2", w.args...)
		if err != nil {
			return nil, err
		}
		for _, t := range part {
			sums[Total{Key: t.Key, Start: t.Start, Verdict: t.Verdict}] += t.N
		}
	}
	var all []Total
	for t, n := range sums {
		t.N = n
		all = append(all, t)
	}
	slices.SortFunc(all, func(a, b Total) int {
		return cmp.Or(a.Start.Compare(b.Start), strings.Compare(a.Key, b.Key), strings.Compare(a.Verdict, b.Verdict))
	})
	return all, nil
}
