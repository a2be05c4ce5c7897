package store

import (
	"context"
	"fmt"
	"strings"
)

// migrations take a store from one version to the next. Once released, one never changes.
// They are in SQLite's dialect, which toPostgres translates.
var migrations = []string{`
create table marks (name text primary key, n int8 not null, hash blob) without rowid;
insert into marks values ('head', 0, null), ('pruned', 0, null), ('epoch', 0, null);
create table records (seq integer primary key, id text, at int8, latest int8, kind text, session text, task text,
 agent text, role text, person text, target text, verdict text, risk text, about text, n int8, hash blob, body blob);
create index records_id on records (id);
create index records_session on records (session, seq);
create index records_task on records (task, seq) where task <> '';
create index records_about on records (about) where about <> '';
create index records_denied on records (seq) where verdict = 'deny';
create index records_task_denied on records (task, verdict, seq, hash, body) where task <> '' and verdict = 'deny';
create table unsealed (n serial primary key, body blob);
create table passes (id text primary key, holder text, digest text, kind text, agent text, session text, token text,
 expires int8, body blob) without rowid;
create index passes_holder on passes (holder, digest);
create table consumed (name text primary key, at int8, pass text) without rowid;
create table kept (id text primary key, session text, expires int8, body blob) without rowid;
create table rates (name text primary key, n int8, expires int8) without rowid;
create table hits (name text, n int8, expires int8, primary key (name, n)) without rowid;
create table counters (name text primary key, total int8) without rowid;
create table sessions (id text primary key, agent text, token text, started int8, workspace text, stopped text,
 body blob) without rowid;
create table members (session text, kind text, value text, body blob, primary key (session, kind, value)) without rowid;
create table requests (id text primary key, pending text unique, status text, agent text, session text, token text,
 policy text, needed int8, given int8, created int8, expires int8, answerer text, note text, body blob);
create table votes (request text, person text, at int8, primary key (request, person)) without rowid;
create table tokens (id text primary key, hash text unique, agent text, session text, parent text,
 expires int8, revoked int8, body blob);
create index tokens_parent on tokens (parent);
create table pins (kind text, source text, name text, digest text, offered text, at int8,
 primary key (kind, source, name)) without rowid;
create table policies (name text, n int8, version text, base text, author text, note text, at int8, body blob,
 primary key (name, n));
create table outbox (id text primary key, channel text, attempts int8, due int8, expires int8, failure text, body blob)
`, `
create index records_notable on records (seq) where verdict in ('deny', 'ask') or risk >= 'L3' or kind = 'alert';
alter table requests add column callers text
`}

// toPostgres also drops an index's copy of whole records, which PostgreSQL has no room for. On
// SQLite that copy keeps a task's refusals side by side, however scattered they are in the trail.
func toPostgres(sql string) string {
	return strings.NewReplacer(", hash, body)", ")", " without rowid", "", " blob", " bytea", " integer", " int8",
		" serial", " bigserial", " text", ` text collate "C"`).Replace(sql)
}

// migrator is the part of an engine that knows where the schema's version is kept.
type migrator interface {
	version(d db) (int, error)
	// prepare readies a store that is about to be migrated.
	prepare(ctx context.Context) error
	// apply runs a migration's statements and sets the version.
	apply(d db, statements string, version int) error
}

// migrate writes nothing to a store that is current, or newer.
func (s *Store) migrate(ctx context.Context) error {
	known := func(d db) (int, error) {
		version, err := s.engine.version(d)
		if err == nil && version > len(migrations) {
			err = fmt.Errorf("it has version %d, from a newer Lidgate; this one knows up to %d, so upgrade it", version, len(migrations))
		}
		return version, err
	}
	if version, err := known(s.View(ctx).db); err != nil || version == len(migrations) {
		return err
	}
	if err := s.engine.prepare(ctx); err != nil {
		return err
	}
	return s.engine.commit(ctx, true, func(tx *Tx) error {
		version, err := known(tx.db) // another process may have got here first
		for ; err == nil && version < len(migrations); version++ {
			err = s.engine.apply(tx.db, migrations[version], version+1)
		}
		return err
	})
}

func (d db) script(statements string) error {
	for statement := range strings.SplitSeq(statements, ";") {
		if err := d.exec(statement); err != nil {
			return err
		}
	}
	return nil
}
