package gate

import (
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

const askPolicy = `
execution: {allowed_commands: ["*"]}
tools: {wire: {risk: L4}, bash: {shell: command}}
rules:
  - tools: [{name: pay, action: ask}, {name: [wire, bash], action: allow}]
    commands: [{match: git push, action: ask, rate_limit: {per_hour: 1}}]
    endpoints: [{match: POST git.test/**, action: ask}]
`

func realTime(o *Options) { o.Now = time.Now }

// held starts an action, and returns its request once that is stored, and then its verdict.
func (r *rig) held(line string) (store.Request, <-chan action.Verdict) {
	r.t.Helper()
	done := make(chan action.Verdict, 1)
	go func() { done <- r.try(line) }()
	for {
		pending, err := r.store.View(r.t.Context()).PendingRequests(time.Now())
		if err != nil {
			r.t.Fatal(err)
		}
		if len(pending) > 0 {
			return pending[0], done
		}
		select {
		case v := <-done:
			r.t.Fatalf("%s was not held: %+v", line, v)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (r *rig) answer(fn func(tx *store.Tx) (store.Request, error)) {
	r.t.Helper()
	if err := r.store.Commit(r.t.Context(), func(tx *store.Tx) error { _, err := fn(tx); return err }); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) approve(id, person string) {
	r.t.Helper()
	r.answer(func(tx *store.Tx) (store.Request, error) { return tx.Approve(id, person, time.Now()) })
}

func want(t *testing.T, done <-chan action.Verdict, word action.Word, text string) action.Verdict {
	t.Helper()
	v := <-done
	if v.Verdict != word || !strings.Contains(v.Reason, text) {
		t.Errorf("want %s with %q, got %s: %s", word, text, v.Verdict, v.Reason)
	}
	return v
}

func TestHeldActions(t *testing.T) {
	r := newRig(t, askPolicy, realTime)
	request, done := r.held(`{'tool':'pay'}`)
	r.script(`allow {'exec':['ls']}`)
	r.approve(request.ID, "ann")
	want(t, done, action.Allow, "approved by ann")

	request, done = r.held(`{'tool':'pay'}`)
	r.answer(func(tx *store.Tx) (store.Request, error) { return tx.Reject(request.ID, "ann", "too much", time.Now()) })
	want(t, done, action.Deny, "too much")

	request, done = r.held(`{'tool':'wire','door_asks':true}`)
	r.approve(request.ID, "ann")
	r.approve(request.ID, "bob")
	want(t, done, action.Allow, "ann and bob")
	r.script(`ask {'tool':'pay','door_asks':true}`)

	_, done = r.held(`{'tool':'pay'}`)
	if err := r.SetPolicy(t.Context(), r.parse(askPolicy+"# changed")); err != nil {
		t.Fatal(err)
	}
	want(t, done, action.Deny, "the policy changed")

	events, _ := r.Watch(t.Context(), r.who)
	_, done = r.held(`{'tool':'pay'}`)
	if _, err := r.store.Kill(t.Context(), store.Kill{Session: "s", Reason: "killed"}, time.Now(), nil); err != nil {
		t.Fatal(err)
	}
	want(t, done, action.Deny, "void")
	if event := <-events; !event.Stop {
		t.Errorf("the watcher heard %+v", event)
	}
	r.script(`deny {'exec':['ls']} # 'stop':true`)
}

func TestALateApprovalIsAPassForTheExactRetry(t *testing.T) {
	r := newRig(t, askPolicy+"approvals: {wait: 0s, expires: 1h}", realTime)
	r.script(`deny {'tool':'pay','args':{'n':1,'to':'a'}} # nobody approved`)
	pending, _ := r.store.View(t.Context()).PendingRequests(time.Now())
	r.approve(pending[0].ID, "ann")
	r.script(`
		deny {'tool':'pay','args':{'n':2,'to':'a'}}
		deny {'tool':'pay','args':{'n':1,'to':'a'},'session':'other'}
		allow {'tool':'pay','args':{'to':'a', 'n':1}}
		deny {'tool':'pay','args':{'n':1,'to':'a'}}`)
}

func TestOnePushIsOneQuestion(t *testing.T) {
	r := newRig(t, askPolicy+"approvals: {wait: 2s}", realTime)
	r.who.Place.Sandboxed = true
	request, done := r.held(`{'tool':'bash','args':{'command':'git push'},'door_asks':true}`)
	r.approve(request.ID, "ann")
	want(t, done, action.Allow, "approved")
	const push = `{'exec':['git','push'],'program':'/usr/bin/git','process':{'names':['git']}}`
	r.script(`allow ` + push + ` # 'approved':'` + request.ID + `
		allow {'http':'POST https://git.test/x','process':{'approved':'` + request.ID + `'}}
		deny {'http':'POST https://git.test/x','process':{'approved':'made-up'}} # nobody approved
		deny ` + push + ` # rate limit`)
}
