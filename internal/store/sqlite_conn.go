package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"
)

const (
	// maxStatements bounds a connection's cache, as filters build SQL of many shapes.
	maxStatements = 200
	// A process writes its log back into the file at this many pages.
	checkpointPages = 1000
	// One that lived so briefly, such as a hook, leaves a log this short to the next.
	briefLife, shortLog = 100 * time.Millisecond, 64
)

type sqliteConn struct {
	path       string
	conn       *sqlite3.Conn
	statements map[string]*statement
	spoilt     bool
	opened     time.Time
	// logged is the length of the log, in pages, after this connection's last commit.
	logged int
}

func connectSQLite(path string) (*sqliteConn, error) {
	c := &sqliteConn{path: path, statements: map[string]*statement{}, opened: time.Now()}
	if path != Memory {
		defer clearIndex(path)()
	}
	var err error
	if c.conn, err = sqlite3.OpenFlags(sqliteURI(path), sqlite3.OPEN_READWRITE|sqlite3.OPEN_URI); err != nil {
		return nil, c.explain(err)
	}
	_, err = c.conn.Config(sqlite3.DBCONFIG_NO_CKPT_ON_CLOSE, true)
	c.conn.WALHook(c.committed)
	// Without FULL, a power failure can undo a commit whose action has run. On macOS that takes fullfsync too.
	const settings = "pragma synchronous = full; pragma fullfsync = on; pragma journal_size_limit = 8388608"
	if err = errors.Join(err, c.conn.BusyHandler(backOff()), c.conn.Exec(settings)); err != nil {
		_ = c.conn.Close()
		return nil, c.explain(err)
	}
	return c, nil
}

// backOff waits for a lock in pauses that grow with the wait. The driver's own handler tries every
// millisecond, so that hundreds of waiting processes leave the lock's holder no CPU to finish with.
func backOff() func(context.Context, int) bool {
	var began time.Time
	return func(ctx context.Context, tries int) bool {
		if tries == 0 {
			began = time.Now()
		}
		waited := time.Since(began)
		if waited > patience || ctx.Err() != nil {
			return false
		}
		time.Sleep(rand.N(min(time.Millisecond+waited/2, 250*time.Millisecond)))
		return true
	}
}

// committed ignores a failed checkpoint: the commit is safe in the log.
func (c *sqliteConn) committed(_ *sqlite3.Conn, schema string, pages int) error {
	if c.logged = pages; pages >= checkpointPages {
		_, _, _ = c.conn.WALCheckpoint(schema, sqlite3.CHECKPOINT_PASSIVE)
	}
	return nil
}

// close keeps the log's file, since making and removing it would cost four more writes to the disk.
func (c *sqliteConn) close() error {
	if !c.spoilt && (c.logged >= shortLog || c.logged > 0 && time.Since(c.opened) > briefLife) {
		// Only a write after the checkpoint restarts the log, which the next process must read whole.
		_, _, _ = c.conn.WALCheckpoint("main", sqlite3.CHECKPOINT_PASSIVE)
		_ = c.conn.Exec("pragma busy_timeout = 0; update marks set hash = randomblob(8) where name = 'epoch'")
	}
	c.forgetStatements()
	return c.conn.Close()
}

func (c *sqliteConn) forgetStatements() {
	for _, stmt := range c.statements {
		_ = stmt.Close() // only repeats its last error
	}
	clear(c.statements)
}

func (c *sqliteConn) prepare(sql string) (*statement, error) {
	if stmt := c.statements[sql]; stmt != nil {
		return stmt, nil
	}
	if len(c.statements) >= maxStatements {
		c.forgetStatements()
	}
	stmt, _, err := c.conn.Prepare(strings.ReplaceAll(sql, "$", "?"))
	if err != nil {
		return nil, err
	}
	c.statements[sql] = &statement{stmt, make([]any, stmt.BindCount())}
	return c.statements[sql], nil
}

// statement remembers what is bound to it, as most of a record's columns are those of the one before.
type statement struct {
	*sqlite3.Stmt
	bound []any
}

func (s *statement) bind(args []any) (err error) {
	if len(args) != len(s.bound) {
		return fmt.Errorf("a statement takes %d values, and was given %d", len(s.bound), len(args))
	}
	for i, arg := range args {
		if _, blob := arg.([]byte); !blob && arg == s.bound[i] && arg != nil {
			continue
		}
		switch s.bound[i] = nil; v := arg.(type) {
		case int64:
			err = s.BindInt64(i+1, v)
		case string:
			err = s.BindText(i+1, v)
		case []byte:
			arg, err = nil, s.BindBlob(i+1, v)
		default:
			err = fmt.Errorf("cannot store a %T", v)
		}
		if err != nil {
			return err
		}
		s.bound[i] = arg
	}
	return nil
}

func (c *sqliteConn) run(sql string, args []any, each func(row) error) (int64, error) {
	stmt, err := c.prepare(sql)
	if err == nil {
		err = stmt.bind(args)
	}
	if err != nil {
		return 0, c.explain(err)
	}
	for err == nil && stmt.Step() {
		if each != nil {
			err = each(sqliteRow{stmt.Stmt})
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
func (r sqliteRow) bytes(i int) []byte  { return r.stmt.ColumnRawBlob(i) }
