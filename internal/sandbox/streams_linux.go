package sandbox

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// streams are the command's standard input, output and error.
type streams struct {
	files [3]*os.File
	null  *os.File
	// readOnlyFile says that one is a host's file that is open only for reading.
	readOnlyFile bool
}

func openStreams(spec Spec) (*streams, error) {
	s := &streams{files: [3]*os.File{spec.Stdin, spec.Stdout, spec.Stderr}}
	for i, file := range s.files {
		var err error
		if file != nil {
			err = s.check(descriptor(file))
		} else {
			if s.null == nil {
				s.null, err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
			}
			s.files[i] = s.null
		}
		if err != nil {
			s.close()
			return nil, fmt.Errorf("cannot pass in standard %s: %w", [...]string{"input", "output", "error"}[i], err)
		}
	}
	return s, nil
}

// check refuses a descriptor that is a way out.
func (s *streams) check(fd int) error {
	_, format, err := inodeOf(fd)
	switch format {
	case unix.S_IFDIR:
		return errors.New("it is a folder, which would lead to the host's files")
	case unix.S_IFREG:
		flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		s.readOnlyFile = s.readOnlyFile || flags&unix.O_ACCMODE == unix.O_RDONLY
	case unix.S_IFSOCK:
		peer, _ := unix.Getpeername(fd)
		kind, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
		if _, local := peer.(*unix.SockaddrUnix); !local || kind == unix.SOCK_DGRAM {
			return errors.New("it is a socket that could be pointed anywhere on the host's network\n\thint: put `cat` and a pipe between the two")
		}
	}
	return err
}

func (s *streams) close() {
	if s.null != nil {
		_ = s.null.Close()
	}
}
