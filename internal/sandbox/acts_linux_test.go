package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// acts are small programs for what a shell cannot do. Each aims only at what its test made.
var acts = map[string]func(args []string) error{
	"dial":       dialAct,
	"own-server": ownServerAct,
	"serve":      serveAct,
	"supervise":  superviseAct,
	"swap-argv":  swapArgvAct,
	"swap-path":  swapPathAct,
	"probe":      func(args []string) error { return Probe(args[0]) },
	"send": func(args []string) error {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(fd, []byte("x"), 0, &unix.SockaddrUnix{Name: args[0]})
	},
	"syscall": func(args []string) error {
		var n [7]uintptr
		var buffer [256]byte
		for i, arg := range args {
			if n[i] = uintptr(unsafe.Pointer(&buffer)); arg != "buffer" {
				n[i] = uintptr(must(strconv.ParseInt(arg, 0, 64)))
			}
		}
		_, _, errno := unix.Syscall6(n[0], n[1], n[2], n[3], n[4], n[5], n[6])
		return asError(errno)
	},
	"truncate": func(args []string) error { return os.Truncate(args[0], 0) },
	"open-trunc": func(args []string) error {
		_, err := unix.Open(args[0], unix.O_RDONLY|unix.O_TRUNC, 0)
		return err
	},
	"rename": func(args []string) error { return unix.Rename(args[0], args[1]) },
	"type":   func([]string) error { return unix.IoctlSetPointerInt(0, unix.TIOCSTI, 'x') },
	"userns": func([]string) error {
		cmd := exec.Command("/bin/true")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
		return cmd.Run()
	},
	"memfd": func(args []string) error {
		fd := must(unix.MemfdCreate("copy", 0))
		must(unix.Write(fd, must(os.ReadFile(args[0]))))
		return unix.Exec(fdPath(fd), args, nil)
	},
	"exec-from-thread": func(args []string) error {
		failed := make(chan error)
		for range 4 {
			go func() {
				if runtime.LockOSThread(); unix.Gettid() != os.Getpid() {
					failed <- unix.Exec(args[0], args, nil)
				}
				select {}
			}()
		}
		return <-failed
	},
	"allocate": func(args []string) error {
		memory := must(unix.Mmap(-1, 0, must(strconv.Atoi(args[0]))<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE))
		for i := 0; i < len(memory); i += 4096 {
			memory[i] = 1
		}
		return nil
	},
}

// dialAct prints what a server answers.
func dialAct(args []string) error {
	conn, err := net.Dial(args[0], args[1])
	if err != nil {
		return err
	}
	_, _ = conn.Write([]byte("hello\n"))
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	line, err := bufio.NewReader(conn).ReadString('\n')
	fmt.Print(line)
	return err
}

// answerAll tells each client one line.
func answerAll(listener net.Listener, line string) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go answerOne(conn, line)
	}
}

func answerOne(conn net.Conn, line string) {
	defer conn.Close()
	_, _ = bufio.NewReader(conn).ReadString('\n')
	fmt.Fprintln(conn, line)
}

func ownServerAct(args []string) error {
	listener, err := net.Listen(args[0], args[1])
	if err != nil {
		return err
	}
	defer listener.Close()
	go answerAll(listener, "own")
	return dialAct([]string{args[0], listener.Addr().String()})
}

func serveAct(args []string) error {
	go answerAll(must(net.Listen("tcp", args[0])), "inside")
	fmt.Println("listening")
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// superviseAct is a whole supervisor: `supervise OPTIONS COMMAND...`.
func superviseAct(args []string) error {
	spec := system(args[1:])
	spec.Stdin, spec.Stdout, spec.Stderr, spec.Foreground = os.Stdin, os.Stdout, os.Stderr, true
	spec.Env = append(spec.Env, "PS1=inner> ", "TERM=dumb")
	if strings.Contains(args[0], "trace") {
		spec.Exec = func(*Process) error { return nil }
	}
	if strings.Contains(args[0], "connect") {
		spec.Connect = func(c Connection) { answerOne(c.Conn, c.To.String()) }
	}
	if strings.Contains(args[0], "listener-held") {
		code := program{ret(unix.SECCOMP_RET_ALLOW)}
		runtime.LockOSThread()
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		filter := &unix.SockFprog{Len: 1, Filter: &code[0]}
		if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(filter))); errno != 0 {
			return errno
		}
	}
	box, err := New()
	if err == nil {
		err = box.Start(spec)
	}
	if err != nil {
		return err
	}
	for _, notice := range box.Notices() {
		fmt.Println("notice:", notice)
	}
	exit, err := box.Wait()
	if err = errors.Join(err, box.Close()); err == nil {
		os.Exit(exit.Status)
	}
	return err
}

// swapArgvAct execs echo while another thread flips its argument between "good" and "evil".
func swapArgvAct([]string) error {
	word := []byte("good\x00...")
	flips := new(atomic.Int64)
	go func() {
		for cell := (*uint32)(unsafe.Pointer(&word[0])); ; flips.Add(1) {
			atomic.StoreUint32(cell, atomic.LoadUint32(cell)^('g'^'e'|('o'^'v')<<8|('o'^'i')<<16|('d'^'l')<<24))
		}
	}()
	for flips.Load() < 1000 {
		runtime.Gosched()
	}
	echo := must(unix.BytePtrFromString("/bin/echo"))
	_, _, errno := unix.Syscall(unix.SYS_EXECVE, uintptr(unsafe.Pointer(echo)), uintptr(unsafe.Pointer(&[3]*byte{echo, &word[0]})), 0)
	return errno
}

// swapPathAct connects while another thread flips the address between its own socket "a" and the
// host's "b". It succeeds if it ever reaches the host's.
func swapPathAct([]string) error {
	listener := must(net.Listen("unix", "a"))
	defer listener.Close()
	go answerAll(listener, "own")
	address := &struct {
		word uint32
		rest [106]byte
	}{word: unix.AF_UNIX | 'a'<<16}
	go func() {
		for {
			atomic.StoreUint32(&address.word, atomic.LoadUint32(&address.word)^('a'^'b')<<16)
		}
	}()
	for range 150 {
		fd := must(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0))
		if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(address)), unix.SizeofSockaddrUnix); errno == 0 {
			if peer, _ := must(unix.Getpeername(fd)).(*unix.SockaddrUnix); peer.Name != "a" {
				return nil
			}
		}
		closeFD(fd)
		time.Sleep(50 * time.Microsecond) // on a busy machine the other thread needs the turn
	}
	return errors.New("never reached the host's socket")
}
