package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// maxPath bounds how deep a scan goes, as each folder on the way holds a descriptor.
const maxPath = 4096

// scan reads the present state of a checkpoint's roots. It goes from each folder's descriptor, so
// a sandbox that swaps a folder for a link meanwhile cannot lead it elsewhere.
type scan struct {
	*Shelf
	ctx   context.Context
	of    *Checkpoint
	table *paths.Table
	group errgroup.Group
	// content gives the entry of a file that may have changed its digest.
	content func(*os.File, *entry) error
	// pry makes the user's own unreadable files readable for a moment.
	pry bool

	last     []entry
	lastTree string
	lastTime time.Time

	mu           sync.Mutex
	batches      [][]entry
	files, bytes atomic.Int64
}

func (s *Shelf) newScan(ctx context.Context, c *Checkpoint) *scan {
	sc := &scan{Shelf: s, ctx: ctx, of: c, table: paths.New(c.Rules)}
	sc.group.SetLimit(runtime.GOMAXPROCS(0))
	if names := s.files(c.Workspace); len(names) > 0 {
		// Without the last snapshot, every file is simply read again.
		if last, err := read(names[len(names)-1]); err == nil {
			if sc.last, err = s.entries(last); err == nil {
				sc.lastTree, sc.lastTime = last.Tree, last.Time
			}
		}
	}
	return sc
}

func search(entries []entry, path string) (int, bool) {
	return slices.BinarySearchFunc(entries, path, func(e entry, path string) int { return strings.Compare(e.path, path) })
}

func find(entries []entry, path string) *entry {
	if i, ok := search(entries, path); ok {
		return &entries[i]
	}
	return nil
}

func (sc *scan) run(content func(*os.File, *entry) error) ([]entry, error) {
	sc.content, sc.batches = content, nil
	sc.files.Store(0)
	sc.bytes.Store(0)
	if sc.Progress != nil {
		ticker, done := time.NewTicker(time.Second), make(chan struct{})
		defer close(done)
		defer ticker.Stop()
		go func() {
			for {
				select {
				case <-ticker.C:
					sc.Progress(sc.files.Load(), sc.bytes.Load())
				case <-done:
					return
				}
			}
		}()
	}
	var err error
	for _, root := range sc.of.Roots {
		if dir := filepath.Dir(root); paths.Real(dir) != dir {
			err = errors.Join(err, fmt.Errorf("a link now leads from %s to another folder; move it away first", action.Printable(dir)))
			continue
		}
		parent, failed := os.OpenRoot(filepath.Dir(root))
		if failed == nil {
			failed = errors.Join(sc.visit(parent, filepath.Dir(root), []string{filepath.Base(root)}), parent.Close())
		}
		if !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, failed)
		}
	}
	err = errors.Join(err, sc.group.Wait())
	entries := slices.Concat(sc.batches...)
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.path, b.path) })
	return entries, err
}

// visit takes the named entries of one folder.
func (sc *scan) visit(dir *os.Root, at string, names []string) error {
	batch := make([]entry, 0, len(names))
	for _, name := range names {
		e := entry{path: filepath.Join(at, name)}
		if !sc.table.Lookup(e.path).Write {
			continue
		}
		info, err := dir.Lstat(name)
		if err == nil {
			e.mode = info.Mode()
			err = sc.read(dir, name, info, &e)
		}
		switch {
		case errors.Is(err, fs.ErrPermission), errors.Is(err, errSwapped), errors.Is(err, errDeep):
			e.unread = true
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, errSpecial):
			continue
		case err != nil:
			return err
		}
		batch = append(batch, e)
	}
	sc.files.Add(int64(len(batch)))
	sc.mu.Lock()
	defer sc.mu.Unlock()
	sc.batches = append(sc.batches, batch)
	return sc.ctx.Err()
}

var (
	errSwapped = errors.New("it changed while it was read")
	errSpecial = errors.New("it is a socket, pipe or device")
	errDeep    = errors.New("it lies too deep")
)

func (sc *scan) read(dir *os.Root, name string, info fs.FileInfo, e *entry) (err error) {
	if need := map[bool]fs.FileMode{true: 0o500, false: 0o400}[info.IsDir()]; sc.pry && e.mode&need != need && dir.Chmod(name, e.mode|need) == nil {
		defer func() { _ = dir.Chmod(name, e.mode) }()
	}
	switch e.mode.Type() {
	case fs.ModeDir:
		return sc.descend(dir, name, info, e.path)
	case fs.ModeSymlink:
		e.target, err = dir.Readlink(name)
		return err
	case 0:
		e.stamp = stampOf(info)
		if old := find(sc.last, e.path); old != nil && old.stamp == e.stamp && !old.unread && e.settledBy(sc.lastTime) {
			e.sum = old.sum
			return nil
		}
		return sc.readFile(dir, name, info, e)
	}
	return errSpecial
}

// openSame opens what info describes, and nothing that was put in its place.
func openSame(dir *os.Root, name string, info fs.FileInfo) (*os.File, error) {
	f, err := dir.OpenFile(name, os.O_RDONLY|noWait, 0)
	if err != nil {
		return nil, swapped(dir, name, info, err)
	}
	if now, err := f.Stat(); err != nil || !os.SameFile(info, now) || now.Mode().Type() != info.Mode().Type() {
		return nil, errors.Join(errSwapped, f.Close())
	}
	return f, nil
}

// swapped tells a failure to open, such as a lack of descriptors, from a race with the sandbox.
func swapped(dir *os.Root, name string, info fs.FileInfo, err error) error {
	if _, fromKernel := errors.AsType[syscall.Errno](err); !fromKernel || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
		return errSwapped
	}
	if now, gone := dir.Lstat(name); gone == nil && !os.SameFile(info, now) {
		return errSwapped
	}
	return err
}

func (sc *scan) readFile(dir *os.Root, name string, info fs.FileInfo, e *entry) error {
	f, err := openSame(dir, name, info)
	if err != nil {
		return err
	}
	defer f.Close()
	sc.bytes.Add(e.size)
	return sc.content(f, e)
}

func (sc *scan) descend(parent *os.Root, name string, info fs.FileInfo, path string) error {
	if len(path) > maxPath {
		return errDeep
	}
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return swapped(parent, name, info, err)
	}
	listing, err := openSame(dir, ".", info)
	var names []string
	if err == nil {
		names, err = listing.Readdirnames(0)
		listing.Close()
	}
	if err != nil {
		return errors.Join(err, dir.Close())
	}
	visit := func() error { return errors.Join(sc.visit(dir, path, names), dir.Close()) }
	if sc.pry || !sc.group.TryGo(visit) { // a pried folder is readable only until this returns
		return visit()
	}
	return nil
}
