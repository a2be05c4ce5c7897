package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/lidgate/lidgate/internal/action"
)

// View is the policy as it holds for one role.
type View struct {
	Policy   *Policy
	Rules    []*Rule
	Files    []FileEntry
	Evidence []*Evidence
	Limits   Limits
	// CallRates bound tool and model calls, NetworkRates requests and connections, and
	// SubmitRates submissions of evidence.
	CallRates, NetworkRates, SubmitRates []*Rate
	Env                                  []string
	Hosts                                map[string]string
	CAFiles                              []string
	// CommandGuard is the strictest rule that denies or asks about some command, or nil.
	CommandGuard *Rule
	// NamesProgramPaths says that some command rule gives its program as a path.
	NamesProgramPaths bool

	// ceilings is nil, or holds the roles of which one must list a tool.
	ceilings []*Role
	index    ruleIndex
	// reachIndex is made when a connection is first judged.
	reachIndex *ruleIndex
	reachOnce  sync.Once
}

// RoleNames returns every role that the policy mentions, after "", which stands for no role.
// The caller must not change the list.
func (p *Policy) RoleNames() []string {
	p.roleNamesOnce.Do(func() { p.roleNames = p.findRoleNames() })
	return p.roleNames
}

func (p *Policy) findRoleNames() []string {
	names := append([]string{""}, slices.Collect(maps.Keys(p.Roles))...)
	for _, r := range p.Rules {
		names = append(names, r.Roles...)
	}
	for _, f := range p.Files {
		names = append(names, f.Roles...)
	}
	for _, e := range p.Evidence {
		names = append(names, values(e.Role)...)
	}
	for _, scope := range p.Scopes {
		names = append(names, scope.Roles...)
	}
	slices.Sort(names)
	return slices.Clone(slices.Compact(names))
}

// View returns the rules for a role. Where roles are defined, an unknown one is an error.
func (p *Policy) View(role string) (*View, error) {
	if known, ok := p.views.Load(role); ok {
		return known.(*View), nil
	}
	// Where no roles are defined any name will do, and all that no entry mentions share one view.
	if role != "" && p.Roles == nil {
		if _, mentioned := slices.BinarySearch(p.RoleNames(), role); !mentioned {
			role = ""
		}
	}
	return p.view([]string{role})
}

// DelegatorView returns the rules for an agent that handed its rights on to the roles after it:
// its own, and those of the roles that it delegates.
func (p *Policy) DelegatorView(role string, after []string) (*View, error) {
	if p.Roles[role] == nil {
		return p.View(role)
	}
	held := values(p.Roles[role].Delegates)
	// One role's denies must not stop another that the same agent may also start.
	if used := slices.DeleteFunc(slices.Clone(held), func(name string) bool { return !slices.Contains(after, name) }); len(used) > 0 {
		held = used
	}
	return p.view(append([]string{role}, held...))
}

func (p *Policy) view(roles []string) (*View, error) {
	key := strings.Join(roles, "\x00")
	if known, ok := p.views.Load(key); ok {
		return known.(*View), nil
	}
	if role := roles[0]; role != "" && p.Roles != nil && p.Roles[role] == nil || strings.Contains(role, "\x00") {
		return nil, fmt.Errorf("unknown role %q: %s", role, Suggest(role, slices.Collect(maps.Keys(p.Roles))))
	}
	v := &View{Policy: p}
	applies := func(to []string) bool {
		return len(to) == 0 || slices.ContainsFunc(to, func(role string) bool { return slices.Contains(roles, role) })
	}
	for _, r := range p.Rules {
		if applies(r.Roles) {
			v.addRule(p.asHeld(r, roles))
		}
	}
	v.Files = slices.DeleteFunc(slices.Clone(p.Files), func(f FileEntry) bool { return !applies(f.Roles) })
	v.Evidence = slices.DeleteFunc(slices.Clone(p.Evidence), func(e *Evidence) bool { return !applies(values(e.Role)) })
	for _, scope := range p.Scopes {
		if applies(scope.Roles) {
			v.addScope(scope.Scope)
		}
	}
	for _, name := range roles {
		role := p.Roles[name]
		if role == nil || role.Tools == nil {
			v.ceilings = nil
			break
		}
		v.ceilings = append(v.ceilings, role)
	}
	known, _ := p.views.LoadOrStore(key, v)
	return known.(*View), nil
}

