package paths

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lidgate/lidgate/internal/action"
)

// ErrTooMany says that a search stopped before its end.
var ErrTooMany = errors.New("too many entries to search")

// Withheld returns something that exists below folder and is denied or, if it is to be changed,
// protected. Unless only is "", just what that glob matches below the folder counts. Each entry that
// it has to look at, the shallowest first, is taken from left.
func (t *Table) Withheld(folder, only string, changed bool, left *int) (string, *action.FileRule, error) {
	stops := func(access action.Access) bool {
		return access == action.Denied || changed && (access == action.Protected || access == action.Locked)
	}
	var stopping []Pattern
	withheld := func(path string) *action.FileRule {
		if !slices.ContainsFunc(stopping, func(p Pattern) bool { return p.Covers(path) }) {
			return nil // as for most, and sooner than Lookup
		}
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
		stopping = append(stopping, e.pattern)
		base, glob := Split(e.Path)
		if glob != "" {
			wide = []string{folder}
		} else if _, err := os.Lstat(base); err == nil {
			if rule := withheld(base); rule != nil {
				return base, rule, nil
			}
			queue = append(queue, base) // the glob may match something in it
		}
	}
	queue = append(queue, wide...)
	for ; len(queue) > 0; queue = queue[1:] {
		entries, _ := os.ReadDir(queue[0]) // what we cannot list, the command cannot either
		for _, entry := range entries {
			path := filepath.Join(queue[0], entry.Name())
			if rule := withheld(path); rule != nil {
				return path, rule, nil
			}
			if *left--; *left < 0 {
				return "", nil, ErrTooMany
			}
			if entry.Type() == fs.ModeDir {
				queue = append(queue, path)
			}
		}
	}
	return "", nil, nil
}
