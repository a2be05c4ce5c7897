package data_test

import (
	"path/filepath"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/data"
	"github.com/lidgate/lidgate/internal/lidtest"
)

var dialects = []string{"postgres", "mysql", "sqlite"}

const shopDDL = `
CREATE TABLE customers (id int PRIMARY KEY, tenant varchar(20), name varchar(40) NOT NULL, city varchar(40), phone varchar(40), ssn varchar(40));
CREATE TABLE orders (id int PRIMARY KEY, tenant varchar(20), customer_id int, status varchar(40), total int, note varchar(40));
CREATE TABLE products (id int PRIMARY KEY, name varchar(40), total int);
CREATE TABLE secrets (id int PRIMARY KEY, token varchar(40));
CREATE VIEW contacts AS SELECT id, name, phone, ssn AS code FROM customers;
CREATE VIEW spending (id, total) AS SELECT customer_id, sum(total) FROM orders GROUP BY customer_id;
CREATE VIEW bought AS SELECT p.name FROM products p JOIN customers c ON c.id = p.id;
CREATE INDEX by_name ON customers (name);
`

var rowOperations = []string{"select", "insert", "update", "delete"}

// shopGrants hide ssn, note and the table secrets, mask phone, and keep to the tenant acme.
func shopGrants() []action.DataAccess {
	own := map[string]any{"tenant": "acme"}
	return []action.DataAccess{
		{Tables: []string{"customers"}, Fields: []string{"id", "tenant", "name", "city", "phone"}, Mask: []string{"phone"}, Where: own, Operations: rowOperations},
		{Tables: []string{"orders"}, Fields: []string{"id", "customer_id", "status", "total"}, Where: own, Operations: rowOperations},
		{Tables: []string{"products"}, Operations: rowOperations},
		{Tables: []string{"contacts", "spending", "bought"}},
	}
}

func open(tb testing.TB, source data.Source) *data.Database {
	tb.Helper()
	db, err := data.Open(source)
	if err != nil {
		tb.Fatal(err)
	}
	return db
}

func fromDDL(tb testing.TB, dialect, ddl string) *data.Database {
	tb.Helper()
	dir := tb.TempDir()
	lidtest.WriteFiles(tb, dir, map[string]string{"schema.sql": ddl})
	return open(tb, data.Source{Dialect: dialect, File: filepath.Join(dir, "schema.sql")})
}
