package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/ncruces/go-sqlite3"
)

const (
	maxSQLiteConns = 4
	// maxStatements bounds a connection's cache, as filters build SQL of many shapes.
	maxStatements = 200
)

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
		if err := createPrivate(path); err != nil {
			return nil, err
		}
	}
	return &sqliteEngine{path: path, slots: make(chan struct{}, conns)}, nil
}

// createPrivate makes the file for this user alone. SQLite gives its other files the same mode.
func createPrivate(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// with lends fn a connection.
func (e *sqliteEngine) with(ctx context.Context, fn func(*sqliteConn) error) error {
	select {
	case e.slots <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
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

type sqliteConn struct {
	path       string
	conn       *sqlite3.Conn
	statements map[string]*sqlite3.Stmt
	spoilt     bool
}

func connectSQLite(path string) (*sqliteConn, error) {
	c := &sqliteConn{path: path, statements: map[string]*sqlite3.Stmt{}}
	var err error
	if c.conn, err = sqlite3.OpenFlags(path, sqlite3.OPEN_READWRITE); err != nil {
		return nil, c.explain(err)
	}
	// Without FULL, a power failure can undo a commit whose action has run.
	if err = errors.Join(c.conn.BusyTimeout(patience), c.conn.Exec("pragma synchronous=full")); err != nil {
		_ = c.conn.Close()
		return nil, c.explain(err)
	}
	return c, nil
}

func (c *sqliteConn) close() error {
	c.forgetStatements()
	return c.conn.Close()
}

func (c *sqliteConn) forgetStatements() {
	for _, stmt := range c.statements {
		_ = stmt.Close() // only repeats its last error
	}
	clear(c.statements)
}

func (c *sqliteConn) prepare(sql string) (*sqlite3.Stmt, error) {
	if stmt := c.statements[sql]; stmt != nil {
		return stmt, nil
	}
	if len(c.statements) >= maxStatements {
		c.forgetStatements()
	}
	stmt, _, err := c.conn.Prepare(strings.ReplaceAll(sql, "$", "?"))
	if err == nil {
		c.statements[sql] = stmt
	}
	return stmt, err
}

func (c *sqliteConn) run(sql string, args []any, each func(row) error) (int64, error) {
	stmt, err := c.prepare(sql)
	for i := 0; i < len(args) && err == nil; i++ {
		switch v := args[i].(type) {
		case int64:
			err = stmt.BindInt64(i+1, v)
		case string:
			err = stmt.BindText(i+1, v)
		case []byte:
			err = stmt.BindBlob(i+1, v)
		default:
			err = fmt.Errorf("cannot store a %T", v)
		}
	}
	if err != nil {
		return 0, c.explain(err)
	}
	for err == nil && stmt.Step() {
		if each != nil {
			err = each(sqliteRow{stmt})
		}
	}
	if failed := stmt.Reset(); failed != nil {
		return 0, c.explain(failed)
	}
	return c.conn.Changes(), err
}

func (c *sqliteConn) exec(sql string) error {
	_, err := c.run(sql, nil, nil)
	return err
}

// explain words a failure for the person who must mend it.
func (c *sqliteConn) explain(err error) error {
	cause := err.Error()
	switch {
	case errors.Is(err, sqlite3.FULL):
		cause = "the disk is full"
	case errors.Is(err, sqlite3.READONLY):
		cause, c.spoilt = "the file or its folder is read-only", true
	case errors.Is(err, sqlite3.BUSY):
		cause = "another process has kept it locked"
	case errors.Is(err, sqlite3.NOTADB):
		cause = "the file is not an SQLite database"
	case errors.Is(err, sqlite3.IOERR), errors.Is(err, sqlite3.CANTOPEN):
		c.spoilt = true
	}
	return fmt.Errorf("%w: %s: %s", ErrUnavailable, c.path, cause)
}

type sqliteRow struct{ stmt *sqlite3.Stmt }

func (r sqliteRow) integer(i int) int64 { return r.stmt.ColumnInt64(i) }
func (r sqliteRow) text(i int) string   { return r.stmt.ColumnText(i) }
func (r sqliteRow) bytes(i int) []byte  { return r.stmt.ColumnBlob(i, nil) }

func (e *sqliteEngine) version(d db) (int, error) { return one(d, itself[int], "pragma user_version") }

func (e *sqliteEngine) apply(d db, statements string, version int) error {
	return d.script(fmt.Sprintf("%s; pragma user_version = %d", statements, version))
}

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
