package lidtest

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Install is a folder with a policy and a store of its own.
type Install struct {
	tb  testing.TB
	Dir string
	Env []string
	// URL is set by Serve.
	URL string
}

// NewInstall writes policy to a new folder. env is added to the environment of each command there.
func NewInstall(tb testing.TB, policy string, env ...string) *Install {
	dir := tb.TempDir()
	WriteFiles(tb, dir, map[string]string{"policy.yaml": policy})
	return &Install{tb: tb, Dir: dir, Env: append(env, "PATH="+os.Getenv("PATH"), "HOME="+dir,
		"LIDGATE_HOME="+filepath.Join(dir, "state"), "LIDGATE_POLICY="+filepath.Join(dir, "policy.yaml"))}
}

// Command prepares lidgate to run in the folder. It is killed when the test ends.
func (s *Install) Command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.tb.Context(), Binary(s.tb), args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.Dir, s.Env, s.tb.Output()
	return cmd
}

// Token issues a token with the given flags.
func (s *Install) Token(flags string) string {
	s.tb.Helper()
	out, err := s.Command(strings.Fields("token issue " + flags)...).Output()
	if err != nil {
		s.tb.Fatalf("token issue %s: %v", flags, err)
	}
	return strings.TrimSpace(string(out))
}

// Serve starts `lidgate serve` on a free port.
func (s *Install) Serve(flags ...string) *Install {
	s.tb.Helper()
	cmd := s.Command(append([]string{"serve", "--json", "--listen", "127.0.0.1:0"}, flags...)...)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		s.tb.Fatal(err)
	}
	s.tb.Cleanup(func() { _ = cmd.Wait() }) // it was killed
	var listening struct{ URL string }
	if line, err := bufio.NewReader(out).ReadBytes('\n'); err != nil || json.Unmarshal(line, &listening) != nil {
		s.tb.Fatalf("the service did not start: %q, %v", line, err)
	}
	s.URL = listening.URL
	return s
}

// Call sends "METHOD PATH" to the service, and returns the answer's body or why there is none.
func (s *Install) Call(token, line, body string) string {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(s.tb.Context(), method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	request.Header.Set("Authorization", "Bearer "+token)
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body) // what is cut short fails the caller's check
	return string(text)
}
