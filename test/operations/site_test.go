// Package operations tests the real program as an operator runs it: the trail, policy versions,
// replicas and failing stores.
package operations

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
)

func TestScripts(t *testing.T) { lidtest.Scripts(t, "testdata") }

// site is a folder with a policy, and a store.
type site struct {
	*testing.T
	dir string
	env []string
}

func newSite(t *testing.T, store, policy string) *site {
	s := &site{T: t, dir: t.TempDir()}
	s.env = append(os.Environ(), "LIDGATE_HOME="+t.TempDir(), "LIDGATE_STORE="+store)
	lidtest.WriteFiles(t, s.dir, map[string]string{"served.yaml": policy})
	return s
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.Command(lidtest.Binary(s), args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// lidgate runs a command that must succeed, and returns its standard output.
func (s *site) lidgate(args ...string) string {
	s.Helper()
	out, err := s.command(args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		s.Fatalf("lidgate %s: %v\n%s", strings.Join(args, " "), err, exit.Stderr)
	}
	s.check(err)
	return strings.TrimSpace(string(out))
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// until waits for a condition, and returns how long that took.
func (s *site) until(what string, holds func() bool) time.Duration {
	s.Helper()
	start := time.Now()
	for ; !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			s.Fatal("gave up waiting until " + what)
		}
	}
	return time.Since(start)
}

// replica is one `lidgate serve`. It keeps its address when it is started again.
type replica struct {
	site    *site
	address string
	flags   []string
	log     string
	process *exec.Cmd
}

func (s *site) serve(flags ...string) *replica {
	r := &replica{site: s, address: "127.0.0.1:" + lidtest.FreePort(s), flags: flags, log: filepath.Join(s.TempDir(), "log")}
	s.Cleanup(func() {
		if r.kill(); s.Failed() {
			s.Logf("the replica said:\n%s", action.Clip(r.said(), 3000))
		}
	})
	r.start()
	return r
}

func (r *replica) start() {
	log, err := os.Create(r.log)
	r.site.check(err)
	defer log.Close()
	r.process = r.site.command(append([]string{"serve", "--policy", "served.yaml", "--listen", r.address}, r.flags...)...)
	r.process.Stderr = log
	r.site.check(r.process.Start())
}

func (r *replica) said() string {
	text, _ := os.ReadFile(r.log)
	return string(text)
}

func (r *replica) ready() *replica {
	r.site.until("the replica answers", func() bool { return r.call("GET /readyz", "", "", nil) == nil })
	return r
}

func (r *replica) kill() {
	_ = r.process.Process.Kill()
	_ = r.process.Wait()
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

func (r *replica) call(route, token, body string, out any) error {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(r.site.Context(), method, "http://"+r.address+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(answer))
	}
	if err != nil || out == nil {
		return err
	}
	return json.Unmarshal(answer, out)
}

// decide answers as a door would: whatever goes wrong denies.
func (r *replica) decide(token, tool, args string) (v action.Verdict) {
	if err := r.call("POST /v1/decide", token, fmt.Sprintf(`{"tool":%q,"args":%s}`, tool, cmp.Or(args, "{}")), &v); err != nil {
		return action.Denial(err)
	}
	return v
}

func (r *replica) allows(token, tool string) bool {
	return r.decide(token, tool, "").Verdict == action.Allow
}

// recorded returns the ids in the output of `lidgate log --json`.
func recorded(lines string) map[string]bool {
	ids := map[string]bool{}
	for line := range strings.Lines(lines) {
		var r action.Record
		if json.Unmarshal([]byte(line), &r) == nil {
			ids[r.ID] = true
		}
	}
	return ids
}
