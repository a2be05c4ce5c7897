// Package identity says who is calling and what each caller may do: it issues and checks tokens,
// signs people on, and takes their answers to held actions.
package identity

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

// The kinds of token.
const (
	// Agent acts as one identity in one session.
	Agent = "agent"
	// Harness is trusted code, which names sessions and vouches.
	Harness = "harness"
	// User has signed on, and may answer the requests that name them or one of their groups.
	User = "user"
	// Approver may also answer requests that name nobody.
	Approver = "approver"
	// Admin is an approver who also issues tokens and kills.
	Admin = "admin"
)

// The errors that a caller can mend. Their text is fit to show that caller.
type (
	// Rejected says that a credential is no good.
	Rejected string
	// Forbidden says that the credential's holder may not do this.
	Forbidden string
	// Invalid says that a request makes no sense.
	Invalid string
)

func (e Rejected) Error() string  { return string(e) }
func (e Forbidden) Error() string { return string(e) }
func (e Invalid) Error() string   { return string(e) }

const (
	// cacheFor leaves half of the second within which a revocation holds everywhere.
	cacheFor  = 500 * time.Millisecond
	maxSecret = 16 << 10
	maxDepth  = 8
	// maxWrong is how many unknown tokens may come within cacheFor before they have to take turns.
	maxWrong = 50
)

// Principal is the holder of a good credential. It may be shared, so it is never changed.
type Principal struct {
	store.Token
	// bearer says that the credential is a sign-on token, which a user may also give to an agent.
	bearer bool
}

// Acts reports whether p is an agent or a harness, and not a person.
func (p *Principal) Acts() bool { return p.Kind == Agent || p.Kind == Harness }

// who names p in the audit trail.
func (p *Principal) who() *action.Identity {
	if p.Acts() {
		return &p.Identity
	}
	return &action.Identity{User: action.User{"name": p.Name}}
}

func (p *Principal) link() action.Link {
	who := &p.Identity
	return action.Link{Role: who.Role, Agent: who.Agent, User: who.User, Session: who.Session, Token: p.ID}
}

// Registry holds the identities of one store.
type Registry struct {
	Store *store.Store
	// SignOn, if set, returns the provider of the policy in force, or nil.
	SignOn func() (*Provider, error)

	cache atomic.Pointer[cache]
	turn  sync.Mutex
}

// cache maps secrets to principals. It is dropped whole, so nothing in it outlives until.
type cache struct {
	until time.Time
	known *sync.Map
	wrong atomic.Int64
	// before is what the cache before this one knew. It says who is in a hurry, and lets nobody in.
	before *sync.Map
}

func (r *Registry) cacheAt(now time.Time) *cache {
	old := r.cache.Load()
	if old != nil && !now.After(old.until) {
		return old
	}
	c := &cache{until: now.Add(cacheFor), known: new(sync.Map), before: new(sync.Map)}
	if old != nil {
		c.before = old.known
		c.wrong.Store(old.wrong.Load() / 2)
	}
	r.cache.Store(c)
	return c
}

// find looks a token up. In a flood of wrong ones, those that are not in use are looked up one at
// a time, which leaves the store to the others and still lets a new, good one in.
func (r *Registry) find(ctx context.Context, c *cache, secret string) (*Principal, error) {
	if _, inUse := c.before.Load(secret); !inUse && c.wrong.Load() > maxWrong {
		r.turn.Lock()
		defer r.turn.Unlock()
	}
	p, err := r.lookUp(ctx, digest("token", secret))
	if errors.Is(err, store.ErrNotFound) {
		c.wrong.Add(1)
	}
	return p, err
}

func digest(purpose, secret string) string {
	sum := sha256.Sum256([]byte(purpose + " " + secret))
	return hex.EncodeToString(sum[:])
}

// Authenticate returns the holder of a token. A sign-on token stands for its user as a person.
func (r *Registry) Authenticate(ctx context.Context, secret string) (*Principal, error) {
	return r.authenticate(ctx, secret, false)
}

// Acting returns the agent or harness that holds a token. A sign-on token stands for an agent of
// its user. With the token of a caller, the holder acts for that caller too.
func (r *Registry) Acting(ctx context.Context, secret, caller string) (*Principal, error) {
	p, err := r.authenticate(ctx, secret, true)
	if err != nil {
		return nil, err
	}
	if !p.Acts() {
		return nil, Forbidden("this is a person's token: only an agent's or a harness's can act")
	}
	if caller == "" {
		return p, nil
	}
	return r.actFor(ctx, p, caller)
}

// ActFor returns who as it stands while it acts for the agent whose token is caller.
func (r *Registry) ActFor(ctx context.Context, who action.Identity, caller string) (action.Identity, error) {
	p, err := r.actFor(ctx, &Principal{Token: store.Token{Identity: who}}, caller)
	if err != nil {
		return action.Identity{}, err
	}
	return p.Identity, nil
}

