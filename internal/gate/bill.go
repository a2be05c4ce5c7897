package gate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/limit"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

func join(parts ...string) string { return strings.Join(parts, "\x1f") }

// owner names who shares a rate's count.
func owner(r *policy.Rate, who *action.Identity) string {
	switch r.For {
	case "session":
		return join("session", who.Session)
	case "user":
		return join("user", who.User.Name())
	case "everyone":
		return "everyone"
	}
	return agentKey(who)
}

// agentKey stands for an agent over all its sessions. Agents with no name count by their role.
func agentKey(who *action.Identity) string {
	if who.Agent == "" {
		return join("role", who.Role)
	}
	return join("agent", who.Agent)
}

// ruleKeys names each rule that is counted, however its file is edited around it. The rules of one
// entry with several matches share a key, and so a count.
func ruleKeys(rules []*policy.Rule) map[policy.Pos]string {
	keys := map[policy.Pos]string{}
	for _, r := range rules {
		if !isCounted(r) {
			continue
		}
		when := cmp.Or(r.When, &policy.Expr{}).Text
		keys[r.Pos] = join(cmp.Or(keys[r.Pos], "rule"), string(r.Kind), r.Text, strings.Join(r.Roles, ","), when)
	}
	return keys
}

func isCounted(r *policy.Rule) bool { return r.RateLimit != nil || r.Limits != nil }

// times returns how many of the action's commands or requests an entry's rules match: a shell line
// that does a thing ten times counts ten times.
func (d *decision) times(entry policy.Pos) (most int) {
	if len(d.parts) < 2 {
		return 1
	}
	defer func() { d.vars.Who, d.vars.Part = &d.who, &d.main }()
	for _, s := range d.seats {
		n := 0
		for i := range d.parts {
			var ruling policy.Ruling
			d.vars.Who = s.who
			s.Judge(&d.parts[i].Part, &d.vars, &ruling)
			if slices.ContainsFunc(ruling.Matched, func(r *policy.Rule) bool { return r.Pos == entry }) {
				n++
			}
		}
		most = max(most, n)
	}
	return max(most, 1)
}

func (d *decision) billRules() {
	var billed []policy.Pos
	for _, r := range d.matched {
		if !isCounted(r) || slices.Contains(billed, r.Pos) {
			continue
		}
		billed = append(billed, r.Pos)
		key, times := d.rules.counted[r.Pos], d.times(r.Pos)
		if r.RateLimit != nil {
			d.bill.AddRate(join(key, owner(r.RateLimit, d.root())), fmt.Sprintf("%q", r.Text), r.RateLimit, times)
		}
		if r.Limits != nil {
			d.bill.Step = true
			d.bill.AddBudget(join(key, d.root().Session), "this rule's", "", r.Limits, times)
		}
	}
}

// drawBill lists the rates and budgets that the action is charged to, its delegators' among them.
func (d *decision) drawBill() error {
	if d.inspected() {
		return nil
	}
	b := &d.bill
	b.Step = b.Step || d.kind == action.Tool || d.kind == action.Shell
	for i := range d.seats {
		s := &d.seats[i]
		if err := d.checkBulk(s); err != nil {
			return err
		}
		d.billSeat(s)
	}
	d.billRules()
	if d.call != nil && b.Has(limit.Money) && d.rules.Model(d.call.Model).Price == nil {
		return refuse(d.seats[0].Limits.Pos.String(), "the model %q has no price under models, so a money limit refuses it", action.Clip(d.call.Model, 100))
	}
	return nil
}

// root is the first delegator, or the agent itself. Handing a task on does not start a rule's count again.
func (d *decision) root() *action.Identity { return d.seats[len(d.seats)-1].who }

func (d *decision) billSeat(s *seat) {
	b := &d.bill
	if d.kind == action.HTTP || d.kind == action.Connect || len(d.v.Touches.Endpoints) > 0 {
		for _, r := range s.NetworkRates {
			b.AddRate(join("network", owner(r, s.who)), "the network", r, max(len(d.v.Touches.Endpoints), 1))
		}
	}
	if most := s.Limits.Bulk; most != nil && d.main.Effect == action.Deletes {
		b.AddWindow(join("deletes", s.who.Session), "deletions (limits.bulk)", s.Limits.Pos.String(), policy.Window{Most: max(*most, 1), Span: time.Minute, Unit: "minute"}, 1)
	}
	if b.Step {
		for _, r := range s.CallRates {
			b.AddRate(join("calls", owner(r, s.who)), "tool and model calls", r, 1)
		}
		d.addBudgets(s)
	}
}

func (d *decision) addBudgets(s *seat) {
	if budget := &s.Limits.Budget; budget.Steps != nil || budget.Tokens != nil || budget.CostUSD != nil {
		d.bill.AddBudget(join("session", s.who.Session), "this session's", s.who.Session, budget, 1)
	}
	if daily := s.Limits.AgentPerDay; daily != nil {
		d.bill.AddBudget(join(agentKey(s.who), d.now.UTC().Format(time.DateOnly)), "this agent's daily", "", daily, 1)
	}
}

// armAlert has the bill record an alert when a budget is nearly spent.
func (d *decision) armAlert() {
	if len(d.bill.Accounts) == 0 || !d.rules.Alerts.On(action.AlertBudget) {
		return
	}
	d.bill.WarnAt = d.rules.Alerts.WithDefaults().Budget
	d.bill.Warn = func(tx *store.Tx, reason, rule string) error {
		record := d.record(d.rules, "alert", &d.who)
		record.Target, record.Reason, record.Rule = action.AlertBudget, reason, rule
		return tx.Record(&record)
	}
}

// Spend is how much of one budget a session has used.
type Spend struct {
	// Unit is "steps", "tokens" or "cost_usd".
	Unit  string  `json:"unit"`
	Daily bool    `json:"daily,omitempty"`
	Used  float64 `json:"used"`
	Limit float64 `json:"limit"`
}

// Budget returns the identity's budgets and what is used of each.
func (g *Gate) Budget(ctx context.Context, who action.Identity) ([]Spend, error) {
	d := g.begin(ctx, g.rules.Load(), &who, &action.Action{})
	view, err := d.rules.View(d.who.Role)
	if err != nil {
		return nil, err
	}
	d.addBudgets(&seat{View: view, who: &d.who})
	var all []Spend
	for _, a := range d.bill.Accounts {
		used, failed := a.Spent(g.store.View(ctx))
		err = cmp.Or(err, failed)
		all = append(all, Spend{string(a.Unit), a.Session == "", a.Unit.Amount(used), a.Unit.Amount(a.Limit)})
	}
	return all, err
}
