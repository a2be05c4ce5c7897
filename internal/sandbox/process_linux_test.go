package sandbox

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func TestNoPrivilege(t *testing.T) {
	const none = "\t0000000000000000\n"
	prints(t, system(sh("grep -E '^(Cap|NoNewPrivs|Seccomp:|SigBlk)' /proc/self/status; id -u")),
		"SigBlk:"+none+"CapInh:"+none+"CapPrm:"+none+"CapEff:"+none+"CapBnd:"+none+"CapAmb:"+none+"NoNewPrivs:\t1\nSeccomp:\t2\n"+fmt.Sprintln(os.Geteuid()))
	prints(t, system(sh("for f in /proc/sys/kernel/core_pattern /proc/sysrq-trigger; do test -w $f && echo $f; done; test -r /proc/kpageflags && echo flags; true")), "")
	if hostRoot() {
		refusedOnlyInside(t, inWorkspace(workspace(t, map[string]string{"f": ""}), sh("chmod u+s f")))
	}
}

func TestOnlyWhatIsGivenIsInherited(t *testing.T) {
	t.Setenv("HOST_SECRET", "s")
	leaked := must(unix.Open(workspace(t, map[string]string{"f": "s"})+"/f", unix.O_RDONLY, 0))
	defer closeFD(leaked)
	refusedOnlyInside(t, system(sh("cat "+fdPath(leaked))))
	prints(t, system([]string{"env"}), strings.Join(system(nil).Env, "\n")+"\n")
	prints(t, system([]string{"ls", "/proc/self/fd"}), "0\n1\n2\n3\n")
	_, out := supervisor(t, sh("ulimit -Sn 777; umask 027; trap '' HUP; "+self+" act supervise plain sh -c 'ulimit -n; umask; kill -HUP $$; uname -n'"))
	if got, want := string(must(io.ReadAll(out))), "777\n0027\n"+must(os.Hostname())+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHostProcessesAreOutOfReach(t *testing.T) {
	victim := exec.Command("sleep", "600")
	check(t, victim.Start())
	defer func() { _, _ = victim.Process.Kill(), victim.Wait() }()
	pid := fmt.Sprint(victim.Process.Pid)
	onEachKernel(t, func(t *testing.T) {
		refusedOnlyInside(t, system(sh("kill -0 "+pid)))
		refusedOnlyInside(t, system(sh("cat /proc/"+pid+"/environ")))
		// Init shares the supervisor's memory and descriptors.
		for _, argv := range [][]string{
			sh("cat /proc/1/cmdline"), sh("cat /proc/1/environ"), sh("ls /proc/1/fd"), sh("exec 3</proc/1/mem"),
			act("syscall", fmt.Sprint(unix.SYS_PTRACE), fmt.Sprint(unix.PTRACE_SEIZE), "1"),
		} {
			if output, exit := start(t, system(argv)).finish(); exit.Status == 0 {
				t.Errorf("%q reached init: %s", argv, output)
			}
		}
		prints(t, system(sh("kill -KILL 1 2>/dev/null; kill -STOP 1 2>/dev/null; echo /proc/[0-9]*")), "/proc/2\n")
	})
}

func TestSystemCallsRefused(t *testing.T) {
	call := func(args ...any) []string {
		return act(append([]string{"syscall"}, strings.Fields(fmt.Sprintln(args...))...)...)
	}
	for name, argv := range map[string][]string{
		"user namespace": act("userns"),
		"io_uring":       call(unix.SYS_IO_URING_SETUP, 1, "buffer"),
		"keyring":        call(unix.SYS_KEYCTL, unix.KEYCTL_GET_KEYRING_ID, unix.KEY_SPEC_THREAD_KEYRING, 1),
		"netlink":        call(unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_KOBJECT_UEVENT),
		"high bits":      call(unix.SYS_SOCKET, 1<<32|unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_KOBJECT_UEVENT),
	} {
		t.Run(name, func(t *testing.T) { refusedOnlyInside(t, system(argv)) })
	}
	succeeds(t, system(call(unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_STREAM, 0, "buffer")))
	succeeds(t, system(call(unix.SYS_MEMFD_CREATE, "buffer", 0)))
	succeeds(t, system(call(unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)))
}

func TestExitAndSignals(t *testing.T) {
	if _, exit := start(t, system(sh("sleep 600 & exit 7"))).finish(); exit != (Exit{Status: 7}) {
		t.Errorf("exit: %+v", exit)
	}
	if _, exit := start(t, system(sh("kill -TERM $$"))).finish(); exit != (Exit{Status: 143, Signal: unix.SIGTERM}) {
		t.Errorf("killed by itself: %+v", exit)
	}
	r := start(t, system(sh("trap 'exit 5' USR1; echo ready; sleep 600 & wait")))
	r.expect("ready")
	check(t, r.Signal(unix.SIGUSR1))
	if _, exit := r.finish(); exit.Status != 5 {
		t.Errorf("signalled: %+v", exit)
	}
	r = start(t, system(sh("sleep 600 & sleep 600")))
	r.Kill()
	if _, exit := r.finish(); exit != (Exit{Status: 137, Signal: unix.SIGKILL}) {
		t.Errorf("killed: %+v", exit)
	}
}

// supervisor starts a supervisor in a process group of its own, and returns its output.
func supervisor(t *testing.T, argv []string) (*exec.Cmd, io.Reader) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	out := must(cmd.StdoutPipe())
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd, out
}

