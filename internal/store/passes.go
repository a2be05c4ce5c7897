package store

import "time"

// What earns a pass.
const (
	Evidence = "evidence"
	Approval = "approval"
)

// Pass is leave to do one exact action once.
type Pass struct {
	ID string
	// Holder stands for the whole identity, and Digest for the action.
	Holder, Digest string
	Kind           string
	// Agent, Session and Token say which kills end the pass.
	Agent, Session, Token string
	Expires               time.Time
	Body                  []byte
}

const passColumns = "id, digest, kind, agent, session, token, expires, body"

func (p *Pass) fields() []any {
	return []any{&p.ID, &p.Digest, &p.Kind, &p.Agent, &p.Session, &p.Token, &p.Expires, &p.Body}
}

// IssuePass stores a pass.
func (tx *Tx) IssuePass(p Pass) error {
	return tx.exec("insert into passes (holder, "+passColumns+") values ($1,$2,$3,$4,$5,$6,$7,$8,$9)",
		short(p.Holder), p.ID, p.Digest, p.Kind, p.Agent, p.Session, p.Token, p.Expires, p.Body)
}

// SpendPass spends one unexpired pass, or returns ErrNotFound.
func (tx *Tx) SpendPass(holder, digest, kind string, now time.Time) (Pass, error) {
	ids, err := list(tx.db, itself[string], `select id from passes
		where holder = $1 and digest = $2 and kind = $3 and (expires = 0 or expires > $4) order by id`, short(holder), digest, kind, now)
	if err != nil {
		return Pass{}, err
	}
	for _, id := range ids {
		// Only the delete decides: another replica may have got there first.
		p, err := orZero(one(tx.db, (*Pass).fields, "delete from passes where id = $1 returning "+passColumns, id))
		if err != nil || p.ID != "" {
			p.Holder = holder
			return p, err
		}
	}
	return Pass{}, ErrNotFound
}

// Passes lists a holder's unspent, unexpired passes, the oldest first.
func (v View) Passes(holder string, now time.Time) ([]Pass, error) {
	return list(v.db, func(p *Pass) []any { p.Holder = holder; return p.fields() },
		"select "+passColumns+" from passes where holder = $1 and (expires = 0 or expires > $2) order by id", short(holder), now)
}

// Consume uses up a key of evidence for good, and reports whether it was still fresh.
func (tx *Tx) Consume(key, passID string, now time.Time) (bool, error) {
	return tx.changed("insert into consumed values ($1, $2, $3) on conflict do nothing", short(key), now, passID)
}

// Consumed reports whether a key is used up. Only Consume decides; this saves work before it.
func (v View) Consumed(key string) (bool, error) {
	n, err := orZero(one(v.db, itself[int], "select 1 from consumed where name = $1", short(key)))
	return n > 0, err
}

// Keep stores a body, such as a refusal or a reservation, for one session. It replaces that
// session's body of the same id.
func (tx *Tx) Keep(id, session string, body []byte, expires time.Time) error {
	return tx.exec(`insert into kept values ($1, $2, $3, $4)
		on conflict (id) do update set expires = $3, body = $4 where kept.session = $2`, short(id), session, expires, body)
}

// Kept returns the unexpired body that was kept for this session.
func (v View) Kept(id, session string, now time.Time) ([]byte, error) {
	return one(v.db, itself[[]byte], "select body from kept where id = $1 and session = $2 and (expires = 0 or expires > $3)", short(id), session, now)
}

// Take is Kept, but removes the body, so only one caller ever gets it. It settles a reservation once.
func (tx *Tx) Take(id, session string, now time.Time) ([]byte, error) {
	return one(tx.db, itself[[]byte], "delete from kept where id = $1 and session = $2 and (expires = 0 or expires > $3) returning body", short(id), session, now)
}
