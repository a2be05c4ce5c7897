//go:build corpus

package data_test

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/data"
	"github.com/lidgate/lidgate/internal/lidtest"
)

// The corpus's tables and columns are those that PostgreSQL and SQLite themselves report.
func TestTouchesAgreeWithTheEngines(t *testing.T) {
	text, err := os.ReadFile(lidtest.Corpus(t, "sql/queries.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	databases := map[string]*data.Database{}
	total, equal := 0, 0
	for line := range bytes.Lines(text) {
		var row struct {
			ID, DB, Dialect, SQL string
			Tables, Columns      []string
		}
		if err := json.Unmarshal(line, &row); err != nil {
			t.Fatal(err)
		}
		file := lidtest.Corpus(t, "sql/schemas/"+row.Dialect+"/"+row.DB+".sql")
		if databases[file] == nil {
			databases[file] = open(t, data.Source{Dialect: row.Dialect, File: file})
		}
		j := data.Statement(t.Context(), databases[file], row.SQL, []action.DataAccess{data.AnyTable()}, 0)
		total++
		switch {
		case j.Refusal != nil:
			t.Logf("%s is refused: %s", row.ID, j.Refusal.Reason)
		case slices.Equal(j.Tables, row.Tables) && slices.Equal(j.Columns, row.Columns) && !j.Changed:
			equal++
		default:
			t.Errorf("%s: %s\n got %v %v\nwant %v %v", row.ID, row.SQL, j.Tables, j.Columns, row.Tables, row.Columns)
		}
	}
	t.Logf("%d of %d equal the engine's answer", equal, total)
	if total == 0 || equal*100 < total*99 {
		t.Error("fewer than 99% equal the engine's answer")
	}
}
