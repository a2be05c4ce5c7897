package store

import (
	"context"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

const (
	// batchDelay leaves half of the promised 100 ms for the write itself.
	batchDelay = 50 * time.Millisecond
	// countDelay is how long like records are counted before their total is written.
	countDelay = 5 * time.Second
	// Past these sizes the caller waits for the disk, so memory stays bounded.
	maxBatch      = 4096
	maxBatchBytes = 8 << 20
)

// batch holds the records that are not yet written. None is dropped when a write fails.
type batch struct {
	flushing sync.Mutex
	// riding is read-locked for each set of records that a transaction has taken.
	riding sync.RWMutex

	mu      sync.Mutex
	records []entry
	bytes   int
	counts  map[likeness]*action.Record
	timer   bool
	failure error
	closed  bool
}

// likeness is what the records that are counted together share.
type likeness struct {
	kind, session, task, agent, role, user, target, program, rule, policy string
	verdict                                                               action.Word
}

// Append adds a record to the trail within 100 ms. Once a batch could not be written it fails,
// until the store is mended and that batch is in.
func (s *Store) Append(r *action.Record) error {
	e, err := newEntry(r)
	if err != nil {
		return err
	}
	s.notice(e)
	b := &s.batch
	b.mu.Lock()
	if err := b.refusal(); err != nil {
		b.mu.Unlock()
		return err
	}
	b.records = append(b.records, e)
	b.bytes += len(e.body)
	full := len(b.records) >= maxBatch || b.bytes >= maxBatchBytes
	s.flushSoon()
	b.mu.Unlock()
	if full {
		return s.flush(context.Background(), false)
	}
	return nil
}

// Count is Append for frequent allowed actions. The first of its kind, identity, target, program,
// verdict and rule is appended. Those that follow within five seconds become one record with a Count.
func (s *Store) Count(r *action.Record) error {
	like := likeness{r.Kind, r.Session, r.Task, r.Agent, r.Role, r.User, r.Target, r.Program, r.Rule, r.Policy, r.Verdict}
	b := &s.batch
	b.mu.Lock()
	err := b.refusal()
	total, seen := b.counts[like]
	switch {
	case err != nil:
	case total != nil:
		total.Count++
	case seen:
		total = new(*r)
		total.Count = 1
		b.counts[like] = total
	case b.counts == nil:
		b.counts = map[likeness]*action.Record{like: nil}
		time.AfterFunc(countDelay, func() { _ = s.Flush(context.Background()) }) // kept in b.failure
	case len(b.counts) < maxBatch:
		b.counts[like] = nil
	}
	b.mu.Unlock()
	if err != nil || seen {
		return err
	}
	return s.Append(r)
}

// Flush returns once all that was appended or counted is durable.
func (s *Store) Flush(ctx context.Context) error { return s.flush(ctx, true) }

func (s *Store) flush(ctx context.Context, counts bool) error {
	b := &s.batch
	b.flushing.Lock()
	defer b.flushing.Unlock()
	b.riding.Lock() // a transaction that fails hands its riders back
	b.mu.Lock()
	if counts {
		b.closeCounts()
	}
	records := b.records
	b.records, b.bytes = make([]entry, 0, min(len(records), maxBatch)), 0 // the next will be much like it
	b.mu.Unlock()
	b.riding.Unlock()

	var err error
	if len(records) > 0 {
		err = s.engine.commit(ctx, false, func(tx *Tx) error { tx.records = records; return nil })
		s.sealer.wake()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if ctx.Err() == nil {
		b.failure = err
	}
	if err != nil {
		s.putBack(records)
	}
	return err
}

// flushSoon needs b.mu held, as do putBack, refusal and closeCounts.
func (s *Store) flushSoon() {
	b := &s.batch
	if b.timer || b.closed {
		return
	}
	b.timer = true
	time.AfterFunc(batchDelay, func() {
		b.mu.Lock()
		b.timer = false
		b.mu.Unlock()
		_ = s.flush(context.Background(), false) // kept in b.failure
	})
}

func (s *Store) putBack(records []entry) {
	s.batch.records = append(records, s.batch.records...)
	s.flushSoon()
}

func (b *batch) refusal() error {
	if b.closed {
		return ErrClosed
	}
	return b.failure
}

func (b *batch) closeCounts() {
	for _, total := range b.counts {
		if total == nil {
			continue
		}
		if total.Count == 1 {
			total.Count = 0
		}
		if e, err := newEntry(total); err == nil { // its like was encoded before
			b.records = append(b.records, e)
		}
	}
	b.counts = nil
}

// board takes the waiting records for a transaction, which must then call alight.
func (b *batch) board() []entry {
	if !b.riding.TryRLock() {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	riders := b.records
	if b.records, b.bytes = nil, 0; len(riders) == 0 {
		b.riding.RUnlock()
	}
	return riders
}

func (s *Store) alight(riders []entry, err error) {
	if len(riders) == 0 {
		return
	}
	defer s.batch.riding.RUnlock()
	if err != nil {
		s.batch.mu.Lock()
		defer s.batch.mu.Unlock()
		s.putBack(riders)
	}
}

// shut stops further appends, and reports whether it was the first to.
func (b *batch) shut() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	first := !b.closed
	b.closed = true
	return first
}
