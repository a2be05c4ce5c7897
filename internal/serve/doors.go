package serve

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"reflect"
	"sync"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
	"github.com/lidgate/lidgate/internal/identity"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

// MCPUsers returns the check that /mcp makes of its clients, for a gateway that listens by itself.
func MCPUsers(st *store.Store, current func() *policy.Policy) func(*http.Request) (action.Identity, error) {
	s := &service{store: st, identities: &identity.Registry{Store: st, SignOn: signOnOf(current)}}
	return s.mcpUser
}

func (s *service) mcpUser(r *http.Request) (action.Identity, error) {
	p, err := s.acting(r)
	if err != nil {
		return action.Identity{}, s.told(err)
	}
	who := p.Identity
	who.Vouches = true // the results are those that the gateway saw, not the agent's word for them
	return who, nil
}

func (s *service) proxyUser(ctx context.Context, token string) (action.Identity, error) {
	p, err := s.identities.Acting(ctx, token, "")
	if err == nil {
		_, err = admit(ctx, p)
	}
	if err != nil {
		return action.Identity{}, s.told(err)
	}
	who := p.Identity
	who.Vouches = false
	return who, nil
}

// told returns what of err a stranger may be told.
func (s *service) told(err error) error { return api.Public(s.refusal(err)) }

// signOnOf follows the policy's sign_on section, and keeps its provider while that stays the same.
func signOnOf(current func() *policy.Policy) func() (*identity.Provider, error) {
	var (
		mu       sync.Mutex
		config   action.SignOn
		provider *identity.Provider
		err      error
	)
	return func() (*identity.Provider, error) {
		mu.Lock()
		defer mu.Unlock()
		if latest := current().SignOn; !reflect.DeepEqual(latest, config) {
			config, provider, err = latest, nil, nil
			for _, text := range []*string{&latest.Issuer, &latest.Audience, &latest.ClientID, &latest.ClientSecret} {
				var unset error
				if *text, unset = policy.Expand(*text); unset != nil {
					err = cmp.Or(err, fmt.Errorf("sign_on: %w", unset))
				}
			}
			if err == nil && config.Issuer != "" {
				provider, err = identity.NewProvider(latest)
			}
		}
		return provider, err
	}
}
