package policy

import (
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
)

// ruleIndex finds the few rules that could match a name, a host or a program.
type ruleIndex struct{ tools, endpoints, commands bucket }

type bucket struct {
	exact map[string][]*Rule
	// rest holds the rules with a wildcard or a path, which are all tried.
	rest []*Rule
}

func (x *ruleIndex) of(kind action.Kind) *bucket {
	switch kind {
	case action.Tool:
		return &x.tools
	case action.Exec:
		return &x.commands
	}
	return &x.endpoints
}

// keys returns the names that a rule matches, or nil when no list can hold them.
func (r *Rule) keys() []string {
	keys := r.Names
	switch r.Kind {
	case action.Exec:
		if keys = r.Command.Program; slices.ContainsFunc(keys, func(p string) bool { return strings.Contains(p, "/") }) {
			return nil
		}
	case action.HTTP:
		keys = []string{hostKey(r.Endpoint.Host)}
	}
	if slices.ContainsFunc(keys, IsGlob) {
		return nil
	}
	return keys
}

func (x *ruleIndex) add(r *Rule) {
	b, keys := x.of(r.Kind), r.keys()
	if len(keys) == 0 {
		b.rest = append(b.rest, r)
	}
	for i, key := range keys {
		if !slices.Contains(keys[:i], key) {
			put(&b.exact, key, append(b.exact[key], r))
		}
	}
}

// near returns the rules that could cover all of r.
func (x *ruleIndex) near(r *Rule) []*Rule {
	b := x.of(r.Kind)
	if keys := r.keys(); len(keys) > 0 {
		return slices.Concat(b.exact[keys[0]], b.rest)
	}
	return b.rest
}

// Overlapping returns the view's rules that could cover all of r.
func (v *View) Overlapping(r *Rule) []*Rule { return v.index.near(r) }

// candidates returns the rules filed under the part's own names, and those that are always tried.
func (x *ruleIndex) candidates(p *Part) (named, rest []*Rule) {
	b := x.of(p.Kind)
	switch p.Kind {
	case action.Tool:
		named = b.exact[p.Tool]
	case action.Exec:
		names := p.Run.aliases()
		for _, name := range append(names, p.Run.Serves, "git") { // git-push counts as git
			for _, r := range b.exact[name] {
				if !slices.Contains(named, r) {
					named = append(named, r)
				}
			}
		}
	default:
		named = b.exact[hostKey(p.URL.Host)]
	}
	return named, b.rest
}
