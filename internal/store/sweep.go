package store

import (
	"context"
	"time"
)

// history is how long a request or a token is still listed after it has expired.
const history = 30 * 24 * time.Hour

// Sweep frees the room of what has expired. No guarantee depends on it. Sessions, budgets and
// consumed keys stay for good, since to forget one would be to grant something.
func (s *Store) Sweep(ctx context.Context, now time.Time) error {
	const expired = " where expires > 0 and expires <= $1"
	for _, step := range []struct {
		sql string
		age time.Duration
	}{
		{"delete from passes" + expired, 0},
		{"delete from kept" + expired, 0},
		{"delete from outbox" + expired, 0},
		// The margin is for a replica whose clock is behind.
		{"delete from rates" + expired, time.Minute},
		{"delete from hits" + expired, time.Minute},
		{"update requests set status = 'expired', pending = null" + expired + " and pending > ''", 0},
		{"delete from votes where request in (select id from requests" + expired + ")", history},
		{"delete from requests" + expired, history},
		{"delete from tokens" + expired + " and id not in (select parent from tokens)", history},
	} {
		// One table at a time, so that the sweep never holds locks in another order than the gate.
		if err := s.Commit(ctx, func(tx *Tx) error { return tx.exec(step.sql, now.Add(-step.age)) }); err != nil {
			return err
		}
	}
	return nil
}
