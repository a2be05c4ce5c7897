package sandbox

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// thread is the host's id for a thread inside.
type thread int

func (t thread) file(name string) string { return "/proc/" + strconv.Itoa(int(t)) + "/" + name }

// link reads one of the thread's links in /proc. A path in it is as seen inside.
func (t thread) link(name string) string {
	target, _ := os.Readlink(t.file(name))
	return target
}

// leader returns the id of the thread's process.
func (t thread) leader() int {
	if unix.Tgkill(int(t), int(t), 0) == nil {
		return int(t)
	}
	status, _ := os.ReadFile(t.file("status"))
	_, rest, _ := strings.Cut(string(status), "\nTgid:\t")
	number, _, _ := strings.Cut(rest, "\n")
	pid, _ := strconv.Atoi(number)
	return pid
}

// borrow returns a copy of one of the thread's descriptors.
func (t thread) borrow(fd int, k kernel) (int, error) {
	const pidfdThread = unix.O_EXCL // from Linux 6.9
	pidfd, err := -1, error(unix.EINVAL)
	if k.threadFDs {
		pidfd, err = unix.PidfdOpen(int(t), pidfdThread)
	}
	if err != nil {
		if pidfd, err = unix.PidfdOpen(t.leader(), 0); err != nil {
			return -1, err
		}
	}
	defer closeFD(pidfd)
	return unix.PidfdGetfd(pidfd, fd, 0)
}

// read fills buffer from the thread's memory, up to the first page that is not there.
func (t thread) read(address uint64, buffer []byte) []byte {
	if len(buffer) == 0 {
		return nil
	}
	local := []unix.Iovec{{Base: &buffer[0], Len: uint64(len(buffer))}}
	n, _ := unix.ProcessVMReadv(int(t), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buffer)}}, 0)
	return buffer[:max(n, 0)]
}

// text reads a path from the thread's memory. It is empty if there is none.
func (t thread) text(address uint64) string {
	for _, size := range [...]int{256, unix.PathMax} {
		if text, _, ended := bytes.Cut(t.read(address, make([]byte, size)), []byte{0}); ended {
			return string(text)
		}
	}
	return ""
}

// absolute puts the folder that dirfd stands for before a relative path. It is empty if there is none.
func (t thread) absolute(dirfd int, file string) string {
	if file == "" || file[0] == '/' {
		return file
	}
	name := "cwd"
	if dirfd != unix.AT_FDCWD {
		name = "fd/" + strconv.Itoa(dirfd)
	}
	dir := t.link(name)
	if !strings.HasPrefix(dir, "/") {
		return ""
	}
	return strings.TrimSuffix(dir, "/") + "/" + file
}
