package store

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/lidgate/lidgate/internal/action"
)

// page is how many records one query reads, so that no reader holds the store for long.
const page = 500

// Filter selects records. What is left empty selects all.
type Filter struct {
	ID, About                        string
	Session, Task, Agent, Role, User string
	Kind, Target                     string
	Verdict                          action.Word
	// Notable selects refusals, asks, alerts and actions of risk L3 or L4.
	Notable bool
	// Text is sought anywhere in the record, in any letter case. Tally and Timeline ignore it.
	Text string
	// Since is inclusive, and Until exclusive.
	Since, Until time.Time
	// After and Before are sequence numbers, both exclusive.
	After, Before int64
	// Newest turns the order round, so that Limit keeps the last records.
	Newest bool
	Limit  int
	// Raw says that only the bytes are wanted, so Sealed.Record may be left empty.
	Raw bool
}

// Sealed is a record with its place in the chain.
type Sealed struct {
	Link
	// Body is the record's bytes, which the hash covers.
	Body   []byte
	Record action.Record
}

// MarshalJSON gives the record's own bytes, with "seq" and "hash" added at the end.
func (s Sealed) MarshalJSON() ([]byte, error) {
	line := append(make([]byte, 0, len(s.Body)+128), bytes.TrimSuffix(s.Body, []byte("}"))...)
	line = strconv.AppendInt(append(line, `,"seq":`...), s.Seq, 10)
	return append(hex.AppendEncode(append(line, `,"hash":"`...), s.Hash), `"}`...), nil
}

// UnmarshalJSON undoes MarshalJSON.
func (s *Sealed) UnmarshalJSON(data []byte) (err error) {
	var place struct {
		Seq  int64
		Hash string
	}
	end := bytes.LastIndex(data, []byte(`,"seq":`))
	if end < 0 || json.Unmarshal(data, &place) != nil {
		return errors.New("a record lacks its place in the chain")
	}
	s.Seq, s.Body = place.Seq, slices.Concat(data[:end], []byte("}"))
	s.Hash, err = hex.DecodeString(place.Hash)
	return errors.Join(err, decodeRecord(s.Body, &s.Record))
}

func (f *Filter) where() *where {
	w := &where{}
	for _, term := range [...][2]string{
		{"id", f.ID}, {"about", f.About}, {"session", f.Session}, {"task", f.Task}, {"agent", f.Agent},
		{"role", f.Role}, {"person", f.User}, {"kind", f.Kind}, {"target", f.Target},
	} {
		w.equal(term[0], column(term[1]))
	}
	// A partial index is used only if its own condition is spelt out.
	if f.About != "" {
		w.add("about <> ''")
	}
	if f.Task != "" {
		w.add("task <> ''")
	}
	if f.Verdict == action.Deny {
		w.add("verdict = 'deny'")
	} else {
		w.equal("verdict", string(f.Verdict))
	}
	if f.Notable {
		w.add("(verdict in ('deny', 'ask') or risk >= 'L3' or kind = 'alert')")
	}
	if !f.Since.IsZero() {
		w.add("at >= ?", f.Since)
	}
	if !f.Until.IsZero() {
		w.add("at < ?", f.Until)
	}
	if f.After > 0 {
		w.add("seq > ?", f.After)
	}
	if f.Before > 0 {
		w.add("seq < ?", f.Before)
	}
	return w
}

func (s *Store) notice(entries ...entry) {
	for i := range entries {
		if e := &entries[i]; e.verdict == "deny" || e.verdict == "ask" || e.risk >= "L3" || e.kind == "alert" {
			s.notable.Store(true)
		}
	}
}

// WroteNotable reports whether this process has written a record that Filter.Notable selects.
func (s *Store) WroteNotable() bool { return s.notable.Load() }

// settle puts on the chain what can be put there. A store that cannot be written can still be read.
func (s *Store) settle(ctx context.Context) {
	_ = s.flush(ctx, false)
	_ = s.sealer.seal(ctx)
}

// Head returns the last link of the chain, once all that has been committed is on it.
func (s *Store) Head(ctx context.Context) (Link, error) {
	s.settle(ctx)
	return s.View(ctx).link("head")
}

// maxSearches leaves connections for decisions, however many people search the whole trail.
const maxSearches = 2

// searching returns the view for a search, whose queries take turns unless they go by an id.
func (s *Store) searching(ctx context.Context, f *Filter) View {
	if f.ID != "" || f.About != "" {
		return s.View(ctx)
	}
	return View{db{inTurn{ctx, s.searches, s.engine.view(ctx)}}}
}

