package paths

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

// plain tells in one step, for the usual path, that it has no link in it.
func plain(name string) bool {
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == nil {
		_ = unix.Close(fd)
	}
	// Beyond a missing name there is no link, unless ".." leads back.
	return strings.HasPrefix(name, "/") && (err == nil || errors.Is(err, unix.ENOENT) && !strings.Contains(name, ".."))
}
