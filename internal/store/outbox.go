package store

import (
	"slices"
	"strings"
	"time"
)

// Message is a notification that waits to be sent, at least once.
type Message struct {
	ID, Channel string
	Body        []byte
	// Due is when it may next be claimed, and Expires when it is given up.
	Due, Expires time.Time
	// Attempts counts the claims so far, and Failure is why the last one failed.
	Attempts int
	Failure  string
}

const messageColumns = "id, channel, body, due, expires, attempts, failure"

func (m *Message) fields() []any {
	return []any{&m.ID, &m.Channel, &m.Body, &m.Due, &m.Expires, &m.Attempts, &m.Failure}
}

// Enqueue adds a message to the outbox, unless one with its id is there.
func (tx *Tx) Enqueue(m Message) error {
	return tx.exec("insert into outbox ("+messageColumns+") values ($1, $2, $3, $4, $5, 0, '') on conflict do nothing",
		short(m.ID), m.Channel, m.Body, m.Due, m.Expires)
}

// Claim leases up to n of a channel's due messages, by id. Nobody else gets them until the lease ends.
func (tx *Tx) Claim(channel string, n int, lease time.Duration, now time.Time) ([]Message, error) {
	claimed, err := list(tx.db, (*Message).fields, `update outbox set due = $3, attempts = attempts + 1 where due <= $2 and id in
		(select id from outbox where channel = $1 and due <= $2 and (expires = 0 or expires > $2) order by id limit $4)
		returning `+messageColumns, channel, now, now.Add(lease), n)
	slices.SortFunc(claimed, func(a, b Message) int { return strings.Compare(a.ID, b.ID) })
	return claimed, err
}

// Sent removes a message from the outbox.
func (tx *Tx) Sent(id string) error { return tx.exec("delete from outbox where id = $1", short(id)) }

// Retry gives back a claimed message until due, unless it has been claimed again since.
func (tx *Tx) Retry(m Message, due time.Time, failure string) error {
	return tx.exec("update outbox set due = $3, failure = $4 where id = $1 and attempts = $2", m.ID, m.Attempts, due, failure)
}

// Cursor returns the sequence number up to which a consumer of records has got. It starts at 0.
func (v View) Cursor(name string) (int64, error) {
	return orZero(one(v.db, itself[int64], "select n from marks where name = $1", short("cursor "+name)))
}

// Advance moves a cursor that still stands at from, and reports whether it did.
func (tx *Tx) Advance(name string, from, to int64) (bool, error) {
	return tx.changed("insert into marks values ($1, $3, null) on conflict (name) do update set n = $3 where marks.n = $2", short("cursor "+name), from, to)
}

// Lease gives owner a name until the given time, unless someone else still has it. An owner may
// extend its lease, or end it with a time in the past.
func (tx *Tx) Lease(name, owner string, until, now time.Time) (bool, error) {
	return tx.changed(`insert into kept values ($1, $2, $3, null) on conflict (id) do update set session = $2, expires = $3
		where kept.session = $2 or kept.expires <= $4`, short("lease "+name), owner, until, now)
}

// Due reports whether Claim would find a message, with no write.
func (v View) Due(channel string, now time.Time) (bool, error) {
	n, err := orZero(one(v.db, itself[int], "select 1 from outbox where channel = $1 and due <= $2 and (expires = 0 or expires > $2) limit 1", channel, now))
	return n > 0, err
}
