package sandbox

import (
	"fmt"
	"reflect"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// call is one system call for a task to make.
type call struct {
	nr   uintptr
	args [6]uintptr
	// results has a bit for each argument that is the index of an earlier call, and stands for its result.
	results uint8
	// opens says that the result is a descriptor that the batch itself means to close.
	opens bool
	ran   bool
	// tolerate is the failure that does not end the batch. After it, skip further calls are left out.
	tolerate syscall.Errno
	skip     uint
	result   int
	copyTo   *int32
	spawn    *task
	step     *step
}

const anyErrno = ^syscall.Errno(0)

// step names a run of calls in an error.
type step struct{ verb, object string }

// result stands for what a call of the batch will return.
type result int

// batch is a list of calls. The supervisor writes it and a task runs it.
type batch struct {
	calls []call
	// held keeps alive the memory that the calls point to.
	held    []any
	current *step
	err     error
}

// doing names the calls that follow.
func (b *batch) doing(verb, object string) { b.current = &step{verb, object} }

// add appends a call. An argument is an int, a uintptr, a result, a string or a pointer.
func (b *batch) add(nr uintptr, args ...any) result {
	c := call{nr: nr, step: b.current}
	for i, arg := range args {
		switch arg := arg.(type) {
		case int:
			c.args[i] = uintptr(arg)
		case uintptr:
			c.args[i] = arg
		case result:
			c.args[i] = uintptr(arg)
			c.results |= 1 << i
		case string:
			c.args[i] = b.hold(b.text(arg))
		default:
			c.args[i] = b.hold(arg)
		}
	}
	b.calls = append(b.calls, c)
	return result(len(b.calls) - 1)
}

// try appends a call that may fail.
func (b *batch) try(nr uintptr, args ...any) result {
	r := b.add(nr, args...)
	b.calls[r].tolerate = anyErrno
	return r
}

// open appends a call that returns a descriptor, which a later close of the batch frees.
func (b *batch) open(nr uintptr, args ...any) result {
	r := b.add(nr, args...)
	b.calls[r].opens = true
	return r
}

func (b *batch) close(fd result) { b.try(unix.SYS_CLOSE, fd) }

// raise appends a call that raises an eventfd.
func (b *batch) raise(event uintptr) { b.add(unix.SYS_WRITE, event, new(uint64(1)), 8) }

// pointerTo returns memory that will hold a call's result.
func (b *batch) pointerTo(r result) *int32 {
	b.calls[r].copyTo = new(int32)
	return b.calls[r].copyTo
}

// skipOn makes one failure of first leave out all the calls added since.
func (b *batch) skipOn(first result, errno syscall.Errno) {
	b.calls[first].tolerate, b.calls[first].skip = errno, uint(len(b.calls)-1-int(first))
}

// writeFile appends the calls that write data to a file.
func (b *batch) writeFile(path string, flags, mode int, data []byte) {
	fd := b.open(unix.SYS_OPENAT, unix.AT_FDCWD, path, unix.O_WRONLY|unix.O_CLOEXEC|flags, mode)
	if len(data) > 0 {
		b.add(unix.SYS_WRITE, fd, &data[0], len(data))
	}
	b.close(fd)
}

func (b *batch) hold(pointer any) uintptr {
	b.held = append(b.held, pointer)
	return reflect.ValueOf(pointer).Pointer()
}

func (b *batch) text(s string) *byte {
	if strings.IndexByte(s, 0) >= 0 {
		b.err = fmt.Errorf("cannot %s %s: it holds a NUL byte", b.current.verb, b.current.object)
	}
	return &append([]byte(s), 0)[0]
}

// texts returns a list of C strings that ends in nil.
func (b *batch) texts(list []string) **byte {
	pointers := make([]*byte, len(list)+1)
	for i, s := range list {
		pointers[i] = b.text(s)
	}
	return &pointers[0]
}

// value returns what a call returned.
func (b *batch) value(r result) int { return b.calls[r].result }

// errno returns how a call failed, or zero.
func (b *batch) errno(r result) syscall.Errno { return syscall.Errno(max(-b.calls[r].result, 0)) }

// failure returns the error that ended the batch early, if one did, and closes what it left open.
func (b *batch) failure() error {
	for i := range b.calls {
		c := &b.calls[i]
		if errno := b.errno(result(i)); errno != 0 && c.tolerate != anyErrno && c.tolerate != errno {
			b.closeUnclosed()
			return fmt.Errorf("cannot %s: %w", strings.TrimSpace(c.step.verb+" "+c.step.object), errno)
		}
	}
	return nil
}

func (b *batch) closeUnclosed() {
	for _, c := range b.calls {
		if c.ran || c.nr != unix.SYS_CLOSE || c.results == 0 {
			continue
		}
		if opener := b.calls[c.args[0]]; opener.opens && opener.ran && opener.result >= 0 {
			closeFD(opener.result)
		}
	}
}

func closeFD(fd int) { _ = unix.Close(fd) }

func asError(errno syscall.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}
