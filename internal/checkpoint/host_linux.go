package checkpoint

import (
	"cmp"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// noWait keeps an open from hanging on a pipe that was put in a file's place.
const noWait = unix.O_NONBLOCK

func stampOf(info fs.FileInfo) stamp {
	st := info.Sys().(*syscall.Stat_t)
	return stamp{st.Size, st.Mtim.Nano(), st.Ctim.Nano(), int64(st.Ino)}
}

func freeSpace(dir string) (int64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	if err == nil && disk.Blocks == 0 {
		return math.MaxInt64, nil // it states no size
	}
	return int64(disk.Bavail) * disk.Frsize, err
}

// flush writes to the disk all that is pending on the file system of dir.
func flush(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return cmp.Or(unix.Syncfs(int(f.Fd())), f.Close())
}

// lock lets any number of snapshots and undos run together, or one eviction, which does not wait.
func (s *Shelf) lock(alone bool) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Join(s.dir, "objects"), 0o700); err != nil {
		return nil, err
	}
	f, err := os.Open(s.dir)
	if err != nil {
		return nil, err
	}
	how := unix.LOCK_SH
	if alone {
		how = unix.LOCK_EX | unix.LOCK_NB
	}
	if err := unix.Flock(int(f.Fd()), how); err != nil {
		return nil, cmp.Or(err, f.Close())
	}
	return func() { f.Close() }, nil
}
