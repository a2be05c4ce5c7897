//go:build linux

package run_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi" //nolint:gosec // git's own server, on loopback
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// site serves HTTPS as api.test, under a rule that has it decrypted, and returns its URL.
func site(t *testing.T, h *lidtest.Host, handler http.Handler, more string) string {
	port := lidtest.Site(t, handler, "h2", "http/1.1")
	h.Write(map[string]string{"site.pem": lidtest.SiteCA()})
	h.Policy(fmt.Sprintf(`extends: [coding]
network:
  allowed_endpoints: ["api.test:%d/**"]
  denied_endpoints: ["api.test:%[1]d/admin/**"]
  hosts: {api.test: 127.0.0.1}
  ca_files: [site.pem]
%s`, port, strings.ReplaceAll(more, "PORT", fmt.Sprint(port))))
	return fmt.Sprintf("https://api.test:%d", port)
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello from outside\n") }

func TestCurlAndTheSummary(t *testing.T) {
	h := host(t, "curl")
	url := site(t, h, http.HandlerFunc(hello), "")
	h.Inside(`curl -fsS `+url).Want(0, "hello from outside").Without("lidgate")
	h.Inside(`curl -sS -w '%{http_code}' `+url+`/admin/x`, "--session", "s1").Want(0, "403", "refused 1 action", "/admin/x", "policy.yaml:4")
	h.Lidgate("log", "--denied", "--session", "s1").Want(0, "/admin/x", "policy.yaml:4")
}

func TestGoBuildsAndItsCacheLasts(t *testing.T) {
	h := host(t, "go")
	h.Write(map[string]string{"go.mod": "module hi\n", "main.go": "package main\nfunc main() { println(`built inside`) }\n"})
	h.Inside(`go build && ./hi`).Want(0, "built inside")
	h.Inside(`rm hi; go build -x; test -x hi`).Want(0).Without("/compile ")
	h.Shell(`test ! -e ~/.cache`).Want(0)
}

func TestGoTrustsTheRunsCA(t *testing.T) {
	h := host(t)
	url := site(t, h, http.HandlerFunc(hello), "")
	// Lidgate itself is a Go client; the site's answer is no verdict, but it does arrive.
	h.Inside(`unset LIDGATE_SOCKET; LIDGATE_TOKEN=x LIDGATE_SERVER=`+url+` lidgate brief || true`).Want(0, "invalid character 'h'").Without("x509")
}

func TestJavaTrustsTheRunsCA(t *testing.T) {
	h := host(t, "java")
	url := site(t, h, http.HandlerFunc(hello), "")
	h.Write(map[string]string{"Get.java": `class Get { public static void main(String[] a) throws Exception {
		java.net.URI.create(a[0]).toURL().openStream().transferTo(System.out); } }`})
	h.Inside(`java -XX:TieredStopAtLevel=1 Get.java `+url).Want(0, "hello from outside")
}

func TestNpmInstallsAScopedPackage(t *testing.T) {
	h := host(t, "npm")
	h.Write(map[string]string{
		"../package/package.json": `{"name": "@team/greet", "version": "1.0.0"}`, "../package/index.js": `module.exports = "greetings"`,
		"package.json": `{"name": "app"}`,
	})
	h.Shell(`tar -C .. -czf ../greet.tgz package`).Want(0)
	url := site(t, h, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch strings.ToLower(r.URL.EscapedPath()) {
		case "/@team%2fgreet":
			_, _ = fmt.Fprintf(w, `{"name": "@team/greet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
				{"name": "@team/greet", "version": "1.0.0", "dist": {"tarball": "https://%s/greet.tgz"}}}}`, r.Host)
		case "/greet.tgz":
			http.ServeFile(w, r, h.Home+"/greet.tgz")
		default:
			http.NotFound(w, r)
		}
	}), "")
	h.Inside(`npm install --no-audit --no-update-notifier --registry `+url+` @team/greet; node -p 'require("@team/greet")'`).Want(0, "greetings")
}

func gitServer(t *testing.T, h *lidtest.Host) http.Handler {
	return &cgi.Handler{Path: lidtest.Need(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + h.Home, "GIT_HTTP_EXPORT_ALL=1"}}
}

func TestGitClonesOverHTTPS(t *testing.T) {
	h := host(t, "git")
	h.Shell(`git init -q ../origin; cd ../origin; echo cloned text > a; git add a; git commit -qm first`).Want(0)
	url := site(t, h, gitServer(t, h), "")
	h.Inside(`git clone -q `+url+`/origin; cat origin/a`).Want(0, "cloned text").Without("lidgate")
	h.Shell(`git -C origin remote -v`).Want(0, url)
}

