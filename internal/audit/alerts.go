package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

// AlertChannel is the outbox's channel for alerts. Each message's body is the alert's record.
const AlertChannel = "alert"

const (
	kindAlert   = "alert"
	alertCursor = "alerts"
	// repeatChannel holds, for each alert that has been repeated, a reminder to say how often.
	repeatChannel = "alert repeats"
	// One transaction takes this many notable records, from among at most that many.
	alertStep, alertSpan = 200, 20_000
	// An alert older than this is news no longer, and is only recorded.
	staleAlert = 24 * time.Hour
	// Refusals older than this suspend nobody: whoever made them may long since have been dealt with.
	staleRefusal = 5 * time.Minute
)

// raiseAlerts reads the records that it has not seen. The cursor moves in the transaction that
// raises their alerts, so with any number of processes each is raised once.
func raiseAlerts(ctx context.Context, s *store.Store, c action.AlertConfig, now time.Time) error {
	if err := sumRepeats(ctx, s, now); err != nil {
		return err
	}
	for {
		head, err1 := s.Head(ctx)
		from, err2 := s.View(ctx).Cursor(alertCursor)
		if err := errors.Join(err1, err2); err != nil || from >= head.Seq {
			return err
		}
		to := min(head.Seq, from+alertSpan)
		records, err := s.List(ctx, store.Filter{Notable: true, After: from, Before: to + 1, Limit: alertStep})
		if err != nil {
			return err
		}
		if len(records) == alertStep {
			to = records[alertStep-1].Seq
		}
		a := alerter{config: c, now: now}
		err = s.Commit(ctx, func(tx *store.Tx) error {
			a = alerter{tx: tx, config: c, now: now}
			return a.read(records, from, to)
		})
		if err == nil {
			err = suspend(context.WithoutCancel(ctx), s, a.suspects, now)
		}
		// An alert's own record is read in the next round, which puts it in the outbox.
		if err != nil || to == head.Seq && !a.raised {
			return err
		}
	}
}

// alerter raises alerts in one transaction.
type alerter struct {
	tx     *store.Tx
	config action.AlertConfig
	now    time.Time

	raised, counted bool
	suspects        []*action.Record
}

func (a *alerter) read(records []store.Sealed, from, to int64) error {
	if mine, err := a.tx.Advance(alertCursor, from, to); err != nil || !mine {
		return err
	}
	for i := range records {
		if err := a.consider(&records[i]); err != nil {
			return err
		}
	}
	return nil
}

func (a *alerter) consider(s *store.Sealed) error {
	r := &s.Record
	if r.Kind == kindAlert {
		return a.tx.Enqueue(store.Message{ID: r.ID, Channel: AlertChannel, Body: s.Body, Expires: r.Time.Add(staleAlert)})
	}
	return errors.Join(a.risk(r), a.refusals(r), a.unanswered(r), a.pending(r))
}

func (a *alerter) risk(r *action.Record) error {
	if r.Risk < action.L3 || r.Verdict == "" {
		return nil
	}
	key := fmt.Sprintf("%q %q %q %s", who(r), r.Target, r.Args, r.Verdict)
	return a.raise(action.AlertRisk, key, r, fmt.Sprintf("%s action by %s: %s: %s", r.Risk, who(r), action.Clip(r.Target, 200), r.Verdict))
}

func (a *alerter) refusals(r *action.Record) error {
	limit := a.config.Refusals
	// A person's rejection also ends in a refusal of the action, which is the one that counts.
	if r.Verdict != action.Deny || r.Monitored || r.Kind == "approval" || !a.config.On(action.AlertRefusals) {
		return nil
	}
	origin := action.Origin(action.Link{Agent: r.Agent, Role: r.Role, User: action.User{"name": r.User}, Session: r.Session}, r.Chain)
	r = new(*r)
	r.Agent, r.Role, r.User, r.Session = origin.Agent, origin.Role, origin.User.Name(), origin.Session
	key := fmt.Sprintf("%q %q %q", r.Agent, r.Role, r.User)
	wait, err := a.tx.Rate("alert refusals "+key, limit.Count-1, limit.Within, r.Time)
	if err != nil || wait == 0 {
		return err
	}
	if limit.Suspend && a.now.Sub(r.Time) < staleRefusal {
		a.suspects = append(a.suspects, r)
	}
	return a.raise(action.AlertRefusals, key, r,
		fmt.Sprintf("%d refusals of %s within %v; the last was %s", limit.Count, who(r), limit.Within, action.Clip(r.Target, 200)))
}

