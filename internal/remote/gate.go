package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

var _ action.Gate = (*Gate)(nil)

// placed says where this door stands, as the server's own place means nothing here.
func (g *Gate) placed(who action.Identity) action.Identity {
	who.Place.Workspace = cmp.Or(who.Place.Workspace, g.place.Workspace)
	who.Place.Home = cmp.Or(who.Place.Home, g.place.Home)
	return who
}

// Open implements action.Gate.
func (g *Gate) Open(ctx context.Context, who action.Identity, o action.Opening) (action.Plan, error) {
	var plan action.Plan
	if err := g.Call(ctx, http.MethodPost, "/v1/sessions", api.OpenBody{Identity: g.placed(who), Opening: o}, &plan); err != nil {
		return action.Plan{}, err
	}
	g.policy.Store(plan.Policy)
	return plan, nil
}

// Decide implements action.Gate. Symlinks are resolved here, where the files are.
func (g *Gate) Decide(ctx context.Context, who action.Identity, a action.Action) (action.Verdict, error) {
	return action.DecideWithLinks(a, paths.Real, func(a action.Action) (action.Verdict, error) {
		return g.verdict(ctx, "/v1/decide", nil, action.Request{Identity: g.placed(who), Action: a})
	})
}

// Finish implements action.Gate.
func (g *Gate) Finish(ctx context.Context, who action.Identity, r action.Result) (action.Verdict, error) {
	return g.verdict(ctx, "/v1/results", nil, api.ResultBody{Identity: g.placed(who), Result: r})
}

// Submit implements action.Gate.
func (g *Gate) Submit(ctx context.Context, who action.Identity, id string, evidence map[string]string) (action.Verdict, error) {
	claimed, err := json.Marshal(g.placed(who))
	if err != nil {
		return action.Denial(err), err
	}
	return g.verdict(ctx, "/v1/decisions/"+url.PathEscape(id)+"/evidence", http.Header{api.IdentityHeader: {string(claimed)}}, evidence)
}

func (g *Gate) verdict(ctx context.Context, path string, header http.Header, in any) (action.Verdict, error) {
	var v action.Verdict
	err := g.call(ctx, http.MethodPost, path, header, in, &v)
	if err == nil && v.Verdict == "" {
		err = errors.New("the server at " + g.server + " answered with no verdict")
	}
	if err != nil {
		v = action.Denial(err)
		v.Stop = turnedAway(err)
	}
	return v, err
}

// turnedAway reports whether the server no longer takes this token.
func turnedAway(err error) bool {
	refused, ok := errors.AsType[*api.Error](err)
	return ok && refused.Status == http.StatusUnauthorized
}