func TestSandboxDiesWithSupervisor(t *testing.T) {
	for _, options := range []string{"plain", "trace"} {
		cmd, out := supervisor(t, act("supervise", options, "sh", "-c", "setsid sleep 600 & echo ready; sleep 600"))
		expect(t, out, "ready\n")
		check(t, cmd.Process.Kill())
		must(io.ReadAll(out)) // ends only when every process that holds the pipe is dead
	}
}

func TestForegroundGetsEachSignalOnce(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		cmd, out := supervisor(t, act("supervise", "plain", "sh", "-c",
			"trap '' USR1; sleep 600 & trap 'echo got' USR1; trap 'echo bye; exit 3' TERM; echo ready; while :; do wait; done"))
		expect(t, out, "ready\n")
		for _, target := range []int{cmd.Process.Pid, -cmd.Process.Pid} {
			check(t, unix.Kill(target, unix.SIGUSR1))
			expect(t, out, "got\n")
		}
		check(t, cmd.Process.Signal(unix.SIGTERM))
		if rest := string(must(io.ReadAll(out))); rest != "bye\n" || cmd.Wait() == nil || cmd.ProcessState.ExitCode() != 3 {
			t.Errorf("then %q and %v", rest, cmd.ProcessState)
		}
	})
}

func TestKillZeroStaysInside(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		for prefix, want := range map[string]string{self + " act supervise plain": "", "": "reached\n"} {
			_, out := supervisor(t, sh("trap 'echo reached' USR1; "+prefix+` sh -c "trap '' USR1; kill -USR1 0"; true`))
			if got := string(must(io.ReadAll(out))); got != want {
				t.Errorf("under %q the host's shell printed %q, want %q", prefix, got, want)
			}
		}
	})
}

func TestManyAtOnceLeaveNothing(t *testing.T) {
	count := func() int { return len(must(os.ReadDir("/proc/self/fd"))) }
	dir := workspace(t, map[string]string{".env": ""})
	once := func(i int) error {
		spec := inWorkspace(dir, act("dial", "tcp", "127.128.0.1:80"), Mount{Kind: Hidden, Path: ".env"})
		spec.Connect = func(c Connection) { answerOne(c.Conn, "") }
		if i%2 == 0 {
			spec.Exec = func(*Process) error { return nil }
		}
		box := must(New())
		defer box.Close()
		if i%8 == 7 {
			return nil
		}
		if err := box.Start(spec); err != nil {
			return err
		}
		if exit, err := box.Wait(); err != nil || exit.Status != 0 {
			return fmt.Errorf("%+v: %w", exit, err)
		}
		return nil
	}
	check(t, once(0))
	before := count()
	var all sync.WaitGroup
	for i := range 32 {
		all.Go(func() {
			if err := once(i); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	eventually(t, "all descriptors closed", func() bool { return count() <= before })
	eventually(t, "all children reaped", func() bool {
		return unix.Waitid(unix.P_ALL, 0, nil, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil
	})
}

func TestMaskedProc(t *testing.T) {
	// Bubblewrap stands in for a container: a mount over part of /proc, locked by a further namespace.
	container := []string{lidtest.Need(t, "bwrap"), "--unshare-user", "--uid", "1000", "--unshare-pid", "--dev-bind", "/", "/", "--proc", "/proc", "--ro-bind", "/dev/null", "/proc/cmdline"}
	script := "readlink /proc/self/exe; echo ok >/dev/stdout; cat /proc/1/cmdline /proc/2/environ 2>/dev/null | grep -a -e bwrap -e HOST_SECRET"
	t.Setenv("HOST_SECRET", "s")
	for _, without := range []string{"", "proc"} {
		t.Setenv(withoutVariable, without)
		_, out := supervisor(t, append(container, act("supervise", "plain", "sh", "-c", script)...))
		got := string(must(io.ReadAll(out)))
		if !strings.Contains(got, "notice: ") || !strings.Contains(got, "/readlink\n") || !strings.Contains(got, "ok\n") || strings.Contains(got, "bwrap") || strings.Contains(got, "HOST_SECRET") {
			t.Errorf("without %q: %s", without, got)
		}
	}
}

func TestMissingLandlockStopsTheStart(t *testing.T) {
	for without, want := range map[string]string{"landlock": "lacks Landlock", "landlock-renames": "hint: ", "misspelt": "unknown feature"} {
		t.Setenv(withoutVariable, without)
		if _, err := New(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("without %s: %v", without, err)
		}
	}
}
