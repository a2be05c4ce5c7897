package audit

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/lidgate/lidgate/internal/store"
)

// Trail is where records are read: a store, or a server.
type Trail interface {
	Records(ctx context.Context, f store.Filter) iter.Seq2[store.Sealed, error]
	Tally(ctx context.Context, f store.Filter, by string) ([]store.Total, error)
}

// Follow calls each for the records that f selects, and goes on with new ones until ctx ends.
func Follow(ctx context.Context, trail Trail, f store.Filter, each func(store.Sealed) error) error {
	for {
		// Going by the head spares each round the records that f has already passed over.
		head, err := store.Collect(trail.Records(ctx, store.Filter{Newest: true, Limit: 1}))
		if err == nil && len(head) > 0 && head[0].Seq > f.After {
			f.Before = head[0].Seq + 1
			err = Tail(ctx, trail, f, each)
			f.After = head[0].Seq
		}
		if f.Limit = 0; err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(tick):
		}
	}
}

// Tail calls each for the last f.Limit records that f selects, or for all, the oldest first.
func Tail(ctx context.Context, trail Trail, f store.Filter, each func(store.Sealed) error) error {
	if f.Newest = f.Limit > 0; f.Newest {
		for r, err := range trail.Records(ctx, f) {
			if err != nil {
				return err
			}
			f.After = r.Seq - 1
		}
		f.Newest = false
	}
	for r, err := range trail.Records(ctx, f) {
		if err == nil {
			err = each(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Server is the trail of `lidgate serve`, read through a function that calls its API.
type Server func(ctx context.Context, method, path string, in, out any) error

const serverPage = 1000

// Records yields the records that f selects.
func (call Server) Records(ctx context.Context, f store.Filter) iter.Seq2[store.Sealed, error] {
	return func(yield func(store.Sealed, error) bool) {
		f := f
		edge, order := &f.After, "oldest"
		if f.Newest {
			edge, order = &f.Before, ""
		}
		for more := true; more; {
			var page []store.Sealed
			if err := call(ctx, http.MethodGet, "/v1/records?"+query(f, "order", order), nil, &page); err != nil {
				yield(store.Sealed{}, err)
				return
			}
			for _, r := range page {
				if *edge, f.Limit = r.Seq, f.Limit-1; !yield(r, nil) || f.Limit == 0 {
					return
				}
			}
			more = len(page) == serverPage
		}
	}
}

// Tally counts actions by verdict and by a key. A server gives at most the largest thousand totals.
func (call Server) Tally(ctx context.Context, f store.Filter, by string) (totals []store.Total, err error) {
	if f.Since.IsZero() {
		f.Since = time.Unix(0, 0) // or the server would count only the last day
	}
	err = call(ctx, http.MethodGet, "/v1/records/counts?"+query(f, "by", by), nil, &totals)
	return totals, err
}

func query(f store.Filter, key, value string) string {
	q := url.Values{"limit": {strconv.Itoa(serverPage)}}
	if f.Limit > 0 && f.Limit < serverPage {
		q.Set("limit", strconv.Itoa(f.Limit))
	}
	for key, value := range map[string]string{
		"id": f.ID, "about": f.About, "session": f.Session, "task": f.Task, "agent": f.Agent, "role": f.Role, "user": f.User,
		"kind": f.Kind, "target": f.Target, "verdict": string(f.Verdict), "text": f.Text, key: value,
	} {
		if value != "" {
			q.Set(key, value)
		}
	}
	for key, at := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !at.IsZero() {
			q.Set(key, at.Format(time.RFC3339Nano))
		}
	}
	for key, seq := range map[string]int64{"after": f.After, "before": f.Before} {
		if seq > 0 {
			q.Set(key, strconv.FormatInt(seq, 10))
		}
	}
	return q.Encode()
}
