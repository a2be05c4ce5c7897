package run

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lidgate/lidgate/internal/sandbox"
)

const (
	// watchAfter spares a brief run the watches, which take the kernel longer to free than the run
	// took. The search that sets them finds what came before.
	watchAfter = 20 * time.Millisecond
	// gather lets the events of a burst collect, so that they cost one wake-up.
	gather = 2 * time.Millisecond
	// pollEvery is the pace of searching when the host has no watches to spare.
	pollEvery = time.Second
)

// watch tells a guard of each name that appears in its trees.
type watch struct {
	fd     int
	events *os.File
	// folders and settings map each watch to its path.
	folders, settings map[int32]string
	// blind says that some folder could not be watched.
	blind bool
}

// start keeps the guard at work until finish.
func (g *guard) start(mask func(string, sandbox.Kind) error, abort func(string)) {
	if g.file == nil {
		return
	}
	g.mask, g.abort, g.hidden = mask, abort, map[string]bool{}
	time.AfterFunc(watchAfter, func() {
		var w *watch
		g.step(func() error {
			w = newWatch()
			g.watch = w
			return g.sweep()
		})
		for buffer := make([]byte, 32<<10); w != nil && g.await(w, buffer); {
			time.Sleep(gather)
		}
	})
}

func newWatch() *watch {
	w := &watch{folders: map[int32]string{}, settings: map[int32]string{}}
	var err error
	if w.fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err == nil {
		w.events = os.NewFile(uintptr(w.fd), "inotify")
	}
	w.blind = err != nil
	return w
}

// step does one piece of the guard's work, and reports whether the run goes on.
func (g *guard) step(work func() error) bool {
	g.busy.Lock()
	defer g.busy.Unlock()
	if g.over {
		return false
	}
	if err := work(); err != nil {
		g.abort(err.Error())
		return false
	}
	return true
}

// await handles the next events.
func (g *guard) await(w *watch, buffer []byte) bool {
	if w.blind {
		g.report.note("the host has too few inotify watches, so new files are checked only once a second; raise fs.inotify.max_user_watches and max_user_instances")
		time.Sleep(pollEvery)
		return g.step(g.sweep)
	}
	n, err := w.events.Read(buffer)
	return g.step(func() error {
		if err != nil {
			return err
		}
		return g.handle(buffer[:n])
	})
}

func (g *guard) handle(events []byte) error {
	var folders []string
	for len(events) >= unix.SizeofInotifyEvent {
		id, flags := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
		name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
		events = events[end:]
		if setting, ok := g.watch.settings[id]; ok {
			g.vetGit(setting)
		}
		dir, watched := g.watch.folders[id]
		switch folder := flags&unix.IN_ISDIR != 0; {
		case flags&unix.IN_Q_OVERFLOW != 0:
			return g.sweep()
		case flags&unix.IN_IGNORED != 0:
			delete(g.watch.folders, id)
			delete(g.watch.settings, id)
		case watched && flags&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
			file := path.Join(dir, string(name))
			if string(name) == "objects" || string(name) == "refs" || isGitSetting(string(name)) {
				g.foundIfThere(dir+"/HEAD", false)
			}
			if (!g.Names.match(name) || g.foundIfThere(file, folder)) && folder {
				folders = append(folders, file)
			}
		}
	}
	return g.search(folders...)
}

func (g *guard) foundIfThere(file string, folder bool) bool {
	return exists(file) && g.found(file, folder)
}

func (w *watch) addFolder(dir string, fd int) { w.add(w.folders, fdPath(fd), dir, 0) }

// addSetting watches a setting that was let stand, as it may yet change.
func (w *watch) addSetting(file string) {
	if w != nil {
		w.add(w.settings, file, file, unix.IN_MODIFY|unix.IN_CLOSE_WRITE|unix.IN_DONT_FOLLOW)
	}
}

func (w *watch) add(known map[int32]string, target, name string, flags uint32) {
	if w.blind {
		return
	}
	id, err := unix.InotifyAddWatch(w.fd, target, flags|unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_MASK_ADD)
	if err == nil {
		known[int32(id)] = name
	}
	w.blind = errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ENOMEM)
}

func (w *watch) stop() {
	if w != nil && w.events != nil {
		go w.events.Close()
	}
}
