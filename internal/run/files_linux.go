package run

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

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

func exists(file string) bool { return formatOf(file) != 0 }

func isFolder(file string) bool { return formatOf(file) == unix.S_IFDIR }

// formatOf returns the S_IFMT part of a path's own mode, or 0 if there is no such path.
func formatOf(file string) uint32 {
	var stat unix.Stat_t
	if unix.Lstat(file, &stat) != nil {
		return 0
	}
	return stat.Mode & unix.S_IFMT
}
