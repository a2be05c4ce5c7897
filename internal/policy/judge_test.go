package policy

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
)

type naiveRule struct {
	kind                      action.Kind
	role, subject, word, when string
}

var subjects = map[action.Kind][]string{
	action.Tool: {"aa", "ab", "b", "a*", "*"},
	action.HTTP: {"aa.test", "ab.test", "b.test", "a*.test", "*"},
	action.Exec: {"aa", "ab", "b", "a*", "*"},
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomRule(r *rand.Rand) naiveRule {
	kind := pick(r, action.Tool, action.HTTP, action.Exec)
	return naiveRule{kind, pick(r, "", "x", "y"), pick(r, subjects[kind]...), pick(r, "allow", "allow", "ask", "deny"),
		pick(r, "true", "true", "true", "args.n > 1", "args.n > 1", "false", "args.missing")}
}

// naive tries every rule, and shares no code with the index.
func naive(rules []naiveRule, kind action.Kind, role, name string, n int) action.Word {
	words := map[string]bool{}
	for _, r := range rules {
		if named, _ := path.Match(r.subject, name); !named || r.kind != kind || r.role != "" && r.role != role {
			continue
		}
		words["deny"] = words["deny"] || r.when == "args.missing"
		words[r.word] = words[r.word] || r.when == "true" || r.when == "args.n > 1" && n > 1
	}
	for _, word := range []string{"deny", "ask", "allow"} {
		if words[word] {
			return action.Word(word)
		}
	}
	return ""
}

// verdicts judges every action by the index, and holds each verdict to the naive one.
func verdicts(t *testing.T, rules []naiveRule) (all []action.Word) {
	text := "rules:\n  - {}\n"
	for _, r := range rules {
		list := map[action.Kind]string{action.Tool: "tools: [{name", action.HTTP: "endpoints: [{match", action.Exec: "commands: [{match"}[r.kind]
		text += strings.Replace(fmt.Sprintf("  - {role: '%s', %s: '%s', action: %s, when: '%s'}]}\n", r.role, list, r.subject, r.word, r.when), "role: '', ", "", 1)
	}
	p, err := Parse("lidgate.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range []action.Kind{action.Tool, action.HTTP, action.Exec} {
		for i := range 18 {
			role, name, n := []string{"", "x", "y"}[i%3], subjects[kind][i/3%3], 1+i/9
			part := &Part{Kind: kind, Tool: name, Method: "GET", URL: action.URL{Host: name, Port: 443, Path: "/"}, Run: Invocation{Argv: []string{name}, Names: []string{name}}}
			view, _ := p.View(role)
			var ruling Ruling
			view.Judge(part, &Vars{Args: map[string]any{"n": n}, Touches: &action.Touches{}}, &ruling)
			if want := naive(rules, kind, role, name, n); ruling.Verdict != want {
				t.Fatalf("%s %s as %q with n=%d: got %q, want %q, under\n%s", kind, name, role, n, ruling.Verdict, want, text)
			}
			all = append(all, ruling.Verdict)
		}
	}
	return all
}

func TestTheIndexAgreesWithANaiveEvaluator(t *testing.T) {
	if slices.ContainsFunc(verdicts(t, nil), func(w action.Word) bool { return w != "" }) {
		t.Fatal("something matched with no rules")
	}
	r := rand.New(rand.NewPCG(1, 2))
	seen := map[action.Word]bool{}
	for range 150 {
		rules := make([]naiveRule, 1+r.IntN(14))
		for i := range rules {
			rules[i] = randomRule(r)
		}
		before := verdicts(t, rules)
		r.Shuffle(len(rules), func(i, j int) { rules[i], rules[j] = rules[j], rules[i] })
		if !slices.Equal(before, verdicts(t, rules)) {
			t.Fatalf("order matters in %v", rules)
		}
		deny := randomRule(r)
		deny.word = "deny"
		for i, after := range verdicts(t, append(rules, deny)) {
			if seen[after] = true; after != before[i] && after != action.Deny {
				t.Fatalf("adding %v to %v turned %q into %q", deny, rules, before[i], after)
			}
		}
	}
	if len(seen) != 4 {
		t.Errorf("the cases reach only %v", seen)
	}
}
