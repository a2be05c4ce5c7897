package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// migrations take a store from one version to the next. Once released, one never changes.
// They are in SQLite's dialect, which an engine translates. A table whose rows can be large keeps
// its rowid: without one, SQLite reads a whole row to compare its key.
var migrations = []string{`
create table marks (name text primary key, n int8 not null, hash blob) without rowid;
insert into marks values ('version', 0, null), ('head', 0, null), ('pruned', 0, null), ('epoch', 0, null);
create table records (seq integer primary key, id text, at int8, latest int8, kind text, session text, task text,
 agent text, role text, person text, target text, verdict text, risk text, about text, n int8, hash blob, body blob);
create index records_id on records (id);
create index records_session on records (session, seq);
create index records_task on records (task, seq) where task <> '';
create index records_about on records (about) where about <> '';
create index records_denied on records (seq) where verdict = 'deny';
create index records_task_denied on records (task, verdict, seq, hash, body) where task <> '' and verdict = 'deny';
create index records_notable on records (seq) where verdict in ('deny', 'ask') or risk >= 'L3' or kind = 'alert';
create table unsealed (n serial primary key, body blob);
create table passes (id text primary key, holder text, digest text, kind text, agent text, session text, token text,
 expires int8, body blob);
create index passes_holder on passes (holder, digest);
create table consumed (name text primary key, at int8, pass text) without rowid;
create table kept (id text primary key, session text, expires int8, body blob);
create table rates (name text primary key, n int8, expires int8) without rowid;
create table hits (name text, n int8, expires int8, primary key (name, n)) without rowid;
create table counters (name text primary key, total int8) without rowid;
create table sessions (id text primary key, agent text, token text, started int8, stopped text, body blob);
create index sessions_started on sessions (started, id);
create index sessions_agent on sessions (agent, started, id) where agent <> '';
create index sessions_token on sessions (token) where token <> '';
create table members (session text, kind text, value text, body blob, primary key (session, kind, value)) without rowid;
create table requests (id text primary key, pending text unique, status text, agent text, session text, token text,
 policy text, needed int8, given int8, created int8, expires int8, answerer text, note text, callers text, body blob);
create table votes (request text, person text, at int8, primary key (request, person)) without rowid;
create table tokens (id text primary key, hash text unique, agent text, session text, parent text,
 expires int8, revoked int8, body blob);
create index tokens_parent on tokens (parent);
create table pins (kind text, source text, name text, digest text, offered text, at int8,
 primary key (kind, source, name)) without rowid;
create table policies (name text, n int8, version text, base text, author text, note text, at int8, body blob,
 primary key (name, n));
create table outbox (id text primary key, channel text, attempts int8, due int8, expires int8, failure text, body blob)
`}

// translate also drops an index's copy of whole records, which PostgreSQL has no room for. On
// SQLite that copy keeps a task's refusals side by side, however scattered they are in the trail.
func (*postgresEngine) translate(sql string) string {
	return strings.NewReplacer(", hash, body)", ")", " without rowid", "", " blob", " bytea", " integer", " int8",
		" serial", " bigserial", " text", ` text collate "C"`).Replace(sql)
}

// version reads the schema's version, which is 0 for a store that is yet to be made. It is in a
// row, and not in SQLite's header, so that it is also in a dump.
func (s *Store) version(d db) (int, error) {
	if made, err := s.engine.made(d); err != nil || !made {
		return 0, err
	}
	version, err := one(d, itself[int], "select n from marks where name = 'version'")
	switch {
	case errors.Is(err, ErrNotFound):
		err = errForeign
	case err == nil && version > len(migrations):
		err = fmt.Errorf("it has version %d, from a newer Lidgate; this one knows up to %d, so upgrade it", version, len(migrations))
	}
	return version, err
}

var errForeign = errors.New("it is a database, but no store of Lidgate's")

// migrate writes nothing to a store that is newer, or is not one.
func (s *Store) migrate(ctx context.Context) error {
	version, err := s.version(s.View(ctx).db)
	if err != nil {
		return err
	}
	// A store that was loaded from a dump needs this too. One that is read-only can do without.
	if err := s.engine.prepare(ctx); version == len(migrations) {
		return nil
	} else if err != nil {
		return err
	}
	return s.engine.commit(ctx, true, func(tx *Tx) error {
		version, err := s.version(tx.db) // another process may have got here first
		for ; err == nil && version < len(migrations); version++ {
			err = tx.script(fmt.Sprintf("%s; update marks set n = %d where name = 'version'", s.engine.translate(migrations[version]), version+1))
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
