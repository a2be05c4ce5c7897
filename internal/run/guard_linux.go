package run

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
	"github.com/lidgate/lidgate/internal/sandbox"
)

// A mount can protect only a path that exists. The guard looks after the rest: what appears where
// the host would obey it goes into quarantine, and what appears where a rule denies it is hidden.

// guard searches a run's trees for what has appeared in them.
type guard struct {
	journal
	rules    *rules
	listings *listings
	report   *report
	// quarantine is the folder that takes this session's files.
	quarantine string
	// file is the journal on disk, locked for as long as the run lasts.
	file *os.File

	// accepted, if set, spares a policy that the user has written since the run died. Without that
	// one, a wider preset would apply.
	accepted func(file string) bool

	// mask and abort act on the sandbox, while there is one.
	mask  func(string, sandbox.Kind) error
	abort func(why string)
	watch *watch
	// hidden holds the denied paths that have appeared.
	hidden map[string]bool

	// busy lets one search run at a time.
	busy sync.Mutex
	over bool
	// faults holds what the present search could not make safe.
	faults []error
}

func newGuard(l *layout, state, session string, r *report) *guard {
	j := journal{Session: session, Rules: l.lists, Roots: l.roots, Names: l.names, Known: map[string]bool{}}
	for point := range l.points {
		if kind := l.mountAt(point).Kind; kind == sandbox.ReadOnly || kind == sandbox.Hidden {
			j.Known[point] = true
		}
	}
	j.Absent = slices.DeleteFunc(slices.Clone(l.absent), func(file string) bool { return !guarded(l.lookup(file)) })
	g := j.guard(l.rules, state, r)
	g.listings = l.listings
	return g
}

// save notes the run on disk, if it has anything to guard.
func (g *guard) save(state string) (err error) {
	if len(g.Roots)+len(g.Absent) == 0 {
		return nil
	}
	if g.file, err = g.journal.save(state); err != nil {
		return fmt.Errorf("cannot note the run in %s: %w", state, err)
	}
	return nil
}

// finish searches once more, when nothing runs inside any longer.
func (g *guard) finish() error {
	g.busy.Lock()
	defer g.busy.Unlock()
	g.watch.stop()
	g.over, g.mask, g.watch = true, nil, nil
	if g.file == nil {
		return nil
	}
	defer g.file.Close()
	if err := g.sweep(); err != nil {
		return err // the journal stays, so the next start tries again
	}
	g.listings.save()
	return os.Remove(g.file.Name() + journalSuffix)
}

// sweep searches everything.
func (g *guard) sweep() error {
	// A file in a folder that the agent has closed is still the user's own.
	maps.DeleteFunc(g.Known, func(file string, _ bool) bool {
		_, err := os.Lstat(file)
		return err != nil && !errors.Is(err, unix.EACCES)
	})
	for _, file := range g.Absent {
		if _, links := paths.Follow(path.Dir(file)); !exists(file) {
			continue
		} else if len(links) == 0 {
			g.found(file, isFolder(file))
		} else if guarded(g.rules.lookup(file)) && g.rules.lookup(links[0]).Write {
			g.remove(links[0]) // a link has put a file of the agent's at the protected path
		}
	}
	return g.search(g.Roots...)
}

func (g *guard) search(roots ...string) error {
	w := walker{names: &g.Names, listings: g.listings, found: g.found, closed: func(dir string) bool { return g.rules.lookup(dir).Write && unlock(dir, 0o500) }}
	if g.watch != nil {
		w.entering = g.watch.addFolder
	}
	err := w.walk(anyDepth, roots...)
	err, g.faults = errors.Join(append(g.faults, err)...), nil
	return err
}

// found deals with one entry whose name some rule may match, and says whether to look inside it.
func (g *guard) found(file string, folder bool) bool {
	rights := g.rules.lookup(file)
	if g.Known[file] {
		return rights.Read
	}
	if rights.Is(action.Denied) {
		if path.Base(file) == ".git" {
			return !g.remove(file) // git would enter it as a submodule, denied or not
		}
		g.hide(file)
		return true
	}
	for _, setting := range gitSettings(file, folder) {
		if g.rules.obeyed(setting) {
			g.vetGit(setting)
		}
	}
	if !guarded(rights) || !g.rules.lookup(path.Dir(file)).Write {
		return true
	}
	if strings.Contains(file, "/.git/") && isGitSetting(path.Base(file)) {
		g.vetGit(file)
		return true
	}
	if g.accepted == nil || folder || !g.accepted(file) {
		g.remove(file)
	}
	return false
}

