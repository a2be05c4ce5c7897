package sandbox

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Mounts decide what exists, what is read-only and what can run. Landlock adds what they cannot:
// no removal, no host socket, no way back to the host through an inherited descriptor, no tracing
// or signalling of outside processes, and no change to the mounts.
const (
	rightsRead   = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR | unix.LANDLOCK_ACCESS_FS_EXECUTE
	rightsChange = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	rightsMake   = unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_REFER
	rightsRemove  = unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE
	rightsDevices = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
	rightsConnect = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	// rightsOfFiles are those that a rule may give to what is not a folder.
	rightsOfFiles = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE | rightsChange | rightsConnect
)

// ruleset is a Landlock ruleset under construction. The first error sticks.
type ruleset struct {
	fd      int
	handled uint64
	err     error
}

func newRuleset(k kernel) (*ruleset, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: rightsRead | rightsChange | rightsMake | rightsRemove | rightsDevices}
	if !k.guardsTruncate() {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if k.guardsSockets() {
		attr.Handled_access_fs |= rightsConnect
	}
	if k.guardsSignals() {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return nil, fmt.Errorf("cannot create a Landlock ruleset: %w", errno)
	}
	return &ruleset{fd: int(fd), handled: attr.Handled_access_fs}, nil
}

func (r *ruleset) allowFD(fd int, rights uint64) error {
	attr := unix.LandlockPathBeneathAttr{Allowed_access: rights & r.handled, Parent_fd: int32(fd)}
	if attr.Allowed_access == 0 {
		return nil
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(r.fd), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	return asError(errno)
}

// allow gives rights at and below a path inside. A path that is gone gets none.
func (r *ruleset) allow(v view, file string, rights uint64) {
	fd, err := v.open(file, unix.O_NOFOLLOW, unix.RESOLVE_NO_SYMLINKS)
	if err == nil {
		err = r.allowFD(fd, rights)
		closeFD(fd)
	}
	if err != nil && r.err == nil && !errors.Is(err, unix.ENOENT) {
		r.err = fmt.Errorf("cannot add a Landlock rule for %q: %w", file, err)
	}
}

// allowTree gives each mount its rights.
func (r *ruleset) allowTree(v view, t *tree) {
	r.err = errors.Join(r.err, r.allowFD(int(v), unix.LANDLOCK_ACCESS_FS_READ_DIR))
	r.allow(v, "/dev", unix.LANDLOCK_ACCESS_FS_READ_FILE)
	for _, device := range [...]string{"null", "zero", "full", "random", "urandom", "tty", "console", "pts"} {
		r.allow(v, "/dev/"+device, rightsChange)
	}
	for _, n := range t.nodes {
		if rights := n.rights(); rights != 0 {
			r.allow(v, n.Path, rights)
		}
	}
}

// rights returns what a node needs beyond what it inherits. Landlock passes rights down and cannot
// take one back, so a folder with a NoDelete folder below it gets no right to remove; the
// supervisor removes there on the command's behalf.
func (n *node) rights() uint64 {
	rights := uint64(rightsRead)
	switch {
	case n.format == unix.S_IFSOCK && n.bound():
		return rightsConnect
	case n.Kind == Hidden || n.Kind == Folder || n.format == unix.S_IFLNK || n.parent.bound() && !n.writable():
		return 0
	case n.Kind == NoDelete || n.writable() && n.keeps:
		rights |= rightsChange | rightsMake
	case n.writable():
		rights |= rightsChange | rightsMake | rightsRemove
	}
	if !n.folder() {
		rights &= rightsOfFiles
	}
	return rights
}

// allowReopening lets /dev/stdout and its like be opened as far as the descriptor itself is open.
func (r *ruleset) allowReopening(file *os.File) {
	fd := descriptor(file)
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_PATH != 0 {
		return
	}
	var rights uint64
	if flags&unix.O_ACCMODE != unix.O_WRONLY {
		rights |= unix.LANDLOCK_ACCESS_FS_READ_FILE
	}
	if flags&unix.O_ACCMODE != unix.O_RDONLY {
		rights |= rightsChange
	}
	_ = r.allowFD(fd, rights) // a pipe or a socket takes no rule, and needs none
}
