package gate

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/evidence"
	"github.com/lidgate/lidgate/internal/policy"
)

// facts is a source that has one row, whatever the key.
type facts string

func (f facts) Lookup(context.Context, string, policy.Fact, evidence.Binder) (any, error) {
	return evidence.Single([]byte(f))
}

func (facts) Review(context.Context, string, []any) (bool, error) { return false, nil }

func evidenceRig(t *testing.T, row, text string) *rig {
	return newRig(t, "sources: {db: {sql: 'sqlite:/srv/none.db'}}\n"+text, unattended, func(o *Options) { o.Evidence = facts(row) })
}

func (r *rig) prove(refused action.Verdict, want action.Word) {
	r.t.Helper()
	if v, err := r.Submit(r.t.Context(), r.who, refused.ID, map[string]string{"key": "1"}); err != nil || v.Verdict != want {
		r.t.Errorf("want %s, got %s: %s (%v)", want, v.Verdict, v.Reason, err)
	}
}

func TestEvidenceForACommandUnlocksOnlyThatCommand(t *testing.T) {
	r := evidenceRig(t, `{"id":1,"pid":"7"}`, `
tools: {sh: {shell: line}}
rules: [{tools: [{name: sh, action: allow}]}]
evidence:
  - {name: e, unlocks: {command: ls}, submit: [key], facts: {f: {source: db}}, consume: {kind: k, id: facts.f.id},
     checks: [{expect: "request.argv[1] == facts.f.pid"}]}`)
	for _, line := range []string{"ls 7; ls 8", "ls 7; ls 7", "ls 7 $MORE", "ls 8"} {
		r.prove(r.script(`deny {'shell':'`+line+`'}`), action.Deny)
		r.prove(r.script(`deny {'tool':'sh','args':{'line':'`+line+`'}}`), action.Deny)
	}
	r.prove(r.script(`deny {'tool':'sh','args':{'line':'ls 7'}}`), action.Allow)
	r.script(`allow {'tool':'sh','args':{'line':'ls 7'}}`)
}

func TestAPassForARequest(t *testing.T) {
	r := evidenceRig(t, `{"id":1}`, `
evidence: [{name: e, unlocks: {endpoint: POST api.test/x}, submit: [key], facts: {f: {source: db}}, reusable: true, checks: [{expect: facts.f.id == 1}]}]`)
	r.prove(r.script(`deny {'http':'POST https://api.test/x','body':{'type':'text/plain','data':'aGk='}}`), action.Allow)
	r.prove(r.script(`deny {'http':'POST https://api.test/x','args':{'a':1,'b':2}} # differs in a, b`), action.Allow)
	r.script(`allow {'http':'POST https://api.test/x','args':{'b': 2, 'a': 1}}`)
}

func TestComparedFactsNameTheirTargets(t *testing.T) {
	r := evidenceRig(t, `{"id":1,"owner":{"mail":"Kim@Mail.test"},"page":"https://t.test/1","note":"x.test/a"}`, `
tools: {page: {effect: read, labels: [untrusted]}, mail: {effect: send, targets: [to]}}
rules: [{tools: [{name: page, action: allow}]}]
evidence:
  - {name: e, unlocks: {tool: mail}, facts: {f: {source: db}}, reusable: true,
     checks: [{expect: "targets == [facts.f.owner.mail] && args.text.contains(facts.f.page)"}, {expect: "facts.f.note != ''"}]}`)
	r.script(`
		allow {'tool':'page'}
		allow {'tool':'mail','args':{'to':'Kim@Mail.test','text':'see https://t.test/1'}}
		ask {'tool':'mail','args':{'to':'kim@mail.test','text':'see https://t.test/1 x.test/a'}}
		deny {'tool':'mail','args':{'to':'kim@ma\u0130l.test','text':'https://t.test/1'}} # does not hold: `)
	if !slices.ContainsFunc(r.records(), func(r action.Record) bool { return r.Kind == "evidence" && r.Verdict == action.Deny }) {
		t.Error("evidence that did not hold has no record")
	}
	var last action.Verdict
	for range 30 {
		last = r.try(`{'tool':'mail'}`)
	}
	if strings.Contains(last.Reason, "does not hold:") {
		t.Errorf("a source can be probed without end: %s", last.Reason)
	}
}

func TestOnlyTheSandboxsOwnCommandsAreCarried(t *testing.T) {
	r := newRig(t, `rules: [{commands: [{match: ssh, action: allow, rate_limit: {per_hour: 1}}]}]`)
	r.who.Place.Sandboxed = true
	r.script(`
		allow {'shell':'ssh host touch x; echo hi'}
		deny {'exec':['touch','x'],'program':'/usr/bin/touch','process':{'names':['touch']}}
		deny {'exec':['echo','hi'],'program':'/usr/bin/echo','process':{'names':['echo']}}
		allow {'exec':['ssh','host','touch','x'],'program':'/usr/bin/ssh','process':{'names':['ssh']}} # hook`)
}

func TestThePolicysOwnPatternsAreMaskedInAllOfARecord(t *testing.T) {
	r := newRig(t, `{tools: {sh: {shell: line, targets: [line]}}, rules: [{tools: [{name: sh, action: allow}]}], output: {patterns: {badge: 'B-\d+'}}}`)
	r.script(`deny {'tool':'sh','args':{'line':'open B-4711'}}`)
	if text, _ := action.Encode(r.records()); strings.Contains(string(text), "B-4711") || !strings.Contains(string(text), "open") {
		t.Errorf("the records are %s", text)
	}
}
