package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// connectWithin stands in for Landlock on kernels where it cannot guard the host's sockets in a
// bound folder. The supervisor makes every connect itself, since a call that it let proceed could
// have been turned into another by a second thread.
func (b *broker) connectWithin(r *request, socket int, address []byte) answer {
	if binary.NativeEndian.Uint16(address) == unix.AF_UNIX && len(address) > 2 && address[2] != 0 {
		name, _, _ := bytes.Cut(address[2:], []byte{0})
		target, err := b.box.view.open(r.absolute(unix.AT_FDCWD, string(name)), 0, 0)
		if err != nil {
			return answerFor(err)
		}
		defer closeFD(target)
		if refusal := b.vetSocket(target); refusal != 0 {
			return refusal
		}
		address = append(address[:2:2], fdPath(target)...)
	}
	if !r.waiting() {
		return unix.EINTR
	}
	for {
		_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&address[0])), uintptr(len(address)))
		if errno != unix.EINTR {
			return errno
		}
	}
}

// vetSocket refuses a socket file unless the Spec grants it or a process inside is behind it.
func (b *broker) vetSocket(target int) answer {
	id, format, err := inodeOf(target)
	if err != nil || format != unix.S_IFSOCK {
		return unix.ECONNREFUSED
	}
	if root, _, _ := inodeOf(int(b.box.view)); id.device == root.device || b.sockets[id] {
		return 0
	}
	if own, _ := b.box.listensOn(id); own {
		return 0
	}
	// A socket that nobody holds any more must give this too: servers test for a stale one so.
	return unix.ECONNREFUSED
}

// listensOn says whether a socket of the sandbox's network namespace listens on a file.
func (s *Sandbox) listensOn(file inode) (bool, error) {
	diag, err := s.socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return false, err
	}
	defer closeFD(diag)
	const listening, showFile = 1 << 10, 2
	query, _ := binary.Append(nil, binary.NativeEndian, struct {
		Header              unix.NlMsghdr
		Family              uint32
		States, Inode, Show uint32
		Cookie              [2]uint32
	}{
		Header: unix.NlMsghdr{Len: 40, Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP},
		Family: unix.AF_UNIX, States: listening, Show: showFile,
	})
	if _, err := unix.Write(diag, query); err != nil {
		return false, err
	}
	// The attribute UNIX_DIAG_VFS: its length and type, then the inode and the kernel's own form of the device.
	want, _ := binary.Append(nil, binary.NativeEndian, [3]uint32{12 | 1<<16, uint32(file.number), unix.Major(file.device)<<20 | unix.Minor(file.device)})
	const sizeofDiagMessage = 16
	for buffer := make([]byte, 32<<10); ; {
		n, err := unix.Read(diag, buffer)
		if err != nil {
			return false, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		for _, m := range messages {
			if m.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
				return false, nil
			}
			if len(m.Data) > sizeofDiagMessage && bytes.HasPrefix(m.Data[sizeofDiagMessage:], want) {
				return true, nil
			}
		}
		if err != nil || n == 0 {
			return false, errors.Join(err, unix.EPROTO)
		}
	}
}
