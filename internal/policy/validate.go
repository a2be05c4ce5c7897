package policy

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// validate finds the faults that show only once every file is in.
func (l *loader) validate() error {
	checks := []func() *Error{l.checkRoles, l.checkRules, l.checkCoveredRules, l.checkCoveredFiles, l.checkEffects, l.checkEvidence, l.checkSchemas}
	for _, check := range checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) checkRoles() *Error {
	for _, mention := range l.roles {
		if l.Roles != nil && l.Roles[mention.Value] == nil {
			return mention.Pos.errorf("unknown role %q", mention.Value).hint("%s", Suggest(mention.Value, slices.Collect(maps.Keys(l.Roles))))
		}
	}
	return nil
}

func (l *loader) checkRules() *Error {
	for _, r := range l.Rules {
		switch {
		case r.Verdict == action.Rewrite && r.Rewrite == nil && r.DataAccess == nil:
			return r.Pos.errorf("a rewrite rule says nothing to rewrite").hint("add rewrite: {args: …} or {max_rows: …}, or use action: allow")
		case r.Rewrite != nil && (r.Kind != action.Tool || r.Verdict == action.Deny):
			return r.Pos.errorf("rewrite is for a tool rule that lets the call run").hint("remove it")
		case r.When.Uses("facts") || r.When.Uses("submitted"):
			return r.When.Pos.errorf("facts and submitted are known only in evidence").hint("move this condition to an evidence rule's checks")
		}
	}
	return nil
}

// checkCoveredRules refuses a grant that could never take effect. A file may still deny what a
// file that it extends grants.
func (l *loader) checkCoveredRules() *Error {
	var denies ruleIndex
	for _, r := range l.Rules {
		if r.Verdict == action.Deny {
			denies.add(r)
		}
	}
	for _, grant := range l.Rules {
		if !grant.Grants() || grant.Preset {
			continue
		}
		for deny := range denies.near(grant) {
			if deny.order <= grant.order && deny.When == nil && deny.Covers(grant) {
				return covered(grant.Pos, grant.Text, deny.Pos)
			}
		}
	}
	return nil
}

// checkEffects refuses a file that takes a tool out from under a deny or an ask of a file that it
// extends, by giving the tool another effect.
func (l *loader) checkEffects() *Error {
	guards := slices.DeleteFunc(slices.Clone(l.Rules), func(r *Rule) bool { return r.Effect == "" || severity(r.Verdict) == 1 })
	for _, guard := range guards {
		for _, earlier := range l.Tools {
			if earlier.Effect != guard.Effect || earlier.Preset {
				continue
			}
			for _, later := range l.Tools {
				if later.order > max(earlier.order, guard.order) && later.Effect != "" && later.Effect != earlier.Effect &&
					(Match(earlier.Name, later.Name) || IsGlob(earlier.Name) && Match(later.Name, earlier.Name)) {
					return later.Pos.errorf("this effect for %q would undo the %s at %s", later.Name, guard.Verdict, guard.Pos).
						hint("%s gives it the effect %s; change it there", earlier.Pos, earlier.Effect)
				}
			}
		}
	}
	return nil
}

func covered(grant Pos, text string, deny Pos) *Error {
	return grant.errorf("this grant of %q has no effect: the deny at %s covers all of it", text, deny).
		hint("a deny always wins, so narrow the deny or remove the grant")
}

func (l *loader) checkCoveredFiles() *Error {
	place := l.Place(action.Place{}) // as if the workspace were the policy's folder
	denies := slices.DeleteFunc(slices.Clone(l.Files), func(f FileEntry) bool { return f.Access != action.Denied })
	table := sync.OnceValue(func() *paths.Table { return paths.New(fileRules(denies, place)) })
	for _, grant := range l.Files {
		if !isGrant(grant.Access) || grant.Preset {
			continue
		}
		pattern := resolve(grant.Path, place)
		base, _ := paths.Split(pattern)
		for _, n := range table().Above(base) {
			deny := denies[n]
			if denied := resolve(deny.Path, place); deny.order <= grant.order && globsCover(deny.Roles, grant.Roles) && (denied == pattern || paths.Compile(denied).Covers(base)) {
				return covered(grant.Pos, base, deny.Pos)
			}
		}
	}
	return nil
}

func isGrant(access action.Access) bool {
	return access == action.ReadOnly || access == action.ReadWrite || access == action.NoDelete
}

