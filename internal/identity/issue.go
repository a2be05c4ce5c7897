package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

const (
	secretPrefix = "lgt_"
	issuedFor    = 90 * 24 * time.Hour
	delegatedFor = time.Hour
	// maxDelegations is how many tokens may descend from one agent's token in an hour.
	maxDelegations = 1000
	maxName        = 256
)

// Grant asks for a token: for an Agent, an Approver or an Admin.
type Grant struct {
	Agent   string      `json:"agent,omitempty"`
	Role    string      `json:"role,omitempty"`
	User    action.User `json:"user,omitempty"`
	Session string      `json:"session,omitempty"`
	Task    string      `json:"task,omitempty"`
	Mode    action.Mode `json:"mode,omitempty"`
	Harness bool        `json:"harness,omitempty"`

	Approver string   `json:"approver,omitempty"`
	Admin    string   `json:"admin,omitempty"`
	Groups   []string `json:"groups,omitempty"`

	TTL TTL `json:"ttl,omitempty"`
}

// TTL is how long a token lasts: "90m", "30d" or a number of seconds. Every token expires.
type TTL string

// UnmarshalJSON takes a string or a number.
func (t *TTL) UnmarshalJSON(data []byte) error {
	*t = TTL(strings.Trim(string(data), `"`))
	return nil
}

// end returns when a token issued now expires.
func (t TTL) end(now time.Time, usual time.Duration) (time.Time, error) {
	if t == "" || t == "null" {
		return now.Add(usual), nil
	}
	d, err := time.ParseDuration(string(t))
	if err != nil {
		digits, days := strings.CutSuffix(string(t), "d")
		unit := time.Second
		if days {
			unit = 24 * time.Hour
		}
		if n, err := strconv.ParseInt(digits, 10, 64); err == nil && n > 0 && n < math.MaxInt64/int64(unit) {
			d = time.Duration(n) * unit
		}
	}
	if d <= 0 {
		return now, Invalid(fmt.Sprintf("the ttl %q is not a length of time such as 90m or 30d", action.Clip(string(t), 40)))
	}
	return now.Add(d), nil
}

// Issued is a new token, with the only copy of its secret.
type Issued struct {
	Secret string `json:"token"`
	store.Token
}

// Issue makes a token. An administrator may make any. An agent or a harness hands on its own
// rights, for no longer than it has them.
func (r *Registry) Issue(ctx context.Context, by *Principal, g *Grant) (Issued, error) {
	t := store.Token{Created: time.Now().UTC()}
	err := g.check()
	switch {
	case err != nil:
	case by.Kind == Admin:
		err = g.fill(&t)
	case !by.Acts():
		err = Forbidden("only an administrator can issue tokens")
	case g.Harness || g.Approver != "" || g.Admin != "":
		err = Forbidden("an agent or a harness can hand on only an agent's token")
	default:
		err = g.delegate(&t, by)
	}
	if err != nil {
		return Issued{}, err
	}
	t.ID = action.NewID()
	secret := secretPrefix + t.ID + "_" + rand.Text()
	t.Hash = digest("token", secret)
	if err := r.keep(ctx, by, &t); err != nil {
		return Issued{}, err
	}
	return Issued{secret, t}, nil
}

// TokenID returns the id in a token, so that a leaked one can be revoked as it was found.
// Any other text is taken for an id.
func TokenID(text string) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(text, secretPrefix), "_")
	return id
}

func (g *Grant) check() error {
	for _, name := range append([]string{g.Agent, g.Role, g.User.Name(), g.Session, g.Task, g.Approver, g.Admin}, g.Groups...) {
		// Two spellings of one name would be two people to an L4 request.
		if len(name) > maxName || name != strings.TrimSpace(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
			return Invalid(fmt.Sprintf("the name %q is longer than %d bytes, has a space at one end, or is not printable", action.Clip(name, 80), maxName))
		}
	}
	if g.Mode != "" && !slices.Contains(action.Modes, g.Mode) {
		return Invalid(fmt.Sprintf("unknown mode %q: want one of %v", action.Clip(string(g.Mode), 40), action.Modes))
	}
	return nil
}