func (r *Registry) actFor(ctx context.Context, p *Principal, caller string) (*Principal, error) {
	from, err := r.Acting(ctx, caller, "")
	if errors.As(err, new(Rejected)) || errors.As(err, new(Forbidden)) {
		return nil, Forbidden("the caller's token is refused: " + err.Error())
	}
	if err != nil {
		return nil, err
	}
	both := *p
	who := &both.Identity
	who.Chain = slices.Concat(from.Identity.Chain, []action.Link{from.link()}, who.Chain)
	who.Task = cmp.Or(from.Identity.Task, who.Task)
	who.Expires = earlier(who.Expires, from.Expires)
	// What the service reports as a prompt is the calling agent's own words.
	who.Vouches = who.Vouches && from.Identity.Vouches
	who.Mode = stricter(who.Mode, from.Identity.Mode)
	if len(who.User) == 0 {
		who.User = from.Identity.User
	}
	return &both, nil
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func stricter(a, b action.Mode) action.Mode {
	order := []action.Mode{action.ModePlan, action.ModeDefault, action.ModeAcceptEdits, "", action.ModeBypass}
	if slices.Index(order, b) < slices.Index(order, a) {
		return b
	}
	return a
}

func (r *Registry) authenticate(ctx context.Context, secret string, acting bool) (*Principal, error) {
	if secret == "" {
		return nil, Rejected("a token is needed, as `Authorization: Bearer TOKEN`")
	}
	if len(secret) > maxSecret {
		return nil, Rejected("the token is longer than 16 KiB")
	}
	now := time.Now()
	c := r.cacheAt(now)
	if known, ok := c.known.Load(secret); ok {
		return known.(*Principal).live(now)
	}
	var p *Principal
	var err error
	if strings.Count(secret, ".") == 2 {
		p, err = r.signedOn(ctx, secret, acting)
	} else {
		p, err = r.find(ctx, c, secret)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = Rejected("the token is unknown")
	}
	if err != nil {
		return nil, err
	}
	if !p.bearer {
		c.known.Store(secret, p)
	}
	return p.live(now)
}

func (r *Registry) lookUp(ctx context.Context, hash string) (*Principal, error) {
	t, err := r.Store.View(ctx).TokenByHash(hash)
	if err != nil {
		return nil, err
	}
	t.Identity.Token, t.Identity.Expires, t.Identity.Vouches = t.ID, t.Expires, t.Kind == Harness
	return &Principal{Token: t}, nil
}

func (p *Principal) live(now time.Time) (*Principal, error) {
	if err := check(&p.Token, now); err != nil {
		return nil, err
	}
	return p, nil
}

const errRevoked = Rejected("the token was revoked or killed")

// check returns why a token is no longer good, or nil.
func check(t *store.Token, now time.Time) error {
	switch {
	case !t.Revoked.IsZero():
		return errRevoked
	case !t.Expires.IsZero() && !now.Before(t.Expires):
		return Rejected("the token has expired")
	}
	return nil
}

// Kill ends what k names, and records who asked.
func (r *Registry) Kill(ctx context.Context, by *Principal, k store.Kill) (store.Killed, error) {
	now := time.Now()
	record := action.NewRecord(action.NewID(), now, "kill", by.who())
	verb := "killed"
	switch {
	case k.Token != "":
		record.Kind, record.Target, verb = "token", "token "+k.Token, "revoked"
	case k.Agent != "":
		record.Target, record.Agent = "agent "+k.Agent, k.Agent
	case k.Session != "":
		record.Target, record.Session = "session "+k.Session, k.Session
	default:
		record.Target = "all"
	}
	k.Reason = strings.TrimSuffix(verb+" by "+cmp.Or(by.Name, by.Identity.Agent)+": "+k.Reason, ": ")
	record.Verdict, record.Reason = action.Allow, k.Reason
	defer r.cache.Store(nil)
	return r.Store.Kill(ctx, k, now, &record)
}

// Revoke ends a token and all that it delegated. Only an administrator may end another's.
func (r *Registry) Revoke(ctx context.Context, by *Principal, id string) (store.Killed, error) {
	t, err := r.Store.View(ctx).Token(id)
	if by.Kind != Admin && (errors.Is(err, store.ErrNotFound) || err == nil && by.ID != t.ID && (by.ID == "" || by.ID != t.Parent)) {
		return store.Killed{}, Forbidden("only an administrator can revoke a token that is not one's own, or handed on by oneself")
	}
	// A kill holds up every other transaction, so an agent must not be able to repeat one at will.
	if err != nil || !t.Revoked.IsZero() {
		return store.Killed{}, err
	}
	return r.Kill(ctx, by, store.Kill{Token: id})
}
