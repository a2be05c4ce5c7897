package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatal("gave up waiting until " + what)
		}
	}
}

// fill adds n records, one minute apart.
func (f *fixture) fill(n int) {
	f.Helper()
	for i := range n {
		f.check(f.s.Append(&action.Record{ID: fmt.Sprint("r", i+1), Time: t0.Add(time.Duration(i) * time.Minute), Agent: "a", Verdict: action.Deny}))
	}
	f.s.settle(f.Context())
}

func testBatch(f *fixture) {
	other := f.open()
	f.check(f.s.Append(&action.Record{ID: "unflushed"}))
	f.eventually("the batch is written and sealed", func() bool { return must(other.View(f.Context()).head()).Seq == 1 })

	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for i := range 1200 {
				if err := f.s.Append(&action.Record{ID: action.NewID()}); err != nil {
					f.Error(err)
				}
				if i%100 == 0 { // a transaction that fails must give back the records that rode with it
					_ = f.try(func(*Tx) error { return ErrNotFound })
				}
			}
		})
	}
	wg.Wait()
	f.check(f.s.Close())
	f.is(f.s.Append(&action.Record{}), ErrClosed)
	same(f, must(other.Verify(f.Context(), Link{})).Head.Seq, 1+8*1200)
}

func testCount(f *fixture) {
	for i := range 1000 {
		f.check(f.s.Count(&action.Record{ID: action.NewID(), Time: t0, Target: fmt.Sprint(min(i, 2)), Verdict: action.Allow}))
	}
	f.check(f.s.Flush(f.Context()))
	same(f, fmt.Sprint(must(f.s.Tally(f.Context(), Filter{Limit: 1}, "target"))[0].N), "998")
	same(f, len(must(f.s.List(f.Context(), Filter{}))) < 10, true)
}

// testFilters compares searches with a scan in Go, on records whose times are out of order.
func testFilters(f *fixture) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	var all []action.Record
	for i := range 1500 {
		all = append(all, action.Record{
			ID: fmt.Sprint(i), Time: t0.Add(time.Duration(i+random.IntN(100)) * time.Second), Session: pick("s1", "s2"), Task: pick("", "t1"),
			Verdict: action.Word(pick("allow", "deny")), Reason: pick("plain", `a "Quoted" <word>`),
		})
		f.check(f.s.Append(&all[i]))
	}
	for range 60 {
		q := Filter{
			Session: pick("", "", "s1"), Task: pick("", "", "t1"), Verdict: action.Word(pick("", "", "deny", "allow")), Text: pick("", "", `"quoted" <`),
			Since: t0.Add(time.Duration(random.IntN(2)*random.IntN(1700)) * time.Second), Until: t0.Add(time.Duration(900+random.IntN(900)) * time.Second),
			Newest: random.IntN(2) == 0, Limit: random.IntN(2) * random.IntN(700),
		}
		var want, got []string
		for _, r := range all {
			if strings.HasPrefix(r.Session, q.Session) && strings.HasPrefix(r.Task, q.Task) && (q.Verdict == "" || r.Verdict == q.Verdict) &&
				(q.Text == "" || r.Reason != "plain") && !r.Time.Before(q.Since) && r.Time.Before(q.Until) {
				want = append(want, r.ID)
			}
		}
		if q.Newest {
			slices.Reverse(want)
		}
		if q.Limit > 0 {
			want = want[:min(q.Limit, len(want))]
		}
		for _, r := range must(f.s.List(f.Context(), q)) {
			got = append(got, r.Record.ID)
		}
		if !slices.Equal(got, want) {
			f.Fatalf("%+v: got %d records, want %d", q, len(got), len(want))
		}
	}
	var sum int64
	for _, total := range must(f.s.Timeline(f.Context(), Filter{}, 10*time.Minute)) {
		sum += total.N
		same(f, total.Start.Sub(t0)%(10*time.Minute), 0)
	}
	same(f, sum, 1500)
	_, err := f.s.Record(f.Context(), "")
	f.is(err, ErrNotFound)
}

func testTotals(f *fixture) {
	const n = countStep + 50
	f.fill(n)
	for q, want := range map[Filter]int64{{}: n, {After: 20}: n - 20, {Before: n - 9}: n - 10, {Since: t0.Add(time.Hour), Verdict: action.Deny}: n - 60} {
		same(f, fmt.Sprint(must(f.s.Tally(f.Context(), q, "agent"))), fmt.Sprint([]Total{{Key: "a", Verdict: "deny", N: want}}))
	}
}

