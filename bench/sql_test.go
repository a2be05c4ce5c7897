package bench

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/data"
)

const (
	shopSchema = `CREATE TABLE customers (id int PRIMARY KEY, tenant text, name text, city text, phone text, card text);
		CREATE TABLE orders (id int PRIMARY KEY, tenant text, customer_id int, status text, total int, note text);`
	typicalQuery = `SELECT c.name, c.phone, count(*) AS n, sum(o.total) FROM customers c JOIN orders o ON o.customer_id = c.id
		WHERE o.status = 'open' AND c.city IN ('Oslo', 'Rome') GROUP BY c.name, c.phone ORDER BY n DESC`
)

// BenchmarkJudgeSQL parses a query, narrows it with a mask, two row filters and a limit, and judges
// the result again. first-µs is the first call: it reads the schema and warms the parser.
func BenchmarkJudgeSQL(b *testing.B) {
	file := filepath.Join(b.TempDir(), "schema.sql")
	if err := os.WriteFile(file, []byte(shopSchema), 0o600); err != nil {
		b.Fatal(err)
	}
	own := map[string]any{"tenant": "acme"}
	grants := []action.DataAccess{
		{Tables: []string{"customers"}, Fields: []string{"id", "name", "city", "phone"}, Mask: []string{"phone"}, Where: own},
		{Tables: []string{"orders"}, Fields: []string{"id", "customer_id", "status", "total"}, Where: own},
	}
	for _, dialect := range []string{"postgres", "mysql", "sqlite"} {
		b.Run(dialect, func(b *testing.B) {
			db, err := data.Open(data.Source{Dialect: dialect, File: file})
			if err != nil {
				b.Fatal(err)
			}
			judge := func() {
				if j := data.Statement(b.Context(), db, typicalQuery, grants, 100); !j.Changed {
					b.Fatal(j.Refusal)
				}
			}
			start := time.Now()
			judge()
			first := time.Since(start)
			for b.Loop() {
				judge()
			}
			b.ReportMetric(float64(first.Microseconds()), "first-µs")
		})
	}
}
