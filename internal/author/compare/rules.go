package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
)

var sections = map[action.Kind]string{action.Tool: "tools", action.HTTP: "endpoints", action.Exec: "commands"}

// rules finds the grants that wide adds, and the restrictions that it lifts.
func (s sides) rules() (found []right) {
	narrow, wide := split(s.narrow.Rules), split(s.wide.Rules)
	inNarrow, inWide := fingerprints(narrow), fingerprints(wide)
	for _, r := range wide {
		if r.Grants() && !inNarrow[fingerprint(r)] && !s.asksAnyway(r) && !slices.ContainsFunc(split(s.narrow.Overlapping(r)), func(old *policy.Rule) bool { return grantCovers(old, r) }) {
			found = append(found, right{sections[r.Kind], describe(r), r.At})
		}
	}
	for _, r := range narrow {
		if inWide[fingerprint(r)] || r.Verdict == action.Allow && len(terms(r)) == 0 || !s.stillNeeded(r, wide) {
			continue
		}
		if !slices.ContainsFunc(split(s.wide.Overlapping(r)), func(now *policy.Rule) bool { return restrictionCovers(now, r) }) {
			found = append(found, right{sections[r.Kind], s.lifted(describe(r)), r.At})
		}
	}
	return found
}

// asksAnyway reports whether narrow puts all that an ask matches to a person already.
func (s sides) asksAnyway(r *policy.Rule) bool {
	return r.Verdict == action.Ask && s.narrow.Policy.Otherwise == action.Ask && r.Kind != action.HTTP && len(terms(r)) == 0
}

// stillNeeded reports whether anything that r restricts could run under wide with less restriction.
func (s sides) stillNeeded(r *policy.Rule, wide []*policy.Rule) bool {
	if s.wide.Policy.Otherwise == action.Ask && (r.Verdict == action.Deny || len(terms(r)) > 0) {
		return true
	}
	for _, e := range s.wide.Evidence {
		wide = slices.Concat(wide, e.Subjects())
	}
	return slices.ContainsFunc(wide, func(grant *policy.Rule) bool { return grant.Grants() && mayOverlap(grant, r) && !asStrict(grant, r) })
}

// split gives each name of a tool rule a rule of its own.
func split(rules []*policy.Rule) (all []*policy.Rule) {
	for _, r := range rules {
		if len(r.Names) < 2 {
			all = append(all, r)
			continue
		}
		for _, name := range r.Names {
			one := *r
			one.Names, one.Text = []string{name}, name
			all = append(all, &one)
		}
	}
	return all
}

func fingerprint(r *policy.Rule) string {
	return fmt.Sprint(r.Kind, r.Verdict, r.Names, r.Servers, r.Effect, r.Programs, r.Endpoint, r.Command, when(r), terms(r))
}

func fingerprints(rules []*policy.Rule) map[string]bool {
	set := map[string]bool{}
	for _, r := range rules {
		set[fingerprint(r)] = true
	}
	return set
}

func when(r *policy.Rule) string {
	if r.When == nil {
		return ""
	}
	return strings.TrimSpace(r.When.Text)
}

// terms lists what a rule says beside its subject, condition and verdict.
func terms(r *policy.Rule) []string {
	return slices.Concat(texts("risk", r.Risk), texts("approvers", r.Approvers), texts("rate_limit", r.RateLimit), texts("limits", r.Limits),
		texts("rewrite", r.Rewrite), texts("data_access", r.DataAccess))
}

func describe(r *policy.Rule) string {
	words := []string{string(r.Verdict) + " " + r.Text}
	if len(r.Names) > 0 {
		words = append(words, texts("effect", r.Effect)...)
	}
	return strings.Join(slices.Concat(words, texts("server", r.Servers), texts("programs", r.Programs), texts("when", when(r)), terms(r)), "; ")
}

