//go:build linux

// Package network_test drives real clients through `lidgate run`, against servers on loopback.
package network_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// box is a workspace with a policy whose names all lead to loopback.
type box struct {
	t    *testing.T
	dir  string
	port string
	env  []string
}

// newBox ends the policy's network section with rest, in which PORT stands for port.
func newBox(t *testing.T, port uint16, rest string, env ...string) *box {
	home := t.TempDir()
	b := &box{t: t, dir: t.TempDir(), port: strconv.Itoa(int(port))}
	b.env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "LIDGATE_HOME=" + filepath.Join(home, "state")}, env...)
	lidtest.WriteFiles(t, b.dir, map[string]string{"site.pem": lidtest.SiteCA(), "policy.yaml": strings.ReplaceAll(`extends: [toolchains]
filesystem: {read_write: [.], read_only: [`+strconv.Quote(here())+`]}
execution: {allowed_commands: ["*"]}
network:
  hosts: {api.test: 127.0.0.1, other.test: 127.0.0.1}
  ca_files: [site.pem]
`+rest+"\n", "PORT", b.port)})
	return b
}

func here() string { return filepath.Join(lidtest.Root(), "test", "network") }

func (b *box) command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(b.t.Context(), 3*time.Minute)
	b.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = b.dir, b.env
	return cmd
}

func (b *box) sandboxed(script string, flags ...string) *exec.Cmd {
	args := append(append([]string{"run", "--policy", "policy.yaml"}, flags...), "--", "sh", "-ec", strings.ReplaceAll(script, "PORT", b.port))
	return b.command(lidtest.Binary(b.t), args...)
}

// check runs cmd, which must succeed and print each want.
func (b *box) check(cmd *exec.Cmd, wants ...string) string {
	b.t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	for _, want := range wants {
		if !strings.Contains(string(out), want) {
			b.t.Errorf("%s: no %q in:\n%s", cmd, want, out)
		}
	}
	return string(out)
}

func (b *box) run(script string, wants ...string) string {
	b.t.Helper()
	return b.check(b.sandboxed(script), wants...)
}

func (b *box) outside(script string, wants ...string) string {
	b.t.Helper()
	return b.check(b.command("sh", "-ec", strings.ReplaceAll(script, "PORT", b.port)), wants...)
}

func (b *box) lidgate(args string, wants ...string) string {
	b.t.Helper()
	return b.check(b.command(lidtest.Binary(b.t), strings.Fields(args)...), wants...)
}

// node returns the command that runs one of the scripts in testdata.
func node(t *testing.T, script string) string {
	lidtest.Need(t, "node")
	if _, err := os.Stat(filepath.Join(here(), "node_modules")); err != nil {
		lidtest.Skip(t, "run `npm install` in test/network")
	}
	return fmt.Sprintf("node %q", filepath.Join(here(), "testdata", script))
}

// mirror answers with the request as it arrived.
var mirror = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "got %s %s %s %d\n", r.Proto, r.Method, r.RequestURI, len(body))
})