func (g *Grant) fill(t *store.Token) (err error) {
	person := g.Approver + g.Admin
	switch {
	case (g.Agent == "") == (person == "") || g.Approver != "" && g.Admin != "":
		return Invalid("a token is for exactly one of an agent, an approver and an administrator")
	case person == "" && len(g.Groups) > 0:
		return Invalid("only a person's token has groups")
	case person == "":
		t.Kind = Agent
		if g.Harness {
			t.Kind = Harness
		}
		t.Identity = action.Identity{
			Agent: g.Agent, Role: g.Role, User: g.User, Task: g.Task, Mode: g.Mode, Session: cmp.Or(g.Session, action.NewID()),
		}
	case g.Harness || len(g.User) > 0 || g.Role+g.Session+g.Task+string(g.Mode) != "":
		return Invalid("a person's token has only a name, groups and a ttl")
	default:
		t.Kind, t.Name, t.Groups = Approver, person, g.Groups
		if g.Admin != "" {
			t.Kind = Admin
		}
	}
	t.Expires, err = g.TTL.end(t.Created, issuedFor)
	return err
}

func (g *Grant) delegate(t *store.Token, from *Principal) (err error) {
	parent := &from.Identity
	if len(parent.Chain) >= maxDepth {
		return Forbidden(fmt.Sprintf("rights can be handed on at most %d times", maxDepth))
	}
	who := action.Identity{
		Agent: cmp.Or(g.Agent, parent.Agent), Role: cmp.Or(g.Role, parent.Role), User: parent.User,
		Session: action.NewID(), Task: parent.Task, Mode: parent.Mode,
		Chain: append(slices.Clone(parent.Chain), from.link()),
	}
	if from.Kind == Harness {
		who.Task, who.Mode = cmp.Or(g.Task, who.Task), cmp.Or(who.Mode, g.Mode)
		if len(who.User) == 0 {
			who.User = g.User
		}
		// A harness opens sessions: this token starts a clean one, or joins the one named.
		who.Session = cmp.Or(g.Session, who.Session)
		link := &who.Chain[len(who.Chain)-1]
		link.User, link.Session, link.Role = who.User, who.Session, cmp.Or(link.Role, who.Role)
		if link.Agent == who.Agent && link.Role == who.Role {
			who.Chain = nil
		}
	}
	t.Kind, t.Identity, t.Parent = Agent, who, from.ID
	t.Expires, err = g.TTL.end(t.Created, delegatedFor)
	t.Expires = earlier(t.Expires, from.Expires)
	return err
}

// keep stores a token and the record of its issue.
func (r *Registry) keep(ctx context.Context, by *Principal, t *store.Token) error {
	t.ID = cmp.Or(t.ID, action.NewID())
	record := action.NewRecord(action.NewID(), t.Created, "token", by.who())
	record.Target, record.Verdict = "token "+t.ID, action.Allow
	record.Reason = fmt.Sprintf("issued to the %s %s", t.Kind, cmp.Or(t.Name, t.Identity.Agent))
	var err error
	if record.Detail, err = action.Encode(t); err != nil {
		return err
	}
	err = r.Store.Commit(ctx, func(tx *store.Tx) error {
		if err := stillGood(tx, by, t.Created); err != nil {
			return err
		}
		if by.Kind == Agent && t.Parent != "" {
			wait, err := tx.Rate("delegating "+action.Origin(action.Link{Session: t.Identity.Session}, t.Identity.Chain).Token, maxDelegations, time.Hour, t.Created)
			if err != nil || wait > 0 {
				return cmp.Or[error](err, Forbidden(fmt.Sprintf("an agent can hand on at most %d tokens an hour", maxDelegations)))
			}
		}
		return errors.Join(tx.IssueToken(*t), tx.Record(&record))
	})
	if errors.Is(err, store.ErrParentRevoked) {
		return errRevoked
	}
	return err
}
