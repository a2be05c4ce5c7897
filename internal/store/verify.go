package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

// BreakError says where the chain of records fails.
type BreakError struct {
	Seq  int64  `json:"seq"`
	What string `json:"what"`
}

func (e *BreakError) Error() string {
	return fmt.Sprintf("the audit trail breaks at record %d: %s", e.Seq, e.What)
}

// Verified is a chain that holds, from the record after Pruned up to Head.
type Verified struct{ Pruned, Head Link }

// stored is a row of the trail with all its columns.
type stored struct {
	Link
	entry
	latest int64
}

func (r *stored) fields() []any {
	return []any{&r.Seq, &r.Hash, &r.body, &r.latest, &r.at, &r.n, &r.id, &r.kind, &r.session, &r.task, &r.agent, &r.role, &r.user, &r.target, &r.verdict, &r.risk, &r.about}
}

// Verify checks every record against the chain, and the chain against kept, a head from an earlier
// check (or the zero Link). A fault is a *BreakError.
func (s *Store) Verify(ctx context.Context, kept Link) (Verified, error) {
	s.settle(ctx)
	v := s.View(ctx)
	for {
		pruned, err := v.link("pruned")
		if err != nil {
			return Verified{}, err
		}
		w := walk{Verified: Verified{pruned, pruned}, kept: kept}
		fault := w.all(v)
		// Retention may have removed records from under the walk.
		if now, err := v.link("pruned"); fault == nil || err != nil || now.Seq == pruned.Seq {
			return w.Verified, fault
		}
	}
}

type walk struct {
	Verified
	kept, head Link
	latest     int64
	// accounted says that a record in the chain owns up to the removal of those up to Pruned.
	accounted bool
}

func (w *walk) all(v View) (err error) {
	if w.head, err = v.head(); err != nil {
		return err
	}
	if w.kept.Seq > 0 && w.kept.Seq < w.Pruned.Seq {
		return &BreakError{w.kept.Seq, "retention has removed the record that the given head names, so give a later head"}
	}
	if err := w.checkHeads(); err != nil {
		return err
	}
	if err := w.upTo(v, math.MaxInt64); err != nil {
		return err
	}
	return w.checkEnd(v)
}

// upTo steps through the rows from the very first.
func (w *walk) upTo(v View, last int64) error {
	var this stored
	fields := this.fields()
	for after := int64(math.MinInt64); ; after = w.Head.Seq {
		n := 0
		_, err := v.run("select "+recordColumns+" from records where seq > $1 and seq <= $2 order by seq"+limit(page), []any{after, last}, func(r row) error {
			n++
			if err := scan(r, fields); err != nil {
				return err
			}
			return w.step(&this)
		})
		if err != nil || n < page {
			return err
		}
	}
}

func (w *walk) step(row *stored) error {
	want := w.Head.next(row.body)
	var r action.Record
	switch {
	case row.Seq > want.Seq:
		return &BreakError{want.Seq, fmt.Sprintf("it is missing; the next is record %d", row.Seq)}
	case row.Seq < want.Seq:
		return &BreakError{row.Seq, "it lies before the start of the chain"}
	case !want.equal(row.Link):
		return &BreakError{row.Seq, "it was edited or moved, for its hash does not match"}
	case decodeRecord(row.body, &r) != nil:
		return &BreakError{row.Seq, "it is not a record"}
	case indexOf(&r) != row.index, row.latest != max(w.latest, row.at) && (w.Head.Seq > w.Pruned.Seq || row.latest < row.at):
		return &BreakError{row.Seq, "the columns that searches use were edited"}
	}
	w.Head, w.latest = want, row.latest
	w.accounted = w.accounted || r.Kind == kindRetention && r.Target == w.Pruned.String()
	return w.checkHeads()
}

func (w *walk) checkHeads() error {
	if w.Head.Seq == w.kept.Seq && !w.Head.equal(w.kept) {
		return &BreakError{w.kept.Seq, "its hash is not that of the given head, so the chain was rewritten at or before it"}
	}
	if w.Head.Seq == w.head.Seq && !w.Head.equal(w.head) {
		return &BreakError{w.head.Seq, "its hash is not that of the store's head"}
	}
	return nil
}

func (w *walk) checkEnd(v View) error {
	head, err := v.head()
	switch end := max(w.head.Seq, w.kept.Seq); {
	case err != nil:
		return err
	case w.Head.Seq < end:
		return &BreakError{w.Head.Seq + 1, fmt.Sprintf("the tail was cut, for the trail once reached record %d", end)}
	case w.Head.Seq > head.Seq:
		return &BreakError{head.Seq + 1, "it lies past the store's head"}
	case w.Pruned.Seq > 0 && !w.accounted:
		return &BreakError{w.Pruned.Seq, "the records up to here were removed, but not by retention"}
	}
	return nil
}

const (
	kindRetention = "retention"
	// pruneStep keeps one removal from holding up the writers.
	pruneStep = 5000
)

// Prune removes from the start of the chain the records older than cutoff, but none past the
// sequence number upTo. Each removal is itself recorded, with the link that the chain now starts
// from. It returns how many records went.
func (s *Store) Prune(ctx context.Context, cutoff time.Time, upTo int64, now time.Time) (total int64, err error) {
	v := s.View(ctx)
	old, err := v.lastBefore(cutoff)
	for err == nil {
		var from, to Link
		if from, err = v.link("pruned"); err != nil || from.Seq >= min(old, upTo) {
			break
		}
		// Removing a broken stretch would destroy the proof that it was broken. Writers go on while it is checked.
		var broken error
		to, broken = v.stretch(from, min(old, upTo, from.Seq+pruneStep))
		var mine bool
		err = s.Commit(ctx, func(tx *Tx) (err error) {
			// If another process has got here first, what looked broken was only gone.
			if mine, err = tx.changed("update marks set n = n where name = 'pruned' and n = $1", from.Seq); err != nil || !mine {
				return err
			}
			if broken != nil {
				return broken
			}
			return tx.prune(from, to, now)
		})
		if err == nil && mine {
			total += to.Seq - from.Seq
		}
	}
	return total, err
}

// stretch checks the records after from, up to a sequence number, and returns the link of the last.
func (v View) stretch(from Link, upTo int64) (Link, error) {
	w := walk{Verified: Verified{from, from}}
	err := w.upTo(v, upTo)
	if err == nil && w.Head.Seq != upTo {
		err = &BreakError{w.Head.Seq + 1, "it is missing"}
	}
	return w.Head, err
}

func (tx *Tx) prune(from, to Link, now time.Time) error {
	return errors.Join(tx.setLink("pruned", to), tx.exec("delete from records where seq <= $1", to.Seq), tx.Record(&action.Record{
		ID: action.NewID(), Time: now.UTC(), Kind: kindRetention, Target: to.String(),
		Reason: fmt.Sprintf("records %d to %d were past retention and have been removed", from.Seq+1, to.Seq),
	}))
}
