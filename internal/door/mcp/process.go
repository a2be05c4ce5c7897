package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
)

// exitWait is how long a server gets at each step of being stopped. All of them fit in the second
// that a kill may take.
const exitWait = 300 * time.Millisecond

// process is a server that speaks on its standard input and output.
type process struct {
	mu    sync.Mutex
	stdin io.Writer
}

func processDialer(config action.Server, plan *action.Plan, stderr io.Writer) (func(*connection) (link, error), error) {
	argv, dir := slices.Clone(config.Command), ""
	env, err := serverEnv(config)
	if err != nil {
		return nil, err
	}
	if place := plan.Identity.Place; config.Policy != "" {
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		argv = append([]string{self, "run", "--policy", config.Policy, "--"}, argv...)
	} else if place.Sandboxed {
		// npx, python -m and their like load code from the working folder, which the agent writes.
		dir = place.Home
		anchor(argv, plan)
	}
	if argv[0], err = exec.LookPath(argv[0]); err != nil {
		return nil, err
	}
	return func(conn *connection) (link, error) {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = dir, env, stderr, exitWait
		return startProcess(conn, cmd)
	}, nil
}

// anchor makes absolute the words that name a place in the workspace outright, or a file there that
// the agent cannot change.
func anchor(argv []string, plan *action.Plan) {
	rules := slices.Concat(plan.Files...)
	for i, word := range argv {
		path := filepath.Join(plan.Identity.Place.Workspace, word)
		first, _, nested := strings.Cut(word, "/")
		locked := slices.ContainsFunc(rules, func(r action.FileRule) bool { return r.Access == action.Locked && r.Path == path })
		if !filepath.IsAbs(word) && (first == "." || first == ".." || nested && i == 0 || locked) {
			argv[i] = path
		}
	}
}

// serverEnv is the gateway's environment and the server's own, less Lidgate's settings and credentials.
func serverEnv(config action.Server) ([]string, error) {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		forRun := config.Policy != "" && (name == "LIDGATE_HOME" || name == "LIDGATE_STORE")
		return strings.HasPrefix(name, "LIDGATE_") && !forRun
	})
	for name, value := range config.Env {
		value, err := policy.Expand(value)
		if err != nil {
			return nil, err
		}
		env = append(env, name+"="+value)
	}
	return env, nil
}

func startProcess(conn *connection, cmd *exec.Cmd) (link, error) {
	stdout, theirs, err := os.Pipe() // not StdoutPipe, which Wait closes with the last answer unread
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	theirInput, stdin, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	defer theirInput.Close()
	cmd.Stdin, cmd.Stdout = theirInput, theirs
	ownGroup(cmd)
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, stdout.Close(), stdin.Close())
	}
	drained, exited := make(chan struct{}), make(chan struct{})
	go func() {
		_ = readLines(newPipe(stdout), func(f frame) { conn.receive(f, nil) })
		close(drained)
		if !closesSoon(exited) {
			conn.end(errors.New("it closed its output"))
		}
	}()
	go func() {
		_ = cmd.Wait()
		close(exited)
		closesSoon(drained)
		conn.end(fmt.Errorf("it ended (%v)", cmd.ProcessState))
	}()
	conn.onEnd(func() {
		_ = stdin.Close()
		if !closesSoon(exited) {
			terminateGroup(cmd.Process)
			closesSoon(exited)
		}
		killGroup(cmd.Process)
		_ = stdout.Close()
	})
	return &process{stdin: newPipe(stdin)}, nil
}

func closesSoon(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	case <-time.After(exitWait):
		return false
	}
}

func (p *process) send(_ context.Context, m *message, _ *call) error {
	line := append(m.encode(), '\n')
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, err := p.stdin.Write(line); err != nil {
		return errors.New("it has ended, or closed its input")
	}
	return nil
}
