package store

import (
	"context"
	"fmt"
	"strings"
)

// job is one caller's share of a transaction.
type job struct {
	ctx  context.Context
	fn   func(*Tx) error
	err  error
	turn chan bool // true to write the queue, false once another caller has written this job
}

// commit queues fn. The first caller in the queue writes for all that are waiting.
func (e *sqliteEngine) commit(ctx context.Context, _ bool, fn func(*Tx) error) error {
	mine := &job{ctx: ctx, fn: fn, turn: make(chan bool, 1)}
	e.mu.Lock()
	e.queue = append(e.queue, mine)
	follow := e.writing
	e.writing = true
	e.mu.Unlock()
	if follow && !<-mine.turn {
		return mine.err
	}

	e.mu.Lock()
	jobs := e.queue
	e.queue = nil
	e.mu.Unlock()
	err := e.with(context.Background(), func(c *sqliteConn) error { return c.write(jobs) })
	for _, j := range jobs {
		if err != nil {
			j.err = err
		}
		j.turn <- false
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.writing = len(e.queue) > 0; e.writing {
		e.queue[0].turn <- true
	}
	return mine.err
}

// write runs jobs in one transaction. SQLite has a single writer, so sealing here queues nobody.
func (c *sqliteConn) write(jobs []*job) error {
	if err := c.exec("begin immediate"); err != nil {
		return err
	}
	defer func() {
		if !c.conn.GetAutocommit() && c.exec("rollback") != nil {
			c.spoilt = true
		}
	}()
	var records []entry
	for _, j := range jobs {
		tx := &Tx{View: View{db{&savepoint{conn: c}}}}
		if err := c.attempt(j, tx); err != nil {
			return err
		}
		if j.err == nil && len(jobs) == 1 {
			records = tx.records
		} else if j.err == nil {
			records = append(records, tx.records...)
		}
	}
	if err := chain(c, records); err != nil {
		return err
	}
	return c.exec("commit")
}

// attempt runs one job. It returns an error only when the whole transaction is lost.
func (c *sqliteConn) attempt(j *job, tx *Tx) error {
	if j.err = j.ctx.Err(); j.err != nil {
		return nil
	}
	j.err = guarded(j.fn, tx)
	point := tx.q.(*savepoint)
	if point.failed != nil {
		j.err = point.failed
	}
	switch {
	case c.conn.GetAutocommit():
		return point.failed
	case !point.set:
		return nil
	case j.err != nil:
		if err := c.exec("rollback to job"); err != nil {
			return err
		}
	}
	return c.exec("release job")
}

// guarded keeps one caller's panic from stranding the others.
func guarded(fn func(*Tx) error, tx *Tx) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a transaction panicked: %v", cause)
		}
	}()
	return fn(tx)
}

// savepoint is set at a job's first statement, since many jobs only add a record. After a
// failure it runs nothing: SQLite may have ended the transaction, and would commit each statement.
type savepoint struct {
	conn   *sqliteConn
	set    bool
	failed error
}

func (s *savepoint) run(sql string, args []any, each func(row) error) (n int64, _ error) {
	if !s.set && s.failed == nil {
		s.failed = s.conn.exec("savepoint job")
		s.set = s.failed == nil
	}
	if s.failed == nil {
		n, s.failed = s.conn.run(sql, args, each)
	}
	return n, s.failed
}

// rowsAtOnce is how many rows one statement takes, when there are so many.
const rowsAtOnce = 32

// insert says "or fail" to spare each statement a journal of its own: an error ends the transaction.
func (c *sqliteConn) insert(table, columns string, n int, row func(int) []any) (err error) {
	one := "(?" + strings.Repeat(",?", strings.Count(columns, ",")) + ")"
	var args []any
	next := 0
	for _, rows := range [...]int{rowsAtOnce, 1} {
		if n-next < rows {
			continue
		}
		sql := "insert or fail into " + table + " (" + columns + ") values " + one + strings.Repeat(","+one, rows-1)
		for ; next+rows <= n && err == nil; next += rows {
			args = args[:0]
			for i := range rows {
				args = append(args, row(next+i)...)
			}
			_, err = c.run(sql, args, nil)
		}
	}
	return err
}
