// Package sandbox confines a process tree with Linux namespaces, Landlock and seccomp.
// It takes a Spec and knows no policy.
//
//	box, err := sandbox.New()                           // early: the kernel works while the caller plans
//	defer box.Close()
//	dns, err := box.ListenPacket("udp", "127.0.0.1:53") // before or after Start
//	err = box.Start(spec)
//	exit, err := box.Wait()
//
// A protection that the host cannot give is an error from New or Start, which names the fix.
package sandbox

import (
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"github.com/lidgate/lidgate/internal/action"
)

// Spec is what to run and what it can reach. Its callbacks are optional, and run concurrently.
type Spec struct {
	// Argv is the command. A name with no slash is looked up inside, on Env's PATH.
	Argv []string
	// Env is the whole environment.
	Env []string
	// Dir is the working folder inside; the default is the root.
	Dir string
	// Stdin, Stdout and Stderr are the only descriptors passed in. Nil is /dev/null.
	// The caller may close its own once Start returns.
	Stdin, Stdout, Stderr *os.File
	// Foreground makes the command stand in for this process until it ends: it gets this process's
	// signals and terminal, and when it is suspended so is this process. Without it the command has
	// a session of its own and no controlling terminal.
	Foreground bool

	// Mounts is the whole file tree, in any order, beside /proc and /dev, which are always there.
	// The deeper path decides; of two for one path, the later.
	Mounts []Mount
	Quota  action.Quota
	// Ready is called while the mounts are being made, and the command starts only if it succeeds.
	// It returns, by path, the Data of those Files whose content takes a while to make.
	Ready func() (map[string][]byte, error)

	// HostPorts are the loopback ports that go to Connect. Others reach the sandbox's own servers.
	HostPorts []uint16
	// Connect takes over each TCP connection to an address that is not loopback, lies in
	// 127.128.0.0/9, or has one of HostPorts. It must close it. Without it there is no route out.
	Connect func(Connection)
	// Exec judges each program, the first included, once it is loaded and before it runs. It may
	// block: only that process waits. On an error the process prints the error's text and a
	// newline on its standard error and exits 126. Setting Exec makes debuggers fail inside.
	Exec func(*Process) error
	// Open is told of each attempt to use a path, before the kernel judges it, and the attempt
	// waits for it. It slows every open, and a racing thread can falsify what it is told.
	Open func(Open)
	// Looks makes Open hear of stat, access, readlink and chdir too.
	Looks bool
	// Remasked is told that a Hidden or ReadOnly path inside a bound folder was replaced or has
	// appeared, and is now covered. If it cannot be covered the sandbox is killed, and Wait says why.
	Remasked func(path string)
	// Appeared is told of names made in the host's folders that lead to a Hidden or ReadOnly path,
	// all before Wait returns. It must be quick, and may miss some: it is for hints, not for guarding.
	Appeared func(path string)
}

// Kind is what a Mount puts at its path.
type Kind int

// The kinds of Mount.
const (
	ReadOnly Kind = iota // the host's file or folder
	Writable             // the same, writable
	NoDelete             // writable, but nothing in it can be removed, renamed or replaced
	Hidden               // covers what another mount would show; using it fails with EACCES
	Tmpfs                // an empty writable folder, gone at the end; all share Quota.TempSpace
	Symlink              // a link to Source
	File                 // a file that holds Data; writable only inside a Tmpfs
	Folder               // an empty folder; writable only inside a Tmpfs
)

// Mount is one entry of the sandbox's file tree.
//
// Folders above it are made as needed, but nothing is ever made in a host's folder: a mount inside
// one needs its path to exist there. The folders between a writable mount and a mount inside it
// cannot be renamed or removed. A socket is connectable only if it is itself a Mount.
type Mount struct {
	Kind Kind
	// Path is absolute. No folder in it may be a symbolic link, on the host or inside. If its last
	// element is one on the host, and Source is empty, the link itself is shown or hidden.
	Path string
	// Source is the host's path when that is not Path, with links followed; or a Symlink's target.
	Source string
	// NoExec withholds running and mapping as code. Mounts below do not inherit it.
	NoExec bool
	// Optional skips the mount if the host has no such path. Hidden is always optional, and covers
	// such a path when it appears.
	Optional bool
	// Data and Mode are a File's. The default mode is 0644.
	Data []byte
	Mode fs.FileMode
}

// Process is one program as a process runs it. A fork shares its parent's Process; an exec makes
// a new one. Without Spec.Exec only PID and Program are known.
type Process struct {
	// PID is the host's number for the process that loaded the program.
	PID int
	// Program is the real path inside. For a script it is the script, and for `ld.so PROGRAM` it
	// is PROGRAM. One that has no path, such as a memfd, ends in " (deleted)".
	Program string
	// Interpreter is the real path of what runs Program: a script's interpreter, or the dynamic
	// loader when that was started by name. It is empty for an ordinary program.
	Interpreter string
	// Line is the Interpreter's own command line. A script's first line can put any words in it,
	// as in `#!/usr/bin/git push`.
	Line []string
	// Called is the path that was asked for, links unresolved. Like Argv[0], the caller chose it.
	Called string
	// Argv is Program's own: an interpreter's name and options are left out.
	Argv []string
	Dir  string
	// Parent is the program that started this one, by exec with or without a fork. It is nil for
	// the first, and the chain is cut after some hundreds.
	Parent *Process
	// Value is the caller's. Spec.Exec may set it, and finds it again through Parent, Connection and Open.
	Value any
}

// Connection is a TCP connection that a process made toward the outside.
type Connection struct {
	Conn *net.TCPConn
	// To is the address that the process asked for, never IPv4-mapped.
	To      netip.AddrPort
	Process *Process
}

// Use is what a process wants of a path.
type Use int

// The uses.
const (
	Read   Use = iota // open to read or list, or run
	Write             // open to write, create, truncate, or rename or link to
	Delete            // remove, or rename from
	Look              // see Spec.Looks
)

// Open is an attempt to use a path.
type Open struct {
	// Path is absolute, with links resolved as far as it exists inside.
	Path string
	// Called is the absolute path before links were resolved.
	Called string
	Use    Use
	// Exists says that the path was there, inside, before the attempt.
	Exists  bool
	Process *Process
}

// Exit is how the command ended.
type Exit struct {
	// Status is the command's exit status, or 128 plus Signal.
	Status int
	Signal syscall.Signal
	// Quota names the bound that ended it, if one did: "memory", "cpu_time" or "duration".
	Quota string
}

// Check is the outcome of trying one feature on this host.
type Check struct {
	Name string `json:"name"`
	OK   bool   `json:"ok"`
	// Required is false for a feature that only some policies need.
	Required bool `json:"required"`
	// Detail says by what means the feature works, or why it does not.
	Detail string `json:"detail,omitempty"`
	Fix    string `json:"fix,omitempty"`
}

// failed returns c with the error, and the hint under it, filled in.
func (c Check) failed(err error) Check {
	c.OK = false
	c.Detail, c.Fix, _ = strings.Cut(err.Error(), "\n\thint: ")
	return c
}

// CommandError says that the sandbox was built but Argv could not be run in it.
// It wraps fs.ErrNotExist when there is no such program.
type CommandError struct {
	Name string
	Err  error
}

func (e *CommandError) Error() string { return "cannot run " + e.Name + ": " + e.Err.Error() }
func (e *CommandError) Unwrap() error { return e.Err }

// ErrUnsupported is New's error on any system but Linux.
var ErrUnsupported = errors.New("the sandbox needs Linux\n\thint: run it in a Linux virtual machine or WSL2; every other command works here")
