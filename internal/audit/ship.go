package audit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

const (
	shipRecords = 1000
	shipBytes   = 512 << 10
	sendTimeout = 10 * time.Second
	// shipLease is how long the other processes wait for one that died while it was shipping.
	shipLease = sendTimeout + 5*time.Second
	// failedLease spares them a collector that has just failed.
	failedLease = 2 * retryEvery
)

// errTooLarge is a collector's answer to a batch that it would take in halves.
var errTooLarge = errors.New("it refuses the request as too large")

// cursorName changes with the collector's address or format, so a new one gets the whole trail.
// It does not change with the value of a variable, which may be a secret that is rotated.
func cursorName(c action.Collector) string {
	kind, address := c.Kind()
	if c.Format == formatOCSF {
		kind += " " + formatOCSF
	}
	return fmt.Sprintf("%s %.6x", kind, sha256.Sum256([]byte(address)))
}

// describe names a collector without the parts of a URL that may be secret.
func describe(c action.Collector) string {
	_, address := c.Kind()
	if c.File == "" {
		if u, err := url.Parse(address); err == nil {
			address = u.Host
		} else {
			address = ""
		}
	}
	if address == "" {
		return cursorName(c)
	}
	return address + " (" + cursorName(c) + ")"
}

// ship sends a collector all that it has not had. The cursor moves only after it has taken them.
func ship(ctx context.Context, s *store.Store, c action.Collector, owner string) (err error) {
	name := cursorName(c)
	head, err := s.Head(ctx)
	if err != nil {
		return err
	}
	for leased := false; ; leased = true {
		from, err := s.View(ctx).Cursor(name)
		if err != nil {
			return err
		}
		if from >= head.Seq {
			if leased {
				_, err = lease(ctx, s, name, owner, -time.Second)
			}
			return err
		}
		if mine, err := lease(ctx, s, name, owner, shipLease); err != nil || !mine {
			return err
		}
		if err := shipBatch(ctx, s, c, from, head.Seq); err != nil {
			_, _ = lease(ctx, s, name, owner, failedLease) // else it runs out by itself
			return err
		}
	}
}

func shipBatch(ctx context.Context, s *store.Store, c action.Collector, from, head int64) error {
	var batch []store.Sealed
	size, to := 0, head
	for r, err := range s.Records(ctx, store.Filter{After: from, Limit: shipRecords}) {
		if err != nil {
			return err
		}
		batch, to = append(batch, r), r.Seq
		if size += len(r.Body); size >= shipBytes {
			break
		}
	}
	err := deliver(ctx, c, batch)
	if _, partly := errors.AsType[rejectedError](err); err != nil && !partly {
		return err
	}
	return errors.Join(err, s.Commit(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		_, err := tx.Advance(cursorName(c), from, to)
		return err
	}))
}

// deliver splits a batch that is too large, and at last sends a lone record without its bulk.
func deliver(ctx context.Context, c action.Collector, batch []store.Sealed) error {
	if len(batch) == 0 {
		return nil
	}
	err := send(ctx, c, batch)
	if !errors.Is(err, errTooLarge) {
		return err
	}
	if len(batch) == 1 {
		return send(ctx, c, []store.Sealed{slim(batch[0])})
	}
	if err := deliver(ctx, c, batch[:len(batch)/2]); err != nil {
		return err
	}
	return deliver(ctx, c, batch[len(batch)/2:])
}

// slim leaves a record's large fields out. The store still has it whole.
func slim(s store.Sealed) store.Sealed {
	r := &s.Record
	r.Args, r.Touches, r.Masked, r.Detail = nil, action.Touches{}, true, []byte(`{"truncated":true}`)
	r.Target, r.Reason = action.Clip(r.Target, 500), action.Clip(r.Reason, 500)
	s.Body, _ = action.Encode(r) // it was decoded from JSON
	return s
}
