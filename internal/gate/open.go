package gate

import (
	"cmp"
	"context"
	"slices"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/flow"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

// Open starts or rejoins a session, and returns what its door must set up.
func (g *Gate) Open(ctx context.Context, who action.Identity, o action.Opening) (action.Plan, error) {
	fresh := who.Session == "" && who.Token == "" && len(who.Chain) == 0 && o.Door == "run"
	who.Session = cmp.Or(who.Session, action.NewID())
	d := g.begin(ctx, g.rules.Load(), &who, &action.Action{})
	identify := d.identify
	if fresh {
		identify = d.identifyFresh
	}
	if err := identify(&o); err != nil {
		return action.Plan{}, err
	}
	own := d.seats[0]
	plan := action.Plan{
		Identity: d.who, Policy: d.rules.Version, Brief: own.Brief(d.who), Evidence: len(own.Evidence) > 0,
		Servers: d.rules.Servers, Env: own.Env, Sandbox: d.rules.Sandbox,
	}
	if o.Door == "run" {
		d.labelReadablePaths()
	}
	d.planSandbox(&plan)
	d.planNetwork(&plan.Network)
	if err := d.commitOpening(&o, &plan); err != nil {
		return action.Plan{}, err
	}
	return plan, nil
}

// identifyFresh is identify for a session whose id was just made, so that it can be neither killed
// nor labelled. The door's next call stores it, at a time that suits the door.
func (d *decision) identifyFresh(o *action.Opening) error {
	if err := d.findSeats(); err != nil {
		return err
	}
	d.session = &session{started: d.now}
	d.pulse.unstored.Store(d.who.Session, o)
	return nil
}

func (d *decision) planSandbox(plan *action.Plan) {
	var limits policy.Limits
	for _, s := range d.seats {
		rules := d.files(d.rules, s.View, d.who.Place).rules
		if d.who.Mode == action.ModePlan {
			rules = slices.Clone(rules)
			for i, rule := range rules {
				if rule.Access == action.ReadWrite || rule.Access == action.NoDelete {
					rules[i].Access, rules[i].Rule = action.ReadOnly, "--mode plan"
				}
			}
		}
		plan.Files = append(plan.Files, rules)
		plan.TraceCommands = plan.TraceCommands || s.RestrictsCommands() || d.options.Monitor || d.rules.Audit.All
		own := s.Limits
		if own.Duration != nil {
			own.Duration = new(*own.Duration - s.age)
		}
		limits.Tighten(&own)
	}
	plan.Quota = action.Quota{
		Processes: value(limits.Processes), Memory: int64(value(limits.Memory)), CPU: value(limits.CPU),
		CPUTime: value(limits.CPUTime), TempSpace: int64(value(limits.TempSpace)), Duration: value(limits.Duration),
	}
}

func value[T any](p *T) T { return *cmp.Or(p, new(T)) }

func (d *decision) planNetwork(network *action.Network) {
	own := d.seats[0]
	*network = action.Network{Hosts: own.Hosts, CAFiles: own.CAFiles, Secrets: d.rules.Secrets}
	// Any connection that can be made may be inspected: for a rule, a count, or to explain a refusal.
	network.Inspects = d.rules.Otherwise == action.Ask || d.options.Monitor
	rules := slices.Clone(own.Rules)
	for _, e := range own.Evidence {
		rules = append(rules, e.Subjects()...)
	}
	for _, r := range rules {
		if r.Kind != action.HTTP || !r.Grants() {
			continue
		}
		network.Inspects = true
		if e := r.Endpoint; e.Loopback() && e.Port != 0 && !slices.Contains(network.HostPorts, e.Port) {
			network.HostPorts = append(network.HostPorts, e.Port)
		}
	}
}

// commitOpening stores what the opening brings, and sorts the tools on offer.
func (d *decision) commitOpening(o *action.Opening, plan *action.Plan) error {
	visible := slices.DeleteFunc(slices.Clone(o.Tools), func(offer action.Offer) bool {
		return slices.ContainsFunc(d.seats, func(s seat) bool {
			granted, denied := s.Offer(offer.Server, offer.Name)
			return denied || !granted && !d.options.Monitor
		})
	})
	for i, offer := range visible {
		d.main = policy.Part{Kind: action.Tool, Tool: offer.Name, Server: offer.Server}
		visible[i].Reshaped = d.rules.masker != nil || d.hasDataAccess()
	}
	if o.Resume == "" && len(d.labels) == 0 && !slices.ContainsFunc(visible, func(offer action.Offer) bool { return offer.Digest != "" }) {
		plan.Tools = visible
		return nil
	}
	defer d.pulse.forget()
	return d.store.Commit(d.ctx, func(tx *store.Tx) (err error) {
		plan.Tools, plan.Held = nil, nil
		for _, offer := range visible {
			accepted := true
			if offer.Digest != "" {
				if accepted, err = tx.PinTool(cmp.Or(offer.Source, offer.Server), offer.Name, offer.Digest, d.now); err != nil {
					return err
				}
			}
			if accepted {
				plan.Tools = append(plan.Tools, offer)
			} else {
				plan.Held = append(plan.Held, offer)
			}
		}
		if o.Resume != "" {
			err = flow.Resume(tx, d.who.Session, o.Resume)
		}
		return cmp.Or(err, d.keepOffers(tx, plan.Tools), flow.Mark(tx, sessions(&d.who), d.labels))
	})
}
