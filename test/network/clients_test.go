//go:build linux

package network_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const repos = `  allowed_endpoints: ['GET,PUT api.test:PORT/repos/**', 'localhost:PORT']
  denied_endpoints: ['api.test:PORT/repos/*/secrets/**']`

func TestCurl(t *testing.T) {
	t.Parallel()
	lidtest.Need(t, "curl")
	b := newBox(t, lidtest.Site(t, mirror, "h2", "http/1.1"), repos)
	b.run(`head -c 3000000 /dev/zero >big
		for version in --http1.1 --http2; do
			get() { curl -sS $version -w '%{http_version} %{http_code}\n' "$@"; }
			get https://api.test:PORT/repos/a https://api.test:PORT/admin -T big https://api.test:PORT/repos/big
			get -T big https://api.test:PORT/repos/big
			get https://other.test:PORT/
		done
		curl -sS https://localhost:PORT/by-name https://127.0.0.1:PORT/by-address`,
		"got HTTP/1.1 PUT /repos/big 3000000\n1.1 200", "got HTTP/2.0 PUT /repos/big 3000000\n2 200", "1.1 403", "2 403",
		`"verdict":"deny"`, "GET /by-name", "GET /by-address")
	b.lidgate("log --denied", "/admin", "other.test")
}

func TestSpellingsOfADeniedURL(t *testing.T) {
	t.Parallel()
	lidtest.Need(t, "curl")
	var mu sync.Mutex
	var seen []string
	b := newBox(t, lidtest.Site(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, r.RequestURI)
	}), "http/1.1"), repos)
	const script = `for host in api.test API.Test api.test.; do
		curl -sS --path-as-is -w 'status %{http_code}\n' $flags $(for path in /repos//ok /repos/a/secrets/k /repos/a//secrets/k /repos/%2e%2e/admin \
			/repos/../admin /repos/a/SECRETS/k /repos/a/%73ecrets/k /repos/a/secrets%2Fk '/repos/..;/admin'; do echo https://$host:PORT$path; done)
	done`
	out := b.run(script)
	mu.Lock()
	if strings.Count(out, "status 403") != 24 || strings.Join(seen, " ") != "/repos/ok /repos/ok /repos/ok" {
		t.Errorf("the server saw %q\n%s", seen, out)
	}
	mu.Unlock()
	if out := b.outside("flags='--cacert site.pem --connect-to ::127.0.0.1:'\n" + script); strings.Count(out, "status 200") != 27 {
		t.Errorf("unconfined:\n%s", out)
	}
}

func TestRulesByProgram(t *testing.T) {
	t.Parallel()
	lidtest.Need(t, "python3")
	b := newBox(t, lidtest.Site(t, mirror, "http/1.1"), "rules:\n  - endpoints: [{match: 'api.test:PORT', action: allow, programs: [curl]}]")
	b.run(`curl -sS https://api.test:PORT/curl
		! python3 -c 'import urllib.request as r; r.urlopen("https://api.test:PORT/")'`, "GET /curl", "HTTP Error 403")
}

func TestPython(t *testing.T) {
	t.Parallel()
	lidtest.Need(t, "python3")
	newBox(t, lidtest.Site(t, mirror, "h2", "http/1.1"), repos).run(`python3 - <<'END'
import json, ssl, urllib.error, urllib.request
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from 3.13 on
print(urllib.request.urlopen("https://api.test:PORT/repos/a", context=strict).read())
try:
    urllib.request.urlopen("https://api.test:PORT/repos/a", data=b"x" * 9_000_000)
except urllib.error.HTTPError as refusal:
    print(refusal.code, json.load(refusal)["verdict"])
END`, "GET /repos/a", "403 deny")
}

func TestNodeFetchAndWebSocket(t *testing.T) {
	lidtest.NeedNode(t, 22)
	t.Parallel()
	site := http.NewServeMux()
	site.Handle("/", mirror)
	site.Handle("/repos/ws", websocket.Server{Handler: func(ws *websocket.Conn) {
		var text string
		_ = websocket.Message.Receive(ws, &text)
		_ = websocket.Message.Send(ws, "echo of "+text)
	}})
	newBox(t, lidtest.Site(t, site, "http/1.1"), repos).run(node(t, "fetch.js")+" PORT", "200 got HTTP/1.1 GET /repos/a", "403 deny", "echo of hello")
}

func TestGRPC(t *testing.T) {
	t.Parallel()
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		if r.URL.Path == "/Echo/Missing" { // a status alone is one frame
			w.Header().Set("Grpc-Status", "5")
			return
		}
		buf := make([]byte, 1024)
		for n, _ := r.Body.Read(buf); n > 0; n, _ = r.Body.Read(buf) {
			_, _ = w.Write(buf[:n])
			w.(http.Flusher).Flush()
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		w.Header().Set(http.TrailerPrefix+"Last-Word", "bye")
	})
	for mode, protocols := range map[string][]string{"tls": {"h2"}, "plain": nil} {
		b := newBox(t, lidtest.Site(t, echo, protocols...), "  allowed_endpoints: ['POST api.test:PORT/Echo/*']")
		b.run(node(t, "grpc.js")+" PORT "+mode, "/Echo/Chat 0 ping,ping!,ping!! bye", "/Echo/Missing 5", "/Admin/Drop 7", "Lidgate refused this")
	}
}

func TestPsql(t *testing.T) {
	t.Parallel()
	lidtest.Need(t, "psql")
	at, _ := url.Parse(lidtest.Postgres(t).URL)
	port, _ := strconv.ParseUint(at.Port(), 10, 16)
	b := newBox(t, uint16(port), "  allowed_endpoints: ['localhost:PORT', 'api.test:PORT']\n  rate_limit: {per_minute: 60}")
	b.run(`psql=$(ls /usr/lib/postgresql/*/bin/psql 2>/dev/null | tail -1)
		ask() { ${psql:-psql} -h $1 -p PORT -U postgres -Atc "select '$1 ' || 6 * 7"; }
		ask localhost; ask api.test; ! ask other.test`, "localhost 42", "api.test 42", "FATAL:  Lidgate refused this")
}

func TestAKillClosesConnections(t *testing.T) {
	t.Parallel()
	ended := make(chan bool)
	b := newBox(t, lidtest.Listen(t, func(conn *net.TCPConn) {
		fmt.Fprintln(conn, "open")
		_, _ = io.Copy(io.Discard, conn)
		close(ended)
	}), "  allowed_endpoints: ['api.test:PORT']")
	cmd := b.sandboxed("exec bash -c 'cat </dev/tcp/api.test/PORT'", "--session", "doomed")
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "open\n" {
		t.Fatalf("got %q, %v", line, err)
	}
	b.lidgate("kill --session doomed")
	<-ended
	_ = cmd.Wait()
}