// grantCovers reports whether old is certain to let through, as freely, all that r does. Rates and
// the like are restrictions, which are compared apart.
func grantCovers(old, r *policy.Rule) bool {
	if !old.Grants() || old.Verdict == action.Ask && r.Verdict != action.Ask || when(old) != "" && when(old) != when(r) || !Includes(old, r) {
		return false
	}
	// An ask finds a command or a path more loosely than an allow does, and a host that is named outright may be private.
	if r.Verdict == action.Ask && old.Verdict != action.Ask && r.Kind == action.Exec && len(old.Command.Words) > 0 ||
		r.Kind == action.HTTP && old.Endpoint.Wild() && !r.Endpoint.Wild() {
		return false
	}
	// A rewrite of arguments may turn a refused call into an allowed one.
	if r.Rewrite != nil && len(r.Rewrite.Args) > 0 && !same(old.Rewrite, r.Rewrite) && (when(old) != "" || old.Rewrite != nil) {
		return false
	}
	return len(old.DataAccess) == 0 && len(r.DataAccess) == 0 || dataWithin(r.DataAccess, old.DataAccess) ||
		len(old.DataAccess) == 0 && !slices.ContainsFunc(r.DataAccess, func(d policy.DataAccess) bool { return len(d.Operations)+len(d.Functions) > 0 || d.Text != "" })
}

// dataWithin reports whether each entry of inner is one of outer, with no more fields and no fewer masks.
func dataWithin(inner, outer []policy.DataAccess) bool {
	return len(inner) > 0 && !slices.ContainsFunc(inner, func(in policy.DataAccess) bool {
		return !slices.ContainsFunc(outer, func(out policy.DataAccess) bool {
			return globsInclude(out.Table, in.Table) && globsInclude(out.Fields, in.Fields) && (len(out.Mask) == 0 || len(in.Mask) > 0 && globsInclude(in.Mask, out.Mask)) &&
				(len(out.Where) == 0 || same(in.Where, out.Where)) && same(in.Operations, out.Operations) && same(in.Functions, out.Functions) && in.Text == out.Text
		})
	})
}

func restrictionCovers(now, r *policy.Rule) bool {
	// A rule that is no allow matches more loosely, so an allow cannot stand in for it.
	return (when(now) == "" || when(now) == when(r)) && asStrict(now, r) && Includes(now, r) &&
		(r.Verdict != action.Deny && r.Verdict != action.Ask || len(now.DataAccess) == 0 || same(now.DataAccess, r.DataAccess))
}

// asStrict reports whether a holds what it matches at least as tightly as b does.
func asStrict(a, b *policy.Rule) bool {
	switch {
	case a.Verdict == action.Deny:
		return len(a.DataAccess) == 0 || same(a.DataAccess, b.DataAccess)
	case b.Verdict == action.Deny, b.Verdict == action.Ask && a.Verdict != action.Ask, cmp.Or(a.Risk, action.L1) < b.Risk:
		return false
	case len(b.Approvers) > 0 && (len(a.Approvers) == 0 || slices.ContainsFunc(a.Approvers, func(group string) bool { return !slices.Contains(b.Approvers, group) })):
		return false
	case b.Rewrite != nil && (a.Rewrite == nil || !same(a.Rewrite.Args, b.Rewrite.Args) || b.Rewrite.MaxRows > 0 && (a.Rewrite.MaxRows == 0 || a.Rewrite.MaxRows > b.Rewrite.MaxRows)):
		return false
	}
	return len(looser(b.Limits, a.Limits)) == 0 && (b.RateLimit == nil || rateHolds(b.RateLimit, a.RateLimit)) && (len(b.DataAccess) == 0 || dataWithin(a.DataAccess, b.DataAccess))
}

// Includes reports whether the subject of outer is certain to hold all of the subject of inner.
func Includes(outer, inner *policy.Rule) bool {
	if outer.Kind != inner.Kind {
		return false
	}
	switch outer.Kind {
	case action.Exec:
		a, b := outer.Command, inner.Command
		if len(a.Words) > len(b.Words) || !slices.Contains(a.Program, "*") && !programsInclude(a.Program, b.Program) {
			return false
		}
		return slices.EqualFunc(a.Words, b.Words[:len(a.Words)], globsInclude)
	case action.HTTP:
		a, b := outer.Endpoint, inner.Endpoint
		return a.Covers(b) && (len(outer.Programs) == 0 || len(inner.Programs) > 0 && programsInclude(outer.Programs, inner.Programs))
	}
	return (outer.Effect == "" || outer.Effect == inner.Effect) && globsInclude(outer.Names, inner.Names) && globsInclude(outer.Servers, inner.Servers)
}

