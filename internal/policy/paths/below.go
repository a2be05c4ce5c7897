package paths

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lidgate/lidgate/internal/action"
)

// maxWalked bounds the search of one folder for what a glob withholds.
const maxWalked = 20_000

// Withheld returns something that exists below folder and is denied or, if it is to be changed,
// protected. It looks for what globs match only among the first entries, the shallowest first.
func (t *Table) Withheld(folder string, changed bool) (string, *action.FileRule) {
	stops := func(access action.Access) bool {
		return access == action.Denied || changed && (access == action.Protected || access == action.Locked)
	}
	withheld := func(path string) *action.FileRule {
		if by := t.Lookup(path).By; by != nil && stops(by.Access) {
			return by
		}
		return nil
	}
	var queue []string
	for _, e := range t.entries {
		base, glob := Split(e.Path)
		switch {
		case !stops(e.Access):
		case glob != "" && (Within(base, folder) || Within(folder, base)):
			queue = []string{folder}
		case Within(base, folder) && withheld(base) != nil:
			if _, err := os.Lstat(base); err == nil {
				return base, withheld(base)
			}
		}
	}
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
