package run

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// walker reads folder trees on all cores. It follows no link, even one swapped in as it goes.
type walker struct {
	names    *names
	listings *listings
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

var buffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

// walk reads each root down to a depth, where 1 is the root's own entries.
func (w *walker) walk(depth int, roots ...string) error {
	w.spare = make(chan struct{}, runtime.GOMAXPROCS(0))
	w.spare <- struct{}{}
	w.each(roots, depth)
	<-w.spare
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
	if depth > 1 {
		w.each(folders, depth-1)
	}
}

// each descends into folders, and gives half of those that are left to any core that is free.
func (w *walker) each(folders []string, depth int) {
	for ; len(folders) > 0; folders = folders[1:] {
		if half := len(folders) / 2; half > 0 && w.hand(folders[half:], depth) {
			folders = folders[:half]
		}
		w.descend(folders[0], depth)
	}
}

// holdsObjects reports whether a path is or lies in one of the 256 folders of git's loose objects, which no search enters.
func holdsObjects(file string) bool {
	_, rest, _ := strings.Cut(file, "/.git/objects/")
	return len(rest) == 2 || len(rest) > 2 && rest[2] == '/'
}

func (w *walker) hand(folders []string, depth int) bool {
	select {
	case w.spare <- struct{}{}:
		w.workers.Go(func() {
			w.each(folders, depth)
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
	found, err := w.list(dir)
	prefix := strings.TrimSuffix(dir, "/") + "/"
	for entry := range strings.SplitSeq(string(found), "/") {
		if entry == "" {
			break
		}
		file, folder := prefix+entry[1:], entry[0]&entryFolder != 0
		if entry[0]&entryMatches != 0 && !w.locked(func() bool { return w.found(file, folder) }) {
			continue
		}
		if folder {
			folders = append(folders, file)
		}
	}
	return folders, err
}

// entries is a folder's folders and matching names: for each, a byte of flags, the name and a slash.
type entries string

const entryFolder, entryMatches = 1, 2

func (w *walker) list(dir string) (entries, error) {
	if w.entering == nil {
		if found, ok := w.listings.recall(dir); ok {
			return found, nil
		}
	}
	// By way of ".", a folder that can be listed but not entered counts as closed too.
	fd, err := openFolder(dir+"/.", unix.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer closeFD(fd)
	if w.entering != nil {
		w.locked(func() bool { w.entering(dir, fd); return true })
	}
	buffer := buffers.Get().(*[16 << 10]byte)
	defer buffers.Put(buffer)
	var found []byte
	for stamp := w.listings.stamp(fd); ; {
		n, err := unix.Getdents(fd, buffer[:])
		if err != nil {
			return entries(found), err
		} else if n == 0 {
			w.listings.remember(dir, stamp, entries(found))
			return entries(found), nil
		}
		for rest := buffer[:n]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[16:]):] {
			name, kind := rest[19:19+bytes.IndexByte(rest[19:], 0)], rest[18]
			var flags byte
			if kind == unix.DT_DIR || kind == unix.DT_UNKNOWN && isFolder(dir+"/"+string(name)) {
				flags |= entryFolder
			}
			if w.names.match(name) {
				flags |= entryMatches
			}
			if flags != 0 && string(name) != "." && string(name) != ".." {
				found = append(append(append(found, flags), name...), '/')
			}
		}
	}
}
