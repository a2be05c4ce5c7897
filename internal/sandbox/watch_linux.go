package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
)

// watcher tells of names that appear in the host's folders.
type watcher interface {
	// add watches a folder of the host's, which shows inside as dir.
	add(host, dir string, followLink bool) error
	// wait returns when there may be something to take, or false after stop.
	wait() bool
	// take returns some of the paths, inside, that appeared. With all, any may have.
	take() (paths []string, all bool)
	// stop returns the descriptors that are slow to close.
	stop() []int
}

// newWatcher prefers inotify. A user gets 128 of those by default, which many sandboxes use up.
func newWatcher(k kernel) watcher {
	if k.inotify {
		if w, err := newInotify(); err == nil {
			return w
		}
	}
	w := &dnotify{signals: make(chan os.Signal, 1), folders: map[string]int{}}
	signal.Notify(w.signals, unix.SIGIO)
	return w
}

type inotify struct {
	fd int
	// events is a copy of fd, so that closing it wakes the reader and no more.
	events *os.File
	buffer [4096]byte

	mu sync.Mutex
	// folders maps each watch to the paths, inside, of its folder.
	folders map[uint32]map[string]bool
}

func newInotify() (*inotify, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	events, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		closeFD(fd)
		return nil, err
	}
	return &inotify{fd: fd, events: os.NewFile(uintptr(events), "inotify"), folders: map[uint32]map[string]bool{}}, nil
}

func (w *inotify) add(host, dir string, followLink bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	flags := uint32(unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_ONLYDIR)
	if !followLink {
		flags |= unix.IN_DONT_FOLLOW
	}
	id, err := unix.InotifyAddWatch(w.fd, host, flags)
	if err != nil {
		return err
	}
	if w.folders[uint32(id)] == nil {
		w.folders[uint32(id)] = map[string]bool{}
	}
	w.folders[uint32(id)][dir] = true
	return nil
}

func (w *inotify) wait() bool {
	conn, err := w.events.SyscallConn()
	return err == nil && conn.Read(func(fd uintptr) bool {
		pending, _ := unix.IoctlGetUint32(int(fd), unix.TIOCINQ)
		return pending > 0
	}) == nil
}

func (w *inotify) take() (paths []string, all bool) {
	n, _ := unix.Read(w.fd, w.buffer[:])
	w.mu.Lock()
	defer w.mu.Unlock()
	for events := w.buffer[:max(n, 0)]; len(events) >= unix.SizeofInotifyEvent; {
		id, flags := binary.NativeEndian.Uint32(events), binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
		for dir := range w.folders[id] {
			paths = append(paths, dir+"/"+string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")))
		}
		if flags&unix.IN_IGNORED != 0 {
			delete(w.folders, id)
		}
		all, events = all || flags&unix.IN_Q_OVERFLOW != 0, events[end:]
	}
	return paths, all
}

func (w *inotify) stop() []int {
	_ = w.events.Close()
	return []int{w.fd}
}

// dnotify has no quota, but says only that something appeared somewhere.
type dnotify struct {
	signals chan os.Signal
	// folders holds each watched folder open, by its path inside.
	folders map[string]int
}

func (w *dnotify) add(host, dir string, followLink bool) error {
	const created, repeatedly = 0x4, 0x80000000 // DN_CREATE, which takes in renames, and DN_MULTISHOT
	flags := unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC
	if !followLink {
		flags |= unix.O_NOFOLLOW
	}
	fd, err := unix.Open(host, flags, 0)
	if err != nil {
		return err
	}
	if old, ok := w.folders[dir]; ok {
		was, _, _ := inodeOf(old)
		if is, _, _ := inodeOf(fd); is == was {
			// Closing another descriptor of the folder leaves the watch on this one.
			closeFD(fd)
			return nil
		}
		closeFD(old)
	}
	w.folders[dir] = fd
	_, err = unix.FcntlInt(uintptr(fd), unix.F_NOTIFY, created|repeatedly)
	return err
}

func (w *dnotify) wait() bool {
	_, open := <-w.signals
	return open
}

func (w *dnotify) take() (paths []string, all bool) { return nil, true }

func (w *dnotify) stop() []int {
	signal.Stop(w.signals)
	close(w.signals)
	for _, fd := range w.folders {
		closeFD(fd)
	}
	return nil
}

func gone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }
