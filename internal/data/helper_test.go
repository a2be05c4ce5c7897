package data_test

import (
	"testing"

	"github.com/lidgate/lidgate/internal/data"
)

func open(tb testing.TB, source data.Source) *data.Database {
	tb.Helper()
	db, err := data.Open(source)
	if err != nil {
		tb.Fatal(err)
	}
	return db
}
