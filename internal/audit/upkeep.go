// Package audit reads the trail of records: it words them, ships them, raises alerts from them
// and retires them. The store keeps and chains them.
package audit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

// Config is what the policy says of the trail.
type Config struct {
	Audit  action.AuditConfig
	Alerts action.AlertConfig
}

const (
	tick       = 250 * time.Millisecond
	retryEvery = 2 * time.Second
	tidyEvery  = 10 * time.Minute
	// lastPass bounds what a dead collector adds to a process's exit.
	lastPass = time.Second
)

// chore is one job that is done again and again, beside the others.
type chore struct {
	name  string
	every time.Duration
	do    func(context.Context) error
}

// choreState is what a process remembers of a chore.
type choreState struct {
	busy    bool
	next    time.Time
	failing time.Time
	alerted bool
}

type upkeep struct {
	store  *store.Store
	config func() Config
	warn   func(error)
	// owner names this process in leases. Without one, leases are ignored.
	owner string

	running sync.WaitGroup
	mu      sync.Mutex
	states  map[string]*choreState
}

// Start ships records, raises alerts, applies retention and sweeps the store, in the background.
// Any number of processes may do so on one store. config is asked afresh each time; warn hears
// when a job starts to fail. stop makes one last, brief pass, and must come before the store's Close.
func Start(s *store.Store, config func() Config, warn func(error)) (stop func()) {
	u := &upkeep{store: s, config: config, warn: warn, owner: action.NewID(), states: map[string]*choreState{}}
	ctx, cancel := context.WithCancel(context.Background())
	u.running.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(tick):
				for _, c := range u.chores(config()) {
					u.begin(ctx, c)
				}
			}
		}
	})
	return sync.OnceFunc(func() {
		cancel()
		u.running.Wait()
		u.finish()
	})
}

// finish does what a brief process, such as a hook, would otherwise leave undone.
func (u *upkeep) finish() {
	c := u.config()
	if len(c.Audit.Ship) == 0 && c.Audit.Retention == 0 && !u.store.WroteNotable() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastPass)
	defer cancel()
	if err := u.once(ctx, c); err != nil {
		u.warn(err)
	}
}

// Once does each of Start's jobs to its end, now, whoever else is doing them.
func Once(ctx context.Context, s *store.Store, c Config) error {
	return (&upkeep{store: s}).once(ctx, c)
}

func (u *upkeep) once(ctx context.Context, c Config) error {
	errs := []error{u.store.Flush(ctx)}
	for _, job := range u.chores(c) {
		if err := job.do(ctx); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", job.name, err))
		}
	}
	return errors.Join(errs...)
}

func (u *upkeep) chores(c Config) []chore {
	all := []chore{{"raising alerts", 0, func(ctx context.Context) error {
		return raiseAlerts(ctx, u.store, c.Alerts.WithDefaults(), time.Now())
	}}}
	for _, collector := range c.Audit.Ship {
		all = append(all, chore{"shipping to " + describe(collector), 0, func(ctx context.Context) error {
			return ship(ctx, u.store, collector, u.owner)
		}})
	}
	return append(all, chore{"tidying the store", time.Minute, func(ctx context.Context) error {
		return u.tidy(ctx, c.Audit, time.Now())
	}})
}

// begin starts a chore that is due and is not still running.
func (u *upkeep) begin(ctx context.Context, c chore) {
	u.mu.Lock()
	defer u.mu.Unlock()
	state := u.states[c.name]
	if state == nil {
		state = &choreState{}
		u.states[c.name] = state
	}
	if state.busy || time.Now().Before(state.next) {
		return
	}
	state.busy = true
	u.running.Go(func() {
		if err := c.do(ctx); ctx.Err() == nil {
			u.ended(ctx, c, state, err)
		}
		u.mu.Lock()
		defer u.mu.Unlock()
		state.busy = false
	})
}

// ended warns once for each outage, and raises an alert for one that lasts.
func (u *upkeep) ended(ctx context.Context, c chore, state *choreState, err error) {
	now := time.Now()
	if err == nil {
		state.next, state.failing, state.alerted = now.Add(c.every), time.Time{}, false
		return
	}
	err = fmt.Errorf("%s: %w", c.name, err)
	state.next = now.Add(max(c.every, retryEvery))
	if state.failing.IsZero() {
		state.failing = now
		u.warn(err)
	}
	if alerts := u.config().Alerts.WithDefaults(); !state.alerted && now.Sub(state.failing) >= time.Minute {
		state.alerted = nil == u.store.Commit(ctx, func(tx *store.Tx) error {
			return (&alerter{tx: tx, config: alerts}).raise(action.AlertShipping, c.name, &action.Record{Time: now}, err.Error())
		})
	}
}

// tidy never removes a record that a collector, or the alerts, have yet to see.
func (u *upkeep) tidy(ctx context.Context, c action.AuditConfig, now time.Time) error {
	if mine, err := lease(ctx, u.store, "tidy", u.owner, tidyEvery); err != nil || !mine {
		return err
	}
	if err := u.store.Sweep(ctx, now); err != nil || c.Retention == 0 {
		return err
	}
	cursors := []string{alertCursor}
	for _, collector := range c.Ship {
		cursors = append(cursors, cursorName(collector))
	}
	upTo := int64(math.MaxInt64)
	for _, name := range cursors {
		seen, err := u.store.View(ctx).Cursor(name)
		if err != nil {
			return err
		}
		upTo = min(upTo, seen)
	}
	_, err := u.store.Prune(ctx, now.Add(-c.Retention), upTo, now)
	return err
}

// lease keeps other processes from doing the same job for a while.
func lease(ctx context.Context, s *store.Store, name, owner string, length time.Duration) (mine bool, err error) {
	if owner == "" {
		return true, nil
	}
	err = s.Commit(context.WithoutCancel(ctx), func(tx *store.Tx) (err error) {
		now := time.Now()
		mine, err = tx.Lease(name, owner, now.Add(length), now)
		return err
	})
	return mine, err
}
