package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/identity"
	"github.com/lidgate/lidgate/internal/store"
)

// Local answers the routes that people use straight from a store, so that a command works alike
// with and without a server.
type Local struct {
	service
	token string
}

// NewLocal acts as the holder of token or, with none, as the operator.
func NewLocal(st *store.Store, token string) *Local {
	return &Local{service{store: st, identities: &identity.Registry{Store: st}}, token}
}

// Close closes the store.
func (l *Local) Close() error { return l.store.Close() }

// Call sends in to a route and reads the answer into out, as remote.Gate's Call does.
func (l *Local) Call(ctx context.Context, method, path string, in, out any) error {
	p, err := identity.Operator(), error(nil)
	if l.token != "" {
		if p, err = l.identities.Authenticate(ctx, l.token); err != nil {
			return l.explain(err)
		}
	}
	body, err := action.Encode(in)
	if err != nil {
		return err
	}
	r, err := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	var answer any
	err = store.ErrNotFound
	mux := http.NewServeMux()
	for _, rt := range l.peopleRoutes() {
		mux.HandleFunc(rt.pattern, func(_ http.ResponseWriter, r *http.Request) {
			if err = rt.admit(p); err == nil {
				answer, err = rt.answer(r, p)
			}
		})
	}
	if mux.ServeHTTP(unheard{}, r); err != nil {
		return l.explain(err)
	}
	if body, err = action.Encode(answer); err != nil {
		return err
	}
	return json.Unmarshal(body, out)
}

// explain hides nothing of a store's failure, since the caller can read that store.
func (l *Local) explain(err error) error {
	if errors.Is(err, store.ErrUnavailable) {
		return err
	}
	return l.refusal(err)
}

// unheard takes the mux's own answer to a path that has no route.
type unheard struct{}

func (unheard) Header() http.Header         { return http.Header{} }
func (unheard) Write(b []byte) (int, error) { return len(b), nil }
func (unheard) WriteHeader(int)             {}
