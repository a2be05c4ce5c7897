package sql

import (
	"reflect"
	"strings"
	"testing"
)

// A schema file reads the same after a byte order mark and a comment, and never trips the reader.
func FuzzParseDDL(f *testing.F) {
	f.Add("CREATE TABLE t (a int PRIMARY KEY, `b` text, KEY k (b)); ALTER TABLE t ADD (c int), DROP b; CREATE VIEW v (x) AS SELECT 1 WITH CHECK OPTION")
	f.Add("SET search_path TO s; CREATE TABLE p (a int); CREATE TABLE c PARTITION OF p; COPY p FROM stdin;\n1'\n\\.\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, d := range []Dialect{Postgres, MySQL, SQLite} {
			plain, err := ParseDDL(d, " "+text)
			if err != nil && strings.Contains(err.Error(), "parser failed") {
				t.Fatalf("%s: %v", d, err)
			}
			if saved, _ := ParseDDL(d, "\uFEFF-- a dump\r\n"+text); !reflect.DeepEqual(plain, saved) {
				t.Fatalf("%s: %v, then %v", d, plain, saved)
			}
		}
	})
}
