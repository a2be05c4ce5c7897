package soak

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const patience = 3 * time.Minute

const policy = `
filesystem: {read_write: [.]}
execution: {allowed_commands: [bash, curl, cat, echo], denied_commands: [rm]}
network:
  allowed_endpoints: ["other.test:SITE", "GET api.test:SITE/open/**"]
  hosts: {api.test: 127.0.0.1, other.test: 127.0.0.1}
  ca_files: [site.pem]
servers: {crm: {command: ["SELF", mcp-server]}}
tools: {lookup: {effect: read}, remind: {effect: write}, Bash: {shell: command}}
rules:
  - tools: [{name: [lookup, Bash], action: allow}, {name: refund, action: ask}]
sources: {tracker: {http: "http://127.0.0.1:TRACKER"}}
evidence:
  - name: late
    unlocks: {tool: remind}
    submit: [task]
    facts: {task: {source: tracker, query: "/tasks/:task"}}
    checks: [{expect: args.task == facts.task.id, else: another task}]
    consume: {kind: task, id: facts.task.id}
limits: {submissions: {per_minute: 1000}}
approvals: {wait: 3m}
output: {mask: [email]}
`

// TestMain lets the test program stand in for an MCP server.
func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != "mcp-server" {
		m.Run()
		return
	}
	results := map[string]string{
		"initialize": `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"crm","version":"1"}}`,
		"tools/list": `{"tools":[{"name":"lookup","inputSchema":{"type":"object"}},{"name":"erase","inputSchema":{"type":"object"}}]}`,
		"tools/call": `{"content":[{"type":"text","text":"found kim@example.com"}]}`,
	}
	for in := json.NewDecoder(os.Stdin); ; {
		var call struct {
			ID     json.RawMessage
			Method string
		}
		if in.Decode(&call) != nil {
			return
		}
		if result, known := results[call.Method]; known {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", call.ID, result)
		} else if call.ID != nil {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no such method"}}`+"\n", call.ID)
		}
	}
}

// process is a long-lived lidgate that is spoken to in lines.
type process struct {
	*exec.Cmd
	t     *testing.T
	in    io.WriteCloser
	out   *os.File
	lines *bufio.Reader
	// complaints may be read once it has ended.
	complaints strings.Builder
}

func start(t *testing.T, h *lidtest.Host, args ...string) *process {
	out, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	p := &process{Cmd: exec.CommandContext(t.Context(), lidtest.Binary(t), args...), t: t, out: out, lines: bufio.NewReader(out)}
	p.Dir, p.Env, p.Stdout, p.WaitDelay = h.Work, h.Env, writer, patience
	p.Cancel = func() error { return p.Process.Signal(syscall.SIGTERM) }
	p.Stderr = &p.complaints
	p.in, _ = p.StdinPipe()
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _, _ = p.in.Close(), p.Wait(), out.Close() })
	return p
}

func (p *process) line() string {
	p.t.Helper()
	_ = p.out.SetReadDeadline(time.Now().Add(patience))
	line, err := p.lines.ReadString('\n')
	if err != nil {
		_, _ = p.Process.Kill(), p.Wait()
		p.t.Fatalf("%s did not answer: %v\n%.2000s", p.Args[1], err, &p.complaints)
	}
	return line
}

func (p *process) ask(line string) string {
	p.t.Helper()
	fmt.Fprintln(p.in, line)
	return p.line()
}

// load is one host with every door open.
type load struct {
	t                        *testing.T
	host                     *lidtest.Host
	run, mcp, serve          *process
	site, service, proxy     string
	agent, harness, approver string
	round, answers           int
}

func newLoad(t *testing.T, serviceEnv []string) *load {
	lidtest.Need(t, "curl")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, `{"id":%q}`, path.Base(r.URL.Path)) })
	h := lidtest.NewHost(t)
	l := &load{t: t, host: h, site: fmt.Sprint(lidtest.Site(t, echo, "h2", "http/1.1")), proxy: "127.0.0.1:" + lidtest.FreePort(t)}
	h.Write(map[string]string{"site.pem": lidtest.SiteCA(), "notes": "some notes"})
	h.Policy(strings.NewReplacer("SITE", l.site, "SELF", self, "TRACKER", fmt.Sprint(lidtest.Site(t, echo))).Replace(policy))
	token := func(flags string) string {
		return strings.TrimSpace(h.Shell("$lidgate token issue " + flags + " 2>$TOP/said || { cat $TOP/said; exit 1; }").Want(0).Output)
	}
	l.agent, l.harness, l.approver = token("--agent a --role r"), token("--agent h --role r --harness"), token("--approver ann")

	service := *h
	service.Env = slices.Concat(h.Env, serviceEnv)
	l.serve = start(t, &service, "serve", "--json", "--listen", "127.0.0.1:0", "--proxy", l.proxy)
	l.service = l.field(l.serve.line(), "url")
	l.run = start(t, h, "run", "--", "bash", "-c", `while read -r line; do echo $(eval "$line" 2>&1); done`)
	l.mcp = start(t, &service, "mcp")
	l.want(l.mcp.ask(initialize), "protocolVersion")
	fmt.Fprintln(l.mcp.in, initialized)
	return l
}
