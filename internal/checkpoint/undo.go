package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// Undo brings the chosen paths back to a checkpoint, if confirm agrees to the changes. It first
// saves the present state, and returns that checkpoint. Each file is replaced in one step, so an
// undo that is cut short has lost nothing and can be run again.
func (s *Shelf) Undo(ctx context.Context, c *Checkpoint, choice Choice, confirm func(Difference) bool) (saved *Checkpoint, err error) {
	unlock, err := s.lock(false)
	if err != nil {
		return nil, err
	}
	defer func() {
		if unlock(); err != nil && saved == nil {
			s.dropUnnamed()
		}
	}()
	then, err := s.entries(c)
	if err != nil {
		return nil, err
	}
	listed, err := s.Compare(ctx, c, choice)
	if err != nil || !confirm(listed) {
		return nil, err
	}
	// The user may have taken minutes, so the state is saved only now.
	saved, now, _, err := s.take(ctx, *c, BeforeUndo)
	if err = cmp.Or(err, flush(s.dir)); err != nil {
		return nil, fmt.Errorf("saving the present state, so nothing was changed: %w", err)
	}
	changes := withHeads(compare(c, then, now, choice).Changes, then, now)
	for _, root := range c.Roots {
		inRoot := slices.DeleteFunc(slices.Clone(changes), func(change Change) bool {
			return !paths.Within(change.Path, root) || slices.ContainsFunc(c.Roots, func(deeper string) bool {
				return len(deeper) > len(root) && paths.Within(change.Path, deeper)
			})
		})
		if len(inRoot) > 0 {
			err = errors.Join(err, s.restoreRoot(root, inRoot, find(then, root)))
		}
	}
	return saved, err
}

// withHeads adds the HEAD of each broken repository that comes back. It goes first and returns last,
// so that an undo cut short does not leave half a repository that passes for whole.
func withHeads(changes []Change, then, now []entry) []Change {
	done := map[string]bool{"": true}
	for _, change := range changes {
		done[gitFolder(change.Path)] = done[gitFolder(change.Path)] || isHead(change.Path)
	}
	for git, listed := range done {
		head := Change{Path: filepath.Join(git, "HEAD"), Kind: "modified"}
		if head.then, head.now = find(then, head.Path), find(now, head.Path); !listed && head.then != nil && head.now != nil && head.then.same(head.now) && !isWhole(then, now, git) {
			changes = append(changes, head)
		}
	}
	return changes
}

// restorer changes only what lies in one folder, whatever links it meets.
type restorer struct {
	*Shelf
	*os.Root
	// modes holds the mode that each folder must end with.
	modes map[string]fs.FileMode
	// opened holds the folders that are known to be writable.
	opened map[string]bool
}

func (s *Shelf) restoreRoot(root string, changes []Change, was *entry) (err error) {
	base := root
	if was == nil || !was.mode.IsDir() {
		base = filepath.Dir(root)
	} else if info, missing := os.Lstat(root); missing != nil {
		err = os.MkdirAll(root, 0o700)
	} else if !info.IsDir() {
		err = fmt.Errorf("%s is no longer a folder; move it away first", root)
	} else if info.Mode()&0o700 != 0o700 {
		err = os.Chmod(root, info.Mode()|0o700)
	}
	if err != nil {
		return err
	}
	r := &restorer{Shelf: s, modes: map[string]fs.FileMode{}, opened: map[string]bool{".": true}}
	if r.Root, err = os.OpenRoot(base); err != nil {
		return err
	}
	defer r.Close()
	if base == root {
		r.modes["."] = was.mode
	}
	return r.restore(changes)
}

func (r *restorer) restore(changes []Change) (err error) {
	lacking := map[string]bool{} // the repositories that did not get all of their files back
	each := func(change Change, do func(string, Change) error) {
		name, failed := filepath.Rel(r.Name(), change.Path)
		if failed == nil {
			r.open(filepath.Dir(name))
			failed = do(name, change)
		}
		if failed != nil {
			lacking[gitFolder(change.Path)] = lacking[gitFolder(change.Path)] || change.Kind == "deleted"
			err = errors.Join(err, fmt.Errorf("%s: %w", action.Printable(change.Path), failed))
		}
	}
	for _, change := range slices.Backward(changes) {
		each(change, r.clear)
	}
	// A repository counts as whole once it has its HEAD, so that comes last.
	rank := func(c Change) int {
		if isHead(c.Path) {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return rank(a) - rank(b) })
	for _, change := range changes {
		if change.then != nil && (!isHead(change.Path) || !lacking[gitFolder(change.Path)]) {
			each(change, r.put)
		}
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(r.modes))) {
		// Only its owner may set a folder's mode, even to what it is.
		if info, gone := r.Lstat(name); gone != nil || info.Mode() != r.modes[name] {
			err = errors.Join(err, r.Chmod(name, r.modes[name]))
		}
	}
	return err
}

// open makes a folder, and those above it, writable until the end.
func (r *restorer) open(name string) {
	if r.opened[name] {
		return
	}
	r.opened[name] = true
	r.open(filepath.Dir(name))
	if info, err := r.Lstat(name); err == nil && info.IsDir() && info.Mode()&0o700 != 0o700 && r.Chmod(name, info.Mode()|0o700) == nil {
		r.modes[name] = info.Mode()
	}
}

var errUnread = errors.New("it cannot be read and so not saved, and is left as it is")

// clear removes what was added, what stands in the way of something of another type, and a HEAD.
func (r *restorer) clear(name string, change Change) error {
	if change.now == nil || change.then != nil && change.then.mode.IsDir() == change.now.mode.IsDir() && !isHead(change.Path) {
		return nil
	}
	if change.now.unread {
		return errUnread
	}
	err := r.Remove(name)
	if errors.Is(err, syscall.ENOTEMPTY) && change.then == nil {
		return nil // it holds something denied, which is never touched
	}
	delete(r.modes, name)
	return err
}

func (r *restorer) put(name string, change Change) error {
	e := change.then
	if e.mode.IsDir() {
		if err := r.Mkdir(name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if info, err := r.Lstat(name); err != nil || !info.IsDir() {
			return cmp.Or(err, errSwapped)
		}
		r.open(name)
		r.modes[name] = e.mode
		return nil
	}
	if change.now != nil && change.now.unread {
		return errUnread
	}
	// A new file also breaks a hard link that the run may have made.
	temp := filepath.Join(filepath.Dir(name), ".lidgate-undo-"+action.NewID())
	err := r.write(temp, e)
	if err == nil {
		err = r.Rename(temp, name)
	}
	if err != nil {
		_ = r.Remove(temp)
	}
	return err
}

func (r *restorer) write(name string, e *entry) error {
	if e.mode&fs.ModeSymlink != 0 {
		return r.Symlink(e.target, name)
	}
	content, err := os.Open(r.content(e))
	if err != nil {
		return err
	}
	defer content.Close()
	f, err := r.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	digest, err := hash(content, f)
	if err == nil && digest != e.sum {
		err = errDamaged
	}
	mode := e.mode
	if os.Geteuid() == 0 {
		mode &^= fs.ModeSetuid | fs.ModeSetgid // it may have been another user's, and is now root's
	}
	// The file's time is now, not then, so that build tools see that it changed.
	return cmp.Or(err, f.Chmod(mode), f.Close())
}
