package serve

import (
	"net/http"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
	"github.com/lidgate/lidgate/internal/identity"
	"github.com/lidgate/lidgate/internal/store"
)

// maxForm bounds the body of every route that carries no action or result.
const maxForm = 64 << 10

// route is one line of the API. The table of routes also gives the OpenAPI document.
type route struct {
	pattern, summary string
	// kinds are the kinds of token that are let in. With none, the route needs no token.
	kinds []string
	// in and out are values of the types of the request's and the answer's bodies.
	in, out any
	query   []string
	// Either answer is called for one of kinds, or handler authenticates by itself.
	answer  func(*http.Request, *identity.Principal) (any, error)
	handler http.Handler
}

var (
	agents    = []string{identity.Agent, identity.Harness}
	people    = []string{identity.User, identity.Approver, identity.Admin}
	overseers = []string{identity.Approver, identity.Admin}
	admins    = []string{identity.Admin}
	issuers   = []string{identity.Agent, identity.Harness, identity.Admin}
	everyone  = []string{identity.Agent, identity.Harness, identity.User, identity.Approver, identity.Admin}
)

func (s *service) gateRoutes() []route {
	door := &api.Door{Gate: s.gate, Authenticate: s.caller, Recall: s.recall, Failed: s.failed}
	routes := []route{
		{pattern: "POST /v1/sessions", summary: "Start or rejoin a session, and get its plan", in: api.OpenBody{}, out: action.Plan{}},
		{pattern: "POST /v1/decide", summary: "Judge and record an action; the answer waits while it is held", in: action.Request{}, out: action.Verdict{}},
		{pattern: "POST /v1/results", summary: "Settle an action, and get what may be released of its result", in: api.ResultBody{}, out: action.Verdict{}},
		{pattern: "POST /v1/decisions/{id}/evidence", summary: "Submit evidence for a refusal", in: map[string]string{}, out: action.Verdict{}},
		{pattern: eventsPattern, summary: "Stream kills and new policies, one object a line", in: action.Identity{}, out: action.Event{}},
	}
	for i := range routes {
		routes[i].kinds, routes[i].handler = agents, door.Routes()[routes[i].pattern]
	}
	return append(routes,
		route{pattern: "POST /access/v1/evaluation", summary: "AuthZEN: evaluate one request", kinds: agents, in: evaluation{}, out: decision{}, handler: s.authzen(false)},
		route{pattern: "POST /access/v1/evaluations", summary: "AuthZEN: evaluate several requests", kinds: agents, in: batch{}, out: decisions{}, handler: s.authzen(true)},
		route{pattern: "GET /.well-known/authzen-configuration", summary: "AuthZEN: where its endpoints are", out: map[string]string{}, answer: s.authzenMetadata},
	)
}

const eventsPattern = "POST /v1/events"

func (s *service) peopleRoutes() []route {
	return []route{
		{pattern: "GET /v1/me", summary: "Say whose credential this is", kinds: everyone, out: store.Token{}, answer: me},
		{pattern: "GET /v1/approvals", summary: "List the pending requests, the oldest first", kinds: people, out: []Approval{}, answer: s.approvals},
		{pattern: "GET /v1/approvals/{id}", summary: "Show a request, and what its session did before", kinds: people, out: Approval{}, answer: s.approval},
		{pattern: "POST /v1/approvals/{id}/approve", summary: "Approve a request", kinds: people, in: Answer{}, out: Approval{}, answer: s.answer(true)},
		{pattern: "POST /v1/approvals/{id}/reject", summary: "Reject a request; the note reaches the agent", kinds: people, in: Answer{}, out: Approval{}, answer: s.answer(false)},
		{pattern: "GET /v1/sessions", summary: "List sessions, the newest first", kinds: overseers, query: []string{"agent", "limit"}, out: []store.Session{}, answer: s.sessions},
		{pattern: "GET /v1/sessions/{id}", summary: "Show a session with its budget and latest records", kinds: overseers, out: sessionDetail{}, answer: s.session},
		{pattern: "GET /v1/records", summary: "Search the audit trail, the newest first", kinds: overseers, query: filterKeys, out: []store.Sealed{}, answer: s.records},
		{pattern: "GET /v1/records/counts", summary: "Count verdicts in each span of time, or by a key", kinds: overseers, query: countKeys(), out: []store.Total{}, answer: s.counts},
		{pattern: "GET /v1/tokens", summary: "List the live tokens, or all of them", kinds: admins, query: []string{"all"}, out: []store.Token{}, answer: s.tokens},
		{pattern: "POST /v1/tokens", summary: "Issue a token, or hand on an agent's own rights", kinds: issuers, in: identity.Grant{}, out: identity.Issued{}, answer: s.issue},
		{pattern: "DELETE /v1/tokens/{id}", summary: "Revoke a token and all that it handed on", kinds: everyone, out: store.Killed{}, answer: s.revoke},
		{pattern: "POST /v1/kill", summary: "Kill an agent, a session or everything", kinds: admins, in: Kill{}, out: store.Killed{}, answer: s.kill},
	}
}

// admit refuses a holder whose kind of token the route is not for.
func (rt *route) admit(p *identity.Principal) error {
	if slices.Contains(rt.kinds, p.Kind) {
		return nil
	}
	return identity.Forbidden("this takes a token of kind " + strings.Join(rt.kinds, " or ") + ", and yours is of kind " + p.Kind)
}

// guard lets through to next only those whom the route is for.
func (s *service) guard(rt *route, next func(http.ResponseWriter, *http.Request, *identity.Principal) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		var p *identity.Principal
		var err error
		if len(rt.kinds) > 0 {
			if p, err = s.holder(r); err == nil {
				err = rt.admit(p)
			}
		}
		if err == nil {
			err = next(w, r, p)
		}
		if err != nil {
			api.Refuse(w, s.refusal(err))
		}
	})
}

func (s *service) mux(routes []route) *http.ServeMux {
	mux := http.NewServeMux()
	for _, rt := range routes {
		if rt.handler == nil {
			rt.handler = s.guard(&rt, func(w http.ResponseWriter, r *http.Request, p *identity.Principal) error {
				v, err := rt.answer(r, p)
				if err == nil {
					api.Reply(w, http.StatusOK, v)
				}
				return err
			})
		}
		mux.Handle(rt.pattern, rt.handler)
	}
	return mux
}

// listOf keeps an empty list from reading as null.
func listOf[T any](items []T, err error) (any, error) {
	if items == nil {
		items = []T{}
	}
	return items, err
}
