package store

import (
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

func contains(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

func (f *fixture) spend(holder, digest, kind string, at time.Time) error {
	return f.try(func(tx *Tx) error { _, err := tx.SpendPass(holder, digest, kind, at); return err })
}

func testPasses(f *fixture) {
	end := t0.Add(time.Minute)
	f.do(func(tx *Tx) error {
		return tx.IssuePass(Pass{ID: "p", Holder: "h", Digest: "d", Kind: Evidence, Expires: end, Body: []byte("x")})
	})
	f.is(f.spend("other", "d", Evidence, t0), ErrNotFound)
	f.is(f.spend("h", "other", Evidence, t0), ErrNotFound)
	f.is(f.spend("h", "d", Approval, t0), ErrNotFound)
	f.is(f.spend("h", "d", Evidence, end), ErrNotFound)
	same(f, len(must(f.view().Passes("h", end))), 0)
	same(f, string(must(f.view().Passes("h", t0))[0].Body), "x")
	f.check(f.spend("h", "d", Evidence, t0))
	f.is(f.spend("h", "d", Evidence, t0), ErrNotFound)
}

func testSingleUse(f *fixture) {
	same(f, must(f.view().Consumed("task 7")), false)
	same(f, f.race(100, func(tx *Tx, i int) (bool, error) {
		id := fmt.Sprint("p", i)
		if fresh, err := tx.Consume("task 7", id, t0); !fresh {
			return false, err
		}
		return true, tx.IssuePass(Pass{ID: id, Holder: "h", Digest: "d", Kind: Evidence})
	}), 1)
	same(f, must(f.view().Consumed("task 7")), true)
	f.do(func(tx *Tx) error { return tx.IssuePass(Pass{ID: "second", Holder: "h", Digest: "d", Kind: Evidence}) })
	same(f, f.race(100, func(tx *Tx, _ int) (bool, error) {
		p, err := orZero(tx.SpendPass("h", "d", Evidence, t0))
		return p.ID != "", err
	}), 2)
}

func testKept(f *fixture) {
	end := t0.Add(time.Minute)
	f.do(func(tx *Tx) error {
		return errors.Join(tx.Keep("k", "s", []byte("mine"), end), tx.Keep("k", "thief", nil, end))
	})
	same(f, string(must(f.view().Kept("k", "s", t0))), "mine")
	_, err := f.view().Kept("k", "thief", t0)
	f.is(err, ErrNotFound)
	_, err = f.view().Kept("k", "s", end)
	f.is(err, ErrNotFound)
	same(f, f.race(30, func(tx *Tx, _ int) (bool, error) {
		body, err := orZero(tx.Take("k", "s", t0))
		return body != nil, err
	}), 1)
}

// testRate compares Rate with a list of every hit, while the limit changes and sweeps pass.
func testRate(f *fixture) {
	random, now, n := rand.New(rand.NewPCG(1, 2)), t0, 5
	var hits []time.Time
	for i := range 600 {
		now = now.Add(time.Duration(random.IntN(20)) * time.Second)
		if i%50 == 49 {
			n = 1 + random.IntN(8)
			now = now.Add(time.Duration(random.IntN(2)) * time.Hour)
			f.check(f.s.Sweep(f.Context(), now))
		}
		hits = slices.DeleteFunc(hits, func(at time.Time) bool { return now.Sub(at) >= time.Minute })
		var want time.Duration
		if len(hits) >= n {
			want = hits[len(hits)-n].Add(time.Minute).Sub(now)
		} else {
			hits = append(hits, now)
		}
		same(f, in(f, func(tx *Tx) (time.Duration, error) { return tx.Rate("k", int64(n), time.Minute, now) }), want)
	}
}

func testLimitsHold(f *fixture) {
	same(f, f.race(200, func(tx *Tx, _ int) (bool, error) { _, ok, err := tx.Charge("steps", 1, 100); return ok, err }), 100)
	same(f, f.race(100, func(tx *Tx, _ int) (bool, error) { wait, err := tx.Rate("k", 30, time.Hour, t0); return wait == 0, err }), 30)
	same(f, in(f, func(tx *Tx) (int64, error) { return tx.Adjust("steps", -10) }), 90)
	for _, c := range []struct {
		key      string
		n, total int64
		ok       bool
	}{{"steps", 11, 90, false}, {"steps", 1<<63 - 1, 90, false}, {"steps", 10, 100, true}, {"new", 101, 0, false}} {
		f.do(func(tx *Tx) error {
			total, ok, err := tx.Charge(c.key, c.n, 100)
			if total != c.total || ok != c.ok {
				f.Errorf("%v: got %d, %v", c, total, ok)
			}
			return err
		})
	}
}

func testSessions(f *fixture) {
	same(f, f.race(20, func(tx *Tx, i int) (bool, error) {
		_, created, err := tx.OpenSession(Session{ID: "s", Identity: action.Identity{Agent: "a", Token: "t"}, Workspace: "/w", Started: t0, Command: []string{"sh"}})
		return created, err
	}), 1)
	f.do(func(tx *Tx) error {
		_, _, err := tx.OpenSession(Session{ID: "later", Started: t0.Add(1e9)})
		return err
	})
	same(f, must(f.view().Sessions("", 1))[0].ID, "later")
	got := must(f.view().Sessions("a", 0))
	same(f, fmt.Sprint(len(got), got[0].Identity.Token, got[0].Command), "1t[sh]")

	epoch := must(f.view().Epoch())
	stop := func(tx *Tx) (bool, error) { return tx.StopSession("s", "budget spent") }
	same(f, in(f, stop), true)
	same(f, in(f, stop), false)
	same(f, must(f.view().Stopped("s")), "budget spent")
	same(f, must(f.view().Stopped("later")), "")
	same(f, must(f.view().Epoch()), epoch+1)

	same(f, f.race(9, func(tx *Tx, i int) (bool, error) { return tx.AddMember("s", "label", fmt.Sprint(i%3), nil) }), 3)
	same(f, len(must(f.view().Members("s", "label"))), 3)
	same(f, len(must(f.view().FindMembers("s", "label", append(make([]string, 1200), "2")...))), 1)
	same(f, len(must(f.view().FindMembers("later", "label", "2"))), 0)
}

func request(id, digest string, needed int) Request {
	return Request{ID: id, Holder: "h", Digest: digest, Identity: action.Identity{Agent: "a"}, Needed: needed, Policy: "v1", Created: t0, Expires: t0.Add(time.Minute)}
}

func (f *fixture) ask(r Request) string {
	f.Helper()
	return in(f, func(tx *Tx) (Request, error) { r, _, err := tx.Ask(r, 0); return r, err }).ID
}

func (f *fixture) approve(id, person string, at time.Time) error {
	return f.try(func(tx *Tx) error { _, err := tx.Approve(id, person, at); return err })
}

func testRequests(f *fixture) {
	same(f, f.ask(request("two", "d", 2)), "two")
	same(f, f.ask(request("twin", "d", 2)), "two")
	f.check(f.approve("two", "kim", t0))
	f.is(f.approve("two", "Kim", t0), ErrAlreadyVoted)
	f.is(f.spend("h", "d", Approval, t0), ErrNotFound)
	f.check(f.approve("two", "lee", t0))
	f.is(f.approve("two", "max", t0), ErrNotPending)
	f.is(f.approve("none", "max", t0), ErrNotFound)
	same(f, fmt.Sprint(must(f.view().Request("two", t0)).Votes), "[kim lee]")
	f.check(f.spend("h", "d", Approval, t0))

	same(f, f.ask(request("late", "d", 1)), "late") // an approval is never cached
	later := request("again", "d", 1)
	later.Created, later.Expires = t0.Add(time.Minute), t0.Add(time.Hour)
	f.is(f.approve("late", "kim", later.Created), ErrNotPending)
	same(f, f.ask(later), "again")

	f.ask(request("no", "e", 1))
	r := in(f, func(tx *Tx) (Request, error) { return tx.Reject("no", "kim", "too risky", t0) })
	same(f, r.Answerer+": "+r.Note, "kim: too risky")
	same(f, len(must(f.view().PendingRequests(later.Created))), 1)
	f.do(func(tx *Tx) error { return tx.VoidPolicy("v1", "the policy changed") })
	same(f, fmt.Sprint(must(f.view().Statuses(later.Created, "two", "late", "again", "no", "none"))), "map[again:void late:expired no:rejected two:approved]")
}

func testRequestsRace(f *fixture) {
	ask := func(digest func(int) string) int {
		return f.race(30, func(tx *Tx, i int) (bool, error) {
			_, created, err := tx.Ask(request(action.NewID(), digest(i), 2), 10)
			if errors.Is(err, ErrTooManyPending) {
				err = nil
			}
			return created, err
		})
	}
	same(f, ask(func(int) string { return "d" }), 1)
	id := must(f.view().PendingRequests(t0))[0].ID
	same(f, ask(func(i int) string { return fmt.Sprint(i) }), 9)
	vote := func(person func(int) string) int {
		return f.race(30, func(tx *Tx, i int) (bool, error) {
			_, err := tx.Approve(id, person(i), t0)
			if errors.Is(err, ErrAlreadyVoted) || errors.Is(err, ErrNotPending) {
				return false, nil
			}
			return true, err
		})
	}
	same(f, vote(func(int) string { return "kim" }), 1)
	same(f, len(must(f.view().Passes("h", t0))), 0)
	same(f, vote(func(i int) string { return fmt.Sprint(i) }), 1)
	same(f, len(must(f.view().Passes("h", t0))), 1)
}

// enrol gives an agent a token, a session, a pass and a request, all named after it.
func enrol(tx *Tx, name, parent string) error {
	who := action.Identity{Agent: name[:1], Session: name, Token: name}
	if err := tx.IssueToken(Token{ID: name, Hash: "#" + name, Identity: who, Parent: parent}); err != nil {
		return err
	}
	_, _, opened := tx.OpenSession(Session{ID: name, Identity: who})
	_, _, asked := tx.Ask(Request{ID: name, Holder: name, Identity: who}, 0)
	return errors.Join(opened, asked, tx.IssuePass(Pass{ID: name, Holder: name, Agent: who.Agent, Session: name, Token: name}))
}

func testKill(f *fixture) {
	for kill, want := range map[Kill]string{
		{Agent: "a"}: "a1 b1 c1 a2", {Session: "a1"}: "a1 b1 c1", {Token: "b1"}: "b1 c1", {All: true}: "a1 b1 c1 a2 d1", {Agent: "z"}: "",
	} {
		f.sql("delete from tokens; delete from sessions; delete from passes; delete from requests")
		f.do(func(tx *Tx) error {
			return errors.Join(enrol(tx, "a1", ""), enrol(tx, "b1", "a1"), enrol(tx, "c1", "b1"), enrol(tx, "a2", ""), enrol(tx, "d1", ""),
				tx.IssueToken(Token{ID: "approver", Hash: "#approver", Name: "kim"}))
		})
		n, epoch := int64(len(strings.Fields(want))), must(f.view().Epoch())
		same(f, must(f.s.Kill(f.Context(), kill, t0, nil)), Killed{n, n, n, n})
		for _, name := range []string{"a1", "b1", "c1", "a2", "d1"} {
			v, dead := f.view(), strings.Contains(want, name)
			same(f, [4]bool{
				!must(v.TokenByHash("#" + name)).Revoked.IsZero(), must(v.Stopped(name)) != "",
				len(must(v.Passes(name, t0))) == 0, must(v.Request(name, t0)).Status == Void,
			}, [4]bool{dead, dead, dead, dead})
		}
		same(f, must(f.view().Token("approver")).Revoked.IsZero(), true)
		same(f, len(must(f.view().Tokens(t0))), 6-int(n))
		same(f, must(f.view().Epoch()) > epoch, true)
	}
	for _, vague := range []Kill{{}, {All: true, Agent: "a"}, {Agent: "a", Session: "s"}} {
		_, err := f.s.Kill(f.Context(), vague, t0, nil)
		same(f, contains(err, "a kill names"), true)
	}
}

// testKillRace delegates while the delegator is killed. No delegate may outlive it.
func testKillRace(f *fixture) {
	f.do(func(tx *Tx) error { return enrol(tx, "a", "") })
	other := f.open()
	var wg sync.WaitGroup
	for i := range 60 {
		wg.Go(func() {
			if err := f.try(func(tx *Tx) error { return enrol(tx, fmt.Sprint("b", i), "a") }); err != nil && !errors.Is(err, ErrParentRevoked) {
				f.Error(err)
			}
		})
		if i == 30 {
			must(other.Kill(f.Context(), Kill{Agent: "a"}, t0, &action.Record{ID: "k"}))
		}
	}
	wg.Wait()
	for _, token := range must(f.view().Tokens(time.Time{})) {
		same(f, token.Revoked, t0)
	}
	same(f, strings.Contains(string(must(f.s.Record(f.Context(), "k")).Record.Detail), `"tokens":`), true)
}

func testPins(f *fixture) {
	pin := func(digest string) bool {
		return in(f, func(tx *Tx) (bool, error) { return tx.PinTool("crm", "find", digest, t0) })
	}
	same(f, pin("1"), true)
	same(f, pin("2"), false)
	seen := must(f.view().ChangedTools())[0]
	accept := func(tx *Tx) (bool, error) { return tx.AcceptTool(seen, t0) }
	same(f, pin("3"), false)
	same(f, in(f, accept), false) // what was shown is no longer what is offered
	same(f, pin("2"), false)
	same(f, in(f, accept), true)
	same(f, pin("2"), true)
	same(f, len(must(f.view().ChangedTools())), 0)

	same(f, must(f.view().TrustedPolicy("/p")), "")
	f.do(func(tx *Tx) error {
		return errors.Join(tx.TrustPolicy("/p", "old", t0), tx.TrustPolicy("/p", "new", t0))
	})
	same(f, must(f.view().TrustedPolicy("/p")), "new")
}

func testPolicies(f *fixture) {
	same(f, f.race(12, func(tx *Tx, i int) (bool, error) {
		n, err := tx.ApplyPolicy(PolicyVersion{Version: fmt.Sprint(i), Time: t0, Body: []byte("x")})
		return n > 0, err
	}), 12)
	last := must(f.view().PolicyVersions("", 2))
	same(f, fmt.Sprint(len(last), last[0].N, last[1].N)+string(last[0].Body), "2 12 11x")
}

func testOutbox(f *fixture) {
	f.do(func(tx *Tx) error {
		m := Message{ID: "m", Channel: "slack", Due: t0, Expires: t0.Add(time.Hour)}
		return errors.Join(tx.Enqueue(m), tx.Enqueue(m))
	})
	claim := func(after time.Duration) []Message {
		return in(f, func(tx *Tx) ([]Message, error) { return tx.Claim("slack", 5, time.Minute, t0.Add(after)) })
	}
	same(f, f.race(12, func(tx *Tx, _ int) (bool, error) {
		got, err := tx.Claim("slack", 5, time.Minute, t0)
		return len(got) > 0, err
	}), 1)
	m := claim(time.Minute)[0] // the first lease has run out
	f.do(func(tx *Tx) error {
		return errors.Join(tx.Retry(m, t0.Add(5*time.Minute), "429"), tx.Retry(Message{ID: "m", Attempts: 1}, t0, "stale"))
	})
	same(f, len(claim(4*time.Minute)), 0)
	same(f, claim(5 * time.Minute)[0].Failure, "429")
	same(f, len(claim(time.Hour)), 0)
	same(f, must(f.view().Due("slack", t0.Add(time.Hour/2))), true)
	f.do(func(tx *Tx) error { return tx.Sent("m") })
	same(f, must(f.view().Due("slack", t0.Add(time.Hour/2))), false)

	same(f, f.race(12, func(tx *Tx, _ int) (bool, error) { return tx.Advance("c", 0, 7) }), 1)
	same(f, must(f.view().Cursor("c")), 7)
	for _, now := range []time.Time{t0, t0.Add(time.Minute)} {
		same(f, f.race(12, func(tx *Tx, _ int) (bool, error) { return tx.Lease("l", action.NewID(), now.Add(time.Minute), now) }), 1)
	}
}

func testSweep(f *fixture) {
	end := t0.Add(time.Minute)
	f.ask(request("r", "d", 2))
	f.check(f.approve("r", "kim", t0))
	f.do(func(tx *Tx) error {
		must(tx.Rate("k", 1, time.Minute, t0))
		if err := tx.exec(`with recursive i (n) as (select 1 union all select n + 1 from i where n <= $1) insert into hits select 'old', n, 1 from i`, sweepStep); err != nil {
			return err
		}
		return errors.Join(tx.IssuePass(Pass{ID: "p", Expires: end}), tx.Keep("k", "s", nil, end), tx.Enqueue(Message{ID: "m", Expires: end}),
			tx.IssueToken(Token{ID: "t", Expires: end}), tx.IssuePass(Pass{ID: "for good"}))
	})
	rows := func(at time.Time) (n int) {
		f.check(f.s.Sweep(f.Context(), at))
		for table := range strings.FieldsSeq("passes kept outbox rates hits votes requests tokens") {
			n += must(one(f.view().db, itself[int], "select count(*) from "+table))
		}
		return n
	}
	same(f, rows(t0), 9)
	same(f, rows(end.Add(time.Hour)), 4)
	same(f, rows(end.Add(history)), 1)
}

func TestShortKeysStayApart(t *testing.T) {
	long := strings.Repeat("k", 300)
	if short(long) == short(short(long)) || short(long) == short(long+"k") {
		t.Error("two keys share a short form")
	}
}
