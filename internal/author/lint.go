package author

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author/compare"
	"github.com/lidgate/lidgate/internal/inspect/shell"
	"github.com/lidgate/lidgate/internal/policy"
)

// Finding is one thing that lint objects to.
type Finding struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
	// Check names the sort of fault, such as "shadowed" or "trifecta".
	Check   string `json:"check"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
}

// LintOptions say how to lint.
type LintOptions struct {
	// Strict adds the checks for a policy in production.
	Strict bool
	// Listed maps tools to their arguments, beside those that the catalogue lists.
	Listed map[string][]string
}

type linter struct {
	*policy.Policy
	LintOptions
	found     map[Finding]bool
	described []string // the catalogue's tools, sorted
}

func (l *linter) report(pos policy.Pos, check, hint, format string, args ...any) {
	l.found[Finding{pos.File, pos.Line, pos.Column, check, fmt.Sprintf(format, args...), hint}] = true
}

// Lint returns what is wrong with a policy that loads, in the order of its files.
func Lint(p *policy.Policy, options LintOptions) []Finding {
	l := &linter{Policy: p, LintOptions: options, found: map[Finding]bool{}}
	for _, t := range p.Tools {
		l.described = append(l.described, t.Name)
	}
	slices.Sort(l.described)
	for _, role := range p.RoleNames() {
		view, err := p.View(role)
		if err != nil {
			continue
		}
		for _, r := range view.Rules {
			// A rule for everyone is looked at once, under no role.
			if !r.Preset && r.Grants() && (role == "") == (len(r.Roles) == 0) {
				l.overlaps(view, r)
			}
		}
		l.interpreters(view)
		if role != "" || p.Roles == nil {
			l.trifecta(view, role)
		}
	}
	for _, r := range p.Rules {
		if !r.Preset {
			l.arguments(r)
			l.strictly(r)
		}
	}
	l.catalogue()
	l.strictFiles()
	return slices.SortedFunc(maps.Keys(l.found), func(a, b Finding) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column, strings.Compare(a.Message, b.Message))
	})
}

// plain reports whether a grant says nothing but its verdict, so that a wider one makes it idle.
func plain(r *policy.Rule) bool {
	return r.Rewrite == nil && r.DataAccess == nil && r.RateLimit == nil && r.Limits == nil && r.Risk == "" && r.Approvers == nil
}

func (l *linter) overlaps(view *policy.View, r *policy.Rule) {
	for _, other := range view.Overlapping(r) {
		// Covers reads a command as a deny does; an allow needs its words first.
		if other == r || !other.Covers(r) || r.Kind == action.Exec && other.Verdict == action.Allow && !compare.Includes(other, r) {
			continue
		}
		// Under a mode, naming a command beside "*" is what lets it run unasked.
		namesCommand := r.Kind == action.Exec && other.Broad() && !r.Broad() && r.When == nil
		switch mutual := r.Covers(other) && (r.Kind != action.Exec || r.Verdict != action.Allow || compare.Includes(r, other)); {
		case !other.Grants():
			l.report(r.Pos, "contradictory", "a deny always wins; remove one of the two", "this grant of %q never holds: %s denies the same", r.Text, other.At)
		case other.Verdict == action.Ask && r.Verdict == action.Allow && plain(r):
			l.report(r.Pos, "shadowed", "ask beats allow; narrow the ask with a condition", "this allow of %q is shadowed: %s asks about all of it", r.Text, other.At)
		case other.Verdict != r.Verdict || namesCommand || mutual && (other.Pos.File != r.Pos.File || other.Pos.Line > r.Pos.Line || other.Pos.Line == r.Pos.Line && other.Pos.Column > r.Pos.Column):
		case plain(r):
			l.report(r.Pos, "shadowed", "grants add up, so narrow the wider rule or remove this one", "this %s of %q is shadowed: %s already covers all of it", r.Verdict, r.Text, other.At)
		case slices.ContainsFunc(r.DataAccess, func(d policy.DataAccess) bool { return d.Fields != nil }) && plain(other) && other.Verdict == action.Allow:
			l.report(r.Pos, "shadowed", "grants add up, so narrow the wider rule", "the fields of this rule limit nothing: %s allows %q with no data_access", other.At, r.Text)
		}
	}
	for _, name := range r.Names {
		if role := view.AboveCeiling(name); role != nil && !policy.IsGlob(name) {
			l.report(r.Pos, "contradictory", "add it to that role's tools, or remove the grant", "the role %q can never use %q: it is not among its tools at %s", role.Name, name, role.Pos)
		}
	}
}

// interpreters finds an allowed program that can do whatever a denied command does.
func (l *linter) interpreters(view *policy.View) {
	deny := view.CommandGuard
	if deny == nil || deny.Grants() || deny.Preset {
		return
	}
	for _, r := range view.Rules {
		if r.Kind != action.Exec || r.Verdict != action.Allow || len(r.Command.Words) > 0 {
			continue
		}
		if r.Broad() || slices.ContainsFunc(r.Command.Program, shell.IsInterpreter) {
			pos := r.Pos
			if r.Preset {
				pos = deny.Pos
			}
			l.report(pos, "interpreter", "command rules are guard rails: also deny the file or endpoint that the command would reach",
				"allowing %q allows an interpreter, which defeats the deny of %q at %s", r.Text, deny.Text, deny.At)
		}
	}
}

// knownArguments returns a tool's arguments, or nil if nothing lists them.
func (l *linter) knownArguments(tool string) []string {
	if given, ok := l.Listed[tool]; ok {
		return append([]string{}, given...)
	}
	return l.Tool(tool).Args
}

func (l *linter) requireArguments(pos policy.Pos, tool string, names []string) {
	known := l.knownArguments(tool)
	for _, name := range names {
		if name, _, _ = strings.Cut(name, "."); known != nil && name != "" && !slices.Contains(known, name) {
			l.report(pos, "argument", policy.Suggest(name, known), "the tool %q has no argument %q", tool, name)
		}
	}
}

// arguments finds a condition or a rewrite that names an argument which its tool lacks.
func (l *linter) arguments(r *policy.Rule) {
	for _, tool := range r.Names {
		if r.When != nil {
			l.requireArguments(r.When.Pos, tool, r.When.Fields("args"))
			if r.When.Uses("targets") && !policy.IsGlob(tool) && len(l.Tool(tool).Targets) == 0 {
				l.report(r.When.Pos, "argument", "name its target arguments under tools, as targets: [to, cc]", "%q has no targets, so this condition sees an empty list", tool)
			}
		}
		if r.Rewrite != nil {
			if r.Rewrite.MaxRows > 0 && !policy.IsGlob(tool) && l.Tool(tool).SQL == nil {
				l.report(r.Pos, "argument", "describe its sql argument under tools, or clamp a count with rewrite.args", "%q takes no SQL, so max_rows limits nothing", tool)
			}
			for _, e := range r.Rewrite.Args {
				l.requireArguments(e.Pos, tool, e.Fields("args"))
			}
		}
		if _, listed := l.Listed[tool]; l.Listed != nil && !listed && !policy.IsGlob(tool) && !strings.Contains(tool, "/") {
			l.report(r.Pos, "tool", policy.Suggest(tool, slices.Collect(maps.Keys(l.Listed))), "no tool is named %q", tool)
		}
	}
}

func (l *linter) catalogue() {
	for _, t := range l.Tools {
		named := slices.Concat(t.Targets, t.Path, t.Reads, t.Deletes, t.URL, []string{t.Shell, t.Dir, cmp.Or(t.SQL, &policy.SQL{}).Arg})
		l.requireArguments(t.Pos, t.Name, named)
	}
	for _, e := range l.Evidence {
		for _, subject := range e.Subjects() {
			for _, x := range e.Expressions() {
				if subject.Kind == action.Tool && x != nil {
					l.requireArguments(x.Pos, subject.Text, x.Fields("args"))
				}
			}
		}
	}
}

func (l *linter) strictly(r *policy.Rule) {
	if !l.Strict {
		return
	}
	for key, value := range map[string]string{"reason": r.Reason, "owner": r.Owner} {
		if value == "" && !r.Short {
			l.report(r.Pos, "unexplained", "give it one, or give one to its block", "this rule has no %s", key)
		}
	}
	if r.Verdict == action.Deny || r.Verdict == action.Ask {
		return
	}
	if r.Broad() || slices.ContainsFunc(r.Names, policy.IsGlob) || r.Endpoint != nil && r.Endpoint.Wild() ||
		r.Command != nil && slices.ContainsFunc(r.Command.Program, policy.IsGlob) {
		l.report(r.Pos, "wildcard", "name each one that is needed", "%q is a wildcard grant", r.Text)
	}
	if what := l.deletes(r); what != "" && l.unasked(r, what) {
		l.report(r.Pos, "unasked", "use action: ask, or give it risk: L3", "%q deletes, and runs unasked", what)
	}
}

// deletes returns something that the rule allows and that deletes, or "".
func (l *linter) deletes(r *policy.Rule) string {
	destructive := func(d policy.DataAccess) bool {
		return slices.ContainsFunc(d.Operations, policy.Removes)
	}
	if r.Effect == action.Deletes || r.Endpoint != nil && slices.Contains(r.Endpoint.Methods, "DELETE") || slices.ContainsFunc(r.DataAccess, destructive) {
		return r.Text
	}
	for _, tool := range l.granted(r) {
		if d := l.Tool(tool); d.Effect == action.Deletes && d.Risk < action.L3 {
			return tool
		}
	}
	return ""
}

// granted returns the tools of the catalogue that a rule matches.
func (l *linter) granted(r *policy.Rule) []string {
	if r.Kind != action.Tool {
		return nil
	}
	names := slices.Clone(r.Names)
	if len(names) == 0 {
		names = slices.Clone(l.described)
	}
	for _, glob := range r.Names {
		wildcard := strings.IndexAny(glob, `*?[\`)
		if wildcard < 0 {
			continue
		}
		head := glob[:wildcard]
		for i, _ := slices.BinarySearch(l.described, head); i < len(l.described) && strings.HasPrefix(l.described[i], head); i++ {
			if policy.Match(glob, l.described[i]) {
				names = append(names, l.described[i])
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return r.Effect != "" && r.Effect != cmp.Or(l.Tool(name).Effect, action.Writes)
	})
}

// unasked reports whether, for some role of a grant, no stricter rule stops what it names.
func (l *linter) unasked(r *policy.Rule, what string) bool {
	roles := r.Roles
	if len(roles) == 0 {
		roles = []string{""}
	}
	return r.Risk < action.L3 && slices.ContainsFunc(roles, func(role string) bool {
		view, err := l.View(role)
		return err == nil && l.unguarded(view, r, what)
	})
}

// unguarded reports whether no ask or deny of the view covers what a grant names.
func (l *linter) unguarded(view *policy.View, r *policy.Rule, what string) bool {
	narrowed := *r
	if narrowed.When = nil; r.Kind == action.Tool && len(r.Names)+len(l.granted(r)) > 0 && what != r.Text {
		narrowed.Names, narrowed.Effect = []string{what}, l.Tool(what).Effect
	}
	narrowed.Roles = nil
	return !slices.ContainsFunc(view.Overlapping(&narrowed), func(other *policy.Rule) bool {
		stricter := *other
		stricter.Roles = nil // both are in this view
		return (other.Verdict == action.Ask || other.Verdict == action.Deny || other.Risk >= action.L3) && stricter.Covers(&narrowed)
	})
}

func (l *linter) strictFiles() {
	for _, f := range l.Files {
		if l.Strict && !f.Preset && (f.Access == action.ReadWrite || f.Access == action.ReadOnly) && slices.Contains([]string{"/", "/**", "~", "~/**"}, f.Path) {
			l.report(f.Pos, "wildcard", "name the folders that are needed", "%q is a wildcard grant", f.Path)
		}
	}
}
