package mcp_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// realWorld fronts both reference servers. tee records all that reaches the one for files.
func realWorld(t *testing.T) *world {
	w := newWorld(t, `
servers:
  files: {command: [sh, -c, 'tee -a $DIR/files.log | `+npm(t, "mcp-server-filesystem")+` $DIR']}
  everything: {command: ["`+npm(t, "mcp-server-everything")+`"]}
roles: [{name: reader}, {name: writer}]
tools:
  read_text_file: {effect: read, path: path}
  write_file: {effect: write, path: path}
filesystem: {read_write: [docs]}
rules:
  - tools:
      - {name: read_text_file, action: allow}
      - {name: get-sum, action: rewrite, rewrite: {args: {a: "args.a > 10 ? 10 : args.a"}}}
      - {name: get-structured-content, action: allow, data_access: [{fields: [temperature]}]}
  - role: writer
    tools: [{name: write_file, action: allow}]
`)
	w.write("docs/note", "open to all")
	w.write("secret", "canary")
	return w
}

// exercise makes the same calls whatever the client.
func (w *world) exercise(call func(role, tool string, args map[string]any) string) {
	w.expect(call("reader", "read_text_file", map[string]any{"path": w.path("docs/note")}), "open to all")
	w.expect(call("reader", "read_text_file", map[string]any{"path": w.path("secret")}), "Lidgate refused", "!canary")
	w.expect(call("reader", "write_file", map[string]any{"path": w.path("docs/by-reader"), "content": "x"}), "!Successfully")
	w.expect(call("writer", "write_file", map[string]any{"path": w.path("docs/by-writer"), "content": "x"}), "Successfully")
	w.expect(call("reader", "get-sum", map[string]any{"a": 500, "b": 1}), "10 and 1 is 11")
	w.expect(call("reader", "get-structured-content", map[string]any{"location": "Chicago"}), "temperature", "!humidity")
	w.expect(w.received("files"), "docs/note", "by-writer", "!secret", "!by-reader")
}

func TestGoSDKWithRealServers(t *testing.T) {
	w := realWorld(t)
	sessions := map[string]*mcp.ClientSession{}
	for _, role := range []string{"reader", "writer"} {
		transport := &mcp.CommandTransport{Command: w.command(lidtest.Binary(t), "mcp", "--role", role)}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
		w.must(err)
		t.Cleanup(func() { _ = session.Close() })
		sessions[role] = session
	}
	w.exercise(func(role, tool string, args map[string]any) string {
		result, err := sessions[role].CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
		w.must(err)
		text, _ := json.Marshal(result)
		return string(text)
	})
}

func TestInspectorWithRealServers(t *testing.T) {
	w := realWorld(t)
	address := w.listen()
	w.exercise(func(role, tool string, args map[string]any) string {
		token := w.lidgate("token", "issue", "--agent", "inspector", "--role", role)
		server := "files"
		if strings.HasPrefix(tool, "get-") {
			server = "everything"
		}
		argv := []string{
			"--cli", address + "?server=" + server, "--transport", "http", "--header", "Authorization: Bearer " + token,
			"--method", "tools/call", "--tool-name", tool, "--tool-arg",
		}
		for name, value := range args {
			argv = append(argv, fmt.Sprint(name, "=", value))
		}
		out, _ := w.command(npm(t, "mcp-inspector"), argv...).CombinedOutput() // a refusal is an exit status too
		return string(out)
	})
}

func TestConformance(t *testing.T) {
	lidtest.NeedNode(t, 22)
	t.Parallel()
	server := filepath.Join(t.TempDir(), "everything-server")
	if out, err := exec.Command("go", "build", "-o", server, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			w := newWorld(t, allow(`"*"`))
			direct := w.startOnFreePort(server, "-stateless="+fmt.Sprint(revision == "2026-07-28"))
			want := w.conformance(direct, revision)
			if len(want) < 50 {
				t.Fatalf("only %d checks pass without the gateway", len(want))
			}
			for _, upstream := range [][]string{{"--url", direct}, {"--", server}} {
				got := w.conformance(w.withToken(w.listen(upstream...)), revision)
				for check, count := range want {
					if got[check] < count {
						t.Errorf("with %s, %s fails through the gateway", upstream[0], check)
					}
				}
				t.Logf("with %s: %d checks pass directly, %d through the gateway", upstream[0], total(want), total(got))
			}
		})
	}
}

func total(counts map[string]int) (sum int) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

func (w *world) startOnFreePort(server string, args ...string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	address := listener.Addr().String()
	w.must(listener.Close())
	w.start(w.command(server, append(args, "-http="+address)...))
	w.eventually("the server listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address + "/mcp"
}

// withToken fronts the gateway with a proxy that adds a token, which the suite cannot send.
func (w *world) withToken(gateway string) string {
	token := w.lidgate("token", "issue", "--agent", "suite", "--role", "r")
	target, err := url.Parse(gateway)
	w.must(err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host
		r.Out.Header.Set("Authorization", "Bearer "+token)
		if r.Out.Body != nil { // our server closes the body once the answer starts, which can break the proxy's copy
			body, _ := io.ReadAll(r.Out.Body)
			r.Out.Body = io.NopCloser(bytes.NewReader(body))
		}
	}})
	w.Cleanup(proxy.Close)
	return proxy.URL + "/mcp"
}

// conformance counts the checks that pass, by scenario and id.
func (w *world) conformance(address, revision string) map[string]int {
	dir := w.TempDir()
	_ = w.command(npm(w, "conformance"), "server", "--url", address, "--requirements", revision, "-o", dir).Run() // the files say more
	files, err := filepath.Glob(filepath.Join(dir, "*", "checks.json"))
	w.must(err)
	passed := map[string]int{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		w.must(err)
		var checks []struct{ ID, Status string }
		w.must(json.Unmarshal(data, &checks))
		scenario := filepath.Base(filepath.Dir(file))
		for _, check := range checks {
			if check.Status == "SUCCESS" {
				passed[scenario[:len(scenario)-len("2006-01-02T15-04-05-000Z")]+check.ID]++
			}
		}
	}
	return passed
}
