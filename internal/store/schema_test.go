package store

import (
	"fmt"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
)

// shape lists a store's tables, columns and indexes.
func (f *fixture) shape(s *Store) string {
	query := "select sql from sqlite_schema where sql <> '' order by name"
	if s.sealer != nil {
		query = `select indexdef from pg_indexes where schemaname = current_schema() union all
			select concat_ws(' ', table_name, column_name, data_type, is_nullable, collation_name, column_default)
			from information_schema.columns where table_schema = current_schema() order by 1`
	}
	return strings.Join(must(list(s.View(f.Context()).db, itself[string], query)), "\n")
}

// The dumps are of the first release's format, with a row in each table that is in use. They never
// change: every later release must open them, find them whole, and migrate them to what it makes anew.
func TestTheFirstFormatOpens(t *testing.T) {
	heads := map[string]string{
		"sqlite":   "5:520b3c86b7d986dd30eac86080f4cc351254b1ee2d3775241a06a4a173b3094a",
		"postgres": "5:e04d99f2a1efc8e599662671d2f28485a86bb464d3096ad5133dbbe6f263b2ff",
	}
	lidtest.EachStore(t, func(t *testing.T, url func(testing.TB) string) {
		f, name, ctx := &fixture{T: t, url: url(t)}, path.Base(t.Name()), t.Context()
		empty := must(connect(f.url))
		dump := strings.TrimRight(string(must(os.ReadFile("testdata/v1."+name+".sql"))), ";\n")
		f.check(empty.Commit(ctx, func(tx *Tx) error { return tx.script(dump) }))
		f.check(empty.Close())
		f.s = f.open()
		same(f, f.shape(f.s), f.shape((&fixture{T: t, url: url(t)}).open()))
		if name == "sqlite" {
			same(f, must(one(f.view().db, itself[string], "pragma journal_mode")), "wal")
		}

		chain, v := must(f.s.Verify(ctx, Link{})), f.view()
		same(f, fmt.Sprint(chain.Pruned.Seq, chain.Head), "1 "+heads[name])
		refusal := must(f.s.List(ctx, Filter{Task: "nightly", Verdict: action.Deny}))[0].Record
		same(f, refusal.ID+" "+refusal.User+" "+string(refusal.Args), `r3 kim {"to":"李"}`)
		same(f, must(v.Cursor("alerts")), 2)
		same(f, must(v.Consumed("task 7")), true)
		same(f, must(v.Counter("steps")), 7)
		same(f, string(must(v.Kept("r3", "s1", t0))), "refused")
		same(f, must(v.Sessions("helpdesk", 0))[0].Identity.User.Name(), "kim")
		same(f, must(v.Members("s1", "label"))[0].Value, "untrusted")
		same(f, must(v.TokenByHash("#1")).Identity.Role, "support")
		same(f, must(v.TrustedPolicy("/srv/lidgate.yaml")), "d1")
		same(f, must(v.PolicyVersions("service", 0))[0].Author, "ops")
		same(f, must(v.Due("slack", t0)), true)
		same(f, in(f, func(tx *Tx) (bool, error) { return tx.PinTool("crm", "find", "new", t0) }), false)
		same(f, in(f, func(tx *Tx) (time.Duration, error) { return tx.Rate("mails", 1, time.Hour, t0) }), time.Hour)
		f.check(f.spend("h", "mail", Evidence, t0))
		f.is(f.approve("q1", "Ana", t0), ErrAlreadyVoted)
		f.check(f.approve("q1", "lee", t0))
		same(f, must(f.s.Kill(ctx, Kill{Token: "t1"}, t0, &action.Record{ID: "r6"})), Killed{Sessions: 1, Tokens: 1, Passes: 1})
		same(f, must(f.s.Verify(ctx, chain.Head)).Head.Seq, 6)
	})
}