type inTurn struct {
	ctx   context.Context
	turns chan struct{}
	querier
}

func (t inTurn) run(sql string, args []any, each func(row) error) (int64, error) {
	select {
	case t.turns <- struct{}{}:
		defer func() { <-t.turns }()
		return t.querier.run(sql, args, each)
	case <-t.ctx.Done():
		return 0, t.ctx.Err()
	}
}

// narrow readies the store for a search, and turns f.Since into a place in the chain.
func (s *Store) narrow(ctx context.Context, f *Filter) error {
	s.settle(ctx)
	if f.Since.IsZero() {
		return nil
	}
	older, err := s.View(ctx).lastBefore(f.Since)
	f.After = max(f.After, older)
	return err
}

// lastBefore returns the last place up to which every record is older than t.
func (v View) lastBefore(t time.Time) (int64, error) {
	head, err := v.head()
	low, high := int64(0), head.Seq
	for low < high && err == nil {
		middle := (low + high + 1) / 2
		var latest int64
		if latest, err = orZero(one(v.db, itself[int64], "select latest from records where seq <= $1 order by seq desc limit 1", middle)); latest < micros(t) {
			low = middle
		} else {
			high = middle - 1
		}
	}
	return low, err
}

// Records yields the records that f selects, in the order of the chain. It ends after an error.
func (s *Store) Records(ctx context.Context, f Filter) iter.Seq2[Sealed, error] {
	return func(yield func(Sealed, error) bool) {
		f := f
		err := s.narrow(ctx, &f)
		if err == nil {
			err = s.searching(ctx, &f).records(f, func(r Sealed) bool { return yield(r, nil) })
		}
		if err != nil {
			yield(Sealed{}, err)
		}
	}
}

func (v View) records(f Filter, yield func(Sealed) bool) error {
	order, edge, size := " order by seq", &f.After, page
	if f.Newest {
		order, edge = " order by seq desc", &f.Before
	}
	if f.Limit > 0 && f.Text == "" {
		size = min(size, f.Limit)
	}
	matches := textMatcher(f.Text)
	for {
		var found []Sealed
		w, read := f.where(), 0
		_, err := v.run("select seq, hash, body from records"+w.String()+order+limit(size), w.args, func(r row) error {
			read++
			if *edge = r.integer(0); matches(r.bytes(2)) {
				found = append(found, Sealed{Link: Link{*edge, bytes.Clone(r.bytes(1))}, Body: bytes.Clone(r.bytes(2))})
			}
			return nil
		})
		if err != nil {
			return err
		}
		for i := range found {
			r := &found[i]
			if !f.Raw {
				if err := decodeRecord(r.Body, &r.Record); err != nil {
					return fmt.Errorf("record %d is damaged: %w", r.Seq, err)
				}
			}
			if f.Limit--; !yield(*r) || f.Limit == 0 {
				return nil
			}
		}
		if read < size {
			return nil
		}
	}
}

// textMatcher finds text, as JSON spells it and in any letter case, in a record's bytes.
func textMatcher(text string) func(body []byte) bool {
	quoted, _ := action.Encode(text) // a string always encodes
	sought := bytes.ToLower(quoted[1 : len(quoted)-1])
	var lower []byte
	return func(body []byte) bool {
		if len(sought) == 0 {
			return true
		}
		lower = append(lower[:0], body...)
		for i, c := range lower {
			if c-'A' < 26 {
				lower[i] = c + 'a' - 'A'
			} else if c >= utf8.RuneSelf {
				return bytes.Contains(bytes.ToLower(body), sought)
			}
		}
		return bytes.Contains(lower, sought)
	}
}

// List is Records as a slice.
func (s *Store) List(ctx context.Context, f Filter) ([]Sealed, error) {
	return Collect(s.Records(ctx, f))
}

// Collect gathers records into a slice.
func Collect(records iter.Seq2[Sealed, error]) (all []Sealed, _ error) {
	for r, err := range records {
		if err != nil {
			return all, err
		}
		all = append(all, r)
	}
	return all, nil
}

// Record returns the first record with this id.
func (s *Store) Record(ctx context.Context, id string) (Sealed, error) {
	if id != "" {
		for r, err := range s.Records(ctx, Filter{ID: id}) {
			return r, err
		}
	}
	return Sealed{}, ErrNotFound
}
