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
// same call through a bare relay. The two take turns, so that both meet the same machine.
func BenchmarkMCP(b *testing.B) {
	server := lidtest.Need(b, filepath.Join(lidtest.Root(), "test/mcp/node_modules/.bin/mcp-server-everything"))
	dir := b.TempDir()
	lidtest.WriteFiles(b, dir, map[string]string{
		"policy.yaml": "tools: {echo: {effect: read}}\nrules: [{tools: [{name: echo, action: allow}]}]\n",
	})
	bare := filepath.Join(dir, "relay")
	if out, err := exec.Command("go", "build", "-o", bare, "./relay").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	relay := mcpEchoes(b, dir, bare, server)
	gateway := mcpEchoes(b, dir, lidtest.Binary(b), "mcp", "--policy", filepath.Join(dir, "policy.yaml"), "--", server)
	const warmUp, turn = 5000, 1000 // a turn is long enough to bear the cost of its own audit records
	relay(warmUp)
	gateway(warmUp)
	var viaRelay, viaGateway time.Duration
	for b.Loop() {
		viaRelay += relay(turn)
		viaGateway += gateway(turn)
	}
	b.ReportMetric(float64(viaGateway)/float64(b.N*turn), "ns/op")
	b.ReportMetric(float64(viaRelay)/float64(b.N*turn), "relay-ns/op")
	b.ReportMetric(float64(viaGateway)/float64(viaRelay), "x-relay")
}

// mcpEchoes starts a server, and returns a function that times so many calls to it in a row.
func mcpEchoes(b *testing.B, home string, argv ...string) func(calls int) time.Duration {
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
			b.Fatalf("%s answered %q, %v", argv[0], line, err)
		}
	}
	request("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`, "serverInfo")
	_, _ = io.WriteString(in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n")
	return func(calls int) time.Duration {
		start := time.Now()
		for range calls {
			request("tools/call", `{"name":"echo","arguments":{"message":"hello"}}`, "Echo: hello")
		}
		return time.Since(start)
	}
}
