package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxMounts keeps a sandbox well below the kernel's bound of 100,000 mounts in a namespace.
const maxMounts = 20000

// node is a Mount in its place in the tree.
type node struct {
	Mount
	// parent is the nearest mount above.
	parent *node
	// host is the host's path that the node shows or, for a Hidden one, covers.
	host string
	// format is the S_IFMT part of the mode of what lies at Path.
	format uint32
	// backing is where in the root's tmpfs the content lies, for a node that is not the host's.
	backing string
	// inhabited says that there are mounts below.
	inhabited bool
	// keeps says that a NoDelete folder lies below.
	keeps bool
	// pins are the folders, inside, that lead from this node to the mounts in it.
	pins map[string]bool
}

// bound says whether the node shows something of the host's.
func (n *node) bound() bool {
	return n.Kind == ReadOnly || n.Kind == Writable || n.Kind == NoDelete
}

func (n *node) folder() bool { return n.format == unix.S_IFDIR }

// below returns the part of a path that lies under n, with its leading slash.
func (n *node) below(file string) string { return file[len(strings.TrimSuffix(n.Path, "/")):] }

// tree is a Spec's mounts, checked against the host.
type tree struct {
	// nodes has each parent before its children.
	nodes  []*node
	byPath map[string]*node
	root   *node
	// absent are the Hidden paths that the host does not have yet.
	absent []*node
}

func newTree(mounts []Mount) (*tree, error) {
	if len(mounts) > maxMounts {
		return nil, fmt.Errorf("%d paths need a mount each, and the limit is %d\n\thint: name a folder in place of the files in it", len(mounts), maxMounts)
	}
	mounts, err := expandRoot(mounts)
	if err != nil {
		return nil, err
	}
	t := &tree{root: &node{Mount: Mount{Kind: Folder, Path: "/"}, format: unix.S_IFDIR, backing: "."}}
	t.byPath = map[string]*node{"/": t.root, "/proc": {Mount: Mount{Path: "/proc"}, host: "/proc", format: unix.S_IFDIR}}
	// Of the mounts for one path the last comes first, and the first that the host has is taken.
	slices.Reverse(mounts)
	slices.SortStableFunc(mounts, func(a, b Mount) int { return strings.Compare(a.Path, b.Path) })
	for _, m := range mounts {
		if t.byPath[m.Path] != nil || m.Path == "/dev" || m.Kind != Hidden && within(m.Path, "/proc") {
			continue
		}
		if err := t.add(m); err != nil {
			return nil, fmt.Errorf("cannot mount %q: %w", m.Path, err)
		}
	}
	return t, nil
}

// expandRoot cleans the paths, adds /dev/shm, and turns a mount of the host's root into one for
// each entry there, as the sandbox's root must be its own.
func expandRoot(mounts []Mount) ([]Mount, error) {
	var implied, named []Mount
	for _, m := range mounts {
		if !path.IsAbs(m.Path) || m.Source != "" && m.Kind != Symlink && !path.IsAbs(m.Source) {
			return nil, fmt.Errorf("cannot mount %q: the path is not absolute", m.Path)
		}
		if m.Path = path.Clean(m.Path); m.Path != "/" {
			named = append(named, m)
			continue
		}
		if implied = nil; m.Kind > NoDelete {
			continue
		}
		entries, err := os.ReadDir("/")
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			implied = append(implied, Mount{Kind: m.Kind, Path: "/" + entry.Name(), NoExec: m.NoExec, Optional: true})
		}
	}
	return slices.Concat([]Mount{{Kind: Tmpfs, Path: "/dev/shm"}}, implied, named), nil
}

func within(file, dir string) bool {
	rest, ok := strings.CutPrefix(file, dir)
	return ok && (rest == "" || rest[0] == '/')
}

// above returns the nearest mount above a path.
func (t *tree) above(file string) *node {
	for {
		file = path.Dir(file)
		if n := t.byPath[file]; n != nil && (n.Kind != Folder || n == t.root) {
			return n
		}
	}
}

func (t *tree) add(m Mount) error {
	n := &node{Mount: m, parent: t.above(m.Path)}
	if !n.parent.folder() {
		if m.Kind == Hidden && n.parent.format != unix.S_IFLNK {
			return nil
		}
		return fmt.Errorf("%q is a link or a file, not a folder", n.parent.Path)
	}
	needed, err := n.inspect()
	dir, locked := path.Dir(m.Path), errors.Is(err, unix.EACCES)
	switch {
	case m.Kind == Hidden && gone(err):
		t.absent = append(t.absent, n)
		return nil
	case m.Kind == Hidden && locked && dir != n.parent.Path:
		// The command might unlock a folder that the supervisor cannot look into, so that is hidden whole.
		return t.add(Mount{Kind: Hidden, Path: dir})
	case m.Optional && (gone(err) || locked && !n.parent.writable()):
		return nil
	case err != nil || !needed:
		return err
	}
	t.nodes, t.byPath[m.Path] = append(t.nodes, n), n
	n.parent.inhabited = true
	for up := n.parent; up != nil && n.Kind == NoDelete && n.folder(); up = up.parent {
		up.keeps = true
	}
	if n.parent.Kind == Writable || n.parent.Kind == Tmpfs && (n.bound() || n.Kind == Tmpfs) {
		return n.parent.pinWayTo(m.Path)
	}
	return nil
}

func (n *node) pinWayTo(file string) error {
	for dir := path.Dir(file); dir != n.Path && !n.pins[dir]; dir = path.Dir(dir) {
		if _, err := os.Readlink(n.host + n.below(dir)); n.bound() && err == nil {
			return fmt.Errorf("%q is a symbolic link\n\thint: name the real path", dir)
		}
		if n.pins == nil {
			n.pins = map[string]bool{}
		}
		n.pins[dir] = true
	}
	return nil
}

// inspect fills in what the host has for n, and says whether it needs a mount at all.
func (n *node) inspect() (needed bool, err error) {
	covered := ""
	if n.parent.bound() {
		covered = n.parent.host + n.parent.below(n.Path)
	}
	var stat unix.Stat_t
	switch {
	case n.bound() && n.Source != "":
		n.host, err = n.Source, unix.Stat(n.Source, &stat)
	case n.bound():
		n.host, err = n.Path, unix.Lstat(n.Path, &stat)
	case n.Kind == Hidden && covered != "":
		n.host, err = covered, unix.Lstat(covered, &stat)
	case n.Kind == Hidden:
		return false, nil
	case n.Kind == Symlink:
		stat.Mode = unix.S_IFLNK
		if covered != "" {
			if target, _ := os.Readlink(covered); target == n.Source {
				return false, nil
			}
		}
	case n.Kind == File:
		stat.Mode = unix.S_IFREG
	case n.Kind == Folder && covered != "":
		return false, nil
	default:
		stat.Mode = unix.S_IFDIR
	}
	n.format = stat.Mode & unix.S_IFMT
	if err == nil && covered != "" && covered != n.host {
		if err = unix.Lstat(covered, &stat); err != nil {
			err = fmt.Errorf("it lies in the host's folder %q, where nothing is made: %w", n.parent.host, err)
		}
	}
	return true, err
}
