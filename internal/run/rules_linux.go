package run

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// rules holds the file rules of the agent and of each delegator, with their links followed.
type rules struct {
	lists  [][]action.FileRule
	tables []*paths.Table
}

func newRules(lists [][]action.FileRule) *rules {
	r := &rules{}
	for _, list := range lists {
		r.lists, r.tables = append(r.lists, list), append(r.tables, paths.New(spelledOut(list)))
	}
	return r
}

// spelledOut gives each choice of a preset's {a,b} lists a rule, as the table passes those over far more quickly.
func spelledOut(list []action.FileRule) []action.FileRule {
	all := make([]action.FileRule, 0, 2*len(list))
	for _, r := range list {
		if !strings.HasPrefix(r.Rule, "preset/") || grants(r.Access) {
			all = append(all, r)
			continue
		}
		for _, r.Path = range expandBraces(r.Path) {
			all = append(all, r)
		}
	}
	return all
}

func withLinks(lists [][]action.FileRule) *rules {
	linked := make([][]action.FileRule, max(len(lists), 1))
	for i, list := range lists {
		linked[i] = paths.WithLinks(list)
	}
	return newRules(linked)
}

// with returns the rules with more added for everyone.
func (r *rules) with(more ...action.FileRule) *rules {
	if len(more) == 0 {
		return r
	}
	lists := make([][]action.FileRule, len(r.lists))
	for i, list := range r.lists {
		lists[i] = slices.Concat(list, more)
	}
	return newRules(lists)
}

func (r *rules) all() []action.FileRule { return slices.Concat(r.lists...) }

func (r *rules) has(access action.Access) bool {
	return slices.ContainsFunc(r.all(), func(rule action.FileRule) bool { return rule.Access == access })
}

// lookup returns the rights that all agree on, and the rule behind the least of them.
func (r *rules) lookup(file string) paths.Rights {
	least := r.tables[0].Lookup(file)
	for _, table := range r.tables[1:] {
		next := table.Lookup(file)
		exec, watched := least.Exec && next.Exec, least.Watched || next.Watched
		if breadth(next) < breadth(least) {
			least = next
		}
		least.Exec, least.Watched = exec, watched
	}
	return least
}

func breadth(r paths.Rights) int {
	return slices.Index([]bool{r.Is(action.Denied), !r.Read, guarded(r), !r.Write, !r.Delete, true}, true)
}

// guarded says that the path would be writable if the host did not obey it.
func guarded(r paths.Rights) bool { return r.Is(action.Protected) || r.Is(action.Locked) }

// changeable says whether the agent could have made or replaced one of these links.
func (r *rules) changeable(links []string) bool {
	return slices.ContainsFunc(links, func(link string) bool { return r.lookup(path.Dir(link)).Write })
}

func grantsWriting(access action.Access) bool {
	return access == action.ReadWrite || access == action.NoDelete
}

func grants(access action.Access) bool {
	return grantsWriting(access) || access == action.ReadOnly || access == action.System
}

func rule(access action.Access, file, why string) action.FileRule {
	return action.FileRule{Path: paths.Quote(file), Access: access, Rule: why}
}

// outermost returns the folders that lie in no other.
func outermost(folders []string) []string {
	slices.SortFunc(folders, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	var kept []string
	for _, folder := range folders {
		if !inAny(folder, kept) {
			kept = append(kept, folder)
		}
	}
	return kept
}

func inAny(file string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return paths.Within(file, folder) })
}

// narrows reports whether the newer rules may forbid something that the older ones allowed.
func narrows(older, newer [][]action.FileRule) bool {
	was, now := withLinks(older), withLinks(newer)
	lacks := func(r *rules, wanted action.FileRule) bool {
		return !slices.ContainsFunc(r.all(), func(held action.FileRule) bool { return held.Path == wanted.Path && held.Access == wanted.Access })
	}
	for _, changed := range slices.Concat(was.all(), now.all()) {
		added, removed := lacks(was, changed), lacks(now, changed)
		file, glob := paths.Split(changed.Path)
		if glob != "" {
			if removed && grants(changed.Access) || added && changed.Access != action.ReadWrite {
				return true
			}
			continue
		}
		before, after := was.lookup(file), now.lookup(file)
		if before.Read && (!after.Read || before.Write && !after.Write || before.Delete && !after.Delete || before.Exec && !after.Exec) {
			return true
		}
	}
	return false
}
