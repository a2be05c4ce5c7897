package convert

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
)

// allows imports a source, in which each %s is text, and reports whether its rules then allow a part.
func allows(part policy.Part, source string, texts ...any) bool {
	for i, text := range texts {
		texts[i], _ = json.Marshal(text)
	}
	result, err := Import("x", fmt.Appendf(nil, source, texts...), Options{})
	if err != nil {
		return false
	}
	p, _ := policy.Parse("/project/lidgate.yaml", []byte(result.Policy))
	view, _ := p.View("")
	var ruling policy.Ruling
	view.Judge(&part, &policy.Vars{Touches: &action.Touches{}}, &ruling)
	return ruling.Verdict == action.Allow
}

// starred reports whether text matches a pattern in which * stands for the expression star.
func starred(pattern, star, text string) bool {
	return regexp.MustCompile("^(?s:" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, star) + ")$").MatchString(text)
}

func plain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`"'\`, r) })
}

// Claude Code matches a command's text, so what runs after an import is what that lets run.
func FuzzClaudeCommands(f *testing.F) {
	f.Add("git *", "git push:*", "git log -1")
	f.Add("git * main", "* --force*", "git push main")
	f.Add("npm run test*", "npm * -- -u", "npm run tests")
	f.Add("./a?b [c]", "ls | wc", "./a?b [c]")
	f.Fuzz(func(t *testing.T, allow, deny, line string) {
		argv := strings.Fields(line)
		if !plain(allow+deny+line) || len(argv) == 0 || strings.ContainsAny(line, shellSyntax) || strings.Contains(argv[0], "/") {
			return
		}
		source := func(pattern string) bool {
			if head, ok := strings.CutSuffix(strings.TrimSpace(pattern), ":*"); ok {
				pattern = head + " *"
			}
			pattern, text := strings.Join(strings.Fields(pattern), " "), strings.Join(argv, " ")
			return starred(pattern, ".*", text) || pattern == text+" *"
		}
		part := policy.Part{Kind: action.Exec, Run: policy.Invocation{Argv: argv, Names: argv[:1]}}
		if allows(part, `{"permissions": {"allow": [%s], "deny": [%s]}}`, "Bash("+allow+")", "Bash("+deny+")") && (!source(allow) || source(deny)) {
			t.Fatal("the import allows what the source does not")
		}
	})
}

// OpenShell's * stays within a label or a segment, and its ** as a whole one stands for one or more.
func FuzzOpenShellRequests(f *testing.F) {
	f.Add("*.a.test", "/repos/**", "/repos/*/keys", "https://b.a.test/repos/x/y")
	f.Add("**.a.test", "/a*/b", "/**/c*", "https://c.b.a.test/ax/b")
	f.Add("a.test", "/a/..//**", "/c", "https://a.test/b")
	f.Fuzz(func(t *testing.T, host, allow, deny, raw string) {
		u, err := action.ParseURL(raw)
		// The request is one that both read alike.
		if err != nil || !plain(host+allow+deny) || raw != u.String() || strings.Contains(raw, "%") || strings.ContainsAny(host+deny, "?[{") {
			return
		}
		source := func(glob, separator, text string) bool {
			parts := strings.Split(glob, separator)
			for i, part := range parts {
				if parts[i] = strings.ReplaceAll(regexp.QuoteMeta(part), `\*`, "[^"+separator+"]*"); part == "**" {
					parts[i] = ".*"
				}
			}
			return regexp.MustCompile("^" + strings.Join(parts, regexp.QuoteMeta(separator)) + "$").MatchString(text)
		}
		const file = `{"version": 1, "network_policies": {"a": {"binaries": [{"path": "/**"}], "endpoints": [{"host": %s, "port": 443, "protocol": "rest",
			"enforcement": "enforce", "rules": [{"allow": {"method": "GET", "path": %s}}], "deny_rules": [{"method": "*", "path": %s}]}]}}}`
		if allows(policy.Part{Kind: action.HTTP, Method: "GET", URL: u}, file, host, allow, deny) &&
			(u.Port != 443 || !source(strings.ToLower(strings.TrimSuffix(host, ".")), ".", u.Host) || !source(allow, "/", u.Path) || source(deny, "/", u.Path)) {
			t.Fatal("the import allows what the source does not")
		}
	})
}
