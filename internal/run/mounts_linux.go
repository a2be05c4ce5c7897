package run

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
	"github.com/lidgate/lidgate/internal/sandbox"
)

func kindOf(r paths.Rights) sandbox.Kind {
	switch {
	case r.Delete:
		return sandbox.Writable
	case r.Write:
		return sandbox.NoDelete
	case r.Read:
		return sandbox.ReadOnly
	}
	return sandbox.Hidden
}

// mountAt returns what a point needs, whatever lies above it.
func (l *layout) mountAt(point string) sandbox.Mount {
	rights := l.lookup(point)
	m := sandbox.Mount{Kind: kindOf(rights), Path: point, NoExec: rights.Read && !rights.Exec, Optional: true}
	if kind, ok := l.covered[point]; ok && rights.Read {
		m.Kind = kind
	}
	return m
}

// mounts returns the host's part of the tree, joined with the supervisor's own. Of those, one that
// is Optional gives way to what the host shows at its path.
func (l *layout) mounts(own []sandbox.Mount) []sandbox.Mount {
	wanted := map[string]sandbox.Mount{}
	for link := range l.links {
		if target, err := os.Readlink(link); err == nil {
			wanted[link] = sandbox.Mount{Kind: sandbox.Symlink, Path: link, Source: target}
		}
	}
	for point := range l.points {
		wanted[point] = l.mountAt(point)
	}
	for _, file := range l.absent {
		if l.lookup(file).Is(action.Denied) {
			wanted[file] = sandbox.Mount{Kind: sandbox.Hidden, Path: file}
		}
	}
	l.furnished = map[string]sandbox.Mount{}
	for _, m := range own {
		shown := l.rules
		if m.Kind == sandbox.File {
			shown = l.policy // or a monitored run would learn to need the host's own
		}
		if !m.Optional || !shown.lookup(m.Path).Read {
			m.Optional = false
			wanted[m.Path], l.furnished[m.Path] = m, m
		}
	}
	placed := map[string]sandbox.Mount{}
	var all []sandbox.Mount
	for _, file := range slices.Sorted(maps.Keys(wanted)) {
		m, above := wanted[file], nearest(placed, file)
		if above.Kind == sandbox.Writable && above.Source != "" && m.Kind != sandbox.Hidden {
			makeRoom(above, m)
		}
		if adds(m, above) {
			placed[file], all = m, append(all, m)
		}
	}
	return all
}

// nearest returns the mount above a path. Above all others lies an empty folder.
func nearest(placed map[string]sandbox.Mount, file string) sandbox.Mount {
	for file != "/" {
		file = path.Dir(file)
		if m, ok := placed[file]; ok {
			return m
		}
	}
	return sandbox.Mount{Kind: sandbox.Folder, Path: "/"}
}

func showsHost(m sandbox.Mount) bool { return m.Kind <= sandbox.NoDelete }

// adds reports whether m can be mounted under the mount above it, and changes anything there.
func adds(m, above sandbox.Mount) bool {
	switch {
	case above.Kind == sandbox.Symlink || above.Kind == sandbox.File:
		return false
	case m.Kind == sandbox.Hidden:
		return showsHost(above) && above.Source == ""
	case m.Kind == sandbox.Symlink:
		return !showsHost(above)
	case !showsHost(above):
		return true
	case above.Source != "":
		return exists(above.Source + m.Path[len(above.Path):])
	case showsHost(m) && m.Source == "":
		return m.Kind != above.Kind || m.NoExec != above.NoExec || formatOf(m.Path) == unix.S_IFSOCK
	}
	return exists(m.Path) || above.Path == "/" && !exists("/"+strings.Split(m.Path, "/")[1])
}
