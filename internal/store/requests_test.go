package store

import (
	"testing"

	"github.com/lidgate/lidgate/internal/action"
)

func (f *fixture) askAs(who action.Identity, size int) error {
	r := Request{ID: action.NewID(), Digest: action.NewID(), Identity: who, Body: make([]byte, size)}
	return f.try(func(tx *Tx) error { _, _, err := tx.Ask(r, 0); return err })
}

func testHugeRequests(f *fixture) {
	f.check(f.askAs(action.Identity{Agent: "big"}, 25<<20))
	f.is(f.askAs(action.Identity{Agent: "big"}, 1), ErrTooManyPending)
	f.check(f.askAs(action.Identity{Agent: "other"}, 1))
}

func testRequestForCaller(f *fixture) {
	for _, id := range []string{"doomed", "spared"} {
		f.do(func(tx *Tx) error { return tx.IssueToken(Token{ID: id, Hash: id}) })
		f.check(f.askAs(action.Identity{Agent: "service", Chain: []action.Link{{Token: id}}}, 1))
	}
	same(f, must(f.s.Kill(f.Context(), Kill{Token: "doomed"}, t0, nil)).Requests, 1)
	same(f, must(f.view().CountPending(t0)), 1)
}

func TestAlertsReadAnIndex(t *testing.T) {
	f := &fixture{T: t, url: Memory}
	f.s = f.open()
	w := (&Filter{Notable: true, After: 1, Before: 9}).where()
	plan := must(one(f.view().db, func(detail *string) []any { return []any{new(int), new(int), new(int), detail} },
		"explain query plan select seq, hash, body from records"+w.String()+" order by seq limit 200", w.args...))
	same(f, plan, "SEARCH records USING INDEX records_notable (seq>? AND seq<?)")
}
