package gate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/evidence"
	"github.com/lidgate/lidgate/internal/flow"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

// earned is the body of an evidence pass.
type earned struct {
	About    string          `json:"about"`
	Evidence string          `json:"evidence"`
	Rule     string          `json:"rule"`
	Target   string          `json:"target"`
	Args     json.RawMessage `json:"args,omitempty"`
}

// findUnlocks returns the evidence rules of which each could lift all that is unmatched.
func (d *decision) findUnlocks() []*policy.Evidence {
	body := cmp.Or(d.act.Body, &action.Body{})
	if d.kind == action.Connect || body.Stream || len(body.Data)+len(d.act.Args) > maxKept {
		return nil
	}
	var found []*policy.Evidence
	for i, f := range d.unmatched {
		var these []*policy.Evidence
		if d.kind == action.Tool {
			these = f.seat.Unlocks(&d.main, &d.vars) // the pass binds the call with all its parts
		}
		if f.part != nil && f.part == d.solePart() && (f.part != &d.main || d.kind != action.Tool) {
			these = append(these, f.seat.Unlocks(f.part, &d.vars)...)
		}
		if i == 0 {
			found = these
		}
		found = slices.DeleteFunc(found, func(e *policy.Evidence) bool { return !slices.Contains(these, e) })
	}
	d.vars.Part = &d.main
	return found
}

// solePart returns the one part that is unmatched, if all its words are known. Evidence for a command
// or an endpoint is checked against one, so it unlocks no more than one.
func (d *decision) solePart() *policy.Part {
	p := d.unmatched[0].part
	if p == nil || slices.ContainsFunc(d.unmatched, func(f finding) bool { return f.part != p }) ||
		slices.Contains(p.Run.Doubts, policy.Unknown) || slices.Contains(p.Run.Doubts, policy.Glob) {
		return nil
	}
	return p
}

// evidenceVars returns what the checks of e see. Their request is what e unlocks, at every door.
func (d *decision) evidenceVars(e *policy.Evidence) (policy.Vars, error) {
	if d.kind == action.HTTP {
		// A query may name an argument too, so the body is read if it can be.
		err := d.readBody()
		if _, unread := errors.AsType[*needs](err); unread || err != nil && e.Uses("args") {
			return policy.Vars{}, err
		}
	}
	vars := d.vars
	if p := d.solePart(); p != nil && (d.kind != action.Tool || !slices.Contains(d.seats[0].Unlocks(&d.main, nil), e)) {
		vars.Part = p
	}
	for _, x := range e.Expressions() {
		if err := checkFields(vars.Args, "args", x, e.Pos.String()); err != nil {
			return vars, err
		}
	}
	return vars, nil
}

// verify checks one evidence rule against the action, and returns the record of that.
func (d *decision) verify(e *policy.Evidence, submitted map[string]string) (*evidence.Report, *action.Record, error) {
	vars, err := d.evidenceVars(e)
	if err != nil {
		return nil, nil, err
	}
	vars.Submitted = submitted
	var sources evidence.Sources = d.rules.sources
	if d.options.Evidence != nil {
		sources = d.options.Evidence
	}
	report := evidence.Verify(d.ctx, sources, e, &vars, func(key string) (bool, error) { return d.store.View(d.ctx).Consumed(key) })
	record := d.record(d.rules, "evidence", &d.who)
	record.About, record.Rule, record.Target = cmp.Or(d.story, d.v.ID), e.Pos.String(), d.rules.maskText(d.act.Target(), &record.Masked)
	record.Verdict, record.Reason = action.Allow, fmt.Sprintf("the evidence %q holds", e.Name)
	if report.Refused != "" {
		record.Verdict, record.Reason = action.Deny, d.rules.maskText(report.Refused, new(bool))
	}
	detail, err := action.Encode(report)
	record.Detail = d.rules.maskJSON(detail, new(bool))
	return report, &record, err
}

// tryReusable tries each reusable rule that has nothing to submit, such as ownership.
func (d *decision) tryReusable() error {
	for _, e := range d.unlocks {
		if !e.Reusable || len(e.Submit) > 0 || d.submitting {
			continue
		}
		report, record, err := d.verify(e, nil)
		if err != nil {
			return err
		}
		if report.Refused == "" {
			d.proven, d.unmatched, d.unlocks = record, nil, nil
			d.v.Reason, d.v.Rule, d.v.Owner = record.Reason, record.Rule, e.Owner
			d.vouchFacts(report)
			return d.askFlowAgain()
		}
		d.disproven = append(d.disproven, record)
		// Which check failed tells of the source, so it is said no more often than evidence may be submitted.
		if d.note += fmt.Sprintf("; the evidence %q does not hold", e.Name); d.countSubmission("tries") == nil {
			d.note += ": " + report.Refused
		}
	}
	return nil
}

// vouchFacts names each target and link of the action that a check compared with a fact.
func (d *decision) vouchFacts(report *evidence.Report) {
	d.names = flow.Compared(report.Compared, d.v.Touches.Targets, d.vars.Args)
}

// askFlowAgain repeats the flow guard, now that facts have named some targets.
func (d *decision) askFlowAgain() error {
	d.asks = slices.DeleteFunc(d.asks, func(f finding) bool { return f.cause == byFlow })
	return d.guardFlow()
}

// spendEvidence lifts what is unmatched with a pass, or ends the transaction with errNoPass.
func (d *decision) spendEvidence(tx *store.Tx) error {
	if d.proven != nil {
		return tx.Record(d.proven)
	}
	if len(d.unmatched) == 0 {
		return nil
	}
	pass, err := tx.SpendPass(d.holder(), d.digest(), store.Evidence, d.now)
	if errors.Is(err, store.ErrNotFound) {
		return errNoPass
	}
	var e earned
	if err = cmp.Or(err, json.Unmarshal(pass.Body, &e)); err != nil {
		return err
	}
	// The policy may have changed since the pass was issued.
	if !slices.ContainsFunc(d.unlocks, func(rule *policy.Evidence) bool { return rule.Name == e.Evidence }) {
		return errNoPass
	}
	if d.story = e.About; len(d.asks) == 0 {
		d.v.Reason, d.v.Rule = fmt.Sprintf("the evidence %q earned a pass for this action", e.Evidence), e.Rule
	}
	return nil
}

// noteOtherPass tells an agent that holds a pass for a like action what differs.
func (d *decision) noteOtherPass() {
	passes, _ := d.store.View(d.ctx).Passes(d.holder(), d.now) // this only words a refusal
	var note string
	for _, pass := range slices.Backward(passes) {
		var e earned
		if pass.Kind != store.Evidence || json.Unmarshal(pass.Body, &e) != nil {
			continue
		}
		if e.Target == d.act.Target() {
			note = "; your pass is for the action that was refused, and this one differs in " + action.Clip(difference(e.Args, d.shownArgs()), 200)
			break
		}
		note = cmp.Or(note, fmt.Sprintf("; your pass is for %q", action.Clip(e.Target, 200)))
	}
	d.note += note
}

// difference names the arguments in which two actions differ.
func difference(before, after []byte) string {
	was, _ := action.DecodeObject(before) // a body that is no object has no arguments
	now, _ := action.DecodeObject(after)
	names := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(now))
	names = slices.DeleteFunc(names, func(name string) bool { return reflect.DeepEqual(was[name], now[name]) })
	slices.Sort(names)
	return cmp.Or(strings.Join(slices.Compact(names), ", "), "its exact bytes or its folder")
}
