package run

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lidgate/lidgate/internal/action"
)

const (
	// settled is how old a folder's last change must be for a later one to get another time, on
	// the file system with the coarsest clock.
	settled = 2 * time.Second
	// worthSaving is the number of folders whose reading costs more than a saved file does.
	worthSaving = 200
	// keptFor bounds the life of a file, whose trees may be gone.
	keptFor = 30 * 24 * time.Hour
)

// listings remembers what a search needs of each folder, so that a later search reads only those
// that have changed. The kernel sets a folder's change time, and no unprivileged process can.
// A nil one remembers nothing.
type listings struct {
	file string
	// header tells which names the entries were chosen by.
	header string
	now    func() time.Time

	mu    sync.RWMutex
	known map[string]*listing
	// unsaved counts the folders that the file lacks.
	unsaved int
}

type listing struct {
	stamp   string
	entries entries
	// seen says that the folder is still there.
	seen atomic.Bool
}

// loadListings reads what earlier runs knew of these trees. A damaged file counts for nothing.
func loadListings(state string, roots []string, wanted *names) *listings {
	key := sha256.Sum256([]byte(strings.Join(roots, "\x00")))
	l := &listings{file: path.Join(state, "listings", hex.EncodeToString(key[:12])), header: wanted.digest(), now: time.Now}
	data, _ := os.ReadFile(l.file)
	var fields []string
	if len(data) > 4 && crc32.ChecksumIEEE(data[4:]) == binary.BigEndian.Uint32(data) {
		if rest, same := strings.CutPrefix(string(data[4:]), l.header); same {
			fields = strings.Split(rest, "\x00")
		}
	}
	l.known = make(map[string]*listing, len(fields)/3)
	for ; len(fields) > 3; fields = fields[3:] {
		l.known[fields[0]] = &listing{stamp: fields[1], entries: entries(fields[2])}
	}
	return l
}

func stampOf(stat *unix.Stat_t) string {
	stamp := make([]byte, 0, 64)
	for _, n := range [...]uint64{stat.Dev, stat.Ino, uint64(stat.Ctim.Nano())} {
		stamp = append(strconv.AppendUint(stamp, n, 32), ' ')
	}
	return string(stamp)
}

// recall returns a folder's entries if it is the same folder, and has not changed.
func (l *listings) recall(dir string) (found entries, ok bool) {
	if l == nil {
		return "", false
	}
	l.mu.RLock()
	known := l.known[dir]
	l.mu.RUnlock()
	var stat unix.Stat_t
	if known == nil || unix.Lstat(dir, &stat) != nil || stampOf(&stat) != known.stamp {
		return "", false
	}
	known.seen.Store(true)
	return known.entries, true
}

// stamp returns the state of an open folder that is about to be read, or "" if that could not tell of a later change.
func (l *listings) stamp(fd int) string {
	var stat unix.Stat_t
	var system unix.Statfs_t
	if l == nil || unix.Fstat(fd, &stat) != nil || l.now().Sub(time.Unix(stat.Ctim.Unix())) < settled || unix.Fstatfs(fd, &system) != nil {
		return ""
	}
	// An encrypted folder's names change as its key comes and goes, and its time does not.
	var more unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH, 0, &more) != nil || more.Attributes&unix.STATX_ATTR_ENCRYPTED != 0 {
		return ""
	}
	const zfs = 0x2fc12fc1
	switch system.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, zfs:
		return stampOf(&stat)
	}
	// A network's or another system's times may be stale, or anyone's to set. An overlay's are those of one layer.
	return ""
}

func (l *listings) remember(dir, stamp string, found entries) {
	if stamp == "" {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.known[dir]; known == nil || known.stamp != stamp {
		l.known[dir] = &listing{stamp: stamp, entries: found}
		l.unsaved++
	}
	l.known[dir].seen.Store(true)
}

// save keeps the listings for the next run. If it fails, that run is only slower.
func (l *listings) save() {
	if l == nil || l.unsaved < worthSaving {
		return
	}
	data := append(make([]byte, 4), l.header...)
	for dir, known := range l.known {
		if known.seen.Load() {
			data = fmt.Appendf(data, "%s\x00%s\x00%s\x00", dir, known.stamp, known.entries)
		}
	}
	binary.BigEndian.PutUint32(data, crc32.ChecksumIEEE(data[4:]))
	l.removeOld()
	draft := l.file + "." + action.NewID()
	if os.MkdirAll(path.Dir(l.file), 0o700) != nil || os.WriteFile(draft, data, 0o600) != nil || os.Rename(draft, l.file) != nil {
		_ = os.Remove(draft)
	}
}

func (l *listings) removeOld() {
	files, _ := os.ReadDir(path.Dir(l.file)) // there is none before the first save
	for _, file := range files {
		if info, err := file.Info(); err == nil && l.now().Sub(info.ModTime()) > keptFor {
			_ = os.Remove(path.Join(path.Dir(l.file), file.Name()))
		}
	}
}
