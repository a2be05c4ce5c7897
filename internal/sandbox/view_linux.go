package sandbox

import (
	"errors"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"
)

// view is a descriptor of the sandbox's root, through which the supervisor sees what the command does.
type view int

// open returns an O_PATH descriptor. No link or ".." leads out of the sandbox.
func (v view) open(file string, flags int, resolve uint64) (int, error) {
	how := unix.OpenHow{Flags: uint64(unix.O_PATH | unix.O_CLOEXEC | flags), Resolve: unix.RESOLVE_IN_ROOT | resolve}
	for tries := 0; ; tries++ {
		// The kernel gives up on ".." when any rename on the machine overlaps the walk.
		if fd, err := unix.Openat2(int(v), file, &how); !errors.Is(err, unix.EAGAIN) || tries == 100 {
			return fd, err
		}
	}
}

// real returns an absolute path with its links resolved, as far as it exists.
func (v view) real(file string, flags int) (resolved string, exists bool) {
	fd, err := v.open(file, flags, 0)
	if err == nil {
		defer closeFD(fd)
		if resolved, err = os.Readlink(fdPath(fd)); err == nil {
			return resolved, true
		}
	}
	dir, name := splitLast(file)
	if dir == file {
		return file, false
	}
	dir, _ = v.real(dir, 0)
	return path.Join(dir, name), false
}

// splitLast cuts an absolute path before its last element, cleaning nothing: after a link, ".."
// does not mean what it seems to.
func splitLast(file string) (dir, name string) {
	end := len(file)
	for end > 1 && file[end-1] == '/' {
		end--
	}
	dir, _ = path.Split(file[:end])
	return dir, file[len(dir):]
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// descriptor returns a file's number. Unlike File.Fd it leaves the file's blocking mode alone.
func descriptor(file *os.File) int {
	fd := -1
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(n uintptr) { fd = int(n) })
	}
	return fd
}

// inode names a file whatever its path.
type inode struct{ device, number uint64 }

func inodeOf(fd int) (inode, uint32, error) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return inode{stat.Dev, stat.Ino}, stat.Mode & unix.S_IFMT, err
}

// mountOf returns the id of the mount that a descriptor lies on, or zero, and whether it is that mount's top.
func mountOf(fd int) (id uint64, top bool) {
	var stat unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat) != nil {
		return 0, false
	}
	return stat.Mnt_id, stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
