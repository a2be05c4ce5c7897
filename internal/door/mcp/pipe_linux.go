package mcp

import (
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// pipe is a file in non-blocking mode. Its system calls are not announced to the runtime, which
// would wake a thread to watch over each, at a cost that a small call feels.
type pipe struct{ raw syscall.RawConn }

func newPipe(f *os.File) io.ReadWriter {
	raw, _ := f.SyscallConn() // it fails only for nil
	return pipe{raw}
}

func transfer(when func(func(fd uintptr) bool) error, call uintptr, data []byte) (int, error) {
	var n uintptr
	var errno syscall.Errno
	err := when(func(fd uintptr) bool {
		for errno = unix.EINTR; errno == unix.EINTR; {
			n, _, errno = unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)))
		}
		return errno != unix.EAGAIN
	})
	if err != nil {
		return 0, err
	} else if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func (p pipe) Read(data []byte) (int, error) {
	n, err := transfer(p.raw.Read, unix.SYS_READ, data)
	if n == 0 && err == nil && len(data) > 0 {
		err = io.EOF
	}
	return n, err
}

func (p pipe) Write(data []byte) (written int, err error) {
	for written < len(data) {
		n, err := transfer(p.raw.Write, unix.SYS_WRITE, data[written:])
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}
