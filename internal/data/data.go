// Package data enforces data_access: on an SQL statement before it runs, and on any other tool's
// arguments and result. It knows nothing of policy files.
package data

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/inspect/sql"
)

// Refusal says why a statement or call may not run.
type Refusal struct {
	// Unmatched is set when it only falls outside the grants, so that evidence can unlock it.
	// Otherwise it is denied.
	Unmatched bool
	Reason    string
}

func outside(format string, args ...any) *Refusal {
	return &Refusal{Unmatched: true, Reason: action.Clip(fmt.Sprintf(format, args...), 600)}
}

func denied(format string, args ...any) *Refusal {
	return &Refusal{Reason: action.Clip(fmt.Sprintf(format, args...), 600)}
}

// The operations that are not kinds of statement.
const (
	several    = "several"
	unparsable = "unparsable"
)

var (
	ordinaryOperations = []string{sql.Select, sql.Insert, sql.Update, sql.Delete, sql.Create, sql.Alter, sql.Drop, sql.Truncate}
	namedOperations    = []string{
		sql.Admin, sql.Attach, sql.Call, sql.Cascade, sql.Copy, sql.Explain, sql.File, sql.Pragma, sql.Set, sql.Show,
		sql.Transaction, several, unparsable,
	}
)

// CheckOperation checks an entry of data_access.operations.
func CheckOperation(name string) error {
	known := slices.Concat(ordinaryOperations, namedOperations)
	if slices.Contains(known, strings.ToLower(name)) {
		return nil
	}
	return fmt.Errorf("the operation %q is not one of %s", name, strings.Join(known, ", "))
}

// AnyTable grants every table and ordinary operation.
func AnyTable() action.DataAccess {
	return action.DataAccess{Tables: []string{"*"}, Operations: slices.Clone(ordinaryOperations)}
}

// entries are entries of data_access.
type entries []action.DataAccess

func (es entries) where(keep func(action.DataAccess) bool) entries {
	var kept entries
	for _, e := range es {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

func (es entries) allowing(op string) entries {
	return es.where(func(e action.DataAccess) bool {
		return len(e.Operations) == 0 && op == sql.Select ||
			slices.ContainsFunc(e.Operations, func(named string) bool { return strings.EqualFold(named, op) })
	})
}

// allFields reports whether some entry lets every field be seen.
func (es entries) allFields() bool {
	return slices.ContainsFunc(es, func(e action.DataAccess) bool { return len(e.Fields) == 0 || slices.Contains(e.Fields, "*") })
}

func (es entries) shows(field string) bool {
	return slices.ContainsFunc(es, func(e action.DataAccess) bool { return len(e.Fields) == 0 || matchAny(e.Fields, field) })
}

func (es entries) masks(field string) bool {
	return slices.ContainsFunc(es, func(e action.DataAccess) bool { return matchAny(e.Mask, field) })
}

func (es entries) hasMasks() bool {
	return slices.ContainsFunc(es, func(e action.DataAccess) bool { return len(e.Mask) > 0 })
}

// restrict reports whether any entry shows less than a whole table.
func (es entries) restrict() bool {
	return slices.ContainsFunc(es, func(e action.DataAccess) bool {
		return len(e.Mask)+len(e.Where) > 0 || !(entries{e}).allFields()
	})
}

// fieldList names the fields that may be seen, for a refusal.
func (es entries) fieldList() string {
	var fields []string
	for _, e := range es {
		fields = append(fields, e.Fields...)
	}
	return strings.Join(sorted(fields), ", ")
}

// filters returns every row filter, in a fixed order.
func (es entries) filters() []sql.Filter {
	var filters []sql.Filter
	for _, e := range es {
		for column, value := range e.Where {
			f := sql.Filter{Column: column, Values: []any{value}}
			switch list := value.(type) {
			case []any:
				f.Values = list
			case []string:
				f.Values = nil
				for _, s := range list {
					f.Values = append(f.Values, s)
				}
			}
			filters = append(filters, f)
		}
	}
	order := func(a, b sql.Filter) int { return strings.Compare(fmt.Sprintf("%#v", a), fmt.Sprintf("%#v", b)) }
	slices.SortFunc(filters, order)
	return slices.CompactFunc(filters, func(a, b sql.Filter) bool { return order(a, b) == 0 })
}

// checkFilters refuses a row filter whose value is missing, or cannot be written in SQL.
func checkFilters(filters []sql.Filter) *Refusal {
	for _, f := range filters {
		for _, value := range f.Values {
			if !sql.IsValue(value) {
				return denied("the caller has no string, number or boolean for the row filter on %q", f.Column)
			}
		}
	}
	return nil
}

// match matches a name or glob in any letter case.
func match(pattern, name string) bool {
	if !strings.ContainsAny(pattern, `*?[\`) {
		return strings.EqualFold(pattern, name)
	}
	// To path.Match a slash is special, and here it is not.
	plain := func(s string) string { return strings.ReplaceAll(action.FoldCase(s), "/", "\x00") }
	matched, _ := path.Match(plain(pattern), plain(name))
	return matched || pattern == name
}

func matchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return match(pattern, name) })
}

func sorted(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}
