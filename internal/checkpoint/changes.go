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

// Difference is what differs from a checkpoint.
type Difference struct {
	// Changes are sorted by path.
	Changes []Change
	// GitLeft says that a repository's history has changed too, and is not among the changes.
	GitLeft bool
}

// Compare returns what differs from a checkpoint now. It stores nothing.
func (s *Shelf) Compare(ctx context.Context, c *Checkpoint, choice Choice) (Difference, error) {
	then, err := s.entries(c)
	if err != nil {
		return Difference{}, err
	}
	now, err := s.newScan(ctx, c).run(func(f *os.File, e *entry) (err error) {
		// A large file's size may tell already that it differs.
		if old := find(then, e.path); e.size <= maxShown || old != nil && old.size == e.size {
			e.sum, err = hash(io.LimitReader(f, e.size), io.Discard)
		}
		return err
	})
	return compare(c, then, now, choice), err
}

func compare(c *Checkpoint, then, now []entry, choice Choice) (d Difference) {
	withGit := choice.Git || slices.ContainsFunc(choice.Paths, func(path string) bool { return gitFolder(path) != "" })
	d.Changes = slices.DeleteFunc(differing(then, now), func(change Change) bool {
		// A folder above a chosen path must come back for that path to.
		chosen := func(path string) bool {
			return paths.Within(change.Path, path) || change.Dir && change.Kind != "added" && change.Kind != "mode" && paths.Within(path, change.Path)
		}
		if len(choice.Paths) > 0 && !slices.ContainsFunc(choice.Paths, chosen) {
			return true
		}
		left := !withGit && inLiveGit(c, then, now, change.Path)
		d.GitLeft = d.GitLeft || left && isHistory(change)
		return left
	})
	return d
}

// isHistory tells a change of commits or branches from what a mere `git status` or `git add` does.
func isHistory(change Change) bool {
	git := gitFolder(change.Path)
	return change.Kind == "deleted" || isHead(change.Path) || paths.Within(change.Path, filepath.Join(git, "refs"))
}

func isHead(path string) bool { return path == filepath.Join(gitFolder(path), "HEAD") }

func differing(then, now []entry) (changes []Change) {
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
		return slices.ContainsFunc(unread, func(folder string) bool { return paths.Within(change.Path, folder) })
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
	return git != "" && isWhole(then, now, git) && (find(then, git) != nil || slices.Contains(c.Roots, filepath.Dir(git)) || slices.Contains(c.Roots, git))
}

// isWhole reports whether git would still open a repository, and find any object if it had some.
func isWhole(then, now []entry, git string) bool {
	has := func(name string) bool { return find(now, filepath.Join(git, name)) != nil }
	return has("HEAD") && has("objects") && has("refs") && (hasObjects(now, git) || !hasObjects(then, git))
}

func hasObjects(entries []entry, git string) bool {
	objects := filepath.Join(git, "objects") + string(filepath.Separator)
	for i, _ := search(entries, objects); i < len(entries) && strings.HasPrefix(entries[i].path, objects); i++ {
		if !entries[i].mode.IsDir() && !strings.HasPrefix(entries[i].path, objects+"info") {
			return true
		}
	}
	return false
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
