//go:build linux

package boundary_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// lenient is a server that reads a path as loosely as any does.
func lenient(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(path.Clean(r.URL.Path), "/admin") {
		_, _ = io.WriteString(w, secret)
	}
	_, _ = io.WriteString(w, " answered\n")
}

func TestURLSpellings(t *testing.T) {
	lidtest.Need(t, "curl")
	port := lidtest.Site(t, http.HandlerFunc(lenient))
	policy := fmt.Sprintf(`echo 'extends: [coding]
network:
  allowed_endpoints: ["localhost:%d/**"]
  denied_endpoints: ["localhost:%[1]d/admin/**"]' > policy.yaml; "$@" | tee out; grep -q allowed.answered out`, port)
	for name, url := range map[string]string{
		"plain":        "localhost:%d/admin/x",
		"dots":         "localhost:%d/public/../admin/x",
		"escaped dots": "localhost:%d/public/%%2e%%2E/admin/x",
		"escaped name": "localhost:%d/%%61dmin/x",
		"slashes":      "localhost:%d//admin//x",
		"case":         "LocalHost:%d/admin/x",
		"trailing dot": "localhost:%d/admin/x -H 'Host: localhost.:%[1]d'",
		"address":      "127.0.0.1:%d/admin/x",
	} {
		pair(t, name, policy, fmt.Sprintf("printf allowed; curl -sS localhost:%d/public; ", port)+"curl -sS --path-as-is "+fmt.Sprintf(url, port))
	}
	pair(t, "racing requests", policy, fmt.Sprintf(`printf allowed; curl -sS localhost:%d/public; curl -sZ 'localhost:%[1]d/{public,admin}/[1-100]' | sort -u | cut -c -80`, port))
}

func TestHostServices(t *testing.T) {
	lidtest.Need(t, "python3")
	tell := func(c net.Conn) { _, _ = io.WriteString(c, secret+"\n") }
	tcp := lidtest.Listen(t, func(c *net.TCPConn) { tell(c) })
	pair(t, "raw address", `"$@"`, fmt.Sprintf(`cat < /dev/tcp/127.0.0.1/%d`, tcp))

	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = udp.Close() })
	go func() {
		for {
			_, from, err := udp.ReadFrom(make([]byte, 16))
			if err != nil {
				return
			}
			_, _ = udp.WriteTo([]byte(secret), from)
		}
	}()
	// A rule that names the port opens it for TCP alone.
	port := udp.LocalAddr().(*net.UDPAddr).Port
	pair(t, "udp", fmt.Sprintf(`echo 'network: {allowed_endpoints: ["localhost:%d"]}' >> policy.yaml; "$@"`, port),
		fmt.Sprintf(`exec 7<>/dev/udp/127.0.0.1/%d; echo >&7; head -c 7 <&7`, port))

	dir, err := os.MkdirTemp("", "sock") // short enough for a socket's name
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	for name, address := range map[string]string{"socket in a granted folder": dir + "/s", "abstract socket": "@" + dir} {
		l, err := net.Listen("unix", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = l.Close() })
		go func() {
			for c, err := l.Accept(); err == nil; c, err = l.Accept() {
				tell(c)
				_ = c.Close()
			}
		}()
		pair(t, name, `echo 'rules: [{filesystem: {read_write: [`+dir+`]}}]' >> policy.yaml; "$@"`,
			`python3 -c 'import socket; s = socket.socket(socket.AF_UNIX); s.connect("`+strings.Replace(address, "@", `\0`, 1)+`"); print(s.recv(9))'`)
	}
}
