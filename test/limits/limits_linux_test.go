package limits

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

const (
	allowed   = `"verdict":"allow"`
	note      = `{"tool":"note","args":{"text":`
	query     = `{"tool":"query","args":{"sql":"select id from orders where `
	hookEvent = `{"hook_event_name":"PreToolUse","session_id":"s","cwd":"/","tool_name":"Bash","tool_input":{"command":`
	aCase     = "- {tool: note, args: {text: hello}, expect: allow}\n"
)

func manyRules(count int) string {
	var b strings.Builder
	b.WriteString("rules:\n  - tools:\n")
	for i := range count {
		fmt.Fprintf(&b, "      - {name: tool%d, action: allow, when: args.n < %d}\n", i, i)
	}
	return b.String()
}

// aliases is a short YAML value that stands for 10^12 others.
func aliases() string {
	text := "{a0: &a0 [x]"
	for i := range 12 {
		text += fmt.Sprintf(", a%d: &a%[1]d [%s]", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	return text + "}"
}

// aliasedRules stands for 10^9 names, in a policy of the right shape.
func aliasedRules() string {
	return "rules: [&b {tools: [&r {action: allow, name: [" + strings.Repeat("x, ", 1000) + "]}" +
		strings.Repeat(", *r", 1000) + "]}" + strings.Repeat(", *b", 1000) + "]"
}

func TestPolicy(t *testing.T) {
	run(t, []trial{
		{name: "10,000 rules", policy: manyRules(10_000), args: `check tool tool9999 '{"n":1}'`, want: "allow"},
		{name: "endless", args: "check tool note --policy /dev/zero", status: 2, want: "larger than 16 MiB"},
		{name: "extends an endless one", policy: "extends: [/dev/zero]", args: "check tool note", status: 2, want: "larger than 16 MiB"},
		{name: "deep", policy: "rules: " + strings.Repeat("[", mib), args: "check tool note", status: 2, want: "depth"},
		{name: "aliases", policy: aliasedRules(), args: "check tool note", status: 2, want: "4000000 values"},
		{name: "too many values", policy: "execution: {env: [" + strings.Repeat("a,", 8_000_000) + "]}", args: "check tool note", status: 2, want: "more than 2000000"},
	})
}

func TestTestFiles(t *testing.T) {
	const args = "test /dev/stdin"
	run(t, []trial{
		{name: "1,000 cases", args: args, input: padded("", aCase, 1000, ""), want: "1000"},
		{name: "endless", args: args, input: endless(aCase), status: 2, want: "larger than 16 MiB"},
		{name: "deep", args: args, input: nested("- {tool: note, expect: allow, args: ", "{a: ", "1", "}", 100, "}"), status: 2, want: "64 levels"},
		{name: "aliases", args: args, input: strings.NewReader("- {tool: note, expect: allow, args: " + aliases() + "}"), status: 2, want: "aliases"},
		{name: "repeat", args: args, input: strings.NewReader("- {tool: note, expect: allow, repeat: 100001}"), status: 2, want: "at most 100000"},
	})
}

func TestCheckLines(t *testing.T) {
	const args = "check -"
	run(t, []trial{
		{name: "10,000 lines", args: args, input: padded("", note+`"hello"}}`+"\n", 10_000, ""), want: allowed},
		{name: "10 MiB", args: args, input: padded(note+`"`, "a", 10*mib, `"}}`), want: allowed},
		{name: "long", args: args, input: padded(note+`"`, "a", 65*mib, `"}}`), status: 2, want: "64 MiB"},
		{name: "a good line after a long one", args: args, input: padded(note+`"`, "a", 65*mib, "\"}}\n"+note+`1}}`), status: 2, want: allowed},
		{name: "too many values", args: args, input: padded(note+"[", "1,", 30*mib, "1]}}"), want: "more than 4000000 values"},
		{name: "deep", args: args, input: nested(note, "[", "", "]", mib, "}}"), status: 2, want: "128"},
	})
}

func TestShellLines(t *testing.T) {
	const args, head, unknown = "check -", `{"shell":"`, `"deny","reason":"what this runs cannot be known beforehand: `
	run(t, []trial{
		{name: "1,000 commands", args: args, input: padded(head, "echo a | cat; ", 1000, `"}`), want: allowed},
		{name: "a here-document of 1 MiB", args: args, input: padded(head+`cat >notes <<E\n`, `fifteen letters\n`, mib/16, `E"}`), want: allowed},
		{name: "long", args: args, input: padded(head+"echo ", "a", 4*mib, `"}`), want: unknown + "the line is longer than 4 MiB"},
		{name: "deep", args: args, input: nested(head, "echo $(", "echo", ")", 300_000, `"}`), want: unknown + "it does not parse as bash: 1:?: nesting is deeper"},
		{name: "201 levels", args: args, input: nested(head, "echo $(", "echo", ")", 201, `"}`), want: "or 200 levels"},
		{name: "many parts", args: args, input: padded(head+"echo", " a", 200_001, `"}`), want: unknown + "the line has more than 200000 parts"},
	})
}

func TestSQL(t *testing.T) {
	const args = "check -"
	run(t, []trial{
		{name: "10,000 values", args: args, input: padded(query+"id in (", "123456, ", 10_000, `1)"}}`), want: allowed},
		{name: "long", args: args, input: padded(query+"id = '", "a", mib, `'"}}`), want: "1 MiB"},
		{name: "deep", args: args, input: nested(query, "(", "1", ")", 100_000, `"}}`), want: "64"},
		{name: "many words", args: args, input: padded(query, "id or ", 20_001, `id"}}`), want: "40000"},
	})
}

func TestHookEvents(t *testing.T) {
	const args = "hook claude"
	run(t, []trial{
		{name: "1 MiB", args: args, input: padded(hookEvent+`"echo `, "a", mib, `; rm x"}}`), want: "is denied"},
		{name: "endless", args: args, input: io.MultiReader(strings.NewReader(hookEvent+`"`), endless("a")), status: 2, want: "larger than 64 MiB"},
		{name: "deep", args: args, input: nested(hookEvent, "[", "", "]", mib, "}}"), status: 2, want: "128"},
	})
}

// Redact streams, so it has no limit to pass. It still masks what comes last.
func TestRedact(t *testing.T) {
	const line, last, masked = "order 1234 was sent to the depot on Monday, and kim@example.com was told\n", " ann@last.example.com", "*@last.example.com"
	run(t, []trial{
		{name: "10 MiB", args: "redact", input: padded("", line, 10*mib/len(line), last), want: masked},
		{name: "one line of 100 MiB", args: "redact", input: padded("", "word ", 20*mib, last), want: masked},
		{name: "deep", args: "redact", input: nested("", "[", "", "]", mib, last), want: masked},
	})
}
