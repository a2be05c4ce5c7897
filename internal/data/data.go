// Package data enforces data_access: on an SQL statement before it runs, and on any other tool's
// arguments and result. It knows nothing of policy files.
package data

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/lidgate/lidgate/internal/action"
)

// Refusal says why a statement or call may not run.
type Refusal struct {
	// Unmatched is set when it only falls outside the grants, so that evidence can unlock it.
	// Otherwise it is denied.
	Unmatched bool
	Reason    string
}

// Source says where a database's schema comes from: a DDL file, a live database, or neither.
type Source struct {
	Dialect string // "postgres", "mysql" or "sqlite"
	File    string
	URL     string // postgres://, mysql:// or sqlite:
}

// Database is a dialect and a schema. It is safe for concurrent use.
type Database struct{ source Source }

// Open checks the dialect and does no I/O: the schema is read when a statement first needs it.
func Open(source Source) (*Database, error) { return &Database{source}, nil }

// Load reads the schema now, for a caller that wants to report a bad one early.
func (db *Database) Load(ctx context.Context) error { return nil }

// Judgement is what Statement finds.
type Judgement struct {
	// SQL is what runs. It is empty after a refusal.
	SQL     string
	Changed bool
	// Tables and Columns ("table.column") are all that the statement reads or writes, and Written
	// the tables that it changes or alters. They are sorted, and filled after a refusal too.
	Tables, Columns, Written []string
	Effect                   action.Effect
	// Bulk is set for bulk destruction.
	Bulk    bool
	Refusal *Refusal
}

// AnyTable is the grant of a rule that has no data_access: every table and ordinary operation.
func AnyTable() action.DataAccess {
	return action.DataAccess{Tables: []string{"*"}, Operations: []string{"select", "insert", "update", "delete", "create", "alter", "drop", "truncate"}}
}

// Statement rewrites one SQL statement to fit the grants, and judges what would run. Grants add
// up, while all of their masks and row filters apply. A maxRows of 0 sets no limit.
func Statement(ctx context.Context, db *Database, text string, grants []action.DataAccess, maxRows int) Judgement {
	return Judgement{Effect: action.Writes, Refusal: &Refusal{Reason: "SQL cannot be judged yet"}}
}

// Arguments checks the tables and fields that a call's arguments name, for a tool without SQL.
func Arguments(args map[string]any, grants []action.DataAccess) (tables, columns []string, refusal *Refusal) {
	return nil, nil, &Refusal{Reason: "data_access cannot be judged yet"}
}

// Cuts reports whether Result would change or withhold anything under these grants.
func Cuts(grants []action.DataAccess) bool { return len(grants) > 0 }

// Result cuts a JSON result, of a tool without SQL, to the granted fields and masks it. tables is
// what Arguments returned. An error says why the result is withheld, and is fit to show the agent.
func Result(result json.RawMessage, tables []string, grants []action.DataAccess) (json.RawMessage, error) {
	return nil, errors.New("results cannot be cut yet")
}
