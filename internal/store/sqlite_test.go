package store

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/lidgate/lidgate/internal/action"
)

func TestFilesArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a b%41#c")
	f := &fixture{T: t, url: "sqlite:" + filepath.Join(dir, "store.db")}
	f.s = f.open()
	f.fill(1)
	files := must(os.ReadDir(dir))
	same(f, len(files), 3)
	for _, file := range files {
		if mode := must(file.Info()).Mode(); mode.Perm() != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %v", file.Name(), mode)
		}
	}
}

// Each hook is a process of its own, and reads the whole log as it starts.
func TestBriefProcessesKeepTheLogShort(t *testing.T) {
	f := &fixture{T: t, url: filepath.Join(t.TempDir(), "store.db")}
	for range 200 {
		f.s = f.open()
		f.fill(1)
		f.check(f.s.Close())
	}
	same(f, must(os.Stat(f.url+"-wal")).Size() < 2*shortLog*4096, true)
	same(f, must(f.open().Verify(t.Context(), Link{})).Head.Seq, 200)
}

func TestBadStoresAreNamed(t *testing.T) {
	notes := filepath.Join(t.TempDir(), "notes.txt")
	text := bytes.Repeat([]byte("not a database\n"), 500)
	if err := os.WriteFile(notes, text, 0o600); err != nil {
		t.Fatal(err)
	}
	tracker := filepath.Join(t.TempDir(), "tracker.db")
	conn := must(sqlite3.Open(tracker))
	if err := errors.Join(conn.Exec("create table tasks (id)"), conn.Close()); err != nil {
		t.Fatal(err)
	}
	tasks := must(os.ReadFile(tracker))
	for url, want := range map[string]string{
		tracker: "no store of Lidgate's",
		"":      "empty", "sqlite:": "empty", notes: "not an SQLite database", "mysql://host/db": "not sqlite or postgres", "postgres://kim:hunter2@[": "malformed",
	} {
		if _, err := Open(url); !contains(err, want) || contains(err, "hunter2") {
			t.Errorf("%q: got %v, want %q", url, err, want)
		}
	}
	if !bytes.Equal(must(os.ReadFile(notes)), text) || !bytes.Equal(must(os.ReadFile(tracker)), tasks) {
		t.Error("a file that is no store was changed")
	}
}

func TestAppendFailsWhileTheStoreIsFull(t *testing.T) {
	f := &fixture{T: t, url: Memory}
	f.s = f.open()
	f.sql("pragma max_page_count = 1")
	taken := int64(0)
	var err error
	f.eventually("appending fails", func() bool {
		if err = f.s.Append(&action.Record{Target: string(make([]byte, 2000))}); err == nil {
			taken++
		}
		return err != nil
	})
	same(f, contains(err, "the disk is full"), true)
	f.is(f.s.Count(&action.Record{}), ErrUnavailable)

	f.check(f.view().exec("pragma max_page_count = 100000"))
	f.eventually("appending works again", func() bool { return f.s.Append(&action.Record{}) == nil })
	same(f, must(f.s.Verify(t.Context(), Link{})).Head.Seq, taken+1)
}

func TestSlowSearchesLeaveRoomForDecisions(t *testing.T) {
	f := &fixture{T: t, url: filepath.Join(t.TempDir(), "store.db")}
	f.s = f.open()
	ctx, cancel := context.WithCancel(t.Context())
	var searches sync.WaitGroup
	for range 2 * maxSQLiteConns {
		searches.Go(func() {
			_ = f.s.searching(ctx, &Filter{}).exec("with recursive endless (n) as (select 1 union all select n from endless) select count(*) from endless")
		})
	}
	f.eventually("searches run", func() bool { return len(f.s.searches) == maxSearches })
	same(f, in(f, func(tx *Tx) (int64, error) { return tx.Adjust("n", 1) }), 1)
	same(f, must(f.view().Counter("n")), 1)
	cancel()
	searches.Wait()
}