// programsInclude takes a glob only for a bare name, since in a path it stops at a slash.
func programsInclude(outer, inner []string) bool {
	return !slices.ContainsFunc(inner, func(program string) bool {
		return !slices.Contains(outer, program) && (strings.Contains(program, "/") || !globsInclude(outer, []string{program}))
	})
}

// globsInclude compares two lists of globs, of which an empty one matches anything.
func globsInclude(outer, inner []string) bool {
	if len(inner) == 0 {
		inner = []string{"*"}
	}
	return len(outer) == 0 || !slices.ContainsFunc(inner, func(name string) bool {
		return !slices.ContainsFunc(outer, func(glob string) bool {
			head, open := strings.CutSuffix(glob, "*")
			return glob == name || !policy.IsGlob(name) && policy.Match(glob, name) || open && !policy.IsGlob(head) && strings.HasPrefix(name, head)
		})
	})
}

// mayOverlap is false only when no action could match both.
func mayOverlap(a, b *policy.Rule) bool {
	if a.Kind != b.Kind {
		return false
	}
	switch a.Kind {
	case action.Exec:
		// A restriction knows a program by all its names, and git's subcommands as programs too.
		return true
	case action.HTTP:
		x, y := a.Endpoint, b.Endpoint
		return x.Wild() && y.Wild() || x.Reaches(y.Host, x.Port) || y.Reaches(x.Host, y.Port)
	}
	return len(a.Names) == 0 || len(b.Names) == 0 || policy.IsGlob(a.Names[0]) && policy.IsGlob(b.Names[0]) ||
		policy.Match(a.Names[0], b.Names[0]) || policy.Match(b.Names[0], a.Names[0])
}

// ceiling finds the tools that wide's role may be granted and narrow's may not, and the roles that it may start.
func (s sides) ceiling(role string) (found []right) {
	narrow, wide := cmp.Or(s.narrow.Policy.Roles[role], &policy.Role{}), cmp.Or(s.wide.Policy.Roles[role], &policy.Role{})
	at := wide.Pos.String()
	if narrow.Tools != nil && wide.Tools == nil {
		found = append(found, right{"roles", s.lifted("a ceiling on tools"), narrow.Pos.String()})
	}
	for _, tool := range wide.Tools {
		if narrow.Tools != nil && (len(narrow.Tools) == 0 || !globsInclude(narrow.Tools, []string{tool})) {
			found = append(found, right{"roles", "the ceiling takes in " + tool, at})
		}
	}
	for _, other := range wide.Delegates {
		if !slices.ContainsFunc(narrow.Delegates, func(t policy.Text) bool { return t.Value == other.Value }) {
			found = append(found, right{"roles", "delegates " + other.Value, at})
		}
	}
	return found
}

// evidence counts any change to a way of earning a pass, since a check cannot be shown to be stricter.
func (s sides) evidence() (found []right) {
	bare := func(e *policy.Evidence) policy.Evidence {
		plain := *e
		plain.Role, plain.About, plain.Owner, plain.Checks = nil, "", "", nil
		return plain
	}
	for _, e := range s.wide.Evidence {
		if !slices.ContainsFunc(s.narrow.Evidence, func(old *policy.Evidence) bool {
			return same(bare(old), bare(e)) && !slices.ContainsFunc(old.Checks, func(c policy.Check) bool {
				return !slices.ContainsFunc(e.Checks, func(kept policy.Check) bool { return kept.Expect.Text == c.Expect.Text })
			})
		}) {
			found = append(found, right{"evidence", e.Name + ", as written here, " + strings.Join(texts("unlocks", e.Unlocks), "; "), e.Pos.String()})
		}
	}
	return found
}
