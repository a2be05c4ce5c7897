package mcp_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const patience = 2 * time.Minute

// world is a folder with a policy, and a store of its own.
type world struct {
	*testing.T
	dir string
	env []string
}

// newWorld replaces $DIR in the policy, and $SCRIPTED(NAME) by the command of a scripted server.
func newWorld(t *testing.T, policy string) *world {
	t.Parallel()
	w := &world{T: t, dir: t.TempDir()}
	w.env = append(os.Environ(), "HOME="+t.TempDir(), "LIDGATE_HOME="+t.TempDir(), "LIDGATE_POLICY="+w.path("lidgate.yaml"))
	w.write("lidgate.yaml", policy)
	return w
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) write(name, text string) {
	text = regexp.MustCompile(`\$SCRIPTED\((\w+)\)`).ReplaceAllString(text, `["`+os.Args[0]+`", scripted, "$$DIR/$1.log"]`)
	lidtest.WriteFiles(w, w.dir, map[string]string{name: strings.ReplaceAll(text, "$DIR", w.dir)})
}

// received returns all that has reached a scripted server.
func (w *world) received(server string) string {
	data, _ := os.ReadFile(w.path(server + ".log"))
	return string(data)
}

func (w *world) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = w.dir, w.env
	return cmd
}

func (w *world) lidgate(args ...string) string {
	w.Helper()
	cmd := w.command(lidtest.Binary(w), args...)
	cmd.Stderr = w.Output()
	out, err := cmd.Output()
	if err != nil {
		w.Fatalf("lidgate %q: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (w *world) start(cmd *exec.Cmd) {
	w.Helper()
	cmd.WaitDelay = time.Second
	w.must(cmd.Start())
	w.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt)
		_ = cmd.Wait()
	})
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s", what)
		}
	}
}

// expect checks that text holds each piece, or lacks it if it starts with "!".
func (w *world) expect(text string, pieces ...string) {
	w.Helper()
	for _, piece := range pieces {
		if piece, lacks := strings.CutPrefix(piece, "!"); strings.Contains(text, piece) == lacks {
			w.Errorf("holds %s: %v, in\n%.2000s", piece, lacks, text)
		}
	}
}

// pending waits for a held action and returns its id.
func (w *world) pending() string {
	w.Helper()
	var request struct{ ID string }
	w.eventually("an action is held", func() bool {
		return json.Unmarshal([]byte(w.lidgate("approvals", "--json")), &request) == nil
	})
	return request.ID
}

// npm returns the path of a program from package.json.
func npm(t testing.TB, name string) string {
	lidtest.Need(t, "node")
	return lidtest.Need(t, filepath.Join(lidtest.Root(), "test", "mcp", "node_modules", ".bin", name))
}

// peer is a client that writes its own lines.
type peer struct {
	*world
	in     io.WriteCloser
	lines  chan string
	seen   []string // what has come and is not claimed yet
	lastID int
}

func (w *world) dial(args ...string) *peer {
	w.Helper()
	cmd := w.command(lidtest.Binary(w), args...)
	in, err := cmd.StdinPipe()
	w.must(err)
	out, err := cmd.StdoutPipe()
	w.must(err)
	cmd.Stderr = w.Output()
	w.start(cmd)
	p := &peer{world: w, in: in, lines: make(chan string, 4096)}
	go func() {
		defer close(p.lines)
		lines := bufio.NewScanner(out)
		for lines.Buffer(nil, 1<<27); lines.Scan(); {
			p.lines <- lines.Text()
		}
	}()
	return p
}

const hello = `{"protocolVersion":"2025-11-25","clientInfo":{"name":"test","version":"1"},"capabilities":{"sampling":{},"roots":{}}}`

// connect is dial with the handshake.
func (w *world) connect(args ...string) *peer {
	w.Helper()
	p := w.dial(args...)
	p.expect(p.request("initialize", hello), `"result"`)
	p.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return p
}

func (p *peer) send(line string) {
	p.Helper()
	_, err := io.WriteString(p.in, line+"\n")
	p.must(err)
}

// await returns the first unclaimed line that holds the piece.
func (p *peer) await(piece string) string {
	p.Helper()
	for {
		if i := slices.IndexFunc(p.seen, func(line string) bool { return strings.Contains(line, piece) }); i >= 0 {
			line := p.seen[i]
			p.seen = slices.Delete(p.seen, i, i+1)
			return line
		}
		select {
		case line, open := <-p.lines:
			if !open {
				p.Fatalf("the gateway ended before %s, after %q", piece, p.seen)
			}
			p.seen = append(p.seen, line)
		case <-time.After(patience):
			p.Fatalf("no %s came, only %q", piece, p.seen)
		}
	}
}

// begin sends a request, and returns what to await.
func (p *peer) begin(method, params string) string {
	p.Helper()
	p.lastID++
	id := `"id":"c` + strconv.Itoa(p.lastID) + `"`
	p.send(fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s,%s}`, method, params, id))
	return id
}

func (p *peer) request(method, params string) string {
	p.Helper()
	return p.await(p.begin(method, params))
}

func (p *peer) call(tool, args string) string {
	p.Helper()
	return p.request("tools/call", toolCall(tool, args))
}

func toolCall(tool, args string) string { return fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, args) }

// modern adds to params the _meta of revision 2026-07-28.
func modern(params string) string {
	return strings.TrimSuffix(params, "}") + `,"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
		`"io.modelcontextprotocol/clientCapabilities":{"extensions":{"io.modelcontextprotocol/tasks":{}}}}}`
}

const refused = `"verdict":"deny"`
