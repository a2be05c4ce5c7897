package serve

import (
	"net/http"
	"time"

	"github.com/lidgate/lidgate/internal/door/api"
	"github.com/lidgate/lidgate/internal/identity"
	"github.com/lidgate/lidgate/internal/store"
)

// Kill is the body of POST /v1/kill. It names exactly one of Agent, Session and All.
type Kill struct {
	Agent   string `json:"agent,omitempty"`
	Session string `json:"session,omitempty"`
	All     bool   `json:"all,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

func me(_ *http.Request, p *identity.Principal) (any, error) { return p.Token, nil }

func (s *service) tokens(r *http.Request, _ *identity.Principal) (any, error) {
	at := time.Now()
	if r.URL.Query().Get("all") == "true" {
		at = time.Time{}
	}
	return listOf(s.store.View(r.Context()).Tokens(at))
}

func (s *service) issue(r *http.Request, p *identity.Principal) (any, error) {
	var grant identity.Grant
	if err := api.Read(r, &grant); err != nil {
		return nil, err
	}
	if s.local != nil && grant.Role != "" {
		if _, err := s.local.Policy().View(grant.Role); err != nil {
			return nil, identity.Invalid(err.Error())
		}
	}
	return s.identities.Issue(r.Context(), p, &grant)
}

func (s *service) revoke(r *http.Request, p *identity.Principal) (any, error) {
	killed, err := s.identities.Revoke(r.Context(), p, r.PathValue("id"))
	return killed, missing(err, "token", r.PathValue("id"))
}

func (s *service) kill(r *http.Request, p *identity.Principal) (any, error) {
	var k Kill
	if err := api.Read(r, &k); err != nil {
		return nil, err
	}
	if k.Agent != "" && k.Session != "" || k.All == (k.Agent+k.Session != "") {
		return nil, identity.Invalid("a kill names exactly one of an agent, a session and all")
	}
	return s.identities.Kill(r.Context(), p, store.Kill{Agent: k.Agent, Session: k.Session, All: k.All, Reason: k.Reason})
}