// asHeld keeps a grant that the first role holds only to hand it on under the ceilings of the others.
func (p *Policy) asHeld(r *Rule, roles []string) *Rule {
	if r.Kind != action.Tool || !r.Grants() || len(r.Roles) == 0 || slices.Contains(r.Roles, roles[0]) {
		return r
	}
	held := *r
	held.ceiling = []string{}
	for _, name := range roles[1:] {
		if slices.Contains(r.Roles, name) {
			if p.Roles[name].Tools == nil {
				return r
			}
			held.ceiling = append(held.ceiling, p.Roles[name].Tools...)
		}
	}
	return &held
}

func (v *View) addRule(r *Rule) {
	v.index.add(r)
	v.Rules = v.index.rules
	v.NamesProgramPaths = v.NamesProgramPaths || r.Kind == action.Exec && strings.Contains(strings.Join(r.Command.Program, ""), "/")
	if r.Kind == action.Exec && severity(r.Verdict) > severity(action.Allow) && (v.CommandGuard == nil || r.outranks(v.CommandGuard)) {
		v.CommandGuard = r
	}
}

func (v *View) addScope(s *Scope) {
	v.Limits.Tighten(&s.Limits)
	if s.Limits.RateLimit != nil {
		v.CallRates = append(v.CallRates, s.Limits.RateLimit)
	}
	if s.Limits.Submissions != nil {
		v.SubmitRates = append(v.SubmitRates, s.Limits.Submissions)
	}
	if s.Network.RateLimit != nil {
		v.NetworkRates = append(v.NetworkRates, s.Network.RateLimit)
	}
	v.Env = append(v.Env, s.Execution.Env...)
	v.CAFiles = append(v.CAFiles, values(s.Network.CAFiles)...)
	for name, address := range s.Network.Hosts {
		host, _ := action.CanonicalHost(name) // checked at load
		put(&v.Hosts, host, address.Value)
	}
}

// FileRules returns the file rules with their paths made absolute.
func (v *View) FileRules(place action.Place) []action.FileRule {
	return fileRules(v.Files, v.Policy.Place(place))
}

func fileRules(files []FileEntry, place action.Place) []action.FileRule {
	rules := make([]action.FileRule, len(files))
	for i, f := range files {
		rules[i] = action.FileRule{Path: resolve(f.Path, place), Access: f.Access, Rule: f.Pos.String()}
	}
	return rules
}

// GrantsFiles reports whether the policy grants this role any path.
func (v *View) GrantsFiles() bool {
	return slices.ContainsFunc(v.Files, func(f FileEntry) bool { return isGrant(f.Access) })
}

// RestrictsCommands reports whether some command may not simply run.
func (v *View) RestrictsCommands() bool {
	free := false
	for _, r := range v.Rules {
		if r.Kind != action.Exec {
			continue
		}
		if r.Verdict != action.Allow || r.When != nil || r.RateLimit != nil || r.Limits != nil || r.Risk > action.L1 {
			return true
		}
		free = free || r.Command.Any()
	}
	return !free
}

// AboveCeiling returns the role whose list of tools leaves this one out, or nil.
func (v *View) AboveCeiling(tool string) *Role {
	if v.ceilings == nil || slices.ContainsFunc(v.ceilings, func(r *Role) bool { return MatchAny(r.Tools, tool) }) {
		return nil
	}
	return v.ceilings[0]
}

// Offers reports whether some call of the tool could run, be approved or be unlocked.
func (v *View) Offers(server, tool string) bool {
	offered, _ := v.Offer(server, tool)
	return offered
}

// Offer is Offers, and also reports whether every call of the tool is denied outright.
func (v *View) Offer(server, tool string) (offered, denied bool) {
	if v.AboveCeiling(tool) != nil {
		return false, true
	}
	d := v.Policy.Tool(tool)
	part := &Part{Kind: action.Tool, Tool: tool, Server: server, Effect: cmp.Or(d.Effect, action.Writes)}
	varies := d.SQL != nil || d.Shell != "" // the effect depends on the call
	offered = v.Policy.Otherwise == action.Ask
	for r := range v.index.candidates(part) {
		if !r.namesTool(part) || r.Effect != "" && r.Effect != part.Effect && !varies {
			continue
		}
		if !r.Grants() && r.When == nil && r.DataAccess == nil && (r.Effect == "" || !varies) {
			return false, true
		}
		offered = offered || r.Grants()
	}
	return offered || slices.ContainsFunc(v.Evidence, func(e *Evidence) bool { return e.subject(part) != nil }), false
}
