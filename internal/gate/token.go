package gate

import (
	"context"
	"errors"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

// checkToken returns *over for a token that was revoked. Its session may live on: another token
// opened it, or it was opened just after the revocation.
func (g *Gate) checkToken(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	epoch, err := g.pulse.current(ctx)
	if goodAt, ok := g.pulse.tokens.get(id); err != nil || ok && goodAt == epoch {
		return err
	}
	t, err := g.store.View(ctx).Token(id)
	switch {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return err
	case !t.Revoked.IsZero():
		return &over{"the token was revoked or killed"}
	}
	g.pulse.tokens.put(id, epoch)
	return nil
}

// checkTokens also checks those of the delegators.
func (g *Gate) checkTokens(ctx context.Context, who *action.Identity) error {
	for _, link := range who.Chain {
		if err := g.checkToken(ctx, link.Token); err != nil {
			return err
		}
	}
	return g.checkToken(ctx, who.Token)
}
