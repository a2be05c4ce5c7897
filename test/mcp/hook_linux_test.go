package mcp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func TestAHookAndTheGatewayCountACallOnce(t *testing.T) {
	w := newWorld(t, one+allow(`echo, "mcp__*"`)+"limits: {steps: 1}\nfilesystem: {read_write: [.]}\nexecution: {allowed_commands: [\"*\"]}\n")
	w.write("event.json", `{"hook_event_name":"PreToolUse","session_id":"a","tool_name":"mcp__one__echo","tool_input":{"n":1}}`)
	p := w.connect("run", "--session", "s1", "--", "sh", "-c", `lidgate hook claude <event.json >/dev/null && exec lidgate mcp one`)
	p.expect(p.call("echo", `{"n":1}`), "ran ")
	p.expect(w.lidgate("log", "--session", "s1", "--json"), "mcp__one__echo", `!"deny"`)
}

func TestAHookMayCallTheServerByAnotherName(t *testing.T) {
	w := newWorld(t, one+allow(`echo, "mcp__*"`)+"limits: {steps: 1}\nfilesystem: {read_write: [.]}\nexecution: {allowed_commands: [\"*\"]}\n")
	w.write("event.json", `{"hook_event_name":"PreToolUse","session_id":"a","tool_name":"mcp__guarded__echo","tool_input":{"n":1}}`)
	w.write("list.json", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
	p := w.connect("run", "--session", "s1", "--", "sh", "-c", `lidgate mcp <list.json >/dev/null && lidgate hook claude <event.json >/dev/null && exec lidgate mcp`)
	p.expect(p.call("echo", `{"n":1}`), "ran ")
	p.expect(w.lidgate("log", "--session", "s1", "--json"), "mcp__guarded__echo", `!"deny"`)
}

func TestAHookAndTheProxyCountAFetchOnce(t *testing.T) {
	lidtest.Need(t, "curl")
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "the page;") }))
	t.Cleanup(site.Close)
	w := newWorld(t, allow("WebFetch")+`
tools: {WebFetch: {effect: read, url: url}}
network: {allowed_endpoints: ["GET `+site.URL+`/**"], rate_limit: {per_hour: 1}}
filesystem: {read_write: [.]}
execution: {allowed_commands: ["*"]}
`)
	w.write("event.json", `{"hook_event_name":"PreToolUse","session_id":"a","tool_name":"WebFetch","tool_input":{"url":"`+site.URL+`/a"}}`)
	out := w.lidgate("run", "--", "sh", "-c", `lidgate hook claude <event.json && curl -s $0/a $0/a`, site.URL)
	w.expect(out, "{}\nthe page;{", "rate limit")
}
