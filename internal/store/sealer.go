package store

import (
	"context"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

// sealStep is how many records one transaction seals.
const sealStep = 1000

// sealer moves PostgreSQL's committed records onto the chain, so that writers do not queue on it.
// Any replica seals any replica's records. A nil sealer has nothing to do.
type sealer struct {
	engine *postgresEngine

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
	running sync.Mutex
}

// wake has the records sealed soon.
func (s *sealer) wake() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil || s.stopped {
		return
	}
	s.timer = time.AfterFunc(batchDelay, func() {
		s.mu.Lock()
		s.timer = nil
		s.mu.Unlock()
		if s.seal(context.Background()) != nil {
			time.AfterFunc(time.Second, s.wake)
		}
	})
}

// stop seals what this process wrote. If that fails, the records are safe and the next reader seals them.
func (s *sealer) stop() {
	if s == nil {
		return
	}
	s.mu.Lock()
	due := s.timer != nil && s.timer.Stop()
	s.stopped = true
	s.mu.Unlock()
	if due {
		_ = s.seal(context.Background())
	}
}

// seal returns once every record that was committed before the call is on the chain.
func (s *sealer) seal(ctx context.Context) error {
	if s == nil {
		return nil
	}
	s.running.Lock()
	defer s.running.Unlock()
	last, err := one(db{s.engine.view(ctx)}, itself[int64], "select coalesce(max(n), 0) from unsealed")
	for more := last > 0; more && err == nil; {
		err = s.engine.transact(ctx, false, func(c *postgresConn) (err error) {
			more, err = sealSome(c, last)
			return err
		})
	}
	return err
}

func sealSome(c *postgresConn, last int64) (more bool, err error) {
	d := db{c}
	if err := d.exec("select 1 from marks where name = 'head' for update"); err != nil {
		return false, err
	}
	entries, err := list(d, func(e *entry) []any { return []any{&e.body} }, `with taken as (delete from unsealed
		where n in (select n from unsealed where n <= $1 order by n limit $2) returning n, body) select body from taken order by n`, last, sealStep)
	if err != nil {
		return false, err
	}
	for i := range entries {
		var r action.Record
		_ = decodeRecord(entries[i].body, &r) // a damaged record must not block the rest; Verify names it
		entries[i].index = indexOf(&r)
	}
	return len(entries) == sealStep, chain(c, entries)
}
