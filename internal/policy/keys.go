package policy

import (
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
)

// ruleIndex finds the few rules that could match a part.
type ruleIndex struct {
	rules                      []*Rule
	tools, endpoints, commands index
}

func (x *ruleIndex) of(kind action.Kind) *index {
	switch kind {
	case action.Tool:
		return &x.tools
	case action.Exec:
		return &x.commands
	}
	return &x.endpoints
}

func (x *ruleIndex) add(r *Rule) {
	x.of(r.Kind).add(len(x.rules), r.keys())
	x.rules = append(x.rules, r)
}

func (x *ruleIndex) each(found []int) iter.Seq[*Rule] {
	return func(yield func(*Rule) bool) {
		for _, n := range found {
			if !yield(x.rules[n]) {
				return
			}
		}
	}
}

// candidates returns the rules that could match a part, in the order that they were added.
func (x *ruleIndex) candidates(p *Part) iter.Seq[*Rule] { return x.each(x.find(p)) }

func (x *ruleIndex) find(p *Part) []int {
	switch p.Kind {
	case action.Tool:
		return x.tools.find(keys{names: []string{p.Tool}})
	case action.Exec:
		return x.commands.find(p.Run.keys())
	}
	return x.endpoints.find(urlKeys(p.URL.Host, p.URL.Path))
}

// near returns the rules that could cover all of r: they must match its very text.
func (x *ruleIndex) near(r *Rule) iter.Seq[*Rule] {
	k := keys{names: r.keys().names[:1]}
	switch r.Kind {
	case action.Exec:
		program := r.Command.Program[0]
		k = (&Invocation{Argv: append([]string{program}, slices.Concat(r.Command.Words...)...), Names: []string{program}}).keys()
	case action.HTTP:
		k = urlKeys(r.Endpoint.Host, r.Endpoint.Path)
	}
	return x.each(x.of(r.Kind).find(k))
}

// Overlapping returns the view's rules that could cover all of r.
func (v *View) Overlapping(r *Rule) []*Rule { return slices.Collect(v.index.near(r)) }

func (r *Rule) keys() keys {
	switch {
	case r.Kind == action.Exec:
		return r.Command.keys()
	case r.Kind == action.HTTP:
		return r.Endpoint.keys()
	case len(r.Names) == 0:
		return keys{names: []string{"*"}}
	}
	return keys{names: r.Names}
}

func (c *Command) keys() (k keys) {
	for _, program := range c.Program {
		k.names = append(k.names, path.Base(program))
	}
	for _, choices := range c.Words {
		if word := choices[0]; len(choices) == 1 && !IsGlob(word) && word[0] != '-' {
			k.words = append(k.words, word)
		}
	}
	return k
}

func (c *Invocation) keys() keys {
	k := keys{names: c.aliases(), words: c.Argv[1:], anyWords: slices.ContainsFunc(c.Doubts, func(d Doubt) bool { return d != Known })}
	if c.Serves != "" {
		k.names, k.anyWords = append(k.names, c.Serves, path.Base(c.Serves)), true
	}
	if strings.HasPrefix(path.Base(c.Argv[0]), "git-") { // git-push counts as git push
		k.names, k.anyWords = append(k.names, "git"), true
	}
	return k
}

func (e *Endpoint) keys() keys {
	return keys{names: []string{hostKey(e.Host)}, words: slices.DeleteFunc(segments(e.loose), IsGlob)}
}

// hostKeys looks for all entries of a host.
func hostKeys(host string) keys {
	if key := hostKey(host); key != host {
		return keys{names: []string{host, key}, anyWords: true}
	}
	return keys{names: []string{host}, anyWords: true}
}

func urlKeys(host, urlPath string) keys {
	return keys{names: hostKeys(host).names, words: segments(action.LoosePath(urlPath))}
}

func segments(urlPath string) []string {
	return strings.FieldsFunc(urlPath, func(r rune) bool { return r == '/' })
}