func (a *alerter) unanswered(r *action.Record) error {
	var detail struct{ Unanswered bool }
	if json.Unmarshal(r.Detail, &detail) != nil || !detail.Unanswered {
		return nil //nolint:nilerr // most records have no detail
	}
	return a.raise(action.AlertUnanswered, who(r), r, fmt.Sprintf("nobody answered in time when %s asked for %s", who(r), action.Clip(r.Target, 200)))
}

func (a *alerter) pending(r *action.Record) error {
	if r.Verdict != action.Ask || a.counted {
		return nil
	}
	a.counted = true
	n, err := a.tx.CountPending(a.now)
	if err != nil || n < a.config.Pending {
		return err
	}
	return a.raise(action.AlertPending, "", &action.Record{Time: a.now}, fmt.Sprintf("%d requests are waiting for approval", n))
}

// raise records an alert, unless one with its key was raised a short while before: then it counts a repeat.
func (a *alerter) raise(name, key string, cause *action.Record, text string) error {
	if !a.config.On(name) {
		return nil
	}
	key = "alert " + name + " " + key
	first, err := a.tx.Kept(key, "", cause.Time)
	if err == nil {
		return a.repeat(first)
	}
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	alert := echo(cause, kindAlert, cause.Time)
	alert.Target, alert.Reason = name, text
	body, err := action.Encode(alert)
	if err != nil {
		return err
	}
	a.raised = true
	return errors.Join(a.tx.Keep(key, "", body, alert.Time.Add(a.config.Merge)), a.tx.Record(alert))
}

// echo starts a record about cause, for the same identity.
func echo(cause *action.Record, kind string, at time.Time) *action.Record {
	return &action.Record{
		ID: action.NewID(), Time: at.UTC(), Kind: kind, About: cause.ID,
		Session: cause.Session, Task: cause.Task, Agent: cause.Agent, Role: cause.Role, User: cause.User, Policy: cause.Policy,
	}
}

func (a *alerter) repeat(first []byte) error {
	var alert action.Record
	if err := json.Unmarshal(first, &alert); err != nil {
		return err
	}
	id := "repeats " + alert.ID
	n, err := takeCount(a.tx, id)
	return errors.Join(err, a.tx.Keep(id, "", strconv.AppendInt(nil, n+1, 10), time.Time{}),
		a.tx.Enqueue(store.Message{ID: id, Channel: repeatChannel, Body: first, Due: alert.Time.Add(a.config.Merge)}))
}

func takeCount(tx *store.Tx, id string) (int64, error) {
	digits, err := tx.Take(id, "", time.Time{})
	if errors.Is(err, store.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(digits), 10, 64)
}

// sumRepeats raises one alert for all the repeats of each whose time for merging is over.
func sumRepeats(ctx context.Context, s *store.Store, now time.Time) error {
	if due, err := s.View(ctx).Due(repeatChannel, now); err != nil || !due {
		return err
	}
	return s.Commit(ctx, func(tx *store.Tx) error {
		reminders, err := tx.Claim(repeatChannel, alertStep, time.Minute, now)
		for i := 0; i < len(reminders) && err == nil; i++ {
			var first action.Record
			err = json.Unmarshal(reminders[i].Body, &first)
			sum := echo(&first, kindAlert, now)
			n, failed := takeCount(tx, reminders[i].ID)
			sum.Target, sum.Count, sum.Reason = first.Target, n, fmt.Sprintf("%d more like this: %s", n, first.Reason)
			err = errors.Join(err, failed, tx.Record(sum), tx.Sent(reminders[i].ID))
		}
		return err
	})
}

// suspend kills the agent behind each refusal, or its session if the agent has no name.
func suspend(ctx context.Context, s *store.Store, refusals []*action.Record, now time.Time) error {
	done := map[store.Kill]bool{}
	for _, r := range refusals {
		kill := store.Kill{Agent: r.Agent, Reason: "suspended after too many refusals"}
		if r.Agent == "" {
			kill.Session = r.Session
		}
		// A stopped session's further refusals must not kill what the operator has started since.
		stopped, err := s.View(ctx).Stopped(r.Session)
		if err != nil {
			return err
		}
		if stopped != "" || done[kill] || r.Agent+r.Session == "" {
			continue
		}
		record := echo(r, "kill", now)
		record.Target, record.Reason, done[kill] = who(r), kill.Reason, true
		if _, err := s.Kill(ctx, kill, now, record); err != nil {
			return err
		}
	}
	return nil
}
