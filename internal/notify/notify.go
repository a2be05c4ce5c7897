// Package notify tells people of held actions and alerts, through chat robots and webhooks.
// Notices wait in the store's outbox, so any process with the same channel can send them.
package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/audit"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

const (
	tick = 250 * time.Millisecond
	// lastPass bounds what a slow service adds to a process's exit.
	lastPass = 3 * time.Second
	// claimed is how long a process has to send what it has taken, before another may.
	claimed  = sendTimeout + 5*time.Second
	maxBatch = 100
)

// Notifier fills and empties the outbox of one store.
type Notifier struct {
	Store *store.Store
	// Console is the console's address, in place of the policy's.
	Console string
	// Warn hears once of each fault, until the channel works again.
	Warn func(error)

	// busy holds the keys of the channels that are being sent to, and said the last warning about each.
	busy, said sync.Map
	running    sync.WaitGroup
}

// OnHold queues a notice in the transaction that stores the request. A channel that is set up
// wrongly does not fail it: the request can still be answered.
func (n *Notifier) OnHold(tx *store.Tx, p *policy.Policy, r *store.Request) error {
	if len(p.Notify) == 0 {
		return nil
	}
	held, err := heldNotice(r, n.console(p))
	if err != nil {
		return err
	}
	return enqueue(tx, channels(p, func(string, error) {}), &held)
}

func (n *Notifier) console(p *policy.Policy) string {
	return cmp.Or(n.Console, policy.ExpandSet(p.Approvals.URL))
}

func channels(p *policy.Policy, broken func(key string, err error)) (working []channel) {
	for i, c := range p.Notify {
		if ch, err := newChannel(c); err == nil {
			working = append(working, ch)
		} else {
			broken(fmt.Sprint(i), fmt.Errorf("notifications to %s are off: %w", ch.name, err))
		}
	}
	return working
}

func enqueue(tx *store.Tx, channels []channel, n *notice) error {
	body, err := action.Encode(n)
	for i := 0; i < len(channels) && err == nil; i++ {
		key := channels[i].key
		err = tx.Enqueue(store.Message{ID: n.ID + " " + key, Channel: key, Body: body, Expires: n.Expires})
	}
	return err
}

// Start sends in the background, by the policy in force. stop makes a last, brief pass, so that
// a process as short as a hook still sends what it queued; it must come before the store's Close.
func (n *Notifier) Start(inForce func() *policy.Policy) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				n.running.Wait()
				n.pass(ctx, inForce())
				n.running.Wait()
				return
			case <-time.After(tick):
				n.pass(ctx, inForce())
			}
		}
	}()
	return sync.OnceFunc(func() {
		defer cancel()
		defer time.AfterFunc(lastPass, cancel).Stop()
		close(stopping)
		<-stopped
	})
}

// pass starts on each channel that has something waiting, so that a slow one holds up no other.
func (n *Notifier) pass(ctx context.Context, p *policy.Policy) {
	working := channels(p, n.warn)
	if len(working) == 0 || ctx.Err() != nil {
		return
	}
	console := n.console(p)
	n.warn(audit.AlertChannel, n.spreadAlerts(ctx, working, console))
	for _, c := range working {
		if _, busy := n.busy.LoadOrStore(c.key, true); !busy {
			n.running.Go(func() {
				defer n.busy.Delete(c.key)
				if err := n.drain(ctx, &c, console); err != nil && ctx.Err() == nil {
					n.warn(c.key, fmt.Errorf("notifying %s: %w", c.name, err))
				}
			})
		}
	}
}

func (n *Notifier) warn(about string, err error) {
	if err == nil || errors.Is(err, context.Canceled) {
		n.said.Delete(about)
	} else if before, _ := n.said.Swap(about, err.Error()); before != err.Error() {
		n.Warn(err)
	}
}

// spreadAlerts turns each alert into a notice for each channel, which is then retried by itself.
func (n *Notifier) spreadAlerts(ctx context.Context, channels []channel, console string) error {
	now := time.Now()
	if due, err := n.Store.View(ctx).Due(audit.AlertChannel, now); err != nil || !due {
		return err
	}
	return n.Store.Commit(ctx, func(tx *store.Tx) error {
		alerts, err := tx.Claim(audit.AlertChannel, maxBatch, claimed, now)
		for i := 0; i < len(alerts) && err == nil; i++ {
			if alert, damaged := alertNotice(&alerts[i], console); damaged == nil {
				err = enqueue(tx, channels, &alert)
			}
			err = errors.Join(err, tx.Sent(alerts[i].ID))
		}
		return err
	})
}
