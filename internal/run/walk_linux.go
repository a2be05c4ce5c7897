package run

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"
)

// names tells quickly whether a file's name could end a match of some glob. The table then decides.
type names struct {
	Exact map[string]bool
	Globs []string
}

// add takes a glob's last element.
func (n *names) add(glob string) {
	n.addExact(glob[strings.LastIndexByte(glob, '/')+1:])
	for _, choice := range expandBraces(glob) {
		for strings.HasSuffix(choice, "/**") {
			choice = strings.TrimSuffix(choice, "/**")
		}
		last := choice[strings.LastIndexByte(choice, '/')+1:]
		if n.addExact(last); strings.ContainsAny(last, `*?[{\`) {
			n.Globs = append(n.Globs, last)
		}
	}
}

func (n *names) addExact(name string) {
	if n.Exact == nil {
		n.Exact = map[string]bool{}
	}
	n.Exact[name] = true
}

func (n *names) match(name []byte) bool {
	if n.Exact[string(name)] {
		return true
	}
	for _, glob := range n.Globs {
		head, tail := glob[:strings.IndexAny(glob, `*?[{\`)], glob[strings.LastIndexAny(glob, `*?[]{}\`)+1:]
		if len(name) >= len(head)+len(tail) && string(name[:len(head)]) == head && string(name[len(name)-len(tail):]) == tail &&
			doublestar.MatchUnvalidated(glob, string(name)) {
			return true
		}
	}
	return false
}

// expandBraces returns a glob once for each choice of its {a,b} lists.
func expandBraces(glob string) []string {
	var cuts []int
	for i, depth := 0, 0; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\':
			i++
		case c == '[':
			i += max(strings.IndexByte(glob[i:], ']'), 0)
		case c == '{':
			if depth++; depth == 1 {
				cuts = append(cuts, i)
			}
		case c == ',' && depth == 1:
			cuts = append(cuts, i)
		case c == '}' && depth > 1:
			depth--
		case c == '}' && depth == 1:
			var all []string
			for j, end := range append(cuts[1:], i) {
				all = append(all, expandBraces(glob[:cuts[0]]+glob[cuts[j]+1:end]+glob[i+1:])...)
			}
			return all
		}
	}
	return []string{glob}
}

// walker reads folder trees on all cores. It follows no link, even one swapped in as it goes.
type walker struct {
	names *names
	// found hears of each entry whose name matches, and says whether to look inside it.
	found func(file string, folder bool) bool
	// entering, if set, hears of each folder before it is read.
	entering func(dir string, fd int)
	// closed is asked about a folder that cannot be read, and says whether to try once more.
	closed func(dir string) bool

	// mu makes the callbacks run one at a time.
	mu      sync.Mutex
	err     error
	workers sync.WaitGroup
	spare   chan struct{}
}

// anyDepth is the depth of a walk to the bottom.
const anyDepth = unix.PathMax

var listings = sync.Pool{New: func() any { return new([16 << 10]byte) }}

// walk reads each root down to a depth, where 1 is the root's own entries.
func (w *walker) walk(depth int, roots ...string) error {
	w.spare = make(chan struct{}, runtime.GOMAXPROCS(0)-1)
	for _, root := range roots {
		w.descend(root, depth)
	}
	w.workers.Wait()
	return w.err
}

func (w *walker) descend(dir string, depth int) {
	if dir == "/proc" || dir == "/sys" || dir == "/dev" || holdsObjects(dir) {
		return
	}
	folders, err := w.read(dir)
	if errors.Is(err, unix.EACCES) && w.closed != nil && w.locked(func() bool { return w.closed(dir) }) {
		folders, err = w.read(dir)
	}
	if err != nil && !unreachable(err) {
		w.mu.Lock()
		w.err = fmt.Errorf("cannot search %q for files to protect: %w", dir, err)
		w.mu.Unlock()
	}
	if depth == 1 {
		return
	}
	for i, folder := range folders {
		if i == 0 && len(folders) > 1 || !w.hand(folder, depth-1) {
			w.descend(folder, depth-1)
		}
	}
}

// holdsObjects reports whether a path is or lies in one of the 256 folders of git's loose objects, which no search enters.
func holdsObjects(file string) bool {
	_, rest, _ := strings.Cut(file, "/.git/objects/")
	return len(rest) == 2 || len(rest) > 2 && rest[2] == '/'
}

// hand gives a folder to another core, if one is free.
func (w *walker) hand(dir string, depth int) bool {
	select {
	case w.spare <- struct{}{}:
		w.workers.Go(func() {
			w.descend(dir, depth)
			<-w.spare
		})
		return true
	default:
		return false
	}
}

func (w *walker) locked(call func() bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return call()
}

// read reports a folder's matching entries, and returns its folders.
func (w *walker) read(dir string) (folders []string, err error) {
	fd, err := openFolder(dir, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer closeFD(fd)
	if w.entering != nil {
		w.locked(func() bool { w.entering(dir, fd); return true })
	}
	buffer := listings.Get().(*[16 << 10]byte)
	defer listings.Put(buffer)
	for prefix := strings.TrimSuffix(dir, "/") + "/"; ; {
		n, err := unix.Getdents(fd, buffer[:])
		if n <= 0 {
			return folders, err
		}
		for rest := buffer[:n]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[16:]):] {
			name := rest[19 : 19+bytes.IndexByte(rest[19:], 0)]
			if string(name) == "." || string(name) == ".." {
				continue
			}
			folder := rest[18] == unix.DT_DIR
			if rest[18] == unix.DT_UNKNOWN {
				folder = isFolder(prefix + string(name))
			}
			if w.names.match(name) && !w.locked(func() bool { return w.found(prefix+string(name), folder) }) {
				continue
			}
			if folder {
				folders = append(folders, prefix+string(name))
			}
		}
	}
}

// openFolder opens a folder with no link on the way to it.
func openFolder(dir string, flags int) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_DIRECTORY | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(unix.AT_FDCWD, dir, &how)
}

// unlock gives the user back the use of their own folder, which the agent could close with chmod
// to hide what is in it. It reports whether anything changed.
func unlock(dir string, rights uint32) bool {
	fd, err := openFolder(dir, unix.O_PATH)
	if err != nil {
		return false
	}
	defer closeFD(fd)
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&rights != rights && unix.Chmod(fdPath(fd), stat.Mode&0o7777|rights) == nil
}

// unreachable says that no program of this user could use the path either.
func unreachable(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) ||
		errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENAMETOOLONG)
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func closeFD(fd int) { _ = unix.Close(fd) }

func exists(file string) bool { return unix.Lstat(file, new(unix.Stat_t)) == nil }

func isFolder(file string) bool {
	info, err := os.Lstat(file)
	return err == nil && info.IsDir()
}
