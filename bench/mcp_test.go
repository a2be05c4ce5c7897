package bench

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// BenchmarkMCP times an allowed, audited read from server-everything through the gateway, and the
// same call through a bare relay.
func BenchmarkMCP(b *testing.B) {
	// A turn is long enough to bear the cost of its own audit records.
	mcpCase{server: "everything", call: `"echo","arguments":{"message":"hello"}`, want: "Echo: hello", turn: 1000}.run(b)
}

// BenchmarkMCPLargeResult reads 1 MB of JSON rows from server-filesystem, which sends them twice.
// Every row has an address to mask.
func BenchmarkMCPLargeResult(b *testing.B) {
	var rows []string
	for i := range 10000 {
		rows = append(rows, fmt.Sprintf(`{"id":%d,"email":"user%d@example.com","note":"the parcel left on time and the order is paid"}`, i, i))
	}
	c := mcpCase{server: "filesystem", file: "[" + strings.Join(rows, ",\n") + "]", call: `"read_text_file","arguments":{"path":"rows.json"}`, want: "9999", turn: 5}
	b.Run("plain", c.run)
	c.policy = "output: {mask: [email, phone, secret]}\n"
	b.Run("masked", c.run)
}

type mcpCase struct {
	server, policy, file, call, want string
	turn                             int
}

// run has the gateway and the relay take turns, so that both meet the same machine.
func (c mcpCase) run(b *testing.B) {
	dir := b.TempDir()
	server := []string{lidtest.Need(b, filepath.Join(lidtest.Root(), "test/mcp/node_modules/.bin/mcp-server-"+c.server))}
	if c.file != "" {
		server = append(server, dir)
	}
	lidtest.WriteFiles(b, dir, map[string]string{
		"rows.json":   c.file,
		"policy.yaml": c.policy + "tools: {echo: {effect: read}, read_text_file: {effect: read}}\nrules: [{tools: [{name: [echo, read_text_file], action: allow}]}]\n",
	})
	bare := filepath.Join(dir, "relay")
	if out, err := exec.Command("go", "build", "-o", bare, "./relay").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	relay := c.start(b, dir, append([]string{bare}, server...))
	gateway := c.start(b, dir, append([]string{lidtest.Binary(b), "mcp", "--policy", filepath.Join(dir, "policy.yaml"), "--"}, server...))
	relay(5 * c.turn)
	gateway(5 * c.turn)
	var viaRelay, viaGateway time.Duration
	for b.Loop() {
		viaRelay += relay(c.turn)
		viaGateway += gateway(c.turn)
	}
	b.ReportMetric(float64(viaGateway)/float64(b.N*c.turn), "ns/op")
	b.ReportMetric(float64(viaRelay)/float64(b.N*c.turn), "relay-ns/op")
	b.ReportMetric(float64(viaGateway)/float64(viaRelay), "x-relay")
}

// start starts a server, and returns a function that times so many calls to it in a row.
func (c mcpCase) start(b *testing.B, home string, argv []string) func(calls int) time.Duration {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), "LIDGATE_HOME="+home)
	in, _ := cmd.StdinPipe() // these fail only if Start does
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		_ = in.Close()
		_ = cmd.Wait()
	})
	answers, id := bufio.NewReader(out), 0
	request := func(method, params, want string) {
		id++
		_, _ = fmt.Fprintf(in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id, method, params)
		line, err := answers.ReadString('\n')
		for err == nil && !strings.Contains(line, `"id":`) {
			line, err = answers.ReadString('\n')
		}
		if !strings.Contains(line, want) {
			b.Fatalf("%s answered %.500q, %v", argv[0], line, err)
		}
	}
	request("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`, "serverInfo")
	_, _ = io.WriteString(in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n")
	params := `{"name":` + c.call + `}`
	return func(calls int) time.Duration {
		start := time.Now()
		for range calls {
			request("tools/call", params, c.want)
		}
		return time.Since(start)
	}
}
