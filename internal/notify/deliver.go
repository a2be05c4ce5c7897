package notify

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/store"
)

const (
	// shortWait is the longest wait for a channel's rate that is sat out rather than left to a later pass.
	shortWait  = 2 * time.Second
	maxBackoff = 5 * time.Minute
)

// batch is what goes in one message.
type batch struct {
	messages []store.Message
	notices  []notice
	// wait is set instead when the channel's rate is reached.
	wait time.Duration
}

func (c *channel) pauseKey() string { return "notify pause " + c.key }

// drain sends until nothing is due, or the channel must wait.
func (n *Notifier) drain(ctx context.Context, c *channel, console string) error {
	for {
		b, err := n.claim(ctx, c, time.Now())
		switch {
		case err != nil || b == nil || b.wait > shortWait:
			return err
		case b.wait > 0:
			select {
			case <-ctx.Done():
			case <-time.After(b.wait):
			}
		case len(b.notices) > 0:
			f := c.send(ctx, b.notices, console, time.Now())
			if err := n.settle(context.WithoutCancel(ctx), c, b, f, time.Now()); err != nil {
				return err
			}
			n.warn(c.key, nil)
		}
	}
}

// claim takes what is due, or returns nil. The rate is counted in the store, so it holds across processes.
func (n *Notifier) claim(ctx context.Context, c *channel, now time.Time) (b *batch, err error) {
	view := n.Store.View(ctx)
	if due, err := view.Due(c.key, now); err != nil || !due {
		return nil, err
	}
	if _, err := view.Kept(c.pauseKey(), "", now); !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	err = n.Store.Commit(ctx, func(tx *store.Tx) (err error) {
		b = &batch{}
		if b.wait, err = tx.Rate("notify "+c.key, c.rate, c.window, now); err != nil || b.wait > 0 {
			if err == nil && b.wait > shortWait {
				err = tx.Keep(c.pauseKey(), "", []byte("rate"), now.Add(b.wait))
			}
			return err
		}
		return b.fill(tx, c, now)
	})
	return b, err
}

// fill drops the notices of requests that no longer wait, and puts requests before alerts.
func (b *batch) fill(tx *store.Tx, c *channel, now time.Time) error {
	most := maxBatch
	if c.size == 0 {
		most = 1
	}
	messages, err := tx.Claim(c.key, most, claimed, now)
	for i := 0; i < len(messages) && err == nil; i++ {
		var n notice
		current := json.Unmarshal(messages[i].Body, &n) == nil
		if current && n.Type == typeApproval {
			r, err := tx.Request(n.ID, now)
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
			current = r.Status == store.Pending
		}
		if current {
			b.messages, b.notices = append(b.messages, messages[i]), append(b.notices, n)
		} else {
			err = tx.Sent(messages[i].ID)
		}
	}
	slices.SortStableFunc(b.notices, func(x, y notice) int { return strings.Compare(y.Type, x.Type) })
	return err
}

// settle removes a batch or gives it back, and returns the failure. A service that asks for a wait
// gets nothing at all until then.
func (n *Notifier) settle(ctx context.Context, c *channel, b *batch, f *failure, now time.Time) error {
	err := n.Store.Commit(ctx, func(tx *store.Tx) (err error) {
		if f == nil || f.final {
			for _, m := range b.messages {
				err = errors.Join(err, tx.Sent(m.ID))
			}
			return err
		}
		again := now.Add(max(f.wait, min(time.Second<<min(b.messages[0].Attempts-1, 10), maxBackoff)))
		for _, m := range b.messages {
			err = errors.Join(err, tx.Retry(m, again, f.why))
		}
		if f.wait > 0 {
			err = errors.Join(err, tx.Keep(c.pauseKey(), "", []byte(f.why), now.Add(f.wait)))
		}
		return err
	})
	switch {
	case err != nil || f == nil:
		return err
	case f.final:
		return errors.New(f.why + "; the message is dropped")
	}
	return errors.New(f.why + "; it will be tried again")
}
