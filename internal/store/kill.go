package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

// Kill names what to end: exactly one of Agent, Session, Token and All.
type Kill struct {
	Agent, Session string
	// Token is the id of a token to revoke.
	Token string
	// All spares only the tokens that name no agent: those of approvers and administrators.
	All    bool
	Reason string
}

// Killed counts what a kill ended.
type Killed struct {
	Sessions int64 `json:"sessions"`
	Tokens   int64 `json:"tokens"`
	Passes   int64 `json:"passes"`
	Requests int64 `json:"requests"`
}

// scope returns the condition on $1 that selects tokens, and the one that selects sessions.
func (k Kill) scope() (tokens, sessions, arg string, err error) {
	switch {
	case k == Kill{All: true, Reason: k.Reason}:
		return "agent <> $1", "id <> $1", "", nil
	case k.Agent != "" && k == Kill{Agent: k.Agent, Reason: k.Reason}:
		return "agent = $1", "agent <> '' and agent = $1", k.Agent, nil
	case k.Session != "" && k == Kill{Session: k.Session, Reason: k.Reason}:
		return "session = $1", "id = $1", k.Session, nil
	case k.Token != "" && k == Kill{Token: k.Token, Reason: k.Reason}:
		return "id = $1", "token <> '' and token = $1", k.Token, nil
	}
	return "", "", "", errors.New("a kill names one agent, one session, one token or everything")
}

// Kill revokes tokens and all that they delegated, stops their sessions, and ends their passes and
// pending requests. It runs alone, so nothing issued beside it survives. It writes r, if that is
// not nil, with the counts as its Detail.
func (s *Store) Kill(ctx context.Context, k Kill, now time.Time, r *action.Record) (n Killed, err error) {
	err = s.commit(ctx, true, func(tx *Tx) (err error) {
		if n, err = tx.kill(k, now); err != nil || r == nil {
			return err
		}
		if r.Detail, err = action.Encode(n); err != nil {
			return err
		}
		return tx.Record(r)
	})
	return n, err
}

func (tx *Tx) kill(k Kill, now time.Time) (n Killed, err error) {
	tokens, sessions, arg, err := k.scope()
	if err != nil {
		return n, err
	}
	reason := cmp.Or(k.Reason, "killed")
	doomed := `(with recursive doomed (id) as (select id from tokens where ` + tokens + `
		union select tokens.id from tokens join doomed on tokens.parent = doomed.id) select id from doomed)`
	if n.Tokens, err = tx.run("update tokens set revoked = $2 where revoked = 0 and id in "+doomed, []any{arg, now}, nil); err != nil {
		return n, err
	}
	// Sessions stay for good, so each way to find them is a statement that can use an index.
	for _, which := range []string{sessions, "token <> '' and token in " + doomed} {
		stopped, err := tx.run("update sessions set stopped = $2 where stopped = '' and "+which, []any{arg, reason}, nil)
		if n.Sessions += stopped; err != nil {
			return n, err
		}
	}
	rights := sessions
	if k.Session != "" {
		rights = "session = $1"
	}
	if err := tx.endRights(rights+" or token in "+doomed+" or (select stopped from sessions where id = session) <> ''", arg, reason, &n); err != nil {
		return n, err
	}
	// A service's request for a caller ends with that caller too.
	orphans, err := tx.run(voidRequests+"callers <> '' and exists (select 1 from "+doomed+" as dead where callers like '%' || dead.id || '%')", []any{arg, reason}, nil)
	n.Requests += orphans
	return n, err
}

const voidRequests = "update requests set status = 'void', pending = null, note = $2 where pending > '' and "

// endRights ends the passes and pending requests that a condition on $1 selects.
func (tx *Tx) endRights(condition, arg, reason string, n *Killed) (err error) {
	n.Requests, err = tx.run(voidRequests+"("+condition+")", []any{arg, reason}, nil)
	if err != nil {
		return err
	}
	if n.Passes, err = tx.run("delete from passes where "+condition, []any{arg}, nil); err != nil {
		return err
	}
	return tx.Touch()
}

// Epoch returns a number that grows with each kill, stop, vote, rejection, voiding, accepted
// digest and policy version. A process polls it, and looks closer only when it has changed.
func (v View) Epoch() (int64, error) {
	return one(v.db, itself[int64], "select n from marks where name = 'epoch'")
}

// Touch advances the epoch.
func (tx *Tx) Touch() error { return tx.exec("update marks set n = n + 1 where name = 'epoch'") }
