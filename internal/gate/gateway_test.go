package gate

import (
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

const gatewayPolicy = `
servers: {crm: {command: [crm]}, wiki: {command: [wiki]}}
tools: {wire: {risk: L4}, web: {effect: read, labels: [untrusted]}, mail: {effect: send, targets: [to]}}
rules:
  - tools:
      - {name: ["mcp_*", find, wire, web], action: allow}
      - {name: [pay, mail, cap], action: ask, approvers: [ann]}
      - {name: cap, action: rewrite, rewrite: {args: {n: "1"}}}
      - {name: rare, action: allow, rate_limit: {per_hour: 1}}
      - {name: drop, action: deny}
`

func sandboxed(t *testing.T, text string, change ...func(*Options)) *rig {
	r := newRig(t, gatewayPolicy+text, change...)
	r.who.Place.Sandboxed = true
	return r
}

func TestOneMCPCallIsCountedOnce(t *testing.T) {
	sandboxed(t, "limits: {steps: 3}").script(`
		allow {'tool':'mcp__crm__find','args':{'q':1}}
		allow {'server':'crm','tool':'find','args':{'q':1}}
		allow {'tool':'mcp_crm_find','args':{'q':1}}
		allow {'server':'crm','tool':'find','args':{'q':1}}
		allow {'server':'crm','tool':'find','args':{'q':1}}
		deny {'server':'crm','tool':'find','args':{'q':1}} # budget`)

	// A hook's word lifts none of the gateway's own rules.
	sandboxed(t, "").script(`
		allow {'tool':'mcp__crm__drop'}
		deny {'server':'crm','tool':'drop'}
		allow {'server':'crm','tool':'rare'}
		allow {'tool':'mcp__crm__rare'}
		deny {'server':'crm','tool':'rare'} # rate limit`)
}

func TestAnAgentMayCallItsServerAnything(t *testing.T) {
	for _, c := range []struct{ name, server, tool, verdict string }{
		{"mcp__guarded__find", "crm", "find", "allow"},
		{"mcp_my_tools_find", "crm", "find", "allow"},
		{"MCP:find", "crm", "find", "allow"},
		{"mcp__all__re_find", "wiki", "re-find", "allow"},
		{"mcp__all__wiki__web", "wiki", "web", "allow"},
		{"mcp__all__wiki__web", "crm", "web", "deny"},
		{"mcp__all__web", "crm", "web", "deny"}, // it may be either server's
		{"mcp__all__refind", "crm", "find", "deny"},
	} {
		r := sandboxed(t, "      - {name: ['MCP:*', re-find], action: allow}\nlimits: {steps: 1}")
		opening := action.Opening{Door: "mcp", Tools: []action.Offer{
			{Server: "crm", Name: "find", Digest: "1"},
			{Server: "crm", Name: "web", Digest: "1"},
			{Server: "wiki", Name: "re-find", Digest: "1"},
			{Server: "wiki", Name: "web", Digest: "1"},
		}}
		if _, err := r.Open(t.Context(), r.who, opening); err != nil {
			t.Fatal(err)
		}
		r.script(`allow {'tool':'` + c.name + `'}` + "\n" + c.verdict + ` {'server':'` + c.server + `','tool':'` + c.tool + `'}`)
	}
}

func TestOneFetchIsCountedAndAskedAboutOnce(t *testing.T) {
	r := newRig(t, `
tools: {fetch: {effect: read, url: url}}
approvals: {wait: 0s, expires: 1h}
network: {allowed_endpoints: [GET open.example.com/**], rate_limit: {per_hour: 3}}
rules:
  - tools: [{name: fetch, action: allow}]
    endpoints: [{match: GET held.example.com/**, action: ask}]
`, realTime)
	r.who.Place.Sandboxed = true
	const held = `{'tool':'fetch','args':{'url':'https://held.example.com/a'},'door_asks':true}`
	r.script(`deny ` + held + ` # nobody approved`)
	pending, _ := r.store.View(t.Context()).PendingRequests(time.Now())
	r.approve(pending[0].ID, "ann")
	r.script(`allow ` + held + `
		deny {'http':'GET https://held.example.com/b','process':{}} # nobody approved
		allow {'http':'GET https://held.example.com/a','process':{}} # approved by ann
		deny {'http':'GET https://held.example.com/a','process':{}} # nobody approved
		allow {'tool':'fetch','args':{'url':'https://OPEN.example.com:443/x?q=1#top'}}
		allow {'http':'GET https://open.example.com/other','process':{}}
		allow {'http':'GET https://open.example.com/x?q=1','process':{}}
		deny {'http':'GET https://open.example.com/x?q=1','process':{}} # rate limit`)
}

func TestARateCannotBeSavedUp(t *testing.T) {
	r := sandboxed(t, "      - {name: '*find', action: allow, rate_limit: {per_minute: 1}}")
	r.script(`
		allow {'tool':'mcp__crm__find'}
		deny {'server':'wiki','tool':'find'} # rate limit
		allow {'server':'crm','tool':'find'}`)
	r.clock = r.clock.Add(2 * time.Minute)
	r.script(`allow {'tool':'mcp__crm__find'}`)
	r.clock = r.clock.Add(2 * time.Minute)
	r.script(`
		allow {'server':'crm','tool':'find'}
		deny {'server':'crm','tool':'find'} # rate limit`)
}

func TestOneMCPCallIsOneQuestion(t *testing.T) {
	r := sandboxed(t, "approvals: {wait: 0s, expires: 1h}", realTime)
	// approved has the people approve a hook's call, which must need them all.
	approved := func(call string, people ...string) store.Request {
		r.script(`deny ` + call + ` # nobody approved`)
		pending, _ := r.store.View(t.Context()).PendingRequests(time.Now())
		request := pending[0]
		for _, other := range pending {
			if other.Created.After(request.Created) {
				request = other
			}
		}
		for _, person := range people {
			r.approve(request.ID, person)
		}
		r.script(`allow ` + call + ` # approved by`)
		return request
	}
	request := approved(`{'tool':'mcp__crm__pay','args':{'n':1},'door_asks':true}`, "ann")
	if len(request.Approvers) != 1 || request.Approvers[0] != "ann" {
		t.Errorf("the approvers are %q", request.Approvers)
	}
	r.script(`
		deny {'server':'crm','tool':'pay','args':{'n':2}} # nobody approved
		deny {'server':'wiki','tool':'pay','args':{'n':1}} # nobody approved
		allow {'server':'crm','tool':'pay','args':{'n':1}} # approved by ann
		deny {'server':'crm','tool':'pay','args':{'n':1}} # nobody approved
		allow {'tool':'mcp__crm__cap','args':{'n':9}}
		deny {'server':'crm','tool':'cap','args':{'n':9}} # nobody approved`)

	approved(`{'tool':'mcp__crm__wire','door_asks':true}`, "ann", "bob")
	r.script(`allow {'server':'crm','tool':'wire'} # ann and bob`)

	// What was read after the approval makes it another question.
	approved(`{'tool':'mcp__crm__mail','args':{'to':'x@example.com'}}`, "ann")
	r.script(`
		allow {'tool':'web'}
		deny {'server':'crm','tool':'mail','args':{'to':'x@example.com'}} # nobody approved`)
}

func TestAHeldActionsRecordIsOfTheWaitsEnd(t *testing.T) {
	r := newRig(t, askPolicy, realTime)
	for word, answer := range map[action.Word]func(*store.Tx, string) (store.Request, error){
		action.Allow: func(tx *store.Tx, id string) (store.Request, error) { return tx.Approve(id, "ann", time.Now()) },
		action.Deny:  func(tx *store.Tx, id string) (store.Request, error) { return tx.Reject(id, "ann", "", time.Now()) },
	} {
		request, done := r.held(`{'tool':'pay'}`)
		answered := time.Now().Truncate(time.Microsecond)
		r.answer(func(tx *store.Tx) (store.Request, error) { return answer(tx, request.ID) })
		sealed, err := r.store.Record(t.Context(), want(t, done, word, "ann").ID)
		if err != nil || sealed.Record.Time.Before(answered) {
			t.Errorf("the %s is of %v, before its answer at %v: %v", word, sealed.Record.Time, answered, err)
		}
	}
}
