package compare

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/gate"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

var place = action.Place{Workspace: "/project", Home: "/home/kim"}

func load(t *testing.T, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse("/project/lidgate.yaml", []byte("{"+text+"}"))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func gains(changes []Change) []Change {
	return slices.DeleteFunc(changes, func(c Change) bool { return c.Change != Gained })
}

// Each pair is a frame, and what fills it in a narrower and in a wider policy.
func TestWideningGainsAndNarrowingDoesNot(t *testing.T) {
	const tool = "rules: [{tools: [{name: t, action: allow%s}]}]"
	const evidence = "evidence: [{name: e, unlocks: {tool: t}, reusable: true, checks: [{expect: 'args.a == 1'}%s]}]"
	for _, c := range [][3]string{
		{"execution: {allowed_commands: [%s]}", "git status", "git"},
		{"execution: {allowed_commands: [%s]}", "npm test", "npm test, npm run test"},
		{"execution: {allowed_commands: [git], denied_commands: [%s]}", "git push", "git push -f"},
		{"execution: {env: [%s]}", "CI_JOB", "'CI_*'"},
		{"network: {allowed_endpoints: [%s]}", "GET a.test/x/y", "a.test/x/**"},
		{"network: {allowed_endpoints: [%s]}", "'?*.a.test'", "'*.a.test'"},
		{"network: {allowed_endpoints: [a.test]%s}", ", denied_endpoints: [a.test/admin/**]", ""},
		{"network: {rate_limit: {%s}}", "per_hour: 5", "per_minute: 5"},
		{"rules: [{endpoints: [{match: a.test, action: allow%s}]}]", ", programs: [gh]", ""},
		{"filesystem: {%s}", "read_only: [.]", "read_write: [.]"},
		{"filesystem: {%s}", "no_delete: [.]", "read_write: [.]"},
		{"filesystem: {read_write: [.]%s}", ", read_only: [src]", ""},
		{"filesystem: {read_write: [.]%s}", ", denied: ['**/*.pem']", ""},
		{"filesystem: {read_write: [.]%s}", ", no_exec: [bin]", ""},
		{"filesystem: {read_write: [.%s]}", "", ", .git/hooks"},
		{"filesystem: {read_only: [%s]}", "'/srv/*.txt'", "/srv"},
		{tool, ", when: args.n < 5", ""},
		{tool, ", rate_limit: {per_hour: 5}", ", rate_limit: {per_hour: 6}"},
		{tool, ", risk: L3", ", risk: L2"},
		{tool, ", limits: {steps: 1}", ""},
		{tool, ", data_access: [{table: a, fields: [x]}]", ", data_access: [{table: a, fields: [x, y]}]"},
		{tool, ", data_access: [{table: a, fields: [x], mask: [x]}]", ", data_access: [{table: a, fields: [x]}]"},
		{"rules: [{tools: [{name: t, action: %s}]}]", "ask", "allow"},
		{"rules: [{tools: [{name: t, action: %s}]}]", "deny", "ask"},
		{"rules: [{tools: [{name: t, action: ask%s}]}]", ", approvers: [a]", ", approvers: [a, b]"},
		{"rules: [{tools: [{name: %s, action: allow}]}]", "'a?'", "'a*'"},
		{"rules: [{role: %s, tools: [{name: t, action: allow}]}]", "a", "[a, b]"},
		{"roles: [{name: a%s}]", ", tools: [t]", ", tools: [t, u]"},
		{"roles: [{name: a%s}]", ", tools: []", ""},
		{"roles: [{name: b}, {name: a%s}]", "", ", delegates: [b]"},
		{"limits: {%s}", "cost_usd: 0", "cost_usd: 5"},
		{"limits: {%s}", "duration: 1h, agent_per_day: {steps: 5}", "duration: 1h"},
		{"tools: {t: {%s}}", "risk: L3", "risk: L2"},
		{"tools: {t: {effect: read%s}}", ", labels: [private]", ""},
		{evidence, ", {expect: 'args.b == 1'}", ""},
		{"secrets: {K: {endpoints: [%s]}}", "a.test", "a.test, b.test"},
		{"output: {mask: [%s]}", "email, phone", "email"},
		{"otherwise: %s", "deny", "ask"},
		{"mode: %s", "plan", "default"},
	} {
		narrow, wide := load(t, fmt.Sprintf(c[0], c[1])), load(t, fmt.Sprintf(c[0], c[2]))
		if len(gains(Policies(narrow, wide, place))) == 0 {
			t.Errorf("%q: widening gained nothing", c)
		}
		if back := Policies(wide, narrow, place); len(back) == 0 || len(gains(slices.Clone(back))) > 0 {
			t.Errorf("%q: narrowing gave %v, want only losses", c, back)
		}
		if moved := Policies(wide, load(t, "\n\n"+fmt.Sprintf(c[0], c[2])), place); len(moved) > 0 {
			t.Errorf("%q: the same policy gave %v", c, moved)
		}
	}
}

func TestAChangeNamesItsRolesAndHidesKeys(t *testing.T) {
	const roles = "roles: [{name: a}, {name: b}]"
	got := fmt.Sprint(Policies(load(t, roles), load(t, roles+", rules: [{role: b, tools: [{name: t, action: allow}]}], reviewer: {key: hunter2}"), place))
	if !strings.Contains(got, "{gained [b] tools allow t lidgate.yaml:1}") || !strings.Contains(got, "reviewer.key") || strings.Contains(got, "hunter2") {
		t.Error(got)
	}
}

func TestReplay(t *testing.T) {
	before := load(t, "rules: [{tools: [{name: [pay, find, mail], action: allow}]}]")
	after := load(t, `rules: [{tools: [{name: pay, action: allow, when: 'user.team == "care"', rate_limit: {per_hour: 1}}, {name: [find, erase], action: allow}]}]`)
	s, err := store.Open(store.Memory)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	g, err := gate.New(before, s, gate.Options{Place: place})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	for _, a := range []action.Action{{Tool: "pay"}, {Tool: "pay"}, {Tool: "find"}, {Tool: "erase"}, {Tool: "mail", Args: json.RawMessage(`{"to":"kim@example.com"}`)}} {
		if _, err := g.Decide(t.Context(), action.Identity{Session: "s", User: action.User{"name": "kim", "team": "care"}}, a); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	total, err := Replay(t.Context(), before, after, s, store.Filter{}, func(r *Replayed) error {
		got = append(got, r.Change+" "+r.Target)
		return nil
	})
	if want := []string{"lost pay", "gained erase", "unknown mail"}; err != nil || total != 5 || !slices.Equal(got, want) {
		t.Errorf("got %d, %v, %v; want %v", total, got, err, want)
	}
}
