package policy

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
)

const evidenceHead = "sources: {db: {sql: 'sqlite:/srv/t.db'}}\nevidence:\n  - {name: e, unlocks: {tool: t}, facts: {f: {source: db}}, "

func TestFaultsHavePlaceAndHint(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "1:1: the file is empty",
		"# only a comment\n":             "1:1: the file is empty",
		"filesystem:\n  readonly: [.]":   `2:3: unknown key "readonly" in filesystem` + "\n  hint: did you mean \"read_only\"?",
		"Network: {}":                    `did you mean "network"?`,
		"limits: {}\nlimits: {}":         `2:1: duplicate key "limits"`,
		"filesystem:\n\tdenied: [a]":     "2:1: not valid YAML",
		"otherwise: ask\n---\nmode: x":   "a second document",
		"otherwise: allow":               `1:12: otherwise cannot be "allow"`,
		"limits: {steps: -1}":            "1:17: steps cannot be",
		"limits: {duration: 30}":         "with its unit",
		"filesystem: {denied: [~]}":      "denied has no value",
		"filesystem: {denied: ['[a']}":   "neither a path nor a glob",
		"extends: [codng]":               `did you mean "coding"?`,
		"extends: [./none.yaml]":         "1:11: cannot read none.yaml",
		"extends: [./lidgate.yaml]":      "extends itself",
		"network: {hosts: {a.test: b}}":  "IP address",
		"network: {rate_limit: {}}":      "needs per_second",
		"rules: [{role: , tools: []}]":   "role has no value",
		"rules: [{tools: [{name: a}]}]":  `has no "action"`,
		"rules: [{role: [], tools: []}]": "1:16: role is an empty list",
		"rules: [{tools: [{name: a, action: allow, data_access: [{fields: []}]}]}]":                    "fields is an empty list",
		"rules: [{endpoints: [{match: a.test, action: allow, programs: []}]}]":                         "programs is an empty list",
		"roles: [{name: a}, {name: a}]":                                                                "defined twice",
		"network: {allowed_endpoints: [GET,HEAD a.test]}":                                              "a method with no host",
		"network: {allowed_endpoints: ['a.test:0']}":                                                   "1:31: bad endpoint",
		"execution: {denied_commands: ['curl | sh']}":                                                  "never a pipeline",
		"rules: [{tools: [{name: a, action: allow, when: }]}]":                                         "when has no value",
		"rules: [{tools: [{name: a, action: allow, when: arg.x}]}]":                                    "1:49: when does not compile",
		"rules: [{tools: [{name: a, action: allow, when: '1 + 1'}]}]":                                  "must be true or false",
		"rules:\n- tools:\n  - name: a\n    action: allow\n    when: !args.x && true":                  "5:",
		"rules:\n- tools:\n  - name: a\n    action: allow\n    when: ! args.x":                         "5:11: when starts with !",
		"roles: [{name: support}]\nrules: [{role: suport}]":                                            `2:16: unknown role "suport"`,
		"filesystem: {read_only: [a/b], denied: [a]}":                                                  "has no effect",
		"network: {allowed_endpoints: [a.test/x], denied_endpoints: ['*.test']}":                       "has no effect",
		"execution: {allowed_commands: [git push], denied_commands: [git]}":                            "has no effect",
		"rules: [{tools: [{name: ab, action: ask}, {name: 'a*', action: deny}]}]":                      "has no effect",
		evidenceHead + "reusable: true, review: {question: q, about: facts.f}}":                        "a review and no checks",
		evidenceHead + "checks: [{expect: 'true'}]}":                                                   "exactly one of consume and reusable",
		evidenceHead + "checks: [{expect: facts.g.x}], reusable: true}":                                `unknown fact "g"`,
		evidenceHead + "checks: [{expect: 'true'}], consume: {kind: k, id: args.id}}":                  "from the facts alone",
		evidenceHead + "checks: [{expect: 'true'}], reusable: true}\nfilesystem: {read_write: [/srv]}": "the sandbox can write to /srv/t.db",
		"tools: &a {x: *a}": "",
	} {
		_, err := Parse("lidgate.yaml", []byte(text))
		fault, ok := errors.AsType[*Error](err)
		if !ok || fault.Hint == "" || !strings.HasPrefix(err.Error(), "lidgate.yaml:") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestLegalOverlaps(t *testing.T) {
	dir := t.TempDir()
	lidtest.WriteFiles(t, dir, map[string]string{"base/base.yaml": "{otherwise: deny, limits: {steps: 5, bulk: 9}, execution: {allowed_commands: [rm]}, filesystem: {read_only: [.]}}"})
	p, err := Parse(filepath.Join(dir, "lidgate.yaml"), []byte(`
extends: [./base/base.yaml, coding]
otherwise: ask
limits: {steps: 50, bulk: 2}
execution: {allowed_commands: [git], denied_commands: [rm, rm -rf, git push]}
rules: [{role: intern, execution: {denied_commands: [git]}}]`))
	if err != nil {
		t.Fatal(err)
	}
	v, _ := p.View("")
	if *v.Limits.Steps != 5 || *v.Limits.Bulk != 2 || p.Otherwise != action.Deny {
		t.Errorf("steps %d, bulk %d, otherwise %s: the stricter must win", *v.Limits.Steps, *v.Limits.Bulk, p.Otherwise)
	}
	if rules := fmt.Sprint(v.FileRules(action.Place{Workspace: "/w"})); !strings.Contains(rules, dir+"/base read_only") || !strings.Contains(rules, "/w read_write") {
		t.Errorf("paths are not relative to their own file, or for a preset to the workspace: %s", rules)
	}
	if again, err := p.Bundle.Load(); err != nil || again.Version != p.Version {
		t.Errorf("the bundle loads as another policy: %v", err)
	}
}

func TestSavedFormsMeanTheSame(t *testing.T) {
	const clean = "filesystem:\n  read_only: [/a]\nrules:\n  - tools:\n      - name: t\n        action: allow\n        when: >-\n          args.a ==\n          1\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	brief := func(text string) string {
		p, err := Parse("/p/lidgate.yaml", []byte(text))
		if err != nil {
			return err.Error()
		}
		v, _ := p.View("")
		return v.Brief(action.Identity{})
	}
	if !strings.Contains(brief(clean), "tool t, when args.a == 1") {
		t.Fatal(brief(clean))
	}
	for name, text := range map[string]string{
		"BOM": "\uFEFF" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "UTF-16": string(wide),
		"letter case": strings.Replace(clean, "allow", "Allow", 1), "markers": "---\n" + clean + "...\n",
		"JSON": "\uFEFF{\r\n\t\"$schema\": \"x\",\r\n\t\"filesystem\": {\"read_only\": [\"\\/a\"]},\r\n\t\"rules\": [{\"tools\": [{\"name\": \"t\", \"action\": \"allow\", \"when\": \"args.a == 1\"}]}]\r\n}",
	} {
		if got := brief(text); got != brief(clean) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestEveryPresetLoads(t *testing.T) {
	for _, name := range Presets() {
		if _, err := Preset(name); err != nil {
			t.Error(err)
		}
	}
}

func TestARuleThatCouldOnlyDoNothingIsAnError(t *testing.T) {
	for text, want := range map[string]string{
		"network: {denied_endpoints: ['a.test/users/{id}']}":                                  "only wildcards",
		"rules:\n- tools:\n  - action: deny\n    name: drop, wipe":                            "no tool can be named",
		"rules: [{tools: [{name: q, action: allow, data_access: [{table: t, where: }]}]}]":    "where has no value",
		"# \u2028\nrules:\n- tools:\n  - name: a\n    action: allow\n    when: ! args.unsafe": "starts with !",
		"{\n \"\\ud83d\\ude00é\": 1}":                                                         "a.yaml:2:2: unknown key \"😀é\"",
	} {
		if _, err := Parse("a.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestExtendingNeverWidens(t *testing.T) {
	dir := t.TempDir()
	lidtest.WriteFiles(t, dir, map[string]string{"base.yaml": `
tools: {"drop_*": {effect: delete}}
roles: [{name: a, tools: ["get_*", list]}]
rules: [{tools: [{effect: delete, action: deny}]}]`})
	extend := func(text string) (*Policy, error) {
		return Parse(filepath.Join(dir, "lidgate.yaml"), []byte("extends: [./base.yaml]\n"+text))
	}
	if _, err := extend("tools: {drop_user: {effect: read}}"); err == nil || !strings.Contains(err.Error(), "would undo the deny at base.yaml:4") {
		t.Errorf("a new effect got around the deny: %v", err)
	}
	p, err := extend("tools: {get_order: {effect: read}}\nroles: [{name: a, tools: [get_order, refund]}]")
	if err != nil {
		t.Fatal(err)
	}
	v, _ := p.View("a")
	for tool, want := range map[string]bool{"get_order": true, "get_customer": false, "list": false, "refund": false} {
		if got := v.AboveCeiling(tool) == nil; got != want {
			t.Errorf("%s is under the ceiling: %v", tool, got)
		}
	}
}

func TestWhatARuleCovers(t *testing.T) {
	for text, want := range map[string]bool{
		"execution: {allowed_commands: [npm test, npm run test]}":                           false,
		"execution: {allowed_commands: [npm run, npm run test]}":                            true,
		"execution: {denied_commands: [npm test, npm run test]}":                            true,
		"rules: [{tools: [{name: 'get_?', action: deny}, {name: 'get_*', action: allow}]}]": false,
		"rules: [{tools: [{name: 'get*', action: allow}, {name: 'get_?', action: allow}]}]": true,
	} {
		p, err := Parse("lidgate.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if n := len(p.Rules); p.Rules[n-2].Covers(p.Rules[n-1]) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

func TestJSONValuesKeepTheirTypes(t *testing.T) {
	var got any
	if err := Decode("a.json", []byte(`[null, true, 7, 1.5, "null", "7"]`), &got); err != nil {
		t.Fatal(err)
	}
	if text, _ := action.Encode(got); string(text) != `[null,true,7,1.5,"null","7"]` {
		t.Errorf("it reads as %s", text)
	}
	if _, err := Parse("a.json", []byte(`{"tools": null}`)); err != nil {
		t.Error(err)
	}
	_, err := Parse("a.json", []byte(`{"rules": [{"role": null, "tools": [{"name": "a", "action": "deny"}]}]}`))
	if err == nil || !strings.Contains(err.Error(), "role has no value") {
		t.Errorf("a null role gives %v", err)
	}
}
