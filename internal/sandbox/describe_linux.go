package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxAncestry bounds the chain of parents, which a loop of execs would grow for ever.
const maxAncestry = 512

// describe reads what a thread, stopped after its exec, is about to run.
func describe(t thread, v view, parent *Process) (*Process, error) {
	p := &Process{PID: int(t), Program: t.link("exe"), Dir: t.link("cwd"), Parent: cutAncestry(parent)}
	line, err := os.ReadFile(t.file("cmdline"))
	vector, vectorErr := os.ReadFile(t.file("auxv"))
	if err = errors.Join(err, vectorErr); err != nil || p.Program == "" || len(line) == 0 {
		return nil, fmt.Errorf("lidgate: cannot tell what this program is, so it may not run: %w", errors.Join(unix.EACCES, err))
	}
	p.Argv = strings.Split(string(line[:len(line)-1]), "\x00")
	p.Called = t.text(auxValue(vector, auxExecName))
	if !p.unwrapScript(t, v) && auxValue(vector, auxLoaderBase) == 0 && isLoader(t, p.Program) {
		p.unwrapLoader(t, v)
	}
	return p, nil
}

func cutAncestry(parent *Process) *Process {
	depth := 0
	for p := parent; p != nil; p = p.Parent {
		depth++
	}
	if depth < maxAncestry {
		return parent
	}
	cut := *parent
	cut.Parent = nil
	return &cut
}

// Keys of the auxiliary vector.
const (
	auxLoaderBase = 7  // AT_BASE
	auxExecName   = 31 // AT_EXECFN
)

func auxValue(vector []byte, key uint64) uint64 {
	for ; len(vector) >= 16; vector = vector[16:] {
		if binary.NativeEndian.Uint64(vector) == key {
			return binary.NativeEndian.Uint64(vector[8:])
		}
	}
	return 0
}

// locate opens what a thread means by a path, its own descriptors included.
func (t thread) locate(v view, file string) (int, error) {
	for _, prefix := range [...]string{"/dev/fd/", "/proc/self/fd/"} {
		if rest, ok := strings.CutPrefix(file, prefix); ok {
			if _, err := strconv.ParseUint(rest, 10, 31); err == nil {
				return unix.Open(t.file("fd/"+rest), unix.O_PATH|unix.O_CLOEXEC, 0)
			}
		}
	}
	return v.open(t.absolute(unix.AT_FDCWD, file), 0, 0)
}

// inspect returns a regular file's real path and its first bytes.
func (t thread) inspect(v view, file string) (resolved string, head []byte) {
	fd, err := t.locate(v, file)
	if err != nil {
		return "", nil
	}
	defer closeFD(fd)
	if _, format, _ := inodeOf(fd); format != unix.S_IFREG {
		return "", nil
	}
	resolved, _ = os.Readlink(fdPath(fd))
	if readable, err := unix.Open(fdPath(fd), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
		head = make([]byte, 256) // as much as the kernel reads
		n, _ := unix.Read(readable, head)
		head = head[:max(n, 0)]
		closeFD(readable)
	}
	return resolved, head
}

// unwrapScript makes the script the program, if the command line is exactly what the kernel makes
// of that script's first line. Otherwise the interpreter is judged as itself.
func (p *Process) unwrapScript(t thread, v view) bool {
	const maxNesting = 5 // an interpreter may be a script too
	at := slices.Index(p.Argv[1:min(len(p.Argv), 2*maxNesting+1)], p.Called) + 1
	if at == 0 {
		return false
	}
	script, head := t.inspect(v, p.Called)
	var words []string
	for interpreter := script; interpreter != p.Program || words == nil; {
		line := shebang(head)
		if line == nil || len(words) >= at {
			return false
		}
		words = append(line, words...)
		interpreter, head = t.inspect(v, line[0])
	}
	if !slices.Equal(words, p.Argv[:at]) {
		return false
	}
	p.Program, p.Interpreter, p.Argv, p.Line = script, p.Program, p.Argv[at:], p.Argv
	return true
}

// shebang returns a script's interpreter and its one optional argument, as the kernel splits them.
func shebang(head []byte) []string {
	const blanks = " \t"
	var read [255]byte // a shorter file ends in NULs, and blanks before those are kept
	copy(read[:], head)
	line, ok := strings.CutPrefix(string(read[:]), "#!")
	line, _, _ = strings.Cut(line, "\n")
	line, _, _ = strings.Cut(strings.Trim(line, blanks), "\x00")
	if !ok || line == "" {
		return nil
	}
	if gap := strings.IndexAny(line, blanks); gap >= 0 {
		return []string{line[:gap], strings.TrimLeft(line[gap:], blanks)}
	}
	return []string{line}
}

// isLoader goes by name, so only on a read-only mount: else any program could pass for the one that it names.
func isLoader(t thread, program string) bool {
	name := path.Base(program)
	var mount unix.Statfs_t
	return (strings.HasPrefix(name, "ld-") || strings.HasPrefix(name, "ld.so")) && strings.Contains(name, ".so") &&
		unix.Statfs(t.file("exe"), &mount) == nil && mount.Flags&unix.ST_RDONLY != 0
}

// unwrapLoader makes PROGRAM the program of `ld.so [OPTION]... PROGRAM`.
func (p *Process) unwrapLoader(t thread, v view) {
	argv := loaderOperands(p.Argv[1:])
	if len(argv) == 0 {
		return
	}
	// For a name with no slash, glibc searches its libraries and musl the working folder.
	if program, _ := t.inspect(v, argv[0]); program != "" {
		p.Program, p.Interpreter, p.Called, p.Argv, p.Line = program, p.Program, argv[0], argv, p.Argv
	}
}

func loaderOperands(args []string) []string {
	for len(args) > 0 && strings.HasPrefix(args[0], "--") {
		switch args[0] {
		case "--":
			return args[1:]
		case "--library-path", "--inhibit-rpath", "--audit", "--preload", "--argv0", "--glibc-hwcaps-prepend", "--glibc-hwcaps-mask":
			args = args[min(2, len(args)):]
		default:
			args = args[1:]
		}
	}
	return args
}
