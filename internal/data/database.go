package data

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/inspect/sql"
)

const (
	maxSchemaFile = 256 << 20
	// A live schema is read again when it is older than schemaAge, or older than retryAge and
	// lacks a name. A failure is kept for retryAge too, so that calls cannot flood the server.
	schemaAge     = 30 * time.Second
	retryAge      = time.Second
	schemaTimeout = 20 * time.Second
)

// Source says where a database's schema comes from: a DDL file, a live database, or neither.
type Source struct {
	Dialect string // "postgres", "mysql" or "sqlite"
	File    string
	URL     string // postgres://, mysql:// or sqlite:
}

// Database is a dialect and a schema. It is safe for concurrent use.
type Database struct {
	source  Source
	dialect sql.Dialect

	mu     sync.Mutex
	schema *sql.Schema
	err    error
	readAt time.Time
}

// Open checks the dialect and does no I/O: the schema is read when a statement first needs it.
func Open(source Source) (*Database, error) {
	dialect, err := sql.ParseDialect(source.Dialect)
	if err != nil {
		return nil, err
	}
	return &Database{source: source, dialect: dialect}, nil
}

// Load reads the schema now, for a caller that wants to report a bad one early.
func (db *Database) Load(ctx context.Context) error {
	_, err := db.current(ctx, schemaAge)
	return err
}

// current returns the schema. A live one is no older than age.
func (db *Database) current(ctx context.Context, age time.Duration) (*sql.Schema, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.err != nil {
		age = retryAge
	}
	if db.readAt.IsZero() || (db.source.URL != "" || db.err != nil) && time.Since(db.readAt) > age {
		// Other calls wait for this read, so it must outlast the one that started it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), schemaTimeout)
		defer cancel()
		db.schema, db.err = db.read(ctx)
		db.readAt = time.Now()
	}
	return db.schema, db.err
}

func (db *Database) read(ctx context.Context) (*sql.Schema, error) {
	switch {
	case db.source.URL != "":
		return readLive(ctx, db.dialect, db.source.URL)
	case db.source.File != "":
		schema, err := readDDL(db.dialect, db.source.File)
		if err != nil {
			return nil, fmt.Errorf("the schema file %s: %w", db.source.File, err)
		}
		return schema, nil
	}
	return sql.NewSchema(db.dialect), nil
}

func readDDL(dialect sql.Dialect, name string) (*sql.Schema, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSchemaFile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxSchemaFile {
		return nil, fmt.Errorf("it is larger than %d MiB; dump the schema without the rows", maxSchemaFile>>20)
	}
	return sql.ParseDDL(dialect, string(text))
}
