package sandbox

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// TestFilterAgreesWithItsTable runs the compiled filter in an independent interpreter.
func TestFilterAgreesWithItsTable(t *testing.T) {
	table := slices.Concat(alwaysRefused(), refusedWhileJudging(), refusedWithoutSocketGuard(), refusedWithoutTruncateGuard(),
		refusedInHostGroup(), refusedWhenPinned(), refusedToRoot())
	caught := []uint32{unix.SYS_CONNECT}
	for _, c := range pathCalls() {
		caught = append(caught, c.nr)
	}
	var code []bpf.Instruction
	for _, i := range compileFilter(table, caught, unix.SECCOMP_RET_USER_NOTIF) {
		code = append(code, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	machine := must(bpf.NewVM(code))
	run := func(arch, nr uint32, args [6]uint32) uint32 {
		words := [16]uint32{nr, arch}
		for i, arg := range args {
			words[4+2*i], words[5+2*i] = arg, 0xdead
		}
		return uint32(must(machine.Run(must(binary.Append(nil, binary.BigEndian, words)))))
	}
	values := []uint32{0}
	for _, r := range table {
		if r.why == "" {
			t.Errorf("%v has no reason", r.calls)
		}
		for _, test := range r.when {
			values = append(values, test.value, test.mask&-test.mask)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for nr := range uint32(firstUnknownCall + 9) {
		for range 300 {
			var args [6]uint32
			for i := range args {
				args[i] = values[random.IntN(len(values))]
			}
			if got, want := run(auditArch, nr, args), verdictOf(table, caught, nr, args); got != want {
				t.Fatalf("call %d with %x: %x, want %x", nr, args, got, want)
			}
		}
	}
	const x32 = 0x40000000
	if run(unix.AUDIT_ARCH_I386, 1, [6]uint32{}) != unix.SECCOMP_RET_KILL_PROCESS || run(auditArch, x32|1, [6]uint32{}) == unix.SECCOMP_RET_ALLOW {
		t.Error("a foreign ABI gets through")
	}
}

func verdictOf(table []refusal, caught []uint32, nr uint32, args [6]uint32) uint32 {
	for _, r := range table {
		fails := func(t argTest) bool { return (args[t.index]&t.mask == t.value) == t.negated }
		if slices.Contains(r.calls, nr) && !slices.ContainsFunc(r.when, fails) {
			return unix.SECCOMP_RET_ERRNO | uint32(r.errno)
		}
	}
	switch {
	case nr >= firstUnknownCall:
		return unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	case slices.Contains(caught, nr):
		return unix.SECCOMP_RET_USER_NOTIF
	}
	return unix.SECCOMP_RET_ALLOW
}

// FuzzShebang holds our reading of a script's first line to the kernel's.
func FuzzShebang(f *testing.F) {
	for _, rest := range []string{"", "\n", " a b \nc", "\t-x\t\r\n", " a\x00b", " " + strings.Repeat("x", 300)} {
		f.Add(rest)
	}
	dir := f.TempDir()
	check(f, os.WriteFile(dir+"/i", []byte("#!/bin/sh\nprintf '%s\\0' \"$@\""), 0o755))
	f.Fuzz(func(t *testing.T, rest string) {
		if rest != "" && !strings.ContainsAny(rest[:1], " \t\n") {
			return // it would name another interpreter
		}
		text := []byte("#!./i" + rest)
		check(t, os.WriteFile(dir+"/s", text, 0o755))
		cmd := exec.Command("./s")
		cmd.Dir = dir
		got, want := strings.Join(append(shebang(text)[1:], "./s\x00"), "\x00"), string(must(cmd.Output()))
		if got != want {
			t.Errorf("we read %q, the kernel %q", got, want)
		}
	})
}

func TestHostsAreRecognised(t *testing.T) {
	const restricted, release = "proc/sys/kernel/apparmor_restrict_unprivileged_userns", "proc/sys/kernel/osrelease"
	for _, c := range []struct {
		files map[string]string
		fix   func(host) string
		want  string
	}{
		{map[string]string{restricted: "1\n"}, host.namespaceFix, "`sudo lidgate doctor --fix` allows"},
		{map[string]string{restricted: "0\n"}, host.namespaceFix, "chroot"},
		{map[string]string{".dockerenv": ""}, host.namespaceFix, "seccomp=unconfined"},
		{map[string]string{".dockerenv": "", restricted: "1\n"}, host.namespaceFix, "`userns,`"},
		{map[string]string{"proc/sys/kernel/unprivileged_userns_clone": "0\n"}, host.namespaceFix, "unprivileged_userns_clone=1"},
		{map[string]string{"proc/sys/user/max_user_namespaces": "0\n"}, host.namespaceFix, "max_user_namespaces="},
		{map[string]string{release: "4.4.0-19041-Microsoft\n"}, host.kernelFix, "--set-version"},
		{map[string]string{release: "5.15.167.4-microsoft-standard-WSL2\n"}, host.kernelFix, "wsl --update"},
		{map[string]string{"etc/os-release": "ID=ubuntu\nVERSION_ID=\"22.04\"\n"}, host.kernelFix, "hwe-22.04"},
	} {
		root := fstest.MapFS{}
		for name, text := range c.files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := c.fix(host{root}); !strings.Contains(got, c.want) {
			t.Errorf("%v: %s", c.files, got)
		}
	}
}

func TestSandboxesDoNotNest(t *testing.T) {
	if output, exit := start(t, system(act("supervise", "plain", "true"))).finish(); exit.Status == 0 || !strings.Contains(output, "do not nest") {
		t.Errorf("status %d: %s", exit.Status, output)
	}
}
