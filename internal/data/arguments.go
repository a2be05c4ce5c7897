package data

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/inspect/sql"
)

// The arguments that name tables and fields, as argumentName gives them.
var (
	tableArguments  = []string{"table", "tables", "tablename", "tablenames", "collection", "collections", "collectionname", "entity"}
	fieldArguments  = []string{"field", "fields", "fieldname", "fieldnames", "column", "columns", "columnname", "columnnames", "select", "projection"}
	orderArguments  = []string{"sort", "sortby", "orderby", "groupby"}
	filterArguments = []string{"filter", "filters", "where"}
	// filterWords are the keys of a filter that are not fields.
	filterWords = []string{"and", "or", "not", "op", "operator", "value", "values", "direction", "order"}
)

func argumentName(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == '$' {
			return -1
		}
		return r
	}, action.FoldCase(key))
}

// named is what a call's arguments name.
type named struct {
	tables []string
	// fields are to be shown; compared are filtered or sorted by, which tells of their values.
	fields, compared []string
	// inside are the keys below those of a filter, which are operators or the fields of related records.
	inside []string
}

// Arguments checks the tables and fields that a call's arguments name, for a tool without SQL.
func Arguments(args map[string]any, grants []action.DataAccess) (tables, columns []string, refusal *Refusal) {
	var n named
	n.collect(args)
	tables = sorted(n.tables)
	fields := sorted(slices.Concat(n.fields, n.compared))
	if columns = fields; len(tables) > 0 {
		columns = nil
		for _, table := range tables {
			for _, field := range fields {
				columns = append(columns, table+"."+field)
			}
		}
	}
	if len(grants) == 0 {
		return tables, columns, nil
	}
	if len(tables) == 0 {
		return nil, columns, n.check(grants, args)
	}
	for _, table := range tables {
		es := entries(grants).forTable(table)
		if len(es) == 0 {
			return tables, columns, outside("data_access does not grant the table %q", table)
		}
		if refusal := n.check(es, args); refusal != nil {
			return tables, columns, refusal
		}
	}
	return tables, columns, nil
}

func (es entries) forTable(table string) entries {
	return es.where(func(e action.DataAccess) bool { return len(e.Tables) == 0 || matchAny(e.Tables, table) })
}

func (n *named) check(es entries, args map[string]any) *Refusal {
	filters := es.filters()
	if refusal := checkFilters(filters); refusal != nil {
		return refusal
	}
	if has, passes := passes(args, filters); has > 0 && !passes {
		return outside("data_access grants only the caller's own rows")
	}
	for _, field := range slices.Concat(n.fields, n.compared) {
		path := strings.Split(field, ".")
		isFilter := slices.ContainsFunc(filters, func(f sql.Filter) bool { return strings.EqualFold(f.Column, field) })
		if field != "*" && !isFilter && !anySuffix(path, es.shows) {
			return outside("data_access does not grant the field %q; it grants %s", field, es.fieldList())
		}
	}
	for _, field := range slices.Concat(n.compared, n.inside) {
		if slices.ContainsFunc(strings.Split(field, "."), es.masks) || es.masks(field) {
			return denied("the field %q is masked, so a call may not filter or sort by it", field)
		}
	}
	return nil
}

func (n *named) collect(value any) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			n.collect(item)
		}
	case map[string]any:
		for key, item := range v {
			switch name := argumentName(key); {
			case slices.Contains(tableArguments, name):
				n.tables = append(n.tables, names(item)...)
			case slices.Contains(fieldArguments, name):
				n.fields = append(n.fields, names(item)...)
			case slices.Contains(orderArguments, name):
				n.compared = append(n.compared, compared(item, names)...)
				n.inside = appendKeys(n.inside, item)
			case slices.Contains(filterArguments, name):
				n.compared = append(n.compared, compared(item, comparedInText)...)
				n.inside = appendKeys(n.inside, item)
			default:
				n.collect(item)
			}
		}
	}
}

func appendKeys(keys []string, value any) []string {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			keys = appendKeys(keys, item)
		}
	case map[string]any:
		for key, item := range v {
			keys = appendKeys(append(keys, key), item)
		}
	}
	return keys
}

// names reads a list of names: "a, b desc", ["a", "-b"] or {"a": 1}.
func names(value any) (list []string) {
	switch v := value.(type) {
	case string:
		for word := range strings.FieldsFuncSeq(strings.ToLower(v), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",:;", r) }) {
			if word = strings.TrimLeft(word, "+-"); word != "asc" && word != "desc" && word != "" {
				list = append(list, word)
			}
		}
	case []any:
		for _, item := range v {
			list = append(list, names(item)...)
		}
	case map[string]any:
		for key := range maps.Keys(v) {
			list = append(list, strings.ToLower(key))
		}
	}
	return list
}

// compared reads a filter or an order: {"a": 1, "$or": […]}, [{"field": "a", "op": "="}], ["a", "=", 1] or text.
func compared(value any, inText func(any) []string) (list []string) {
	switch v := value.(type) {
	case []any:
		if len(v) == 3 && isOperator(v[1]) {
			return names(v[0])
		}
		for _, item := range v {
			list = append(list, compared(item, inText)...)
		}
	case map[string]any:
		for key, item := range v {
			switch name := argumentName(key); {
			case slices.Contains(fieldArguments, name):
				list = append(list, names(item)...)
			case slices.Contains(filterWords[:3], name):
				list = append(list, compared(item, inText)...)
			case !slices.Contains(filterWords, name):
				list = append(list, strings.ToLower(key))
			}
		}
	default:
		return inText(v)
	}
	return list
}

func isOperator(value any) bool {
	text, _ := value.(string)
	return slices.Contains(strings.Fields("= == != <> < <= > >= like ilike in between eq ne gt lt contains"), strings.TrimPrefix(strings.ToLower(text), "not "))
}

var comparison = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)([\pL_][\pL\d_.]*)["'\x60)\s]*(?:[=<>~:]|!=|\s(?:not\s+)?(?:i?like|in|is|between|eq|ne|gt|ge|lt|le|contains)\b)` +
		`|\b(?:startswith|endswith|contains)\(\s*([\pL_][\pL\d_.]*)`)
})

// comparedInText finds the names that stand before an operator, or in a call such as OData's startswith(a, 'b').
func comparedInText(value any) (list []string) {
	for _, found := range comparison().FindAllStringSubmatch(fmt.Sprint(value), -1) {
		list = append(list, strings.ToLower(found[1]+found[2]))
	}
	return list
}

// passes counts the filters whose column object has, and reports whether it meets all of those.
func passes(object map[string]any, filters []sql.Filter) (has int, ok bool) {
	ok = true
	for _, f := range filters {
		for key, value := range object {
			if strings.EqualFold(key, f.Column) {
				has++
				ok = ok && f.Keeps(value)
			}
		}
	}
	return has, ok
}

// anySuffix reports whether test holds for the last key of path, or for the last few with dots.
func anySuffix(path []string, test func(string) bool) bool {
	for i := range path {
		if test(strings.Join(path[i:], ".")) {
			return true
		}
	}
	return false
}
