package audit

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
	"github.com/lidgate/lidgate/internal/store"
)

// alerts raises what is due, and returns the name and count of each alert that is new in the outbox.
func alerts(t *testing.T, s *store.Store, c action.AlertConfig, now time.Time) string {
	t.Helper()
	check(t, raiseAlerts(t.Context(), s, c.WithDefaults(), now))
	var messages []store.Message
	check(t, s.Commit(t.Context(), func(tx *store.Tx) (err error) {
		messages, err = tx.Claim(AlertChannel, 1000, 100*time.Hour, now)
		return err
	}))
	var names []string
	for _, m := range messages {
		r := must(s.Record(t.Context(), m.ID)).Record
		names = append(names, fmt.Sprint(r.Target, ":", r.Count))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func refusals(n int, agent string, apart time.Duration) (records []action.Record) {
	for i := range n {
		records = append(records, action.Record{Time: t0.Add(time.Duration(i) * apart), Agent: agent, Session: agent, Verdict: action.Deny})
	}
	return records
}

func TestRefusalsAlertOnceAndRepeatsMerge(t *testing.T) {
	lidtest.EachStore(t, func(t *testing.T, url func(testing.TB) string) {
		shared := url(t)
		s := open(t, shared, slices.Concat(refusals(9, "few", 0), refusals(30, "slow", 10*time.Second))...)
		var defaults action.AlertConfig
		same(t, alerts(t, s, defaults, t0), "")

		add(t, s, refusals(500, "many", time.Millisecond)...)
		check(t, s.Flush(t.Context()))
		var replicas sync.WaitGroup
		for range 3 {
			replica := open(t, shared)
			replicas.Go(func() {
				if err := raiseAlerts(t.Context(), replica, defaults.WithDefaults(), t0); err != nil {
					t.Error(err)
				}
			})
		}
		replicas.Wait()
		same(t, alerts(t, s, defaults, t0), "refusals:0")
		same(t, alerts(t, s, defaults, t0.Add(4*time.Minute)), "")
		same(t, alerts(t, s, defaults, t0.Add(6*time.Minute)), "refusals:490")
		same(t, alerts(t, s, defaults, t0.Add(time.Hour)), "")
	})
}

func TestEachKindOfAlert(t *testing.T) {
	records := []action.Record{
		{Target: "low", Risk: action.L2, Verdict: action.Allow},
		{Target: "pay", Risk: action.L3, Verdict: action.Ask},
		{Target: "pay", Risk: action.L3, Verdict: action.Allow, Args: []byte("1")},
		{Target: "pay", Risk: action.L3, Verdict: action.Allow, Args: []byte("2")},
		{Target: "wipe", Risk: action.L4, Verdict: action.Deny, Detail: []byte(action.Unanswered)},
		{Kind: "alert", Target: action.AlertBudget},
	}
	for want, c := range map[string]action.AlertConfig{
		"budget:0 pending:0 risk:0 risk:0 risk:0 risk:0 unanswered:0": {Pending: 1},
		"budget:0 risk:0 risk:0 risk:0 risk:0":                        {Pending: 2, Off: []string{action.AlertUnanswered}},
	} {
		s := open(t, store.Memory, records...)
		check(t, s.Commit(t.Context(), func(tx *store.Tx) error { _, _, err := tx.Ask(store.Request{ID: "r"}, 0); return err }))
		same(t, alerts(t, s, c, t0), want)
	}
}

func TestSuspension(t *testing.T) {
	for _, c := range []struct {
		suspend, stopped bool
		later            time.Duration
	}{{false, false, 0}, {true, true, 0}, {true, false, time.Hour}} {
		s := open(t, store.Memory, append(refusals(10, "bad", 0), refusals(9, "good", 0)...)...)
		check(t, s.Commit(t.Context(), func(tx *store.Tx) error {
			_, _, err1 := tx.OpenSession(store.Session{ID: "bad", Identity: action.Identity{Agent: "bad"}})
			_, _, err2 := tx.OpenSession(store.Session{ID: "good", Identity: action.Identity{Agent: "good"}})
			return errors.Join(err1, err2)
		}))
		same(t, alerts(t, s, action.AlertConfig{Refusals: action.RefusalAlert{Suspend: c.suspend}}, t0.Add(c.later)), "refusals:0")
		same(t, must(s.View(t.Context()).Stopped("bad")) != "", c.stopped)
		same(t, must(s.View(t.Context()).Stopped("good")), "")
	}
}

func TestADelegatesRefusalsFallOnItsDelegator(t *testing.T) {
	records := refusals(10, "good", 0)
	for i := range records {
		records[i].Session, records[i].Chain = fmt.Sprint("delegate", i), []action.Link{{Agent: "bad", Session: "bad", Token: "t"}}
	}
	s := open(t, store.Memory, records...)
	check(t, s.Commit(t.Context(), func(tx *store.Tx) error {
		_, _, err1 := tx.OpenSession(store.Session{ID: "bad", Identity: action.Identity{Agent: "bad"}})
		_, _, err2 := tx.OpenSession(store.Session{ID: "good", Identity: action.Identity{Agent: "good"}})
		return errors.Join(err1, err2)
	}))
	same(t, alerts(t, s, action.AlertConfig{Refusals: action.RefusalAlert{Suspend: true}}, t0), "refusals:0")
	same(t, must(s.View(t.Context()).Stopped("bad")) != "", true)
	same(t, must(s.View(t.Context()).Stopped("good")), "")
}
