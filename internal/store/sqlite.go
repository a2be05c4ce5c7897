package store

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/ncruces/go-sqlite3"
)

const maxSQLiteConns = 4

// sqliteEngine keeps a few connections, opened only as they are needed.
type sqliteEngine struct {
	path  string
	slots chan struct{} // one for each connection in use

	mu      sync.Mutex
	idle    []*sqliteConn
	closed  bool
	queue   []*job
	writing bool
}

func openSQLite(path string) (*sqliteEngine, error) {
	conns := 1
	if path != Memory {
		conns = maxSQLiteConns
		var err error
		if path, err = filepath.Abs(path); err == nil { // later connections must find it after a chdir
			err = createPrivate(path)
		}
		if err != nil {
			return nil, err
		}
	}
	return &sqliteEngine{path: path, slots: make(chan struct{}, conns)}, nil
}

// with lends fn a connection.
func (e *sqliteEngine) with(ctx context.Context, fn func(*sqliteConn) error) error {
	select {
	case e.slots <- struct{}{}:
	default: // asking a request's context for its channel has a cost
		select {
		case e.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer func() { <-e.slots }()
	c, err := e.take()
	if err != nil {
		return err
	}
	err = fn(c)
	// A connection that was opened read-only stays so, even once the file is mended.
	if c.spoilt && e.path != Memory {
		_ = c.close()
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.idle = append(e.idle, c)
	return err
}

func (e *sqliteEngine) take() (*sqliteConn, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, ErrClosed
	}
	if n := len(e.idle) - 1; n >= 0 {
		c := e.idle[n]
		e.idle = e.idle[:n]
		return c, nil
	}
	return connectSQLite(e.path)
}

func (e *sqliteEngine) close() error {
	for range cap(e.slots) {
		e.slots <- struct{}{}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	var err error
	for _, c := range e.idle {
		err = errors.Join(err, c.close())
	}
	e.idle, e.closed = nil, true
	for range cap(e.slots) {
		<-e.slots
	}
	return err
}

func (e *sqliteEngine) view(ctx context.Context) querier { return sqliteView{ctx, e} }

type sqliteView struct {
	ctx    context.Context
	engine *sqliteEngine
}

func (v sqliteView) run(sql string, args []any, each func(row) error) (n int64, err error) {
	err = v.engine.with(v.ctx, func(c *sqliteConn) (err error) {
		defer c.conn.SetInterrupt(c.conn.SetInterrupt(v.ctx))
		n, err = c.run(sql, args, each)
		return err
	})
	return n, err
}

// made refuses another program's database, such as an evidence source that was named by mistake.
func (e *sqliteEngine) made(d db) (bool, error) {
	ours, err := one(d, itself[string], "select max(name = 'marks') from sqlite_schema") // null with no table at all
	if ours == "0" {
		return false, errForeign
	}
	return ours == "1", err
}

func (*sqliteEngine) translate(sql string) string { return sql }

// prepare turns on the write-ahead log. SQLite does not wait for the lock that this needs.
func (e *sqliteEngine) prepare(ctx context.Context) error {
	return e.with(ctx, func(c *sqliteConn) error {
		for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
			err := c.conn.Exec("pragma journal_mode = wal")
			if err == nil {
				return nil
			}
			if !errors.Is(err, sqlite3.BUSY) || time.Now().After(deadline) {
				return c.explain(err)
			}
		}
	})
}