func FuzzTextSearch(f *testing.F) {
	f.Add("Ünï K", "üNÏ k")
	f.Add("A@Z[", "a`z{")
	f.Fuzz(func(t *testing.T, body, text string) {
		quoted := must(action.Encode(text))
		if want := bytes.Contains(bytes.ToLower([]byte(body)), bytes.ToLower(quoted[1:len(quoted)-1])); textMatcher(text)([]byte(body)) != want {
			t.Errorf("%q in %q: want %v", text, body, want)
		}
	})
}

func (f *fixture) breaksAt(kept Link, seq int64, about string) {
	f.Helper()
	_, err := f.s.Verify(f.Context(), kept)
	if fault, ok := errors.AsType[*BreakError](err); !ok || fault.Seq != seq {
		f.Errorf("%s: got %v, want a break at %d", about, err, seq)
	}
}

func testTampering(f *fixture) {
	reset := func() {
		f.sql("delete from records; update marks set n = 0, hash = null where name in ('head', 'pruned')")
		f.fill(5)
	}
	rewind := func(mark string, seq int) string {
		return fmt.Sprintf("update marks set n = %d, hash = (select hash from records where seq = %[1]d) where name = '%s'", seq, mark)
	}
	for seq := int64(1); seq <= 5; seq++ {
		for _, change := range []string{
			"delete from records where seq = #",
			"update records set body = (select body from records where seq = # % 5 + 1) where seq = #",
			"update records set hash = body where seq = #",
			"update records set verdict = 'allow' where seq = #",
			"update records set agent = 'b' where seq = #",
			"update records set at = 1 where seq = #",
			"update records set latest = 1 where seq = #",
			"update records set seq = 9 where seq = #",
			"update records set seq = 9 where seq = #; update records set seq = # where seq = # + 1; update records set seq = # + 1 where seq = 9",
		} {
			reset()
			change = strings.ReplaceAll(change, "#", fmt.Sprint(seq))
			f.sql(change)
			f.breaksAt(Link{}, seq, change)
		}
	}
	reset()
	f.sql(rewind("pruned", 2) + "; delete from records where seq <= 2")
	f.breaksAt(Link{}, 2, "a removal posing as retention")

	reset()
	kept := must(ParseLink(must(f.s.Verify(f.Context(), Link{})).Head.String()))
	must(f.s.Verify(f.Context(), kept))
	f.sql(rewind("head", 3) + "; delete from records where seq > 3")
	must(f.s.Verify(f.Context(), Link{}))
	f.breaksAt(kept, 4, "a cut tail")
	f.fill(4)
	f.breaksAt(kept, 5, "a cut tail that has grown again")
}

func testPrune(f *fixture) {
	prune := func(minutes int, upTo int64) (int64, error) {
		return f.s.Prune(f.Context(), t0.Add(time.Duration(minutes)*time.Minute), upTo, t0.Add(9999*time.Hour))
	}
	f.fill(pruneStep + 100)
	head := must(f.view().head())
	same(f, must(prune(0, head.Seq)), 0)
	same(f, must(prune(20, 10)), 10)
	same(f, must(prune(pruneStep+50, head.Seq)), pruneStep+40)
	same(f, must(f.s.Verify(f.Context(), head)).Pruned.Seq, pruneStep+50)
	f.breaksAt(Link{3, head.Hash}, 3, "a head that retention has removed")

	f.sql(fmt.Sprint("update records set agent = 'b' where seq = ", pruneStep+60))
	_, err := prune(pruneStep+70, head.Seq)
	same(f, contains(err, "breaks at"), true)
	f.breaksAt(Link{}, pruneStep+60, "an edit that retention must not bury")
}

func FuzzLink(f *testing.F) {
	f.Add(Link{}.next(nil).String())
	f.Add("0:")
	f.Fuzz(func(t *testing.T, text string) {
		if l, err := ParseLink(text); err == nil && !must(ParseLink(l.String())).equal(l) {
			t.Errorf("%q does not survive a round trip", text)
		}
		if unescape(escape(text)) != text {
			t.Errorf("%q does not survive being stored", text)
		}
	})
}
