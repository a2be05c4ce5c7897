package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

// Session is one run of an agent.
type Session struct {
	ID        string          `json:"id"`
	Identity  action.Identity `json:"identity"`
	Started   time.Time       `json:"started"`
	Door      string          `json:"door,omitempty"`
	Workspace string          `json:"workspace,omitempty"`
	Command   []string        `json:"command,omitempty"`
	// Stopped is why the session is over, or empty.
	Stopped string `json:"stopped,omitempty"`
}

const sessionColumns = "body, stopped, token"

func (s *Session) fields() []any { return []any{asJSON{s}, &s.Stopped, &s.Identity.Token} }

// OpenSession stores s unless its id is taken, and returns the session as it is stored.
func (tx *Tx) OpenSession(s Session) (stored Session, created bool, err error) {
	created, err = tx.changed("insert into sessions (id, agent, token, started, stopped, body) values ($1,$2,$3,$4,'',$5) on conflict do nothing",
		s.ID, s.Identity.Agent, s.Identity.Token, s.Started, asJSON{s})
	if err == nil && !created {
		s, err = tx.Session(s.ID)
	}
	return s, created, err
}

// Session returns one session.
func (v View) Session(id string) (Session, error) {
	return one(v.db, (*Session).fields, "select "+sessionColumns+" from sessions where id = $1", id)
}

// Stopped returns why a session is over, or "" for one that is live or unknown.
func (v View) Stopped(session string) (string, error) {
	return orZero(one(v.db, itself[string], "select stopped from sessions where id = $1", session))
}

// Sessions lists the newest n sessions, of one agent if it is named.
func (v View) Sessions(agent string, n int) ([]Session, error) {
	var w where
	if agent != "" {
		w.add("agent <> '' and agent = ?", agent) // a partial index needs its condition spelt out
	}
	return list(v.db, (*Session).fields, "select "+sessionColumns+" from sessions"+w.String()+" order by started desc, id desc"+limit(n), w.args...)
}

// StopSession ends a session, with its passes and pending requests, and reports whether it was
// live. Unlike Kill, it leaves tokens alone.
func (tx *Tx) StopSession(id, reason string) (bool, error) {
	reason = cmp.Or(reason, "stopped")
	stopped, err := tx.changed("update sessions set stopped = $2 where id = $1 and stopped = ''", id, reason)
	if err != nil || !stopped {
		return false, err
	}
	return true, tx.endRights("session = $1", id, reason, new(Killed))
}

// Member is one value in a session's set, such as a label or a vouched target.
type Member struct {
	// Value comes back shortened if it has 256 bytes or more. Lookups take it whole.
	Value string
	Body  []byte
}

func (m *Member) fields() []any { return []any{&m.Value, &m.Body} }

// AddMember puts a value in a session's set, and reports whether it is new. The first body stays.
func (tx *Tx) AddMember(session, kind, value string, body []byte) (bool, error) {
	return tx.changed("insert into members values ($1, $2, $3, $4) on conflict do nothing", short(session), kind, short(value), body)
}

// Members lists a session's set, by value.
func (v View) Members(session, kind string) ([]Member, error) {
	return list(v.db, (*Member).fields, "select value, body from members where session = $1 and kind = $2 order by value", short(session), kind)
}

// maxList is how many values go into one statement.
const maxList = 500

// FindMembers returns the body of each of values that is in a session's set.
func (v View) FindMembers(session, kind string, values ...string) (map[string][]byte, error) {
	found := map[string][]byte{}
	for chunk := range slices.Chunk(values, maxList) {
		keys := make([]string, len(chunk))
		for i, value := range chunk {
			keys[i] = short(value)
		}
		var w where
		w.add("session = ? and kind = ?", short(session), kind)
		w.in("value", keys)
		members, err := list(v.db, (*Member).fields, "select value, body from members"+w.String(), w.args...)
		if err != nil {
			return nil, err
		}
		for _, m := range members {
			found[chunk[slices.Index(keys, m.Value)]] = m.Body
		}
	}
	return found, nil
}
