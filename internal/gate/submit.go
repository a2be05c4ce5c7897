package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/evidence"
	"github.com/lidgate/lidgate/internal/limit"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

const (
	// refusalLife is how long evidence may be submitted for a refusal.
	refusalLife = time.Hour
	defaultTTL  = 10 * time.Minute
	// maxKept bounds an action that evidence can unlock, and a body that an approver is shown.
	maxKept = 1 << 20
)

// defaultSubmissions keeps an agent from probing a source.
var defaultSubmissions = []*policy.Rate{{PerMinute: 30, PerHour: 300}}

// kept is a refused action, as it waits for evidence.
type kept struct {
	Holder string        `json:"holder"`
	Place  action.Place  `json:"place"`
	Action action.Action `json:"action"`
}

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
		if f.part != nil && (f.part != &d.main || d.kind != action.Tool) {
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

// verify checks one evidence rule against the action, and returns the record of that.
func (d *decision) verify(e *policy.Evidence, submitted map[string]string) (*evidence.Report, *action.Record, error) {
	if d.kind == action.HTTP && (e.Uses("args") || d.act.Body == nil) {
		if err := d.readBody(); err != nil {
			return nil, nil, err
		}
	}
	vars := d.vars
	if vars.Submitted = submitted; d.kind != action.Tool && d.unmatched[0].part != nil {
		vars.Part = d.unmatched[0].part
	}
	for _, x := range e.Expressions() {
		if err := checkFields(vars.Args, "args", x, e.Pos.String()); err != nil {
			return nil, nil, err
		}
	}
	var sources evidence.Sources = d.rules.sources
	if d.options.Evidence != nil {
		sources = d.options.Evidence
	}
	report := evidence.Verify(d.ctx, sources, e, &vars, func(key string) (bool, error) { return d.store.View(d.ctx).Consumed(key) })
	record := d.record(d.rules, "evidence", &d.who)
	record.About, record.Rule, record.Target = cmp.Or(d.story, d.v.ID), e.Pos.String(), maskText(d.act.Target(), &record.Masked)
	record.Verdict, record.Reason = action.Allow, fmt.Sprintf("the evidence %q holds", e.Name)
	if report.Refused != "" {
		record.Verdict, record.Reason = action.Deny, maskText(report.Refused, new(bool))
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
		d.note += fmt.Sprintf("; the evidence %q does not hold: %s", e.Name, report.Refused)
	}
	return nil
}

// vouchFacts names each target of the action that a check compared with a fact.
func (d *decision) vouchFacts(report *evidence.Report) {
	for _, target := range d.v.Touches.Targets {
		if slices.ContainsFunc(report.Compared, func(fact string) bool { return strings.EqualFold(fact, target) }) {
			d.names.AddValue(target)
			d.vouched = append(d.vouched, target)
		}
	}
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
	for _, pass := range slices.Backward(passes) {
		var e earned
		if pass.Kind != store.Evidence || json.Unmarshal(pass.Body, &e) != nil {
			continue
		}
		if e.Target != d.act.Target() {
			d.note += fmt.Sprintf("; your pass is for %q", action.Clip(e.Target, 200))
			return
		}
		was, _ := action.DecodeObject(e.Args)
		now, _ := action.DecodeObject(d.shownArgs())
		all := maps.Clone(was)
		maps.Copy(all, now)
		maps.DeleteFunc(all, func(name string, _ any) bool { return reflect.DeepEqual(was[name], now[name]) })
		differs := cmp.Or(strings.Join(slices.Sorted(maps.Keys(all)), ", "), "its exact bytes or its folder")
		d.note += "; your pass is for the action that was refused, and this one differs in " + action.Clip(differs, 200)
		return
	}
}

// keptAction returns the refused action as Submit will need it, or nil when no evidence could unlock it.
func (d *decision) keptAction() ([]byte, error) {
	if len(d.v.Unlock) == 0 {
		return nil, nil
	}
	return json.Marshal(kept{d.holder(), d.who.Place, *d.given})
}

// Submit checks evidence for a refused action and, if it holds, issues a pass for that action.
func (g *Gate) Submit(ctx context.Context, who action.Identity, id string, submitted map[string]string) (action.Verdict, error) {
	d := g.begin(ctx, g.rules.Load(), &who, &action.Action{})
	v, err := d.submit(id, submitted)
	if err == nil {
		return v, nil
	}
	v = action.Verdict{ID: id, Verdict: action.Deny, Reason: err.Error(), Unlock: v.Unlock}
	if r, ok := errors.AsType[*refusal](err); ok {
		v.Rule = r.at
	} else if e, ok := errors.AsType[*limit.Exceeded](err); ok {
		v.Rule, v.RetryAfter = e.Rule, int(e.Wait/time.Second)+1
	} else if _, v.Stop = errors.AsType[*over](err); !v.Stop {
		return v, err
	}
	if d.story != "" { // the checks have a record of their own
		return v, nil
	}
	record := g.record(d.rules, "evidence", &d.who)
	record.About, record.Verdict, record.Reason, record.Rule = action.Clip(id, 64), action.Deny, maskText(v.Reason, new(bool)), v.Rule
	return v, g.store.Commit(ctx, func(tx *store.Tx) error { return tx.Record(&record) })
}

func (d *decision) submit(id string, submitted map[string]string) (action.Verdict, error) {
	if err := d.admitSubmission(); err != nil {
		return action.Verdict{}, err
	}
	again, err := d.refused(id)
	if err != nil {
		return action.Verdict{}, err
	}
	var wanted []string
	for _, e := range again.unlocks {
		wanted = append(wanted, strings.Join(e.Submit, " and "))
		if !slices.Equal(slices.Sorted(maps.Keys(submitted)), slices.Sorted(slices.Values(e.Submit))) {
			continue
		}
		d.story = id
		if err = again.earn(e, submitted); err == nil {
			reason := fmt.Sprintf("the evidence %q holds, so you have a pass: repeat the same action, once", e.Name)
			return action.Verdict{ID: id, Verdict: action.Allow, Reason: reason, Rule: e.Pos.String(), Owner: e.Owner}, nil
		}
	}
	if err == nil {
		_ = again.refuseUnmatched() // lists what would unlock it
		return action.Verdict{Unlock: again.v.Unlock}, refuse("", "submit exactly %s", strings.Join(wanted, ", or "))
	}
	return action.Verdict{}, err
}

// admitSubmission counts a submission before any source is asked.
func (d *decision) admitSubmission() error {
	if err := d.identify(nil); err != nil {
		return err
	}
	rates := d.seats[0].SubmitRates
	if rates == nil {
		rates = defaultSubmissions
	}
	for _, r := range rates {
		d.bill.AddRate(join("submissions", owner(r, d.root())), "submissions of evidence", r)
	}
	return d.store.Commit(d.ctx, func(tx *store.Tx) error { return d.bill.Charge(tx, d.now) })
}

// refused judges a kept action again, under the policy now in force.
func (d *decision) refused(id string) (*decision, error) {
	var k kept
	body, err := d.store.View(d.ctx).Kept(id, d.who.Session, d.now)
	if err == nil && json.Unmarshal(body, &k) != nil || errors.Is(err, store.ErrNotFound) || err == nil && k.Holder != d.holder() {
		return nil, refuse("", "you have no refusal with the id %q that evidence can unlock; try the action, and use the id of its refusal", action.Clip(id, 64))
	}
	if err != nil {
		return nil, err
	}
	who := d.who
	who.Place = k.Place
	again := d.begin(d.ctx, d.rules, &who, &k.Action)
	again.story, again.submitting = id, true
	if err := again.judge(); err != nil {
		return nil, err
	}
	if len(again.unlocks) == 0 {
		return nil, refuse("", "this action no longer needs evidence; try it again")
	}
	return again, nil
}

// earn verifies the evidence, then consumes it and issues the pass in one transaction.
func (d *decision) earn(e *policy.Evidence, submitted map[string]string) error {
	report, record, err := d.verify(e, submitted)
	if err != nil {
		return err
	}
	pass := d.pass(store.Evidence, d.digest(), d.now.Add(cmp.Or(e.TTL, defaultTTL)))
	if pass.Body, err = json.Marshal(earned{d.story, e.Name, e.Pos.String(), d.act.Target(), d.shownArgs()}); err != nil {
		return err
	}
	d.vouchFacts(report)
	var refused string
	err = d.store.Commit(d.ctx, func(tx *store.Tx) error {
		if refused = report.Refused; refused == "" && report.Key != "" {
			if fresh, err := tx.Consume(report.Key, pass.ID, d.now); err != nil {
				return err
			} else if !fresh {
				refused = evidence.UsedUp
			}
		}
		outcome := *record
		if refused != "" {
			outcome.Verdict, outcome.Reason = action.Deny, maskText(refused, new(bool))
			return tx.Record(&outcome)
		}
		outcome.Reason += ", and earned a pass until " + pass.Expires.UTC().Format(time.RFC3339)
		return cmp.Or(tx.IssuePass(pass), d.names.Vouch(tx, d.who.Session), tx.Record(&outcome))
	})
	if err == nil && refused != "" {
		return refuse(e.Pos.String(), "%s", refused)
	}
	return err
}
