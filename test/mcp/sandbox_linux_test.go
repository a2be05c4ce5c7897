package mcp_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func TestAServerInItsOwnSandbox(t *testing.T) {
	w := newWorld(t, "servers: {one: {command: $SCRIPTED(one), policy: ./one.yaml}}\n"+allow("cat"))
	w.write("one.yaml", `
filesystem: {read_write: [.], read_only: ["`+filepath.Dir(os.Args[0])+`"], denied: [secret]}
execution: {allowed_commands: ["*"]}
`)
	w.write("notes", "open to all")
	w.write("secret", "canary")
	p := w.connect("mcp")
	p.expect(p.call("cat", `{"path":"notes"}`), "open to all")
	p.expect(p.call("cat", `{"path":"secret"}`), "secret", "!canary")
}

func TestFromInsideASandbox(t *testing.T) {
	outside := t.TempDir()
	lidtest.WriteFiles(t, outside, map[string]string{"record": "kept outside"})
	w := newWorld(t, one+allow("cat, env")+"filesystem: {read_write: [.]}\nexecution: {allowed_commands: [\"*\"]}\n")
	w.env = append(w.env, "CRM_KEY=the-key")
	p := w.connect("run", "--session", "s1", "--", "sh", "-c", `test -z "$CRM_KEY" && exec lidgate mcp one`)
	p.expect(p.call("cat", `{"path":"`+outside+`/record"}`), "kept outside")
	p.expect(p.call("env", `{"name":"CRM_KEY"}`), "the-key")
	p.expect(p.call("erase", "{}"), refused)
	p.expect(w.lidgate("log", "--session", "s1", "--denied", "--json"), "erase")

	out, _ := w.command(lidtest.Binary(t), "run", "--", "lidgate", "mcp", "other").CombinedOutput()
	w.expect(string(out), `no MCP server named "other"`)
}
