package serve

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"
)

// laneCall is a request's context. It watches for the caller hanging up only once something
// waits on it, as a held action does.
type laneCall struct {
	context.Context
	conn *laneConn

	mu      sync.Mutex
	watched context.Context
	cancel  context.CancelFunc
	stop    func()
}

func (l *laneCall) current() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watched != nil {
		return l.watched
	}
	return l.Context
}

func (l *laneCall) Err() error        { return l.current().Err() }
func (l *laneCall) Value(key any) any { return l.current().Value(key) }

func (l *laneCall) Done() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watched != nil {
		return l.watched.Done()
	}
	l.watched, l.cancel = context.WithCancel(l.Context)
	c, read := l.conn, make(chan struct{})
	c.interrupt(time.Time{})
	go func() {
		defer close(read)
		if _, err := c.in.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			l.cancel()
		}
	}()
	l.stop = func() {
		c.interrupt(time.Now())
		<-read
	}
	return l.watched.Done()
}

// end takes the connection back from the watcher, and keeps another from starting.
func (l *laneCall) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stop != nil {
		l.stop()
		l.cancel()
		l.stop = nil
	} else if l.watched == nil {
		l.watched = l.Context
	}
}

// interrupt sets the read deadline until the next renew.
func (c *laneConn) interrupt(at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.renewed = time.Time{}
	_ = c.SetReadDeadline(at) // a broken connection fails its next read
}
