package remote

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

const reconnectEvery = 250 * time.Millisecond

// Watch implements action.Gate. It outlasts a restart of the server. A server that stays away
// could not deliver a kill, so after three times the client's patience the session stops.
func (g *Gate) Watch(ctx context.Context, who action.Identity) (<-chan action.Event, error) {
	w := &watcher{Gate: g, who: g.placed(who), events: make(chan action.Event, 1)}
	if err := w.connect(ctx); err != nil {
		return nil, err
	}
	go w.run(ctx)
	return w.events, nil
}

type watcher struct {
	*Gate
	who    action.Identity
	events chan action.Event

	stream  io.ReadCloser
	silence *time.Timer // hangs up
	hangUp  context.CancelFunc
}

func (w *watcher) connect(ctx context.Context) (err error) {
	ctx, w.hangUp = context.WithCancel(ctx)
	w.silence = time.AfterFunc(w.patience, w.hangUp)
	if w.stream, err = w.send(ctx, http.MethodPost, "/v1/events", nil, w.who); err != nil {
		w.silence.Stop()
		w.hangUp()
	}
	return err
}

func (w *watcher) run(ctx context.Context) {
	defer close(w.events)
	for !w.relay(ctx) {
		if err := w.reconnect(ctx); err != nil {
			w.emit(ctx, action.Event{Stop: true, Reason: err.Error()})
			break
		}
	}
	<-ctx.Done()
}

// relay passes on events until the stream ends, and reports whether the session has stopped.
func (w *watcher) relay(ctx context.Context) bool {
	defer w.hangUp()
	defer w.silence.Stop()
	defer w.stream.Close()
	for lines := json.NewDecoder(w.stream); ; w.silence.Reset(w.patience) {
		var event action.Event
		if lines.Decode(&event) != nil {
			return false
		}
		if event.Policy != "" {
			w.policy.Store(event.Policy)
		}
		if event != (action.Event{}) {
			w.emit(ctx, event)
		}
		if event.Stop {
			return true
		}
	}
}

func (w *watcher) reconnect(ctx context.Context) error {
	for limit := time.Now().Add(3 * w.patience); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(reconnectEvery):
		}
		err := w.connect(ctx)
		if err == nil {
			w.catchUp(ctx)
		}
		if err == nil || turnedAway(err) || time.Now().After(limit) {
			return err
		}
	}
}

// catchUp reports a policy that came into force while the stream was down.
func (w *watcher) catchUp(ctx context.Context) {
	before := w.policy.Load()
	if plan, err := w.Open(ctx, w.who, action.Opening{}); err == nil && before != plan.Policy {
		w.emit(ctx, action.Event{Policy: plan.Policy})
	}
}

func (w *watcher) emit(ctx context.Context, event action.Event) {
	if ctx.Err() != nil {
		return
	}
	select {
	case w.events <- event:
	case <-ctx.Done():
	}
}
