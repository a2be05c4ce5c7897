package paths

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lidgate/lidgate/internal/action"
)

// maxWalked bounds the search of one folder for what a glob withholds.
const maxWalked = 20_000

// Withheld returns something that exists below folder and is denied or, if it is to be changed,
// protected. Unless only is "", just what that glob matches below the folder counts. It looks for
// what the rules' globs match only among the first entries, the shallowest first.
func (t *Table) Withheld(folder, only string, changed bool) (string, *action.FileRule) {
	stops := func(access action.Access) bool {
		return access == action.Denied || changed && (access == action.Protected || access == action.Locked)
	}
	withheld := func(path string) *action.FileRule {
		if below, _ := filepath.Rel(folder, path); only != "" && !doublestar.MatchUnvalidated(only, filepath.ToSlash(below)) {
			return nil
		}
		if by := t.Lookup(path).By; by != nil && stops(by.Access) {
			return by
		}
		return nil
	}
	var queue, wide []string
	for i := range t.entries {
		e := &t.entries[i]
		if !stops(e.Access) || !e.pattern.Below(folder, true) {
			continue
		}
		base, glob := Split(e.Path)
		if glob != "" {
			wide = []string{folder}
		} else if _, err := os.Lstat(base); err == nil {
			if rule := withheld(base); rule != nil {
				return base, rule
			}
			queue = append(queue, base) // the glob may match something in it
		}
	}
	queue = append(queue, wide...)
	for seen := 0; len(queue) > 0 && seen < maxWalked; queue = queue[1:] {
		entries, _ := os.ReadDir(queue[0]) // what we cannot list, the command cannot either
		for _, entry := range entries {
			path := filepath.Join(queue[0], entry.Name())
			if rule := withheld(path); rule != nil {
				return path, rule
			}
			if seen++; entry.Type() == fs.ModeDir {
				queue = append(queue, path)
			}
		}
	}
	return "", nil
}
