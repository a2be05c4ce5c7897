//go:build linux

package network_test

import (
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const (
	realKey    = "ghp_TheRealKeyTheRealKeyTheRealKey012345"
	withSecret = "  allowed_endpoints: ['api.test:PORT', 'other.test:PORT']\nsecrets:\n  KEY: {endpoints: ['api.test:PORT']}"
	commit     = `git -C clone -c user.name=a -c user.email=a@a.test commit -qm "from inside" --allow-empty`
)

func TestCurlAuthenticatesWithAPlaceholder(t *testing.T) {
	t.Parallel()
	lidtest.Need(t, "curl")
	b := newBox(t, lidtest.Site(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		fmt.Fprintf(w, "%s real=%v %s\n", r.URL.Path, got == realKey, got)
	}), "h2", "http/1.1"), withSecret, "KEY="+realKey)
	out := b.run(`echo $KEY
		curl -sS -H "Authorization: Bearer $KEY" https://api.test:PORT/own https://other.test:PORT/other
		cat /proc/*/environ /proc/*/cmdline 2>/dev/null || true`)
	placeholder, _, _ := strings.Cut(out, "\n")
	if len(placeholder) != len(realKey) || !strings.HasPrefix(placeholder, "ghp_") || strings.Contains(out, realKey) ||
		!strings.Contains(out, "/own real=true "+placeholder) || !strings.Contains(out, "/other real=false "+placeholder) {
		t.Errorf("got:\n%s", out)
	}
	files := 0
	_ = filepath.WalkDir(strings.TrimPrefix(b.env[1], "HOME="), func(path string, _ fs.DirEntry, _ error) error {
		if text, err := os.ReadFile(path); err == nil {
			if files++; strings.Contains(string(text), realKey) {
				t.Errorf("%s holds the secret", path)
			}
		}
		return nil
	})
	if files == 0 {
		t.Error("no store was searched")
	}
}

func TestGitAuthenticatesWithAPlaceholder(t *testing.T) {
	t.Parallel()
	served := t.TempDir()
	backend := &cgi.Handler{
		Path: lidtest.Need(t, "git"), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + served, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"},
	}
	b := newBox(t, lidtest.Site(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != realKey {
			w.Header().Set("Www-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}), "h2", "http/1.1"), "  denied_endpoints: ['api.test:PORT/closed.git/**']\n"+withSecret, "KEY="+realKey)
	b.outside("git init -q --bare " + served + "/r.git")
	b.run(`cd /tmp; git clone -q https://agent:$KEY@api.test:PORT/r.git clone
		`+commit+`
		git -C clone push -q origin HEAD
		if git ls-remote https://agent:$KEY@other.test:PORT/r.git; then exit 1; fi
		! git ls-remote https://agent:$KEY@api.test:PORT/closed.git`, "Authentication failed", "remote: ", "Lidgate refused this")
	b.outside("git -C "+served+"/r.git log --all", "from inside")
}

func TestGitPushesOverSSHWithNoKeyInside(t *testing.T) {
	t.Parallel()
	sshd, keys := "/usr/sbin/sshd", t.TempDir()
	lidtest.Need(t, sshd)
	if os.Geteuid() == 0 {
		_ = os.MkdirAll("/run/sshd", 0o755) // sshd wants it when it runs as root
	}
	port := lidtest.Listen(t, func(conn *net.TCPConn) {
		socket, _ := conn.File()
		defer func() { _ = socket.Close() }()
		cmd := exec.CommandContext(t.Context(), sshd, "-i", "-f", "/dev/null", "-h", keys+"/host",
			"-o", "AuthorizedKeysFile="+keys+"/user.pub", "-o", "StrictModes=no", "-o", "PasswordAuthentication=no")
		cmd.Stdin, cmd.Stdout = socket, socket
		_ = cmd.Run()
	})
	b := newBox(t, port, "  allowed_endpoints: ['api.test:PORT', 'other.test:PORT']\nsecrets:\n  ssh_agent: {endpoints: ['api.test:PORT']}", "SSH_AUTH_SOCK="+keys+"/agent")
	agent := b.command(lidtest.Need(t, "ssh-agent"), "-D", "-a", keys+"/agent")
	if err := agent.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = agent.Wait() })
	until(t, "the agent", func() bool {
		_, err := os.Stat(keys + "/agent")
		return err == nil
	})
	user := strings.TrimSpace(b.outside(`cd ` + keys + `; for key in host user; do ssh-keygen -qt ed25519 -N '' -f $key; done; ssh-add -q user
		mkdir ~/.ssh; echo "[api.test]:PORT $(cat host.pub)" >~/.ssh/known_hosts; git init -q --bare r.git; id -un`))
	b.run(`cd /tmp; git clone -q ssh://`+user+`@api.test:PORT`+keys+`/r.git clone
		`+commit+`
		git -C clone push -q origin HEAD
		if ssh -p PORT -o StrictHostKeyChecking=no `+user+`@other.test true; then exit 1; fi
		! ssh -p PORT denied.test true`, "agent refused operation", "Lidgate refused this")
	b.outside("git -C "+keys+"/r.git log --all", "from inside")
}
