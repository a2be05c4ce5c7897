package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/inspect/pii"
	"github.com/lidgate/lidgate/internal/store"
)

// The defaults of the policy's approvals section.
const (
	defaultWait       = 30 * time.Second
	defaultMaxPending = 100
)

// hold is what lasts while one action waits, through each fresh start.
type hold struct {
	request  string
	deadline time.Time
}

// weighAsks settles who may answer, and lifts the asks that need no question.
func (d *decision) weighAsks() error {
	if d.who.Mode == action.ModeBypass && d.who.Place.Sandboxed && d.v.Risk < action.L3 {
		if d.asks = slices.DeleteFunc(d.asks, func(f finding) bool { return f.cause != byFlow }); len(d.asks) == 0 {
			d.v.Reason, d.v.Rule = "bypass mode does not ask", "--mode bypass"
			return nil
		}
	}
	// A rule's own ask says the most, and a mode's the least.
	slices.SortStableFunc(d.asks, func(a, b finding) int { return cmp.Compare(a.cause, b.cause) })
	var reasons []string
	for _, f := range d.asks {
		if !slices.Contains(reasons, f.reason) && len(reasons) < 4 {
			reasons = append(reasons, f.reason)
		}
	}
	d.v.Reason, d.v.Rule = strings.Join(reasons, "; "), d.asks[0].at
	if r := d.asks[0].rule; r != nil {
		d.v.Owner = r.Owner
	}
	if err := d.findApprovers(); err != nil {
		return err
	}
	covered, err := d.coveredByCommand()
	if covered {
		d.asks, d.story = nil, d.act.Process.Approved
		d.v.Reason = "a person approved the command that this belongs to"
	}
	return err
}

// findApprovers keeps those whom every rule that names approvers accepts.
func (d *decision) findApprovers() error {
	for _, r := range d.matched {
		if len(r.Approvers) == 0 {
			continue
		}
		if d.approverGroups == nil {
			d.approverGroups = slices.Sorted(slices.Values(r.Approvers))
		}
		d.approverGroups = slices.DeleteFunc(d.approverGroups, func(name string) bool { return !slices.Contains(r.Approvers, name) })
		if len(d.approverGroups) == 0 {
			return refuse(r.At, "the rules for this name different approvers; try its parts one at a time")
		}
	}
	return nil
}

// approvalDigest also binds the policy, so that a new one voids an approval that is not yet used.
func (d *decision) approvalDigest() string {
	if d.unbound() {
		return digest("once", d.v.ID) // the answer is for this try alone
	}
	return digest(d.digest(), d.rules.Version)
}

// doorMayAsk reports whether the word of the user at the door is enough. Inside the sandbox that
// user cannot be told from the agent, so an ask that the sandbox will meet again is held instead.
func (d *decision) doorMayAsk() bool {
	if !d.act.DoorAsks || d.asksForNext() {
		return false
	}
	if len(d.approverGroups) > 0 || d.v.Risk == action.L4 {
		return false
	}
	return !d.who.Place.Sandboxed || d.act.Server == "" && d.v.Risk < action.L3 &&
		!slices.ContainsFunc(d.asks, func(f finding) bool { return f.cause == byFlow || f.cause == byRule && f.part != &d.main })
}

// spendApproval lifts the asks with a pass, or ends the transaction with errNeedsApproval.
func (d *decision) spendApproval(tx *store.Tx) error {
	if len(d.asks) == 0 {
		return nil
	}
	if d.options.Answer != nil {
		switch d.options.Answer(d.held()) {
		case action.Allow:
			d.v.Reason = "approved: " + d.v.Reason
		case action.Ask:
			d.v.Verdict = action.Ask
		default:
			return refuse(d.v.Rule, "rejected: %s", d.v.Reason)
		}
		return nil
	}
	if d.settled.Approved != "" && d.settled.Question == d.question() {
		return d.approvedBy(tx, d.settled.Approved)
	}
	pass, err := tx.SpendPass(d.holder(), d.approvalDigest(), store.Approval, d.now)
	if errors.Is(err, store.ErrNotFound) {
		if d.doorMayAsk() {
			d.v.Verdict = action.Ask
			return nil
		}
		return errNeedsApproval
	}
	if err != nil {
		return err
	}
	return d.approvedBy(tx, pass.ID)
}

func (d *decision) approvedBy(tx *store.Tx, id string) error {
	request, err := tx.Request(id, d.now)
	d.story, d.approvers, d.v.Approved = id, request.Votes, id
	d.v.Reason = "approved by " + strings.Join(request.Votes, " and ")
	return err
}

