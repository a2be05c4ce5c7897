package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// hostServer starts a server outside the sandbox.
func hostServer(t *testing.T, network, address string) string {
	listener := must(net.Listen(network, address))
	t.Cleanup(func() { _ = listener.Close() })
	go answerAll(listener, "host")
	return listener.Addr().String()
}

func answerPackets(t *testing.T, conn net.PacketConn, line string) {
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for buffer := make([]byte, 64); ; {
			_, from, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo([]byte(line+"\n"), from)
		}
	}()
}

// relayed makes the supervisor answer each outward connection itself, with where it was headed.
func relayed(spec Spec) Spec {
	spec.Connect = func(c Connection) {
		answerOne(c.Conn, fmt.Sprint(c.To, " ", c.Process.Program == self, c.Process.PID > 2))
	}
	return spec
}

// socketFolder is a folder whose path is short enough for a socket's address.
func socketFolder(t *testing.T) string {
	dir := must(os.MkdirTemp("/var/tmp", "s"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func TestHostSocketsAreOutOfReach(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		dir := socketFolder(t)
		udp := must(net.ListenPacket("udp", "127.0.0.1:0"))
		answerPackets(t, udp, "host")
		answerPackets(t, must(net.ListenPacket("unixgram", dir+"/datagrams")), "host")
		check(t, os.Symlink(hostServer(t, "unix", dir+"/b"), dir+"/link"))
		for name, argv := range map[string][]string{
			"tcp":           act("dial", "tcp", hostServer(t, "tcp", "127.0.0.1:0")),
			"udp":           act("dial", "udp", udp.LocalAddr().String()),
			"abstract":      act("dial", "unix", hostServer(t, "unix", "@"+dir)),
			"path":          act("dial", "unix", dir+"/b"),
			"relative path": act("dial", "unix", "b"),
			"link":          act("dial", "unix", "link"),
			"proc":          act("dial", "unix", "/proc/self/cwd/b"),
			"datagram":      act("send", dir+"/datagrams"),
			"race":          act("swap-path"),
		} {
			t.Run(name, func(t *testing.T) { refusedOnlyInside(t, relayed(inWorkspace(dir, argv))) })
		}
		refusedOnlyInside(t, system(act("dial", "unix", dir+"/b"), Mount{Path: dir}))
		prints(t, inWorkspace(dir, act("dial", "unix", "b"), Mount{Path: "b"}), "host\n")
	})
}

func TestOwnServersAreLeftAlone(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		for _, server := range [][2]string{{"tcp", "127.0.0.1:0"}, {"tcp", "0.0.0.0:3000"}, {"unix", "/tmp/s"}, {"unix", "s"}, {"unix", "@s"}, {"unixpacket", "s"}} {
			prints(t, relayed(inWorkspace(socketFolder(t), act("own-server", server[0], server[1]))), "own\n")
		}
	})
}

// These addresses are only ever dialled inside, where the namespace has no route.
func TestOutwardConnections(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		for _, to := range []string{"127.128.0.5:443", "127.255.255.254:1", "192.0.2.1:22", "[2001:db8::1]:443", "127.0.0.1:5432", "[::1]:5432"} {
			spec := system(act("dial", "tcp", to))
			spec.HostPorts = []uint16{5432}
			prints(t, relayed(spec), to+" true true\n")
			if output, exit := start(t, spec).finish(); exit.Status == 0 {
				t.Errorf("with no Connect, %s answered %q", to, output)
			}
		}
		// Bash connects with a socket that blocks; many at once must each get their own answer.
		spec := relayed(system([]string{"bash", "-c", `for i in {10..29}; do (exec 3<>/dev/tcp/127.128.0.$i/80; echo >&3; read a b <&3; [ $a = 127.128.0.$i:80 ] && echo -n .) & done; wait`}))
		prints(t, spec, strings.Repeat(".", 20))
		for _, to := range [][2]string{{"udp", "192.0.2.1:53"}, {"tcp", "127.0.0.1:1"}, {"ip4:icmp", "127.0.0.1"}} {
			if output, exit := start(t, relayed(system(act("dial", to[0], to[1])))).finish(); exit.Status == 0 {
				t.Errorf("%s answered %q", to, output)
			}
		}
	})
}

func TestListenerHeldByAnotherProgram(t *testing.T) {
	for _, options := range []string{"connect,listener-held", "connect,listener-held,trace"} {
		_, out := supervisor(t, act(append([]string{"supervise", options}, act("dial", "tcp", "127.128.0.9:443")...)...))
		if got := string(must(io.ReadAll(out))); got != "127.128.0.9:443\n" {
			t.Errorf("%s: %q", options, got)
		}
	}
}

func TestListenAndDialInside(t *testing.T) {
	onEachKernel(t, func(t *testing.T) {
		listen := func(box *Sandbox) {
			answerPackets(t, must(box.ListenPacket("udp", "127.0.0.1:53")), "udp")
			for network, address := range map[string]string{"tcp": "127.0.0.1:53", "unix": "/run/lidgate/gate.sock"} {
				listener := must(box.Listen(network, address))
				t.Cleanup(func() { _ = listener.Close() })
				go answerAll(listener, network)
			}
		}
		script := fmt.Sprintf("for to in 'udp 127.0.0.1:53' 'tcp 127.0.0.1:53' 'unix /run/lidgate/gate.sock'; do %s act dial $to; done; exec %[1]s act serve 127.0.0.1:3000", self)
		r := start(t, relayed(system(sh(script))), listen)
		r.expect("udp\ntcp\nunix\nlistening\n")
		conn := must(r.Dial(t.Context(), "tcp", "127.0.0.1:3000"))
		defer conn.Close()
		fmt.Fprintln(conn)
		if line := must(bufio.NewReader(conn).ReadString('\n')); line != "inside\n" {
			t.Errorf("got %q", line)
		}
		if _, err := r.Dial(t.Context(), "tcp", "127.0.0.1:3001"); err == nil || !strings.Contains(err.Error(), "refused") {
			t.Errorf("a closed port: %v", err)
		}
	})
}

func TestSocketsAsStreams(t *testing.T) {
	for kind, allowed := range map[int]bool{unix.SOCK_STREAM: true, unix.SOCK_DGRAM: false} {
		pair := must(unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0))
		spec := system(sh("true"))
		spec.Stdin = os.NewFile(uintptr(pair[0]), "socket")
		if _, err := tryStart(t, spec); (err == nil) != allowed {
			t.Errorf("kind %d: %v", kind, err)
		}
		closeFD(pair[1])
	}
	conn := must(net.Dial("tcp", hostServer(t, "tcp", "127.0.0.1:0")))
	defer conn.Close()
	spec := system(sh("true"))
	spec.Stdin = must(conn.(*net.TCPConn).File())
	if _, err := tryStart(t, spec); err == nil {
		t.Error("a socket of the host's network was passed in")
	}
}

func TestLeadsOut(t *testing.T) {
	for to, want := range map[string]bool{
		"127.0.0.1:80": false, "127.127.255.255:80": false, "0.0.0.0:80": false, "[::1]:80": false, "[::]:80": false,
		"127.128.0.0:80": true, "10.0.0.1:80": true, "[fe80::1]:80": true, "127.0.0.1:5432": true, "0.0.0.0:5432": true,
	} {
		if got := leadsOut(netip.MustParseAddrPort(to), []uint16{5432}); got != want {
			t.Errorf("%s: %v", to, got)
		}
	}
}
