package sql

import (
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/lazy"
)

// Schema is a database's tables and views. Once built, it is safe for concurrent use.
type Schema struct {
	Dialect Dialect
	// Path lists the schemas in which a bare table name is looked for.
	Path []string

	tables map[string][]*Table // by lower-case name
}

// Table is a table or a view.
type Table struct {
	Schema, Name string
	// Columns are nil when they are not known. A view has them only if it renames its query's.
	Columns []Column
	// Query is a view's.
	Query string
	// Parents are the tables that it inherits from or is a partition of.
	Parents []*Table
	// Replaces is set when a plain INSERT or UPDATE deletes the row that has the same key.
	Replaces bool
	// Missing is set for a table that the schema does not list.
	Missing bool
}

// Column is a table's column.
type Column struct {
	Name    string
	Key     bool // part of the primary key
	Numeric bool
}

// NewSchema returns a schema with no tables.
func NewSchema(d Dialect) *Schema {
	lazy.SQL() // nothing is parsed without a schema
	s := &Schema{Dialect: d, tables: map[string][]*Table{}}
	switch d {
	case Postgres:
		s.Path = []string{"public"}
	case SQLite:
		s.Path = []string{"main"}
	case MySQL:
	}
	return s
}

// Empty reports whether no table is known.
func (s *Schema) Empty() bool { return len(s.tables) == 0 }

// Add adds a table, in place of any with the same schema and name.
func (s *Schema) Add(t *Table) {
	name := lower(t.Name)
	s.tables[name] = append(slices.DeleteFunc(s.tables[name], func(old *Table) bool {
		return s.sameTable(old.Schema, t.Schema) && s.sameTable(old.Name, t.Name)
	}), t)
}

func (s *Schema) remove(t *Table) {
	name := lower(t.Name)
	s.tables[name] = slices.DeleteFunc(s.tables[name], func(other *Table) bool { return other == t })
}

// sameTable compares names of tables and schemas, which MySQL on Linux tells apart by case.
func (s *Schema) sameTable(a, b string) bool {
	return a == b || s.Dialect == SQLite && lower(a) == lower(b)
}

// Find returns the table that a name of one or two parts stands for, Missing if there is none.
func (s *Schema) Find(path ...string) *Table {
	name := last(path)
	var named []*Table
	for _, t := range s.tables[lower(name)] {
		if s.sameTable(t.Name, name) {
			named = append(named, t)
		}
	}
	if named == nil && s.Dialect == MySQL {
		named = s.tables[lower(name)] // as a server that folds case would find it
	}
	missing := &Table{Name: name, Missing: true}
	search := s.Path
	if len(path) > 1 {
		missing.Schema = path[len(path)-2]
		search = []string{missing.Schema}
	} else if s.Dialect == Postgres && strings.HasPrefix(name, "pg_") {
		return missing
	}
	for _, schema := range search {
		if i := slices.IndexFunc(named, func(t *Table) bool { return s.sameTable(t.Schema, schema) }); i >= 0 {
			return named[i]
		}
	}
	if len(path) == 1 && len(named) == 1 {
		return named[0]
	}
	return missing
}

// Bare reports whether t's name, without its schema, stands for t.
func (s *Schema) Bare(t *Table) bool {
	if t.Missing {
		return t.Schema == "" || len(s.Path) > 0 && s.sameTable(t.Schema, s.Path[0])
	}
	return s.Find(t.Name) == t
}

// HasTwin reports whether another table's name differs from t's in letter case alone.
func (s *Schema) HasTwin(t *Table) bool {
	return slices.ContainsFunc(s.tables[lower(t.Name)], func(other *Table) bool { return other.Name != t.Name })
}

// NumericType reports whether a declared type is one of MySQL's numbers.
func NumericType(declared string) bool {
	return slices.Contains(strings.Fields("tinyint smallint mediumint int integer bigint decimal numeric float double real bool boolean serial"), lower(declared))
}
