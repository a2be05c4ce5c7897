package operations

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const diskPolicy = "rules: [{tools: [{name: [note, look], action: allow}]}]\ntools: {look: {effect: read}}"

// mounted returns a shell script that runs with some mounts of its own.
func (s *site) mounted(script string, mounts ...string) *exec.Cmd {
	args := append(append([]string{"--dev-bind", "/", "/", "--die-with-parent"}, mounts...), "sh", "-ec", script, lidtest.Binary(s))
	cmd := exec.CommandContext(s.Context(), lidtest.Need(s, "bwrap"), args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

func TestFullDiskDeniesAndLosesNothing(t *testing.T) {
	disk := t.TempDir()
	s := newSite(t, filepath.Join(disk, "store.db"), diskPolicy)
	r := &replica{site: s, address: "127.0.0.1:" + lidtest.FreePort(t)}
	shell := s.mounted(`echo $$ $("$0" token issue --agent bot)
		"$0" serve --policy served.yaml --listen `+r.address+` </dev/null >&2 &
		cat; kill $!; wait $!; "$0" log verify; "$0" log --json`, "--size", "8388608", "--tmpfs", disk)
	end, err := shell.StdinPipe()
	s.check(err)
	defer end.Close()
	pipe, err := shell.StdoutPipe()
	s.check(err)
	s.check(shell.Start())
	out := bufio.NewReader(pipe)
	var pid, agent string
	_, err = fmt.Fscan(out, &pid, &agent)
	s.check(err)

	var ran []string
	var reason string
	runs := func(tool string) bool {
		v := r.decide(agent, tool, `{"text":"`+strings.Repeat("x ", 1000)+`"}`)
		if reason = v.Reason; v.Runs() {
			ran = append(ran, v.ID)
		}
		return v.Runs()
	}
	if r.ready(); !runs("note") {
		t.Fatal(reason)
	}
	ballast := filepath.Join("/proc", pid, "root", disk, "ballast")
	if os.WriteFile(ballast, make([]byte, 9<<20), 0o600) == nil {
		t.Fatal("the disk did not fill")
	}
	for _, tool := range []string{"note", "look"} {
		s.until(tool+" is denied", func() bool { return !runs(tool) })
		if !strings.Contains(reason, "the disk is full") {
			t.Errorf("%s was denied with %q", tool, reason)
		}
	}
	s.check(os.Remove(ballast))
	s.until("both run again", func() bool { return runs("note") && runs("look") })

	s.check(end.Close())
	lines, err := io.ReadAll(out)
	s.check(err)
	s.check(shell.Wait())
	trail := recorded(string(lines))
	for _, id := range ran {
		if !trail[id] {
			t.Errorf("%s ran, and has no record", id)
		}
	}
}

func TestReadOnlyStoreDeniesAndCanBeRead(t *testing.T) {
	disk := t.TempDir()
	s := newSite(t, filepath.Join(disk, "store.db"), diskPolicy)
	const hook = `echo '{"hook_event_name":"PreToolUse","session_id":"s","cwd":"/","tool_name":"note","tool_input":{}}' |
		"$0" hook claude --policy served.yaml 2>&1 || true`
	run := func(script string, mounts ...string) string {
		out, err := s.mounted(script, mounts...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return string(out)
	}
	allowed := func() {
		if out := run(hook); strings.Contains(out, "deny") || strings.Contains(out, "store") {
			t.Fatalf("with a sound store: %s", out)
		}
	}
	allowed()
	if out := run(hook, "--ro-bind", disk, disk); !strings.Contains(out, "deny") || !strings.Contains(out, "read-only") {
		t.Errorf("with a read-only store: %s", out)
	}
	if out := run(`"$0" log verify; "$0" log --tool note`, "--ro-bind", disk, disk); !strings.Contains(out, "tool note") {
		t.Errorf("reading a read-only store: %s", out)
	}
	allowed()
	if n := len(recorded(s.lidgate("log", "--json", "--tool", "note", "--verdict", "allow"))); n != 2 {
		t.Errorf("%d allowed calls are recorded, want 2", n)
	}
	s.lidgate("log", "verify")
}
