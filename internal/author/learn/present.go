package learn

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author/draft"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// keepRestrictions carries over what the present policy withholds, and what the run leaned on, so
// that the learned policy can take its place.
func (l *learner) keepRestrictions() {
	view := l.present
	if view.Policy.Sandbox.Toolchains && l.sandboxed {
		l.Extends = []string{"toolchains"}
	}
	l.Mode = view.Policy.Mode
	lists := map[action.Access]draft.List{action.Denied: draft.Denied, action.Protected: draft.Protected, action.NoExec: draft.NoExec, action.Watched: draft.Watched}
	for i, rule := range view.FileRules(l.place) {
		if list := lists[rule.Access]; list != "" && view.Files[i].Pos.File != "preset/base" {
			l.Add(draft.Entry{List: list, Text: l.shorten(rule.Path), Why: "kept from " + rule.Rule})
		}
	}
	for _, r := range view.Rules {
		if r.Verdict == action.Deny || r.Verdict == action.Ask && l.used[r] {
			l.keepRule(r)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(view.Hosts)) {
		l.Add(draft.Entry{List: draft.Hosts, Text: name, Address: view.Hosts[name]})
	}
	for _, file := range view.CAFiles {
		l.Add(draft.Entry{List: draft.CAFiles, Text: file})
	}
	toolchains, _ := policy.Preset("toolchains") // it is built in
	for _, name := range view.Env {
		if l.Extends == nil || !slices.Contains(toolchains.Scopes[0].Execution.Env, name) {
			l.Add(draft.Entry{List: draft.Env, Text: name})
		}
	}
	if lost := l.notKept(toolchains); len(lost) > 0 {
		l.Note("the present policy also has %s, which this one lacks; `lidgate learn --add` keeps them", strings.Join(lost, ", "))
	}
}

func (l *learner) keepRule(r *policy.Rule) {
	e := draft.Entry{
		List: map[action.Kind]draft.List{action.Tool: draft.Tools, action.HTTP: draft.Endpoints, action.Exec: draft.Commands}[r.Kind],
		Why:  "kept from " + r.At, Verdict: r.Verdict, Effect: r.Effect, Servers: r.Servers, Programs: r.Programs, Approvers: r.Approvers,
	}
	if r.When != nil {
		e.When = r.When.Text
	}
	subjects := r.Names
	switch {
	case r.Short && r.Kind == action.HTTP:
		e.List, e.Verdict, subjects = draft.DeniedEndpoints, "", []string{r.Text}
	case r.Short:
		e.List, e.Verdict, subjects = draft.DeniedCommands, "", []string{r.Text}
	case r.Kind != action.Tool:
		subjects = []string{r.Text}
	case len(subjects) == 0:
		subjects = []string{"*"}
	}
	for _, e.Text = range subjects {
		l.Add(e)
	}
}

// notKept names the sections of the present policy that a learned one does not repeat.
func (l *learner) notKept(plain *policy.Policy) (lost []string) {
	view, p := l.present, l.present.Policy
	for name, has := range map[string]bool{
		"limits":      view.Limits != policy.Limits{} || len(view.CallRates)+len(view.NetworkRates) > 0,
		"a catalogue": len(p.Tools) > len(plain.Tools) || len(p.Endpoints)+len(p.Paths) > 0,
		"roles":       p.Roles != nil,
		"evidence":    len(view.Evidence) > 0,
		"grants with conditions or terms": slices.ContainsFunc(view.Rules, func(r *policy.Rule) bool {
			return r.Grants() && (r.When != nil || r.Rewrite != nil || r.RateLimit != nil || r.Limits != nil || r.Risk != "" || len(r.DataAccess)+len(r.Programs) > 0)
		}),
	} {
		if has {
			lost = append(lost, name)
		}
	}
	for field, value := range reflect.ValueOf(p.Settings).Fields() {
		if key := field.Tag.Get("json"); !value.IsZero() && key != "mode" && key != "otherwise" && (key != "sandbox" || !reflect.DeepEqual(p.Sandbox, plain.Sandbox)) {
			lost = append(lost, key)
		}
	}
	slices.Sort(lost)
	return lost
}

// unused lists the grants of the present policy that no action needed.
func (l *learner) unused() []string {
	unused := []string{}
	for i, rule := range l.present.FileRules(l.place) {
		if !slices.Contains([]action.Access{action.ReadOnly, action.ReadWrite, action.NoDelete}, rule.Access) {
			continue
		}
		base, glob := paths.Split(rule.Path)
		followed := path.Join(paths.Quote(paths.Real(base)), glob)
		what := fmt.Sprintf("%s %s (%s)", rule.Access, l.shorten(rule.Path), l.present.Files[i].Pos)
		if !l.read[rule.Path] && !l.read[followed] {
			unused = append(unused, what)
		} else if rule.Access != action.ReadOnly && !l.written[rule.Path] && !l.written[followed] {
			unused = append(unused, what+": only read")
		}
	}
	called := slices.Collect(maps.Keys(l.called))
	for _, r := range l.present.Rules {
		if r.Grants() && !l.used[r] {
			noun := map[action.Kind]string{action.Tool: "tool", action.HTTP: "endpoint", action.Exec: "command"}[r.Kind]
			unused = append(unused, fmt.Sprintf("%s %s (%s)", noun, r.Text, r.At))
		} else if r.Grants() && len(r.Names) > 1 {
			for _, name := range r.Names {
				if !l.called[name] && !slices.ContainsFunc(called, func(tool string) bool { return policy.Match(name, tool) }) {
					unused = append(unused, fmt.Sprintf("tool %s (%s)", name, r.At))
				}
			}
		}
	}
	return unused
}
