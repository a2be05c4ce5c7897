package store

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
)

var t0 = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

// TestBoth is the one suite that both databases must pass.
func TestBoth(t *testing.T) {
	lidtest.EachStore(t, func(t *testing.T, url func(testing.TB) string) {
		for name, test := range map[string]func(*fixture){
			"rollback": testRollback, "text": testAnyText, "start together": testStartTogether, "newer": testNewerRefused,
			"passes": testPasses, "single use": testSingleUse, "kept": testKept, "rate": testRate, "limits hold": testLimitsHold,
			"sessions": testSessions, "requests": testRequests, "requests race": testRequestsRace, "kill": testKill,
			"kill race": testKillRace, "pins": testPins, "policies": testPolicies, "outbox": testOutbox, "sweep": testSweep,
			"batch": testBatch, "count": testCount, "filters": testFilters, "tampering": testTampering, "prune": testPrune,
			"totals": testTotals, "huge requests": testHugeRequests, "request for a caller": testRequestForCaller,
		} {
			t.Run(name, func(t *testing.T) {
				f := &fixture{T: t, url: url(t)}
				if name != "start together" {
					f.s = f.open()
				}
				test(f)
			})
		}
	})
}

type fixture struct {
	*testing.T
	url string
	s   *Store
}

func (f *fixture) open() *Store {
	f.Helper()
	s, err := Open(f.url)
	f.check(err)
	f.Cleanup(func() { _ = s.Close() })
	return s
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) view() View { return f.s.View(f.Context()) }

func (f *fixture) try(fn func(*Tx) error) error { return f.s.Commit(f.Context(), fn) }

func (f *fixture) do(fn func(*Tx) error) {
	f.Helper()
	f.check(f.try(fn))
}

func (f *fixture) sql(statements string) {
	f.Helper()
	f.do(func(tx *Tx) error { return tx.script(statements) })
}

func (f *fixture) is(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got the error %v, want %v", err, want)
	}
}

func same[T comparable](f *fixture, got, want T) {
	f.Helper()
	if got != want {
		f.Fatalf("got %v, want %v", got, want)
	}
}

// must is for calls that fail only if the database does.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// in commits fn and returns its result.
func in[T any](f *fixture, fn func(*Tx) (T, error)) (v T) {
	f.Helper()
	f.do(func(tx *Tx) (err error) { v, err = fn(tx); return err })
	return v
}

// race commits fn n times at once, through three separate stores, and counts how often it said true.
func (f *fixture) race(n int, fn func(tx *Tx, i int) (bool, error)) int {
	stores := []*Store{f.s, f.open(), f.open()}
	var won atomic.Int64
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			var ok bool
			if err := stores[i%3].Commit(f.Context(), func(tx *Tx) (err error) { ok, err = fn(tx, i); return err }); err != nil {
				f.Error(err)
			} else if ok {
				won.Add(1)
			}
		})
	}
	wg.Wait()
	return int(won.Load())
}

func testRollback(f *fixture) {
	refused := errors.New("refused")
	var wg sync.WaitGroup
	for i := range 90 {
		wg.Go(func() {
			err := f.try(func(tx *Tx) error {
				must(tx.Adjust("n", 1))
				_ = tx.Record(&action.Record{ID: action.NewID()})
				switch i % 4 {
				case 1:
					return refused
				case 2:
					panic("a bug")
				case 3:
					_ = tx.exec("insert into marks values ('head', 0, null)") // dropping the error must not commit the rest
				}
				return nil
			})
			if (err == nil) != (i%4 == 0) || i%4 == 1 && !errors.Is(err, refused) {
				f.Errorf("caller %d got %v", i, err)
			}
		})
	}
	wg.Wait()
	same(f, must(f.view().Counter("n")), 23)
	same(f, must(f.s.Verify(f.Context(), Link{})).Head.Seq, 23)
}

func testAnyText(f *fixture) {
	long := string(make([]byte, 5000))
	texts := []string{"a\x00b", "a\x00c", "\xff", "\x01\"\\xff\"", "'; drop table members; --", "$1 ?", long + "a", long + "b", "中文"}
	for _, text := range texts {
		same(f, in(f, func(tx *Tx) (bool, error) { return tx.AddMember(text, "k", text, []byte(text)) }), true)
		same(f, in(f, func(tx *Tx) (bool, error) { return tx.Consume(text, "", t0) }), true)
		f.check(f.s.Append(&action.Record{ID: action.NewID(), Session: text, Target: text}))
	}
	for _, text := range texts {
		found := must(f.view().FindMembers(text, "k", texts...))
		same(f, len(found), 1)
		same(f, string(found[text]), text)
		same(f, len(must(f.s.List(f.Context(), Filter{Target: text}))), 1)
	}
	must(f.s.Verify(f.Context(), Link{}))
}

func testStartTogether(f *fixture) {
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			s, err := Open(f.url)
			if err == nil {
				err = errors.Join(s.Append(&action.Record{ID: action.NewID()}), s.Close())
			}
			if err != nil {
				f.Error(err)
			}
		})
	}
	wg.Wait()
	same(f, must(f.open().Verify(f.Context(), Link{})).Head.Seq, 8)
}

func testNewerRefused(f *fixture) {
	f.sql("update marks set n = n + 1 where name = 'version'")
	if _, err := Open(f.url); err == nil || !contains(err, "newer Lidgate") {
		f.Fatalf("got %v", err)
	}
	same(f, must(one(f.view().db, itself[int], "select n from marks where name = 'version'")), len(migrations)+1)
}
