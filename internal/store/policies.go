package store

import (
	"errors"
	"time"
)

// TrustPolicy accepts the policy at path with this digest, in place of any accepted before.
func (tx *Tx) TrustPolicy(path, digest string, now time.Time) error {
	return tx.exec(`insert into pins values ('policy', $1, '', $2, '', $3)
		on conflict (kind, source, name) do update set digest = $2, at = $3`, short(path), digest, now)
}

// TrustedPolicy returns the digest that was accepted for path, or "".
func (v View) TrustedPolicy(path string) (string, error) {
	return orZero(one(v.db, itself[string], "select digest from pins where kind = 'policy' and source = $1 and name = ''", short(path)))
}

// PinTool reports whether digest is the accepted one for a server's tool. The first seen is
// accepted; any other is remembered for ChangedTools.
func (tx *Tx) PinTool(source, name, digest string, now time.Time) (bool, error) {
	accepted, err := one(tx.db, itself[string], `insert into pins values ('tool', $1, $2, $3, $3, $4)
		on conflict (kind, source, name) do update set offered = $3 returning digest`, short(source), short(name), digest, now)
	return err == nil && accepted == digest, err
}

// ChangedTool is a tool that a server last offered in another form than the accepted one.
type ChangedTool struct {
	Source   string    `json:"source"`
	Name     string    `json:"name"`
	Accepted string    `json:"accepted"`
	Offered  string    `json:"offered"`
	Since    time.Time `json:"accepted_at"`
}

// ChangedTools lists the tools that wait to be accepted.
func (v View) ChangedTools() ([]ChangedTool, error) {
	return list(v.db, func(t *ChangedTool) []any { return []any{&t.Source, &t.Name, &t.Accepted, &t.Offered, &t.Since} },
		"select source, name, digest, offered, at from pins where kind = 'tool' and offered <> digest order by source, name")
}

// AcceptTool accepts what ChangedTools listed. It reports false if the tool has changed again.
func (tx *Tx) AcceptTool(t ChangedTool, now time.Time) (bool, error) {
	accepted, err := tx.changed("update pins set digest = offered, at = $4 where kind = 'tool' and source = $1 and name = $2 and offered = $3",
		t.Source, t.Name, t.Offered, now)
	return accepted, errors.Join(err, tx.Touch())
}

// PolicyVersion is one applied policy.
type PolicyVersion struct {
	// Name says whose policy it is. N counts from 1 for each name.
	Name    string `json:"for"`
	N       int64  `json:"n"`
	Version string `json:"version"`
	// Base is the digest of the files that it takes the place of.
	Base   string    `json:"-"`
	Author string    `json:"author"`
	Note   string    `json:"note,omitempty"`
	Time   time.Time `json:"time"`
	Body   []byte    `json:"-"`
}

// ApplyPolicy adds the next version for a name, and returns its number.
func (tx *Tx) ApplyPolicy(p PolicyVersion) (int64, error) {
	if err := tx.Touch(); err != nil { // locks the epoch, so numbers are taken in turn
		return 0, err
	}
	return one(tx.db, itself[int64], "insert into policies select $1, coalesce(max(n), 0) + 1, $2, $3, $4, $5, $6, $7 from policies where name = $1 returning n",
		short(p.Name), p.Version, p.Base, p.Author, p.Note, p.Time, p.Body)
}

// PolicyVersions lists a name's last n versions, the newest first; 0 lists all.
func (v View) PolicyVersions(name string, n int) ([]PolicyVersion, error) {
	return list(v.db, func(p *PolicyVersion) []any {
		p.Name = name
		return []any{&p.N, &p.Version, &p.Base, &p.Author, &p.Note, &p.Time, &p.Body}
	}, "select n, version, base, author, note, at, body from policies where name = $1 order by n desc"+limit(n), short(name))
}
