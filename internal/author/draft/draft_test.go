package draft

import (
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/lidgate/lidgate/internal/action"
)

// Whatever an entry or a comment holds, it loads as that one value.
func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{"a", "a: b", "x\nrules: []", "# c", "a #b", "'", `"\`, "*a", "&a", "!a", "null", "~", "- a", "a,b", "a:", "\u2028x", "\x1b[2J", "[a]", "1e3", "é "} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" || !utf8.ValidString(text) {
			return
		}
		p := &Policy{Header: []string{text}, Footer: []string{text}, Role: text}
		p.Add(Entry{List: Tools, Verdict: action.Deny, Text: "t", Why: text, Servers: []string{text}})
		p.Add(Entry{List: Env, Text: text, Why: text})
		written, loaded, err := p.Finish("lidgate.yaml")
		if err != nil {
			t.Fatal(err)
		}
		if r := loaded.Rules; len(r) != 1 || !slices.Equal(loaded.Scopes[0].Execution.Env, []string{text}) || len(r[0].Servers) != 1 || r[0].Servers[0] != text || r[0].Roles[0] != text {
			t.Fatalf("%q became\n%s", text, written)
		}
	})
}
