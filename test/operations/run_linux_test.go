package operations

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func TestApplyClosesWhatItForbids(t *testing.T) {
	var listeners [2]*net.TCPListener
	var ports [2]int
	for i := range listeners {
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		listeners[i], ports[i] = l, l.Addr().(*net.TCPAddr).Port
	}
	const policy = "extends: [coding]\nnetwork: {allowed_endpoints: [%s]}\n"
	s := newSite(t, "", fmt.Sprintf(policy, fmt.Sprintf("localhost:%d, localhost:%d", ports[0], ports[1])))
	run := s.command("run", "--policy", "served.yaml", "--", lidtest.Need(t, "bash"), "-ec", fmt.Sprintf(
		"exec 3<>/dev/tcp/127.0.0.1/%d 4<>/dev/tcp/127.0.0.1/%d; echo a >&3; echo b >&4; cat <&3 || true; echo alive >&4; cat <&4", ports[0], ports[1]))
	var said strings.Builder
	run.Stderr = &said
	s.check(run.Start())
	defer func() { _ = run.Process.Kill() }()
	var conns [2]net.Conn
	for i, l := range listeners {
		s.check(l.SetDeadline(time.Now().Add(2 * time.Minute)))
		conn, err := l.Accept()
		s.check(err)
		defer conn.Close()
		s.check(conn.SetDeadline(time.Now().Add(2 * time.Minute)))
		_, err = io.ReadFull(conn, make([]byte, 2))
		s.check(err)
		conns[i] = conn
	}

	lidtest.WriteFiles(t, s.dir, map[string]string{"next.yaml": fmt.Sprintf(policy, fmt.Sprint("localhost:", ports[1])) + "filesystem: {read_only: [/opt]}"})
	s.lidgate("policy", "apply", "next.yaml", "--policy", "served.yaml")
	// The script speaks on the connection that is still allowed only once the other has closed.
	if line, err := bufio.NewReader(conns[1]).ReadString('\n'); line != "alive\n" {
		_ = run.Process.Kill()
		t.Fatalf("got %q, %v; %v: %s\n%s", line, err, run.Wait(), said.String(), s.lidgate("log"))
	}
	s.check(conns[1].Close())
	if err := run.Wait(); err != nil || !strings.Contains(said.String(), "needs a restart for: filesystem") {
		t.Errorf("%v: %s", err, said.String())
	}
}
