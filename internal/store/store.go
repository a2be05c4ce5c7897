// Package store holds all of Lidgate's state and all of its SQL, for SQLite and PostgreSQL.
//
// Each guarantee is a unique insert or a conditional update, so it holds across processes and
// replicas. Callers pass the time in. A zero expiry means never.
package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
)

// Memory is the URL of a store that lasts only until it is closed.
const Memory = ":memory:"

// The errors that callers tell apart.
var (
	ErrNotFound = errors.New("not found")
	ErrClosed   = errors.New("the store is closed")
	// ErrUnavailable marks every failure of the database itself.
	ErrUnavailable = errors.New("the store is unavailable")
)

// patience bounds the wait for a lock or a database, so that an outage denies instead of hanging.
const patience = 15 * time.Second

// engine is what differs between the databases.
type engine interface {
	// made reports whether the database holds a store's tables.
	made(d db) (bool, error)
	// prepare readies a database that is, or is about to be, a store.
	prepare(ctx context.Context) error
	// translate gives a migration in the database's own dialect.
	translate(sql string) string
	// view runs statements outside any transaction.
	view(ctx context.Context) querier
	// commit runs fn in a durable transaction. With alone, no other transaction runs beside it.
	commit(ctx context.Context, alone bool, fn func(*Tx) error) error
	close() error
}

// Store is an open store, safe for concurrent use.
type Store struct {
	engine engine
	batch  batch
	sealer *sealer // nil where a record is sealed as it is written
	// notable says that this process has written a record which Filter.Notable selects.
	notable  atomic.Bool
	searches chan struct{}
}

// View reads the store. Its lookups return ErrNotFound for what is not there.
type View struct{ db }

// Tx is one caller's transaction. It also reads, and sees its own writes.
type Tx struct {
	View
	// records are written when the caller's function has succeeded.
	records []entry
}

// Open opens a store, making or migrating it if need be. url is a path, "sqlite:PATH",
// "postgres://…" or Memory.
func Open(url string) (*Store, error) {
	s, err := connect(url)
	if err == nil {
		if err = s.migrate(context.Background()); err != nil {
			_ = s.engine.close() // the first error says more
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the store: %w", err)
	}
	return s, nil
}

func connect(url string) (_ *Store, err error) {
	s := &Store{searches: make(chan struct{}, maxSearches)}
	switch scheme, _, found := strings.Cut(url, "://"); {
	case url == "" || url == "sqlite:" || url == "sqlite://":
		err = errors.New("its path is empty")
	case found && (scheme == "postgres" || scheme == "postgresql"):
		var pg *postgresEngine
		pg, err = openPostgres(url)
		s.engine, s.sealer = pg, &sealer{engine: pg}
	case found && scheme != "sqlite":
		err = fmt.Errorf("the scheme %q is not sqlite or postgres", scheme)
	default:
		s.engine, err = openSQLite(strings.TrimPrefix(strings.TrimPrefix(url, "sqlite://"), "sqlite:"))
	}
	return s, err
}

// View returns a reader whose every call sees all that has been committed.
func (s *Store) View(ctx context.Context) View { return View{db{s.engine.view(ctx)}} }

// Commit runs fn in a transaction and returns once that is durable. Concurrent callers share one
// write to the disk, but an error from fn undoes only fn's own work, and is returned as it is.
//
// fn must be quick, and must reach the store only through its Tx. It is run again after a
// deadlock, so it must set its results afresh each time.
func (s *Store) Commit(ctx context.Context, fn func(*Tx) error) error {
	return s.commit(ctx, false, fn)
}

// commit takes the batched records along, which keeps the trail in order and saves them a write.
func (s *Store) commit(ctx context.Context, alone bool, fn func(*Tx) error) error {
	riders := s.batch.board()
	err := s.engine.commit(ctx, alone, func(tx *Tx) error {
		tx.records = append(tx.records, riders...)
		err := fn(tx)
		s.notice(tx.records...)
		return err
	})
	s.alight(riders, err)
	if err == nil {
		s.sealer.wake()
	}
	return err
}

// Close writes the batched records and closes the store.
func (s *Store) Close() error {
	if !s.batch.shut() {
		return nil
	}
	err := s.Flush(context.Background())
	s.sealer.stop()
	return errors.Join(err, s.engine.close())
}
