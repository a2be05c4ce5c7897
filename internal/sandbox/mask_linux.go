package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// A mount sits on a name only until the host removes that name or renames a file over it, as many
// editors do to save. So each folder on the way to a mask is watched, and the mask put back.

// masks keeps the Hidden and ReadOnly paths in the host's folders covered.
type masks struct {
	box *Sandbox

	mu sync.Mutex
	// inotify is -1 until there is something to watch. events is a copy of it, for reading.
	inotify int
	events  *os.File
	// folders maps each watch to the paths, inside, of its folder.
	folders map[int32]map[string]bool
	// below maps a path inside to the masks at or below it.
	below   map[string][]*mask
	byPath  map[string]*mask
	shadows map[*node]int
	stopped bool
}

// mask is one covered path.
type mask struct {
	path string
	kind Kind
	// in is the host's folder that shows it.
	in    *node
	attrs uint64
}

func newMasks(s *Sandbox) *masks {
	return &masks{
		box: s, inotify: -1, folders: map[int32]map[string]bool{},
		below: map[string][]*mask{}, byPath: map[string]*mask{}, shadows: map[*node]int{},
	}
}

func (m *masks) watchTree() error {
	for _, n := range slices.Concat(m.box.tree.nodes, m.box.tree.absent) {
		in := n.parent
		restricts := n.Kind == Hidden || n.Kind == ReadOnly && n.Source == "" && in.writable()
		if restricts && in.bound() && !within(n.Path, "/proc") {
			if err := m.watch(m.add(&mask{n.Path, n.Kind, in, n.attrs()})); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *masks) add(k *mask) *mask {
	if known := m.byPath[k.path]; known != nil {
		if k.kind == Hidden {
			known.kind = Hidden
		}
		return known
	}
	m.byPath[k.path] = k
	for file := k.path; file != k.in.Path; file = path.Dir(file) {
		m.below[file] = append(m.below[file], k)
	}
	return k
}

// watch watches the folders on the way to a mask, from the top, as far as they exist.
func (m *masks) watch(k *mask) (err error) {
	if m.inotify < 0 {
		if m.inotify, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
			return watchError(k, err)
		}
	}
	for end := len(k.in.Path); end < len(k.path); end++ {
		if k.path[end] != '/' {
			continue
		}
		dir := k.path[:end]
		id, err := unix.InotifyAddWatch(m.inotify, k.in.host+k.in.below(dir), unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_ONLYDIR|noFollowBelow(k.in, dir))
		switch {
		case gone(err):
			return nil
		case errors.Is(err, unix.EACCES) && k.in.Kind == ReadOnly && dir != path.Dir(k.path):
			continue // such as a /home that cannot be listed
		case err != nil:
			return watchError(k, err)
		}
		if m.folders[int32(id)] == nil {
			m.folders[int32(id)] = map[string]bool{}
		}
		m.folders[int32(id)][dir] = true
	}
	return nil
}

// noFollowBelow keeps a link that the command makes from leading a watch out of its folder.
func noFollowBelow(in *node, dir string) uint32 {
	if dir == in.Path {
		return 0
	}
	return unix.IN_DONT_FOLLOW
}

func gone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

func watchError(k *mask, err error) error {
	return fmt.Errorf("cannot watch %q to keep it covered: %w\n\thint: raise fs.inotify.max_user_instances and max_user_watches with sysctl", k.path, err)
}

// follow starts reading events, if there is anything to watch.
func (m *masks) follow() error {
	if m.inotify < 0 || m.events != nil {
		return nil
	}
	fd, err := unix.FcntlInt(uintptr(m.inotify), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	m.events = os.NewFile(uintptr(fd), "inotify")
	go func() {
		buffer := make([]byte, 4096)
		for {
			n, err := m.events.Read(buffer)
			if err == nil {
				err = m.handle(buffer[:n])
			}
			if err != nil {
				if !errors.Is(err, os.ErrClosed) {
					m.box.abort(err)
				}
				return
			}
		}
	}()
	return nil
}

func (m *masks) handle(events []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(events) >= unix.SizeofInotifyEvent && !m.stopped {
		id, flags := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
		name := string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00"))
		events = events[end:]
		var touched []*mask
		for dir := range m.folders[id] {
			touched = append(touched, m.below[dir+"/"+name]...)
		}
		if flags&unix.IN_Q_OVERFLOW != 0 {
			for _, k := range m.byPath {
				touched = append(touched, k)
			}
		}
		if flags&unix.IN_IGNORED != 0 {
			delete(m.folders, id)
		}
		for _, k := range touched {
			if err := m.restore(k); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *masks) restore(k *mask) error {
	covered, err := m.cover(k, false)
	if report := m.box.spec.Remasked; covered && report != nil {
		go report(k.path)
	}
	return err
}

// cover mounts a mask unless its path is gone or, without force, has a mount already.
func (m *masks) cover(k *mask, force bool) (covered bool, err error) {
	if m.underMask(k) {
		return false, nil
	}
	if err := m.watch(k); err != nil {
		return false, err
	}
	target, err := m.box.view.open(k.path, unix.O_NOFOLLOW, unix.RESOLVE_NO_SYMLINKS)
	// Behind a link lies another path, which has its own rules.
	if gone(err) || errors.Is(err, unix.ELOOP) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("cannot cover %q: %w", k.path, err)
	}
	defer closeFD(target)
	if _, top := mountOf(target); top && !force {
		return false, nil
	}
	var b batch
	b.doing("cover", strconv.Quote(k.path))
	if _, format, _ := inodeOf(target); k.kind == Hidden {
		b.attach(b.copyTree(unix.AT_FDCWD, hiddenSource(format == unix.S_IFDIR), 0, attrReadOnly), target, "")
	} else {
		b.attach(b.copyTree(target, "", 0, k.attrs), target, "")
	}
	if err = m.box.init.run(&b); gone(err) {
		return false, nil // replaced again meanwhile, which brings another event
	}
	if err != nil {
		return false, err
	}
	return true, m.pinWayTo(k)
}

// pinWayTo keeps the folders above a mask from being renamed, as mountHost does before the start.
func (m *masks) pinWayTo(k *mask) error {
	if k.in.Kind != Writable || path.Dir(k.path) == k.in.Path {
		return nil
	}
	shadow, err := m.shadowOf(k.in)
	if err != nil {
		return err
	}
	var b batch
	b.doing("pin the folders above", strconv.Quote(k.path))
	for dir := path.Dir(k.path); dir != k.in.Path; dir = path.Dir(dir) {
		relative := k.in.below(dir)[1:]
		if fd, err := view(shadow).open(relative, 0, unix.RESOLVE_NO_SYMLINKS); err == nil {
			if _, pinned := mountOf(fd); !pinned {
				target := b.locateIn(shadow, relative)
				b.attach(b.copyTree(target, "", 0, attrReadOnly), target, "")
				b.close(target)
			}
			closeFD(fd)
		}
	}
	if err := m.box.init.run(&b); !gone(err) {
		return err
	}
	return nil
}

// shadowOf returns a descriptor of a second mount of a folder, out of the command's reach.
func (m *masks) shadowOf(n *node) (int, error) {
	if fd, ok := m.shadows[n]; ok {
		return fd, nil
	}
	var b batch
	b.doing("pin folders in", strconv.Quote(n.Path))
	shadow := b.copyTree(unix.AT_FDCWD, n.Path, 0, attrReadOnly)
	b.add(unix.SYS_MOVE_MOUNT, shadow, "", unix.AT_FDCWD, shadows, unix.MOVE_MOUNT_F_EMPTY_PATH)
	if err := m.box.init.run(&b); err != nil {
		return -1, err
	}
	m.shadows[n] = b.value(shadow)
	return m.shadows[n], nil
}

// underMask says whether a hidden folder covers a mask already.
func (m *masks) underMask(k *mask) bool {
	for dir := path.Dir(k.path); dir != k.in.Path; dir = path.Dir(dir) {
		if above := m.byPath[dir]; above != nil && above.kind == Hidden {
			return true
		}
	}
	return false
}

// Mask covers a path of the running sandbox as Hidden or ReadOnly, and keeps it covered. The path
// need not exist yet. One that lies in no folder of the host's needs no mask, and gets none.
func (s *Sandbox) Mask(file string, kind Kind) error {
	if s.command == 0 || kind != Hidden && kind != ReadOnly || !path.IsAbs(file) {
		return fmt.Errorf("cannot cover %q: this takes a running sandbox, an absolute path, and Hidden or ReadOnly", file)
	}
	file = path.Clean(file)
	in := s.tree.above(file)
	if !in.bound() || !in.folder() {
		return nil
	}
	m := s.masks
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped {
		return errEnded
	}
	known := m.byPath[file]
	if known == nil && len(m.byPath) >= maxMounts {
		return fmt.Errorf("cannot cover %q: the limit is %d masks", file, maxMounts)
	}
	force := known == nil || known.kind != kind && kind == Hidden
	_, err := m.cover(m.add(&mask{file, kind, in, in.attrs() | attrReadOnly}), force)
	return errors.Join(err, m.follow())
}

// stop ends the watching, and returns the descriptors that are slow to close.
func (m *masks) stop() []int {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopped = true
	if m.events != nil {
		_ = m.events.Close()
	}
	if m.inotify < 0 {
		return nil
	}
	return slices.AppendSeq([]int{m.inotify}, maps.Values(m.shadows))
}
