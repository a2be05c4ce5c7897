package store

import "golang.org/x/sys/unix"

// clearIndex does for the first user of a store what SQLite would: it voids the log's index, which
// may be stale. SQLite truncates that file, which can wait a millisecond for the disk; this zeroes it.
// Until release is called it then counts as a user, so that SQLite lets the file be. If anything
// fails, SQLite does as it always does.
func clearIndex(path string) (release func()) {
	// The byte that every user holds a shared lock on, and the size of a short log's index.
	const inUse, size = 128, 32 << 10
	fd, err := unix.Open(path+"-shm", unix.O_RDWR|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	lock := func(kind int16) bool {
		return unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: inUse, Len: 1}) == nil
	}
	var stat unix.Stat_t
	cleared := lock(unix.F_WRLCK) && unix.Fstat(fd, &stat) == nil && stat.Size == size
	if cleared {
		n, _ := unix.Pwrite(fd, make([]byte, size), 0)
		cleared = n == size
	}
	if !cleared || !lock(unix.F_RDLCK) {
		_ = unix.Close(fd)
		return func() {}
	}
	return func() { _ = unix.Close(fd) }
}
