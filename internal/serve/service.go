// Package serve is `lidgate serve`: one gate for many agents, and the routes by which people
// answer, watch and stop them. It keeps no state of its own, so replicas can share a store.
package serve

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
	"github.com/lidgate/lidgate/internal/gate"
	"github.com/lidgate/lidgate/internal/identity"
	"github.com/lidgate/lidgate/internal/store"
)

// batchedFor is how long another process may hold a record before it is in the store.
const batchedFor = 150 * time.Millisecond

// service answers the routes. Without a gate, it has only those that people use.
type service struct {
	store      *store.Store
	identities *identity.Registry
	// gate is local with its decisions counted and its refusals rationed.
	gate  action.Gate
	local *gate.Gate
	// url is the address at which people reach the service, if the operator gave one.
	url string
	log *slog.Logger

	failures, loggedAt atomic.Int64
	probes             singleflight.Group
}

func bearer(header string) string {
	const scheme = "Bearer "
	if len(header) > len(scheme) && strings.EqualFold(header[:len(scheme)], scheme) {
		return strings.TrimSpace(header[len(scheme):])
	}
	return ""
}

// acting returns the agent or harness behind a request.
func (s *service) acting(r *http.Request) (*identity.Principal, error) {
	caller := ""
	if callers := r.Header[api.CallerHeader]; len(callers) > 0 {
		// A service that meant to name its caller must not fall back on its own, wider rights.
		if caller = strings.TrimPrefix(callers[0], "Bearer "); caller == "" || len(callers) > 1 {
			return nil, identity.Forbidden(api.CallerHeader + " must hold exactly one token")
		}
	}
	p, err := s.identities.Acting(r.Context(), bearer(r.Header.Get("Authorization")), caller)
	if err != nil {
		return nil, err
	}
	return p, admitRequest(r, p)
}

// caller authenticates for the API door.
func (s *service) caller(r *http.Request) (api.Caller, error) {
	p, err := s.acting(r)
	if err != nil {
		return api.Caller{}, s.refusal(err)
	}
	return api.Caller{Identity: p.Identity, Harness: p.Kind == identity.Harness}, nil
}

// holder returns whoever is behind a request, by token or by a browser's sign-in.
func (s *service) holder(r *http.Request) (*identity.Principal, error) {
	if r.Header[api.CallerHeader] != nil {
		return nil, identity.Forbidden("this route does not take " + api.CallerHeader)
	}
	secret := bearer(r.Header.Get("Authorization"))
	if cookie, err := r.Cookie(signInCookie); secret == "" && err == nil && r.Header.Get(keyHeader) != "" {
		secret = cookie.Value + r.Header.Get(keyHeader)
	}
	p, err := s.identities.Authenticate(r.Context(), secret)
	if err == nil {
		_, err = admit(r.Context(), p)
	}
	return p, err
}

func (s *service) recall(ctx context.Context, id string) (action.Identity, bool) {
	return Recall(ctx, s.store, id)
}

// Recall finds the identity behind a decision.
func Recall(ctx context.Context, st *store.Store, id string) (action.Identity, bool) {
	sealed, err := st.Record(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		time.Sleep(batchedFor)
		sealed, err = st.Record(ctx, id)
	}
	if err != nil {
		return action.Identity{}, false
	}
	r := &sealed.Record
	who := action.Identity{Agent: r.Agent, Role: r.Role, Session: r.Session, Task: r.Task, Chain: r.Chain}
	if r.User != "" {
		who.User = action.User{"name": r.User}
	}
	// A record has only the user's name. The session has the rest.
	if session, err := st.View(ctx).Session(r.Session); err == nil && session.Identity.User.Name() == r.User {
		then := &session.Identity
		who.User, who.Mode, who.Place, who.Token = then.User, then.Mode, then.Place, then.Token
	}
	return who, true
}

// refusal gives an error its status. One that the caller cannot mend is logged, and not shown.
func (s *service) refusal(err error) error {
	var status int
	switch {
	case errors.As(err, new(*api.Error)), errors.Is(err, context.Canceled):
		return err
	case errors.As(err, new(identity.Rejected)):
		status = http.StatusUnauthorized
	case errors.As(err, new(identity.Forbidden)):
		status = http.StatusForbidden
	case errors.As(err, new(identity.Invalid)):
		status = http.StatusBadRequest
	case errors.Is(err, store.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, store.ErrNotPending), errors.Is(err, store.ErrAlreadyVoted):
		status = http.StatusConflict
	case errors.Is(err, store.ErrUnavailable):
		s.failed(err)
		return api.Errorf(http.StatusServiceUnavailable, "the service cannot reach its store, so it denies")
	default:
		s.failed(err)
		return err
	}
	return &api.Error{Status: status, Text: err.Error()}
}

// failed logs at most one error a second, as an outage fails every call.
func (s *service) failed(err error) {
	s.failures.Add(1)
	if now := time.Now().Unix(); s.log != nil && s.loggedAt.Swap(now) != now {
		s.log.Error("a request failed", "error", err, "count", s.failures.Swap(0))
	}
}

// missing names what was not found.
func missing(err error, what, id string) error {
	if errors.Is(err, store.ErrNotFound) {
		return api.Errorf(http.StatusNotFound, "there is no %s %q", what, action.Clip(id, 80))
	}
	return err
}
