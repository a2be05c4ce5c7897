package checkpoint

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/policy/paths"
)

// Change is one path that differs from a checkpoint.
type Change struct {
	Path string `json:"path"`
	// Kind is "added", "deleted", "modified" or "mode".
	Kind string `json:"change"`
	Dir  bool   `json:"folder,omitempty"`

	then, now *entry
}

// Choice narrows the changes.
type Choice struct {
	// Paths holds absolute files and folders. With none, all count.
	Paths []string
	// Git includes a repository's .git even where that is still there.
	Git bool
}

// Changes returns what differs from a checkpoint now, by path. It stores nothing.
func (s *Shelf) Changes(ctx context.Context, c *Checkpoint, choice Choice) ([]Change, error) {
	then, err := s.entries(c)
	if err != nil {
		return nil, err
	}
	now, err := s.newScan(ctx, c).run()
	return compare(c, then, now, choice), err
}

func compare(c *Checkpoint, then, now []entry, choice Choice) []Change {
	var changes []Change
	var unread []string
	for i := range then {
		old, present := &then[i], find(now, then[i].path)
		change := Change{Path: old.path, Kind: "modified", Dir: old.mode.IsDir(), then: old, now: present}
		switch {
		case old.unread:
			unread = append(unread, old.path)
			continue
		case present == nil:
			change.Kind = "deleted"
		case present.unread:
			unread = append(unread, old.path+string(filepath.Separator))
		case old.same(present):
			continue
		case old.sum == present.sum && old.target == present.target && old.mode.Type() == present.mode.Type():
			change.Kind = "mode"
		}
		changes = append(changes, change)
	}
	for i := range now {
		if find(then, now[i].path) == nil {
			changes = append(changes, Change{Path: now[i].path, Kind: "added", Dir: now[i].mode.IsDir(), now: &now[i]})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return slices.DeleteFunc(changes, func(change Change) bool {
		within := func(folder string) bool { return paths.Within(change.Path, folder) }
		// A folder above a chosen path must come back for that path to.
		chosen := func(path string) bool {
			return within(path) || change.Dir && change.Kind != "added" && change.Kind != "mode" && paths.Within(path, change.Path)
		}
		return slices.ContainsFunc(unread, within) || len(choice.Paths) > 0 && !slices.ContainsFunc(choice.Paths, chosen) ||
			!choice.Git && inLiveGit(c, then, now, change.Path) && !slices.ContainsFunc(choice.Paths, func(p string) bool { return gitFolder(p) != "" })
	})
}

// gitFolder returns the .git that path is or lies in, or "".
func gitFolder(path string) string {
	const git = string(filepath.Separator) + ".git" + string(filepath.Separator)
	if at := strings.Index(path+git[:1], git); at >= 0 {
		return path[:at+len(git)-1]
	}
	return ""
}

// inLiveGit reports whether path belongs to a repository that is still whole, whose commits are
// the user's to keep. One that the run cloned into a subfolder goes with that folder.
func inLiveGit(c *Checkpoint, then, now []entry, path string) bool {
	git := gitFolder(path)
	return git != "" && find(now, filepath.Join(git, "HEAD")) != nil && find(now, filepath.Join(git, "objects")) != nil &&
		(find(then, git) != nil || slices.Contains(c.Roots, filepath.Dir(git)) || slices.Contains(c.Roots, git))
}

// maxShown bounds a file whose lines are compared.
const maxShown = 4 << 20

// Texts returns what a file or link held and what it holds, with ok false if either is too large.
func (s *Shelf) Texts(change Change) (then, now []byte, ok bool) {
	text := func(e *entry, open func() (*os.File, error)) ([]byte, bool) {
		switch {
		case e == nil || e.mode.IsDir():
			return nil, true
		case e.mode&fs.ModeSymlink != 0:
			return []byte("(a link to " + e.target + ")\n"), true
		}
		f, err := open()
		if err != nil {
			return nil, false
		}
		defer f.Close()
		var b bytes.Buffer
		digest, err := hash(io.LimitReader(f, maxShown), &b)
		return b.Bytes(), err == nil && digest == e.sum // and so never what a new link leads to
	}
	then, hadText := text(change.then, func() (*os.File, error) { return os.Open(s.content(change.then)) })
	now, hasText := text(change.now, func() (*os.File, error) { return os.OpenFile(change.Path, os.O_RDONLY|noWait, 0) })
	return then, now, hadText && hasText
}
