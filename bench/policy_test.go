package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	cedar "github.com/cedar-policy/cedar-go"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
)

// repeated writes one rule for each of n tools, each with a role and a condition of its own.
func repeated(n int, head, rule string) string {
	var b strings.Builder
	b.WriteString(head)
	for i := range n {
		fmt.Fprintf(&b, rule, i%10, i, 100+i)
	}
	return b.String()
}

func toolPolicy(n int) []byte {
	return []byte(repeated(n, "rules:\n", "  - {role: role%d, tools: [{name: tool%d, action: allow, when: args.amount < %d}]}\n"))
}

// perCall times decide, which must allow, for a fifth of a second.
func perCall(b *testing.B, decide func() bool) float64 {
	calls, start := 0, time.Now()
	for ; time.Since(start) < time.Second/5; calls += 50 {
		for range 50 {
			if !decide() {
				b.Fatal("the call was refused")
			}
		}
	}
	return float64(time.Since(start).Nanoseconds()) / float64(calls)
}

// BenchmarkPolicyDecision judges one allowed call with a condition, from parsed input.
func BenchmarkPolicyDecision(b *testing.B) {
	for _, n := range []int{10, 1000, 10000} {
		b.Run(fmt.Sprint(n, "-rules"), func(b *testing.B) {
			role, tool := fmt.Sprint("role", n/2%10), fmt.Sprint("tool", n/2)
			engines := []func() bool{lidgateDecider(b, n, role, tool), opaDecider(b, n, role, tool), cedarDecider(b, n, role, tool)}
			total := make([]float64, len(engines))
			for b.Loop() {
				for i, decide := range engines {
					total[i] += perCall(b, decide)
				}
			}
			b.ReportMetric(total[0]/float64(b.N), "ns/decision")
			b.ReportMetric(total[1]/total[0], "x-faster-than-opa")
			b.ReportMetric(total[2]/total[0], "x-faster-than-cedar")
		})
	}
}

func lidgateDecider(b *testing.B, n int, role, tool string) func() bool {
	p, err := policy.Parse("lidgate.yaml", toolPolicy(n))
	if err != nil {
		b.Fatal(err)
	}
	args, _ := action.DecodeObject([]byte(`{"amount": 7}`))
	part, vars := &policy.Part{Kind: action.Tool, Tool: tool}, &policy.Vars{Args: args}
	var ruling policy.Ruling
	return func() bool {
		view, _ := p.View(role)
		view.Judge(part, vars, &ruling)
		return ruling.Verdict == action.Allow
	}
}

func opaDecider(b *testing.B, n int, role, tool string) func() bool {
	module := repeated(n, "package gate\ndefault allow := false\n", "allow if { input.role == \"role%d\"; input.tool == \"tool%d\"; input.args.amount < %d }\n")
	query, err := rego.New(rego.Query("data.gate.allow"), rego.Module("gate.rego", module)).PrepareForEval(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	input := rego.EvalParsedInput(ast.MustInterfaceToValue(map[string]any{"role": role, "tool": tool, "args": map[string]any{"amount": 7}}))
	return func() bool {
		result, _ := query.Eval(b.Context(), input)
		return result.Allowed()
	}
}

func cedarDecider(b *testing.B, n int, role, tool string) func() bool {
	text := repeated(n, "", "permit(principal == Role::\"role%d\", action == Action::\"tool%d\", resource) when { context.amount < %d };\n")
	set, err := cedar.NewPolicySetFromBytes("gate.cedar", []byte(text))
	if err != nil {
		b.Fatal(err)
	}
	request := cedar.Request{
		Principal: cedar.NewEntityUID("Role", cedar.String(role)), Action: cedar.NewEntityUID("Action", cedar.String(tool)),
		Resource: cedar.NewEntityUID("Server", "one"), Context: cedar.NewRecord(cedar.RecordMap{"amount": cedar.Long(7)}),
	}
	return func() bool {
		decision, _ := cedar.Authorize(set, cedar.EntityMap{}, request)
		return decision == cedar.Allow
	}
}

// BenchmarkPolicyLoad loads 10,000 rules, no two with the same condition.
func BenchmarkPolicyLoad(b *testing.B) {
	text := toolPolicy(10000)
	for b.Loop() {
		if _, err := policy.Parse("lidgate.yaml", text); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/load")
}
