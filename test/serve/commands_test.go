package serve_test

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func TestCommands(t *testing.T) { lidtest.Scripts(t, "testdata") }

func TestEvidence(t *testing.T) {
	s := newSite(t, policy+`
sources: {keeper: {command: [echo, '{"word": "42"}']}}
evidence:
  - name: magic
    unlocks: {tool: door}
    submit: [word]
    facts: {kept: {source: keeper}}
    checks: [{expect: submitted.word == facts.kept.word, else: that is not the word}]
    reusable: true
`).serve()
	agent, harness := s.token(bot), s.token(bot+" --harness")
	remote := s.with("LIDGATE_SERVER="+s.url, "LIDGATE_TOKEN="+agent)
	for n, at := range map[string]*site{"1": remote, "2": s.with("LIDGATE_POLICY=policy.yaml")} {
		action := `{"tool":"door","args":{"n":` + n + `}}`
		id := s.decide(agent, action, denied, `"evidence":"magic"`).ID
		if out := at.run(1, "prove", id, "word=please"); !strings.Contains(out, "not the word") {
			t.Errorf("prove printed %q", out)
		}
		s.want(s.call(s.token(bot), "POST /v1/decisions/"+id+"/evidence", `{"word":42}`), http.StatusOK, denied)
		at.run(0, "prove", id, "word=42")
		s.decide(agent, action, allowed)
		s.decide(agent, action, denied)
	}
	const action = `{"session":"s9","tool":"door","args":{"n":3}}`
	id := s.decide(harness, action, denied).ID
	s.want(s.call(harness, "POST /v1/decisions/"+id+"/evidence", `{"word":42}`), http.StatusOK, allowed)
	s.decide(harness, action, allowed)
}

func TestAKillStopsARemoteSandbox(t *testing.T) {
	s := newSite(t, policy+`execution: {allowed_commands: ["*"]}`).serve()
	if s.command("run", "--policy", "policy.yaml", "--role", "support", "--", "true").Run() != nil {
		lidtest.Skip(t, "this machine has no sandbox")
	}
	cmd := s.with("LIDGATE_SERVER="+s.url, "LIDGATE_TOKEN="+s.token(bot)).command("run", "--", "sh", "-c",
		`lidgate token issue --approver me || lidgate approvals || echo "[$LIDGATE_TOKEN]"; sleep 300; exit 0`)
	cmd.Stderr = t.Output()
	out := must(cmd.StdoutPipe())
	must(0, cmd.Start())
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "[]\n" {
		t.Fatalf("the sandbox printed %q", line)
	}
	s.run(0, "kill", "--agent", "bot")
	if cmd.Wait() == nil {
		t.Error("the sandbox ran on")
	}
}
