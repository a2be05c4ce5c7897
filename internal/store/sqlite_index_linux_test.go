package store

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestTheLogsIndexIsClearedOnlyWhenNobodyUsesIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	cleared := func() bool {
		defer clearIndex(path)()
		index, err := os.ReadFile(path + "-shm")
		if err != nil || len(index) == 0 {
			t.Fatal(len(index), err)
		}
		return len(bytes.Trim(index, "\x00")) == 0
	}
	for range 2 { // the second time, the store is found through a cleared index
		s, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		if cleared() {
			t.Fatal("it was cleared under an open store")
		}
		if err := s.Close(); err != nil || !cleared() {
			t.Fatal("it was not cleared after the store closed", err)
		}
	}
}
