package compare

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// files compares rights at each path that a rule names, since only there can they change. A glob
// has no such path, so one that differs counts unless the rights around it rule that out.
func (s sides) files(place action.Place) (found []right) {
	narrowRules, wideRules := s.narrow.FileRules(place), s.wide.FileRules(place)
	narrow, wide := paths.New(narrowRules), paths.New(wideRules)
	said := map[string]bool{}
	for i, rule := range slices.Concat(wideRules, narrowRules) {
		inWide := i < len(wideRules)
		base, glob := paths.Split(rule.Path)
		var what string
		switch shown := shorten(rule.Path, place); {
		case glob == "" || glob == "**":
			if more := moreRights(narrow.Lookup(base), wide.Lookup(base)); more != "" {
				what = more + " " + shown
			}
		case inWide && has(narrow, narrowRules, rule), !inWide && has(wide, wideRules, rule):
		case inWide && opens(rule.Access) && !surelyGranted(narrow, narrowRules, rule):
			what = string(rule.Access) + " " + shown
		case !inWide && rule.Access != action.ReadWrite && rule.Access != action.System && mayReach(wide, wideRules, rule):
			what = s.lifted(string(rule.Access) + " " + shown)
		}
		if what != "" && !said[what] {
			found, said[what] = append(found, right{"files", what, rule.Rule}), true
		}
	}
	return found
}

func moreRights(narrow, wide paths.Rights) string {
	var more []string
	for _, r := range []struct {
		name   string
		gained bool
	}{
		// The base system is the sandbox's alone, so a grant of it lets a tool on the host read it too.
		{"read", wide.Read && (!narrow.Read || narrow.Is(action.System) && !wide.Is(action.System))},
		{"write", wide.Write && !narrow.Write},
		{"delete", wide.Delete && !narrow.Delete},
		{"run", wide.Exec && !narrow.Exec && narrow.Read},
		{"open unwatched", wide.Read && !wide.Watched && narrow.Watched},
	} {
		if r.gained {
			more = append(more, r.name)
		}
	}
	return strings.Join(more, ", ")
}

func opens(access action.Access) bool {
	return slices.Contains([]action.Access{action.ReadOnly, action.ReadWrite, action.NoDelete, action.System}, access)
}

func has(table *paths.Table, rules []action.FileRule, rule action.FileRule) bool {
	base, _ := paths.Split(rule.Path)
	return slices.ContainsFunc(table.Above(base), func(n int) bool { return rules[n].Path == rule.Path && rules[n].Access == rule.Access })
}

// near reports whether two patterns could cover the same path.
func near(a, b string) bool {
	a, _ = paths.Split(a)
	b, _ = paths.Split(b)
	return paths.Within(a, b) || paths.Within(b, a)
}

// surelyGranted reports whether the table gives all below a glob's folder what the glob's rule gives.
func surelyGranted(table *paths.Table, rules []action.FileRule, rule action.FileRule) bool {
	base, _ := paths.Split(rule.Path)
	rights := table.Lookup(base)
	if rule.Access == action.ReadOnly {
		return rights.Read && !rights.Is(action.System)
	}
	return rule.Access != action.System && rights.Delete && !slices.ContainsFunc(rules, func(r action.FileRule) bool {
		return (r.Access == action.ReadOnly || r.Access == action.NoDelete) && near(r.Path, rule.Path)
	})
}

// mayReach reports whether a grant could take effect where a glob, now gone, held it back.
func mayReach(table *paths.Table, rules []action.FileRule, gone action.FileRule) bool {
	if base, _ := paths.Split(gone.Path); table.Lookup(base).Is(action.Denied) {
		return false
	}
	writes := gone.Access == action.ReadOnly || gone.Access == action.NoDelete || gone.Access == action.Protected
	return slices.ContainsFunc(rules, func(r action.FileRule) bool {
		return opens(r.Access) && near(r.Path, gone.Path) && (!writes || r.Access == action.ReadWrite || r.Access == action.NoDelete)
	})
}

func shorten(pattern string, place action.Place) string {
	for _, from := range [][2]string{{place.Workspace, "."}, {place.Home, "~"}} {
		if rest, ok := strings.CutPrefix(pattern+"/", paths.Quote(from[0])+"/"); ok && from[0] != "" {
			return filepath.ToSlash(filepath.Join(from[1], rest))
		}
	}
	return pattern
}
