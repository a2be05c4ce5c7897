package store

import (
	"context"
	"fmt"
	"time"
)

// history is how long a request or a token is still listed after it has expired.
const history = 30 * 24 * time.Hour

// sweepStep keeps one removal from holding up the writers, or from outlasting patience each time.
const sweepStep = 5000

// Sweep frees the room of what has expired. No guarantee depends on it. Sessions, budgets and
// consumed keys stay for good, since to forget one would be to grant something.
func (s *Store) Sweep(ctx context.Context, now time.Time) error {
	const expired = "expires > 0 and expires <= $1"
	for _, step := range []struct {
		verb, table, key, condition string
		age                         time.Duration
	}{
		{"delete from passes", "passes", "id", expired, 0},
		{"delete from kept", "kept", "id", expired, 0},
		{"delete from outbox", "outbox", "id", expired, 0},
		// The margin is for a replica whose clock is behind.
		{"delete from rates", "rates", "name", expired, time.Minute},
		{"delete from hits", "hits", "name, n", expired, time.Minute},
		{"update requests set status = 'expired', pending = null", "requests", "id", expired + " and pending > ''", 0},
		{"delete from votes", "votes", "request, person", "request in (select id from requests where " + expired + ")", history},
		{"delete from requests", "requests", "id", expired, history},
		{"delete from tokens", "tokens", "id", expired + " and not exists (select 1 from tokens as child where child.parent = tokens.id)", history},
	} {
		// The condition stands twice, for PostgreSQL checks only the outer one again on a row that has just changed.
		sql := fmt.Sprintf("%s where %s and (%s) in (select %[3]s from %s where %[2]s limit %[5]d)", step.verb, step.condition, step.key, step.table, sweepStep)
		// One table at a time, so that the sweep never holds locks in another order than the gate.
		for n := int64(sweepStep); n == sweepStep; {
			if err := s.Commit(ctx, func(tx *Tx) (err error) { n, err = tx.run(sql, []any{now.Add(-step.age)}, nil); return err }); err != nil {
				return err
			}
		}
	}
	return nil
}
