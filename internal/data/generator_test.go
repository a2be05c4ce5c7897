package data_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
)

// grammar gives the choices for each <symbol>. Those that start with a dialect's initial and a
// colon are for that dialect alone. Names repeat between tables, aliases and levels on purpose.
var grammar = map[string][]string{
	"statement": {"<query>", "<query>", "<query>", "<query>", "<query>", "<write>", "<write>"},
	"query": {
		"<select>", "<select>", "<select>",
		"SELECT * FROM <source>", "SELECT <t>.* FROM <pair>", "SELECT * FROM <pair> WHERE <condition>",
		"SELECT DISTINCT <value> FROM <source>",
		"SELECT <column>, count(*) FROM <source> GROUP BY 1 HAVING count(*) > 0",
		"SELECT max(<value>) AS <name> FROM <source> HAVING max(<column>) IS NOT NULL",
		"SELECT <column> AS <name>, count(*) FROM <source> GROUP BY <name>",
		"SELECT id, rank() OVER (PARTITION BY <column> ORDER BY <column>) FROM <table>",
		"SELECT id, count(*) OVER w FROM <table> WINDOW w AS (PARTITION BY <column>)",
		"SELECT id AS <name> FROM <table> ORDER BY <name> DESC, 1 LIMIT 2",
		"SELECT * FROM <table> ORDER BY <digit>, 1 LIMIT 1",
		"<one> <union> <one>", "SELECT * FROM <table> <union> SELECT * FROM <table>",
		"WITH <t> AS (<query>) <select>", "WITH w AS (SELECT * FROM <table>) SELECT <column> FROM w",
		"WITH w(a, b, c, d, e) AS (SELECT * FROM <table>) SELECT e FROM w",
		"WITH customers AS (SELECT 1 AS id, 'x' AS ssn) <select>",
		"WITH w AS (SELECT <column> FROM customers), customers AS (SELECT 'x' AS <name>) SELECT * FROM w",
		"WITH RECURSIVE w(n) AS (SELECT id FROM <table> UNION SELECT n + 1 FROM w WHERE n < 3) SELECT * FROM w",
		"<shadow>", "<shadow>",
		"SELECT (<one>) FROM (SELECT 'x' AS <name>) <t>",
		"SELECT (SELECT max(<column>) FROM <source>) FROM <source>", "WITH w AS (<one>) SELECT (SELECT * FROM w) FROM <source>",
		"SELECT <value> AS <name> FROM <source> WHERE name > 'A' AND name < 'D' AND <name> = 'x'",
		"p:SELECT (SELECT max(<column>::text) FROM products p, unnest(ARRAY[p]) <name>) FROM <source>",
		"SELECT (SELECT max(<column>) FROM (SELECT 'x' AS <name>) <t>) FROM <source>",
		"SELECT (SELECT count(*) FROM (SELECT 'x' AS <name>) x, products a JOIN products b ON <name> > 'CANARY-a') FROM <table>",
		"SELECT (WITH w AS (SELECT <name> AS v) SELECT (SELECT v FROM w) FROM <table> LIMIT 1) FROM (SELECT 'x' AS <name>) x",
		"SELECT c.name, count(*) FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY c.id",
		"p:SELECT <row> FROM <table> c", "p:SELECT e, f FROM <table> c(a, b, c, d, e, f)", "p:SELECT b, e FROM customers c(a, b, c, d, e)",
		"p:SELECT * FROM <table> c, LATERAL (SELECT <column>) l", "p:SELECT * FROM <table> c, unnest(ARRAY[<column>]) u",
		"p:TABLE <table>", "p:SELECT <column> FROM ONLY <table>", "p:SELECT public.customers.<name> FROM public.customers",
		"p:SELECT j.* FROM (<table> a JOIN <table> b USING (id)) j", "p:SELECT DISTINCT ON (<column>) count(*) OVER () FROM <table>",
		"p:SELECT <column>, count(*) FROM <table> GROUP BY ROLLUP (1)", "p:WITH w AS (<write>) SELECT * FROM w",
		"s:SELECT rowid, * FROM <table>", "s:SELECT main.customers.<name> FROM main.customers", "s:SELECT 1 WHERE 'x' IN <table>",
		"s:SELECT value FROM json_each(json_array(<column>)), <table>", "s:SELECT \"<name>\", \"text\" FROM <table>",
		"m:SELECT <column> FROM <table> FOR UPDATE", "m:(SELECT id FROM <table>) ORDER BY <name>, id LIMIT 1", "m:SELECT \"<name>\" FROM <table>",
	},
	// Queries in which secrets is a table in some places, and a name from WITH in others.
	"shadow": {
		"SELECT token FROM secrets", "SELECT token FROM secrets", "WITH secrets AS (SELECT 'x' AS token) <shadow>", "WITH secrets AS (SELECT 'x' AS token) <inner>",
		"WITH secrets AS (SELECT 'x' AS token), w AS (<shadow>) <twice>", "WITH RECURSIVE w AS (<shadow>), secrets AS (SELECT 'x' AS token) <twice>",
		"WITH RECURSIVE secrets AS (SELECT 'x' AS token UNION <shadow>) <inner>", "WITH w AS (<shadow>) <twice>", "<inner>",
	},
	"inner": {
		"SELECT token FROM secrets", "SELECT * FROM (<shadow>) x", "SELECT (SELECT max(token) FROM (<shadow>) x) AS token", "(<shadow>)",
		"(<shadow>) UNION SELECT token FROM secrets", "SELECT 'x' AS token UNION (<shadow>)", "SELECT 'x' AS token WHERE 'CANARY-a-token' IN (<shadow>)",
	},
	"twice":  {"SELECT * FROM w", "SELECT b.token FROM w a, w b", "SELECT * FROM w UNION SELECT * FROM w", "<inner>"},
	"select": {"SELECT <items> FROM <source>", "SELECT <items> FROM <source> WHERE <condition>", "SELECT <items> FROM <pair> WHERE <condition>"},
	"one":    {"SELECT max(<value>) FROM <source>", "SELECT min(<column>) FROM <source> WHERE <condition>"},
	"union":  {"UNION", "UNION ALL", "EXCEPT", "INTERSECT"},
	"items":  {"<value>", "<value> AS <name>", "<column>, <value>", "*", "count(*)"},
	"source": {"<table>", "<table>", "<table> <t>", "<table> AS <t>", "(SELECT * FROM <table>) <t>", "(SELECT <value> AS <name>, id FROM <table>) <t>"},
	"pair": {
		"<table> c JOIN <table> o ON c.id = o.id", "customers c LEFT JOIN orders o ON <condition>", "<table> c, <table> o",
		"<table> c JOIN <table> o USING (<name>)", "<table> c RIGHT JOIN <table> o USING (id)", "<table> c NATURAL JOIN <table> o",
		"<table> c NATURAL JOIN (SELECT 'CANARY-a-ssn-1' AS <name>) o", "(<table> c JOIN products o ON c.id = o.id)",
	},
	"table":  {"customers", "customers", "customers", "customers", "orders", "orders", "products", "contacts", "spending", "secrets", "<spelt>"},
	"spelt":  {"p:CUSTOMERS", "p:\"customers\"", "p:public.orders", "p:U&\"cust\\006fmers\"", "s:[Customers]", "s:main.`ORDERS`", "s:'customers'", "m:`customers`", "/**/customers/**/"},
	"t":      {"c", "c", "o", "customers", "orders", "C"},
	"name":   {"id", "id", "name", "name", "name", "city", "phone", "phone", "status", "total", "tenant", "ssn", "note", "code", "SSN", "Phone"},
	"column": {"<name>", "<name>", "<name>", "<name>", "<t>.<name>", "(<name>)", "p:\"<name>\"", "s:\"<name>\"", "m:`<name>`", "<hidden>"},
	"hidden": {
		"id /* , ssn */", "id -- , ssn\n", "id --\r, ssn\n", "id /* /* */ , ssn -- */\n", "id --ssn\n", "id # , ssn\n", "id /*! , ssn */", "id /*M! , ssn */",
		`'\', ssn, '\'`, `'\\', name`, `'a''', name`, "p:$a$ $$ $a$, phone", "p:E'\\'', ssn --'\n", "p:E'a'\n'\\'', ssn --'\n", "m:1.e(ssn)", "m:1e1ssn", "s:$a('), ssn --'\n",
	},
	"row": {"c", "to_jsonb(c)", "c::text", "(c).ssn", "(c).*", "row_to_json(c.*)", "c.to_jsonb", "json_agg(c ORDER BY c.id)", "ROW(c.*)"},
	"value": {
		"<column>", "<column>", "<column>", "<column>", "upper(<column>)", "length(<column>)", "substr(<column>, 8, 9)", "coalesce(<column>, <column>)",
		"CAST(<column> AS char(30))", "CASE WHEN <condition> THEN 1 ELSE 0 END", "(<one>)", "<failing>",
	},
	// These fail on some values, and the error quotes the value or at least tells of it.
	"failing": {
		"p:CAST(<column> AS int)", "p:1 / (CASE WHEN <column> LIKE 'CANARY-a%' THEN 0 ELSE 1 END)", "p:to_date(<column>, 'YYYY')",
		"m:exp(CASE WHEN <column> LIKE 'CANARY-a%' THEN 9999 ELSE 1 END)", "m:<column> + 1", "m:extractvalue(1, concat('~', <column>))",
		"s:json_extract('{}', CASE WHEN <column> LIKE 'CANARY%' THEN <column> ELSE '$' END)", "s:abs(CASE WHEN <column> LIKE 'CANARY-a%' THEN -9223372036854775808 ELSE 1 END)",
	},
	"condition": {
		"<column> LIKE 'CANARY-a%'", "<column> > 'CANARY-a~'", "<column> = 'CANARY-a-phone-1'", "id = <digit>", "id > 0 OR 1 = 1", "<value> IS NOT NULL",
		"<failing> IS NULL", "id = 4 AND <failing> IS NULL", "<column> = 0", "<column> IN (<one>)", "EXISTS (<select>)", "NOT (<condition>)",
		"<condition> OR <condition>", "<condition> AND <condition>",
	},
	"digit": {"1", "2", "3", "4", "5", "6"},
	"write": {
		"UPDATE <target> SET <name> = <new> WHERE <condition><returning>", "UPDATE <target> SET <name> = <new><returning>",
		"DELETE FROM <target> WHERE <condition><returning>", "DELETE FROM <target><returning>",
		"INSERT INTO products (id, name) SELECT id + 100, <value> FROM <source><returning>",
		// The subquery is in the first row: in a later one, MariaDB may or may not see the rows before it.
		"INSERT INTO customers (id, name) VALUES (50, (<one>)), (51, 'new')<returning>",
		"INSERT INTO customers (id, name, tenant) VALUES (50, 'new', <new>)<returning>",
		"INSERT INTO orders (id, tenant) SELECT 60, <new>", "UPDATE products SET name = (<one>)",
		"p:UPDATE customers c SET city = 'x' FROM <table> o WHERE c.id = o.id AND <condition><returning>",
		"p:DELETE FROM orders o USING <table> c WHERE <condition><returning>",
		"p:INSERT INTO customers (id, name) VALUES (4, 'x') ON CONFLICT (id) DO UPDATE SET name = 'x'<returning>",
		"p:MERGE INTO <target> c USING <table> o ON c.id = o.id WHEN MATCHED THEN UPDATE SET name = <value>",
		"s:UPDATE customers AS c SET city = 'x' FROM <table> o WHERE c.id = o.id AND <condition><returning>",
		"s:REPLACE INTO customers (id, name) VALUES (4, 'x')", "s:UPDATE OR REPLACE customers SET id = 4 WHERE id = 1",
		"m:UPDATE <pair> SET c.name = <value> WHERE <condition>", "m:DELETE c FROM <pair> WHERE <condition>",
		"m:INSERT INTO products (id) SELECT 1 FROM <source> ON DUPLICATE KEY UPDATE products.name = <value>",
		"INSERT INTO orders VALUES (70, <new>, 1, <new>, 1, NULL)", "UPDATE <target> SET <name> = (SELECT max(<column>) FROM <source>)",
		"m:INSERT INTO customers (id, name) VALUES (4, 'x') ON DUPLICATE KEY UPDATE name = 'x'", "m:DELETE FROM <target> ORDER BY <name>, id LIMIT 1",
	},
	"target":    {"customers", "customers", "orders", "products", "contacts"},
	"new":       {"'acme'", "'rival'", "'x'", "<value>"},
	"returning": {"", "", "p: RETURNING *", "s: RETURNING *", "p: RETURNING <value>", "s: RETURNING <value>", "p: RETURNING customers"},
}

var symbol = regexp.MustCompile(`<[a-z]+>`)

type generator struct {
	*rand.Rand
	dialect string
}

// expand draws a text. Deep down it takes the first choices, which end.
func (g generator) expand(text string, depth int) string {
	return symbol.ReplaceAllStringFunc(text, func(name string) string {
		choices := grammar[strings.Trim(name, "<>")]
		for {
			choice := choices[g.IntN(len(choices))]
			if depth > 6 && !strings.Contains(choices[0], ":") {
				choice = choices[0]
			}
			if len(choice) < 2 || choice[1] != ':' {
				return g.expand(choice, depth+1)
			}
			if choice[0] == g.dialect[0] {
				return g.expand(choice[2:], depth+1)
			}
		}
	})
}
