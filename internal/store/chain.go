package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lidgate/lidgate/internal/action"
)

// entry is a record ready to be written: its bytes, and the copies of its fields that filters use.
type entry struct {
	index
	body []byte
}

type index struct {
	id, kind, session, task, agent, role, user, target, verdict, risk, about string
	at, n                                                                    int64
}

func indexOf(r *action.Record) index {
	return index{
		column(r.ID), column(r.Kind), column(r.Session), column(r.Task), column(r.Agent), column(r.Role), column(r.User),
		column(r.Target), column(string(r.Verdict)), column(string(r.Risk)), column(r.About), micros(r.Time), max(r.Count, 1),
	}
}

// column gives a field as it reads once it has been through JSON, which replaces each invalid byte.
func column(field string) string {
	if !utf8.ValidString(field) {
		field = string([]rune(field))
	}
	return short(field)
}

func newEntry(r *action.Record) (entry, error) {
	body, err := encodeRecord(r)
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

// next returns the link of the record that follows l: SHA-256 of l's hash, the new sequence
// number as eight big-endian bytes, and the record's bytes.
func (l Link) next(body []byte) Link {
	h := sha256.New()
	h.Write(l.Hash)
	h.Write(binary.BigEndian.AppendUint64(nil, uint64(l.Seq+1)))
	h.Write(body)
	return Link{l.Seq + 1, h.Sum(nil)}
}

// String gives the form that ParseLink reads, for keeping a head elsewhere.
func (l Link) String() string { return fmt.Sprintf("%d:%x", l.Seq, l.Hash) }

// ParseLink reads "SEQ:HASH".
func ParseLink(text string) (Link, error) {
	number, digits, _ := strings.Cut(strings.TrimSpace(text), ":")
	seq, badSeq := strconv.ParseInt(number, 10, 64)
	hash, badHash := hex.DecodeString(digits)
	if l := (Link{seq, hash}); badSeq == nil && badHash == nil && (seq > 0 && len(hash) == sha256.Size || text == "0:") {
		return l, nil
	}
	return Link{}, fmt.Errorf("%q is not a head: want a number, a colon and 64 hex digits", action.Clip(text, 100))
}

func (l Link) equal(other Link) bool { return l.Seq == other.Seq && bytes.Equal(l.Hash, other.Hash) }

func (d db) link(name string) (Link, error) {
	return one(d, func(l *Link) []any { return []any{&l.Seq, &l.Hash} }, "select n, hash from marks where name = $1", name)
}

func (d db) setLink(name string, l Link) error {
	return d.exec("update marks set n = $2, hash = $3 where name = $1", name, l.Seq, l.Hash)
}

func (v View) head() (Link, error) { return v.link("head") }

const recordColumns = "seq, hash, body, latest, at, n, id, kind, session, task, agent, role, person, target, verdict, risk, about"

// writer is a transaction that can add many rows at once. A row is good until the next is asked for.
type writer interface {
	querier
	insert(table, columns string, n int, row func(i int) []any) error
}

// chain gives entries their places. The caller must be the chain's only writer.
func chain(w writer, entries []entry) error {
	if len(entries) == 0 {
		return nil
	}
	d := db{w}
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
	var row []any
	var last [11]string
	var stored [len(last)]any // boxed once for each run of like values
	err = w.insert("records", recordColumns, len(entries), func(i int) []any {
		e := &entries[i]
		head, high = head.next(e.body), max(high, e.at)
		for j, text := range [len(last)]string{e.id, e.kind, e.session, e.task, e.agent, e.role, e.user, e.target, e.verdict, e.risk, e.about} {
			if i == 0 || text != last[j] {
				last[j], stored[j] = text, escape(text)
			}
		}
		row = append(append(row[:0], head.Seq, head.Hash, e.body, high, e.at, e.n), stored[:]...)
		return row
	})
	if err != nil {
		return err
	}
	return d.setLink("head", head)
}