func (l *loader) checkEvidence() *Error {
	names := map[string]bool{}
	for _, e := range l.Evidence {
		switch {
		case names[e.Name]:
			return e.Pos.errorf("two evidence rules are named %q", e.Name).hint("rename one")
		case len(e.rules) == 0:
			return e.Pos.errorf("the evidence %q unlocks nothing", e.Name).hint("give unlocks a tool, an endpoint or a command")
		case len(e.Checks) == 0 && e.Review != nil:
			return e.Pos.errorf("the evidence %q has a review and no checks", e.Name).hint("a model can only say no, so add a check that code can make")
		case len(e.Checks) == 0:
			return e.Pos.errorf("the evidence %q has no checks", e.Name).hint("add a check that ties the facts to the action")
		case (e.Consume != nil) == e.Reusable:
			return e.Pos.errorf("the evidence %q needs exactly one of consume and reusable: true", e.Name).hint("consume: {kind: task, id: facts.task.id} makes it single-use")
		case e.Review != nil && (l.Reviewer.URL == "" || l.Reviewer.Model == ""):
			return e.Pos.errorf("the evidence %q has a review, but there is no reviewer", e.Name).hint("add reviewer: {url: …, model: …}")
		}
		names[e.Name] = true
		if err := l.checkFacts(e); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) checkFacts(e *Evidence) *Error {
	facts := slices.Sorted(maps.Keys(e.Facts))
	for _, name := range facts {
		source := e.Facts[name].Source
		if _, ok := l.Sources[source.Value]; !ok {
			return source.Pos.errorf("unknown source %q", source.Value).hint("%s", Suggest(source.Value, slices.Collect(maps.Keys(l.Sources))))
		}
	}
	var fromFacts []*Expr
	if e.Consume != nil {
		fromFacts = append(fromFacts, e.Consume.ID)
	}
	if e.Review != nil {
		fromFacts = append(fromFacts, e.Review.About...)
	}
	for _, x := range fromFacts {
		if !x.Uses("facts") || x.Uses("submitted") || x.Uses("args") || x.Uses("targets") || x.Uses("request") || x.Uses("touches") {
			return x.Pos.errorf("%s must come from the facts alone", x.key).hint("the agent's own spelling counts for nothing, so write something like facts.task.id")
		}
	}
	for _, check := range e.Checks {
		fromFacts = append(fromFacts, check.Expect)
	}
	for _, x := range fromFacts {
		for _, name := range x.Fields("facts") {
			if !slices.Contains(facts, name) {
				return x.Pos.errorf("unknown fact %q", name).hint("%s", Suggest(name, facts))
			}
		}
	}
	return nil
}

func (l *loader) checkSchemas() *Error {
	for _, t := range l.Tools {
		if t.SQL != nil && t.SQL.Schema != "" && !filepath.IsAbs(t.SQL.Schema) && l.Sources[t.SQL.Schema].SQL == "" {
			return t.Pos.errorf("the schema %q is neither a file nor an SQL source", t.SQL.Schema).hint("a file's name has a dot or a slash in it")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.Sources)) {
		if err := l.checkSourceIsSafe(name); err != nil {
			return err
		}
	}
	return nil
}

// checkSourceIsSafe refuses a source that an agent could write its own facts into.
func (l *loader) checkSourceIsSafe(name string) *Error {
	source := l.Sources[name]
	if !slices.ContainsFunc(l.Evidence, func(e *Evidence) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(e.Facts)), func(f Fact) bool { return f.Source.Value == name })
	}) {
		return nil
	}
	files := l.NamedFiles(source.Command)
	if file, ok := strings.CutPrefix(ExpandSet(source.SQL), "sqlite:"); ok {
		file, _, _ = strings.Cut(file, "?")
		files = append(files, file, file+"-wal")
	}
	for _, role := range l.RoleNames() {
		view, err := l.View(role)
		if err != nil {
			continue
		}
		table := paths.New(paths.WithLinks(view.FileRules(action.Place{})))
		for _, file := range files {
			if rights := table.Lookup(paths.Real(file)); rights.Write {
				return source.Pos.errorf("the sandbox can write to %s, which the source %q relies on", file, name).
					hint("%s grants that: move the source, or make its folder read_only or denied", rights.By.Rule)
			}
		}
		if r := view.writesTo(ExpandSet(source.HTTP)); r != nil {
			return source.Pos.errorf("the sandbox can send writes to the source %q", name).hint("%s allows that: limit it to GET, or to another path", r.At)
		}
	}
	return nil
}

// writesTo returns a rule that lets the agent send a write to the URL, unasked, or nil.
func (v *View) writesTo(base string) *Rule {
	base, _, _ = strings.Cut(base, "{")
	u, err := action.ParseURL(strings.TrimSuffix(base, "/") + "/x")
	if base == "" || err != nil {
		return nil
	}
	for _, method := range []string{"POST", "PUT", "PATCH"} {
		var ruling Ruling
		part := &Part{Kind: action.HTTP, Method: method, URL: u}
		v.Judge(part, &Vars{Who: &action.Identity{}, Touches: &action.Touches{}, Part: part}, &ruling)
		if ruling.Verdict == action.Allow {
			return ruling.Rule
		}
	}
	return nil
}