func (d *decision) held() *action.Held {
	h := &action.Held{
		Decision: d.v.ID, Identity: d.who, Action: d.act, Touches: d.v.Touches, Effect: d.v.Effect, Risk: d.v.Risk,
		Reason: d.v.Reason, Rule: d.v.Rule, Owner: d.v.Owner, Approvers: d.approverGroups, Needed: 1, Policy: d.rules.Version,
	}
	h.Action.Args, h.Action.Body, h.Action.Links, h.Action.Process, h.Action.DoorAsks = d.shownArgs(), nil, nil, nil, false
	if d.v.Risk == action.L4 {
		h.Needed = 2
	}
	h.Summary = action.Clip(strings.TrimSpace(pii.Text(d.act.Target())+" "+string(pii.JSON(h.Action.Args))), 500)
	return h
}

// hold asks for approval and waits. It returns nil once the request is approved.
func (d *decision) hold(h *hold) error {
	settings := d.rules.Approvals
	wait := *cmp.Or(settings.Wait, new(defaultWait))
	if h.deadline.IsZero() {
		h.deadline = time.Now().Add(wait)
	}
	life := time.Until(h.deadline)
	late := settings.Expires > wait && !d.unbound()
	if late {
		life = settings.Expires
	}
	request, err := d.ask(d.now.Add(life))
	if err != nil {
		return err
	}
	h.request, d.story = request.ID, request.ID
	request, err = d.await(request.ID, h.deadline, late)
	if d.now = d.options.Now(); err != nil { // a refusal's record is of the wait's end
		return err
	}
	switch request.Status {
	case store.Approved:
		d.pulse.forget()
		return nil
	case store.Rejected:
		return refuse(d.v.Rule, "%s rejected this%s", request.Answerer, colon(request.Note))
	case store.Void:
		return refuse(d.v.Rule, "the request for approval is void%s", colon(request.Note))
	}
	d.detail = []byte(action.Unanswered)
	if late {
		return refuse(d.v.Rule, "%s, and nobody approved it within %v; request %s stays open for %v, so repeat the same action once it is approved", d.v.Reason, wait, request.ID, settings.Expires)
	}
	return refuse(d.v.Rule, "%s, and nobody approved it within %v (`lidgate approvals --watch` answers such requests)", d.v.Reason, wait)
}

func colon(note string) string {
	if note == "" {
		return ""
	}
	return ": " + note
}

// ask stores the request, or joins an identical one that is pending.
func (d *decision) ask(expires time.Time) (stored store.Request, err error) {
	held := d.held()
	body, err := json.Marshal(held)
	if err != nil {
		return stored, err
	}
	record := d.decisionRecord()
	record.ID, record.Verdict, record.About = action.NewID(), action.Ask, ""
	request := store.Request{
		ID: record.ID, Holder: d.holder(), Digest: d.approvalDigest(), Identity: d.who, Approvers: held.Approvers,
		Needed: held.Needed, Policy: d.rules.Version, Created: d.now, Expires: expires, Body: body,
	}
	err = d.store.Commit(d.ctx, func(tx *store.Tx) error {
		var created bool
		if stored, created, err = tx.Ask(request, int(cmp.Or(d.rules.Approvals.MaxPending, defaultMaxPending))); err != nil || !created {
			return err
		}
		if d.options.OnHold != nil {
			if err := d.options.OnHold(tx, d.rules.Policy, &stored); err != nil {
				return err
			}
		}
		return tx.Record(&record)
	})
	if errors.Is(err, store.ErrTooManyPending) {
		err = refuse(d.v.Rule, "%v", err)
	}
	return stored, err
}

// await returns the request once it is answered, or as it stands at the deadline.
func (d *decision) await(id string, deadline time.Time, late bool) (store.Request, error) {
	l, stop := d.pulse.listen(id)
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-l.woken:
	case <-timer.C:
	case <-d.ctx.Done():
	}
	stop()
	ctx := context.WithoutCancel(d.ctx)
	if d.ctx.Err() == nil {
		return d.store.View(ctx).Request(id, d.options.Now())
	}
	if errors.Is(context.Cause(d.ctx), action.ErrStopping) {
		return store.Request{}, refuse(d.v.Rule, "the service is stopping; the request stays open, so repeat the action")
	}
	if !late && d.pulse.waiting(id) == 0 {
		// The request runs out by itself if this fails.
		_ = d.store.Commit(ctx, func(tx *store.Tx) error {
			_, err := tx.VoidRequest(id, "the agent stopped waiting", d.options.Now())
			return err
		})
	}
	return store.Request{}, &refusal{reason: fmt.Sprintf("%s, and the caller stopped waiting", d.v.Reason), at: d.v.Rule}
}
