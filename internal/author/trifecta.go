package author

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// leg is the ways in which a role can do one of the three things.
type leg struct {
	names []string
	has   map[string]bool
	first policy.Pos
}

func (g *leg) add(name string, pos policy.Pos) {
	if len(g.names) == 0 {
		g.first, g.has = pos, map[string]bool{}
	}
	if !g.has[name] {
		g.names, g.has[name] = append(g.names, name), true
	}
}

func (g *leg) String() string {
	if len(g.names) > 4 {
		return fmt.Sprintf("%s and %d more", strings.Join(g.names[:4], ", "), len(g.names)-4)
	}
	return strings.Join(g.names, ", ")
}

type legs struct{ private, untrusted, sends leg }

func (t *legs) read(labels []string, name string, pos policy.Pos) {
	if slices.Contains(labels, action.Private) {
		t.private.add(name, pos)
	}
	if slices.Contains(labels, action.Untrusted) {
		t.untrusted.add(name, pos)
	}
}

// trifecta finds a role that can read private data, read untrusted content, and send outward with
// no approval or condition in the way. Such a role can be talked into leaking.
func (l *linter) trifecta(view *policy.View, role string) {
	if !l.HasLabels(action.Private) || !l.HasLabels(action.Untrusted) {
		return
	}
	var t legs
	for _, r := range view.Rules {
		if r.Grants() {
			l.toolLegs(view, r, &t)
			l.endpointLegs(view, r, &t)
		}
	}
	table := paths.New(view.FileRules(action.Place{}))
	for _, labelled := range l.Paths {
		if base, _ := paths.Split(labelled.Pattern(l.Place(action.Place{}))); table.Lookup(base).Read {
			t.read(labelled.Labels, base, labelled.Pos)
		}
	}
	if len(t.private.names) == 0 || len(t.untrusted.names) == 0 || len(t.sends.names) == 0 {
		return
	}
	hint := fmt.Sprintf("the smallest change: make %s action: ask, or give it a condition on its targets", &t.sends)
	if fewest := slices.MinFunc([]*leg{&t.sends, &t.untrusted, &t.private}, func(a, b *leg) int { return len(a.names) - len(b.names) }); fewest != &t.sends {
		hint = fmt.Sprintf("the smallest change: take %s from this role", fewest)
	}
	who := "an agent with no role"
	if role != "" {
		who = fmt.Sprintf("the role %q", role)
	}
	l.report(t.sends.first, "trifecta", hint, "the lethal trifecta: %s can read private data (%s), read untrusted content (%s) and send outward (%s)",
		who, &t.private, &t.untrusted, &t.sends)
}

func (l *linter) sendsFreely(view *policy.View, r *policy.Rule, name string, risk action.Risk) bool {
	return r.Verdict != action.Ask && r.When == nil && max(r.Risk, risk) < action.L3 && l.unguarded(view, r, name)
}

func (l *linter) toolLegs(view *policy.View, r *policy.Rule, t *legs) {
	for _, name := range l.granted(r) {
		if len(r.Servers) == 0 && !view.Offers("", name) {
			continue
		}
		d := l.Tool(name)
		if t.read(d.Labels, name, r.Pos); d.Effect == action.Sends && l.sendsFreely(view, r, name, d.Risk) {
			t.sends.add(name, r.Pos)
		}
	}
}

func (l *linter) endpointLegs(view *policy.View, r *policy.Rule, t *legs) {
	e := r.Endpoint
	if e == nil {
		return
	}
	// A read of a host that anyone can own carries data out in its URL.
	sends := e.Wild() || len(e.Methods) == 0 || slices.ContainsFunc(e.Methods, func(m string) bool { return m != "GET" && m != "HEAD" && m != "OPTIONS" })
	var risk action.Risk
	for _, d := range l.EndpointsMeeting(e) {
		if t.read(d.Labels, r.Text, r.Pos); d.Endpoint.Covers(e) {
			sends, risk = sends && !d.Model && d.Effect != action.Reads || d.Effect == action.Sends, max(risk, d.Risk)
		}
	}
	if sends && l.Provider(e.Host, e.Port) == nil && l.sendsFreely(view, r, r.Text, risk) {
		t.sends.add(r.Text, r.Pos)
	}
}