func TestPython(t *testing.T) {
	h := host(t, "python3")
	url := site(t, h, http.HandlerFunc(hello), "")
	h.Write(map[string]string{"job.py": `import asyncio, getpass, multiprocessing, sys, urllib.request

async def child():
    process = await asyncio.create_subprocess_exec("echo", "from asyncio")
    await process.wait()

if __name__ == "__main__":
    asyncio.run(child())
    with multiprocessing.Pool(2) as pool, multiprocessing.Manager() as manager:
        print("sum", sum(manager.list(pool.map(abs, [-1, -2, -3]))))
    print(urllib.request.urlopen(sys.argv[1]).read().decode(), sys.prefix, getpass.getuser())
`})
	h.Inside(`python3 -m venv .venv; .venv/bin/pip --version; .venv/bin/python job.py `+url).Want(0, "from asyncio", "sum 6", "hello from outside", h.Work+"/.venv")
}

func TestNode(t *testing.T) {
	h := host(t, "node")
	url := site(t, h, http.HandlerFunc(hello), "")
	h.Inside(`node -e 'console.log(child_process.execFileSync("echo", ["from a child"]).toString())
		fetch(process.argv[1]).then(r => r.text()).then(console.log)' `+url).Want(0, "from a child", "hello from outside")
}

func TestSecretsStayOutside(t *testing.T) {
	h := host(t, "curl")
	h.Env = append(h.Env, "API_KEY=real-0123456789")
	url := site(t, h, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "accepted=", r.Header.Get("Authorization") == "Bearer real-0123456789")
	}), "execution: {env: ['*']}\nsecrets: {API_KEY: {endpoints: ['api.test:PORT']}}")
	h.Inside(`env; curl -sS -H "Authorization: Bearer $API_KEY" `+url).Want(0, "accepted=true").Without("real-0123456789", "LIDGATE_HOME")
}

func TestADevServerIsPublished(t *testing.T) {
	h := host(t, "python3", "curl")
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := fmt.Sprint(l.Addr().(*net.TCPAddr).Port)
	h.Inside(`true`, "--publish", port).Want(125, "cannot publish port")
	_ = l.Close()
	h.Write(map[string]string{"page": "the dev page\n"})
	server := h.StartInside(`python3 -m http.server -b 127.0.0.1 8000 2>/dev/null &
		until curl -s localhost:8000/page; do sleep 0.1; done; read || true`, "--publish", port+":8000")
	server.Await("the dev page")
	h.Shell(`curl -sS localhost:`+port+`/page`).Want(0, "the dev page")
	server.Wait().Want(0)
}

func TestAnInteractiveShellHasJobControl(t *testing.T) {
	h := host(t, "tmux")
	h.Shell(`export HISTFILE=/dev/null TMUX_TMPDIR=$(mktemp -d); trap 'tmux kill-server; rm -r $TMUX_TMPDIR' EXIT
		screen() { tmux capture-pane -p -S -; }
		see() { for i in $(seq 1200); do screen | grep -q "$1" && return; sleep 0.05; done; screen; echo "never saw $1"; exit 1; }
		type() { tmux send-keys "$1" Enter; }
		tmux -f /dev/null new -d -x 100 -y 30 'bash --norc'
		type '$lidgate run -- bash --norc'; type 'echo in$((1+1)) $LIDGATE_BRIEF'; see 'in2 /'

		type 'sh -c "echo first\$((1+1)); exec cat"'; see first2
		# The new prompt comes first, or cat could take the next line as it dies.
		tmux send-keys C-c; see '^bash-.*[#$] *$'; type 'echo status=$?'; see status=130

		type 'sh -c "echo second\$((1+1)); exec sed s/ping/pong/"'; see second2
		tmux send-keys C-z; see Stopped
		type 'echo shell$((1+1)); fg'; see shell2; type ping; see pong; tmux send-keys C-d
		tmux resize-window -x 90 -y 20; type 'until [ "$(stty size)" = "20 90" ]; do sleep 0.1; done; echo sized$((1+1))'; see sized2

		type 'exit 7'; see '^exit'; type 'echo out=$? ${LIDGATE_BRIEF:-outside}'; see 'out=7 outside'`).Want(0)
}
