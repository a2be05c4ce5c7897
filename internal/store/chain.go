package store

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

// entry is a record ready to be written: its bytes, and the copies of its fields that filters use.
type entry struct {
	index
	body []byte
}

type index struct {
	id, kind, session, task, agent, role, user, target, verdict, about string
	at, n                                                              int64
}

func indexOf(r *action.Record) index {
	return index{
		short(r.ID), short(r.Kind), short(r.Session), short(r.Task), short(r.Agent), short(r.Role), short(r.User),
		short(r.Target), string(r.Verdict), short(r.About), micros(r.Time), max(r.Count, 1),
	}
}

func newEntry(r *action.Record) (entry, error) {
	body, err := action.Encode(r)
	if err != nil {
		return entry{}, fmt.Errorf("cannot encode the audit record: %w", err)
	}
	return entry{indexOf(r), body}, nil
}

// Record adds r to the trail, if the transaction commits.
func (tx *Tx) Record(r *action.Record) error {
	e, err := newEntry(r)
	if err == nil {
		tx.records = append(tx.records, e)
	}
	return err
}

// Link is a place in the chain of records. The zero value comes before the first.
type Link struct {
	Seq  int64
	Hash []byte
}

// Next returns the link of the record that follows l: SHA-256 of l's hash, the new sequence
// number as eight big-endian bytes, and the record's bytes.
func (l Link) Next(body []byte) Link {
	h := sha256.New()
	h.Write(l.Hash)
	h.Write(binary.BigEndian.AppendUint64(nil, uint64(l.Seq+1)))
	h.Write(body)
	return Link{l.Seq + 1, h.Sum(nil)}
}

func (d db) link(name string) (Link, error) {
	return one(d, func(l *Link) []any { return []any{&l.Seq, &l.Hash} }, "select n, hash from marks where name = $1", name)
}

func (d db) setLink(name string, l Link) error {
	return d.exec("update marks set n = $2, hash = $3 where name = $1", name, l.Seq, l.Hash)
}

// Head returns the last link of the chain.
func (v View) Head() (Link, error) { return v.link("head") }

// chain gives entries their places. The caller must be the chain's only writer.
func (d db) chain(entries []entry) error {
	if len(entries) == 0 {
		return nil
	}
	head, err := d.link("head")
	if err != nil {
		return err
	}
	// latest never falls along the chain, so a time can be found by bisection with no index.
	latest, err := orZero(one(d, itself[time.Time], "select latest from records where seq = $1", head.Seq))
	if err != nil {
		return err
	}
	high := micros(latest)
	for i := range entries {
		e := &entries[i]
		head, high = head.Next(e.body), max(high, e.at)
		err := d.exec("insert into records values ($1,$2,$3,$4,$5,$6,$7,$8,$9,$10,$11,$12,$13,$14,$15,$16)",
			head.Seq, e.id, e.at, high, e.kind, e.session, e.task, e.agent, e.role, e.user, e.target, e.verdict, e.about, e.n, head.Hash, e.body)
		if err != nil {
			return err
		}
	}
	return d.setLink("head", head)
}

type sealer struct{}

func (*sealer) wake() {}
func (*sealer) stop() {}
