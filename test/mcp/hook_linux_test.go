package mcp_test

import "testing"

func TestAHookAndTheGatewayCountACallOnce(t *testing.T) {
	w := newWorld(t, one+allow(`echo, "mcp__*"`)+"limits: {steps: 1}\nfilesystem: {read_write: [.]}\nexecution: {allowed_commands: [\"*\"]}\n")
	w.write("event.json", `{"hook_event_name":"PreToolUse","session_id":"a","tool_name":"mcp__one__echo","tool_input":{"n":1}}`)
	p := w.connect("run", "--session", "s1", "--", "sh", "-c", `lidgate hook claude <event.json >/dev/null && exec lidgate mcp one`)
	p.expect(p.call("echo", `{"n":1}`), "ran ")
	p.expect(w.lidgate("log", "--session", "s1", "--json"), "mcp__one__echo", `!"deny"`)
}