func (g *guard) hide(file string) {
	if g.hidden[file] || g.mask == nil || !g.rules.lookup(path.Dir(file)).Read {
		return
	}
	g.hidden[file] = true
	if err := g.mask(file, sandbox.Hidden); err != nil {
		g.faults = append(g.faults, err)
	}
	g.report.appeared(file)
}

func isGitSetting(name string) bool {
	return slices.Contains([]string{"config", "config.worktree", "commondir", "hooks"}, name)
}

// vetGit lets a new repository keep what is inert, so that `git init` and `git clone` work.
func (g *guard) vetGit(file string) {
	info, err := os.Lstat(file)
	if err != nil || g.Known[file] {
		return
	}
	g.watch.addSetting(file)
	name, isLink := path.Base(file), info.Mode()&os.ModeSymlink != 0
	switch {
	case name == ".git" && isLink:
		target, _ := os.Readlink(file)
		g.vetPointer(file, target)
	case isLink || info.Size() >= maxSettings || info.Mode()&0o400 == 0:
		g.remove(file)
	case name == "hooks":
		g.vetHooks(file)
	case name == ".git" || name == "commondir":
		g.vetPointer(file, readSettings(file))
	default:
		g.vetConfig(file)
	}
}

// vetPointer lets a pointer lead only where the search goes, so that what it leads to is vetted too.
func (g *guard) vetPointer(file, text string) {
	if text == "" {
		return
	}
	target, links := paths.Follow(aim(file, text))
	searched := inAny(target, g.Roots) && !holdsObjects(target) && g.rules.lookup(target).Write && !strings.ContainsRune(text, 0)
	if !searched || len(links) > 0 && g.rules.changeable(links) || slices.ContainsFunc(links, func(link string) bool { return paths.Within(link, "/proc") }) ||
		path.Base(file) == "commondir" && !exists(target+"/HEAD") {
		g.remove(file)
	}
}

func (g *guard) vetHooks(dir string) {
	if strings.Contains(dir, "/refs/") && !exists(path.Dir(dir)+"/HEAD") && path.Base(path.Dir(dir)) != ".git" {
		return // a submodule's branches named hooks/…
	}
	entries, _ := os.ReadDir(dir) // a file in its place holds no hook
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".sample") {
			g.remove(dir + "/" + entry.Name())
		}
	}
}

// vetConfig replaces a config that could run something with its inert settings alone.
func (g *guard) vetConfig(file string) {
	text := readSettings(file)
	config := parseGitConfig(text)
	kept := slices.DeleteFunc(slices.Clone(config), func(e gitEntry) bool {
		if e.key == "core.worktree" {
			return !g.rules.lookup(pointedAt(file, e.value)).Write
		}
		return !e.inert()
	})
	if len(kept) == len(config) || !strings.Contains(text, "[") || !g.remove(file) {
		return
	}
	dir, err := openFolder(path.Dir(file), unix.O_PATH)
	if err != nil {
		return
	}
	defer closeFD(dir)
	if fd, err := unix.Openat(dir, path.Base(file), unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o644); err == nil {
		_, _ = unix.Write(fd, []byte(kept.String())) // git works without it, and the whole is in quarantine
		closeFD(fd)
	}
}

// remove puts a path into quarantine, and reports whether it did.
func (g *guard) remove(file string) bool {
	moved, err := g.move(file)
	if errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM) {
		unlock(path.Dir(file), 0o700)
		unlock(file, 0o700)
		moved, err = g.move(file)
	}
	switch {
	case err == nil:
		g.report.note("quarantined %s, which appeared during the run and which the host would run or obey; it is now %s", file, moved)
	case !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ELOOP) && !errors.Is(err, unix.ENOTDIR):
		g.faults = append(g.faults, fmt.Errorf("cannot quarantine %s, which the host would run or obey: %w\n\thint: read it, and remove it unless it is yours", file, err))
	}
	return err == nil
}

// move renames a path into the quarantine or, from another file system, out of the way where it is.
// It follows no link, or the agent could have any file of the user's moved.
func (g *guard) move(file string) (to string, err error) {
	dir, err := openFolder(path.Dir(file), unix.O_PATH)
	if err != nil {
		return "", err
	}
	defer closeFD(dir)
	id, name := action.NewID(), path.Base(file)
	to = path.Join(g.quarantine, id+"-"+action.Clip(name, 200))
	if err = os.MkdirAll(g.quarantine, 0o700); err == nil {
		err = unix.Renameat(dir, name, unix.AT_FDCWD, to)
	}
	if err == nil || errors.Is(err, unix.ENOENT) {
		return to, err
	}
	aside := "quarantined-" + id + ".sample" // a name that no rule protects, even among git's hooks
	return path.Join(path.Dir(file), aside), unix.Renameat(dir, name, dir, aside)
}
