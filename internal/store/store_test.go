package store

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
)

func TestFirst(t *testing.T) {
	s, err := Open(filepath.Join(t.TempDir(), "a", "s.db"))
	if err != nil {
		t.Fatal(err)
	}
	now := time.Now()
	err = s.Commit(t.Context(), func(tx *Tx) error {
		_, _, e1 := tx.Ask(Request{ID: "r", Holder: "h", Digest: "d", Created: now}, 1)
		_, e2 := tx.Approve("r", "kim", now)
		_, e3 := tx.SpendPass("h", "d", Approval, now)
		_, e4 := tx.Rate("k", 1, time.Second, now)
		_, _, e5 := tx.Charge("k", 1, 2)
		_, _, e6 := tx.OpenSession(Session{ID: "s"})
		_, e7 := tx.ApplyPolicy(PolicyVersion{})
		return errors.Join(e1, e2, e3, e4, e5, e6, e7, tx.IssueToken(Token{ID: "t"}), tx.Record(&action.Record{ID: "x"}))
	})
	n, e := s.Kill(t.Context(), Kill{All: true}, now, nil)
	if err = errors.Join(err, e, s.Append(&action.Record{}), s.Close()); err != nil || n.Sessions != 1 {
		t.Fatal(err, n)
	}
}
