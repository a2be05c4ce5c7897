// Package serve_test drives `lidgate serve` and the commands beside it, as their users do.
package serve_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const policy = `
tools:
  look:   {effect: read}
  inbox:  {effect: read, labels: [private, untrusted]}
  mail:   {effect: send, targets: [to]}
  wipe:   {effect: delete, risk: L4}
roles:
  - name: support
  - name: reader
  - name: scheduler
    delegates: [support]
rules:
  - role: [support, reader]
    tools:
      - {name: [look, inbox], action: allow}
  - role: support
    tools:
      - {name: [mail, wipe, note], action: allow}
      - {name: refund, action: ask, reason: refunds need a person}
      - {name: release, action: ask, approvers: [release-team]}
`

const patient = policy + "approvals: {wait: 90s}\n"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// site is a folder with a policy and a store, on which any number of servers can run.
type site struct {
	t   *testing.T
	dir string
	env []string
}

func newSite(t *testing.T, policy string) *site {
	t.Parallel()
	return siteIn(t, policy)
}

func siteIn(t *testing.T, policy string, env ...string) *site {
	dir := t.TempDir()
	lidtest.WriteFiles(t, dir, map[string]string{"policy.yaml": policy})
	return &site{t, dir, append(env, "PATH="+os.Getenv("PATH"), "HOME="+dir, "LIDGATE_HOME="+filepath.Join(dir, "state"))}
}

// with returns the same site for a command that has more in its environment.
func (s *site) with(env ...string) *site { return &site{s.t, s.dir, append(env, s.env...)} }

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), lidtest.Binary(s.t), args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// run returns all that a command printed, and fails unless it ends with status.
func (s *site) run(status int, args ...string) string {
	s.t.Helper()
	cmd := s.command(args...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		s.t.Fatalf("lidgate %s: %v, want status %d\n%s", strings.Join(args, " "), err, status, out)
	}
	return strings.TrimSpace(string(out))
}

func (s *site) token(flags string) string {
	s.t.Helper()
	return s.run(0, strings.Fields("token issue "+flags)...)
}

type server struct {
	*site
	url, proxy string
	cmd        *exec.Cmd
	client     *http.Client
}

func (s *site) serve(flags ...string) *server {
	s.t.Helper()
	cmd := s.command(append([]string{"serve", "--json", "--policy", "policy.yaml", "--listen", "127.0.0.1:0"}, flags...)...)
	cmd.Stderr = s.t.Output()
	out := must(cmd.StdoutPipe())
	must(0, cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() })
	var listening struct{ URL, Proxy string }
	if line, err := bufio.NewReader(out).ReadBytes('\n'); err != nil || json.Unmarshal(line, &listening) != nil {
		s.t.Fatalf("the server did not start: %q, %v", line, err)
	}
	return &server{s, listening.URL, listening.Proxy, cmd, &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 16},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (s *server) stop(signal syscall.Signal) error {
	must(0, s.cmd.Process.Signal(signal))
	return s.cmd.Wait()
}

// reply is an answer, with the fields that the tests look at. Its status is 0 if none came.
type reply struct {
	status int
	header http.Header
	body   []byte

	ID, Verdict, Reason, Status, Token, Key, Kind, Name string
}

func (r reply) String() string { return http.StatusText(r.status) + " " + string(r.body) }

// call sends "METHOD PATH", with further headers as names and values.
func (s *server) call(token, line, body string, headers ...string) reply {
	return s.callUntil(s.t.Context(), token, line, body, headers...)
}

func (s *server) callUntil(ctx context.Context, token, line, body string, headers ...string) (r reply) {
	method, path, _ := strings.Cut(line, " ")
	request := must(http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	answer, err := s.client.Do(request)
	if err != nil {
		return reply{body: []byte(err.Error())}
	}
	defer answer.Body.Close()
	r.status, r.header = answer.StatusCode, answer.Header
	if r.header.Get("Content-Type") != "application/x-ndjson" {
		r.body, _ = io.ReadAll(answer.Body)
	}
	if bytes.HasPrefix(r.body, []byte("{")) {
		_ = json.Unmarshal(r.body, &r) // other shapes leave the fields empty
	}
	return r
}

// want fails unless the answer has this status and holds each text.
func (s *server) want(r reply, status int, texts ...string) reply {
	s.t.Helper()
	for _, text := range append(texts, "") {
		if r.status != status || !strings.Contains(string(r.body), text) {
			s.t.Fatalf("got %v\nwant %s with %q", r, http.StatusText(status), texts)
		}
	}
	return r
}

const (
	allowed = `"verdict":"allow"`
	denied  = `"verdict":"deny"`
)

func (s *server) decide(token, action string, texts ...string) reply {
	s.t.Helper()
	return s.want(s.call(token, "POST /v1/decide", action), http.StatusOK, texts...)
}

// hold sends an action that will wait.
func (s *server) hold(token, action string) <-chan reply {
	answer := make(chan reply, 1)
	go func() { answer <- s.call(token, "POST /v1/decide", action) }()
	return answer
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for limit := time.Now().Add(2 * time.Minute); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// pending waits until exactly n requests are pending, and returns them.
func (s *server) pending(approver string, n int) (list []reply) {
	s.t.Helper()
	eventually(s.t, "the pending requests", func() bool {
		list = nil
		must(0, json.Unmarshal(s.want(s.call(approver, "GET /v1/approvals", ""), http.StatusOK).body, &list))
		return len(list) == n
	})
	return list
}

func (s *server) approve(token, id string) reply {
	return s.call(token, "POST /v1/approvals/"+id+"/approve", "")
}
