package data

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/inspect/pii"
	"github.com/lidgate/lidgate/internal/inspect/sql"
)

var (
	errText = errors.New("it is text that cannot be cut to the fields of data_access (the rule can say text: allow)")
	errRows = errors.New("nothing in it shows that it is one of the caller's own rows")
	errJSON = errors.New("it is not JSON that every parser reads alike, so it cannot be cut to the fields of data_access")
)

// Cuts reports whether Result would change or withhold anything under these grants.
func Cuts(grants []action.DataAccess) bool { return entries(grants).restrict() }

// Result cuts a JSON result, of a tool without SQL, to the granted fields and masks it. tables is
// what Arguments returned. An error says why the result is withheld, and is fit to show the agent.
func Result(result json.RawMessage, tables []string, grants []action.DataAccess) (json.RawMessage, error) {
	if len(result) == 0 || !Cuts(grants) {
		return result, nil
	}
	value, err := action.Decode(result)
	if err != nil {
		return nil, errJSON
	}
	c := cutter{all: grants, showing: grants}
	if len(tables) > 0 {
		c.showing = c.all.where(func(e action.DataAccess) bool {
			return slices.ContainsFunc(tables, func(table string) bool { return len(entries{e}.forTable(table)) > 0 })
		})
	}
	c.unproven = c.showing.filters()
	c.filters = c.unproven
	if value, err = c.whole(value); err != nil {
		return nil, err
	}
	return action.Encode(value)
}

// cutter is the place that the walk of a result has reached. It is passed by value.
type cutter struct {
	all entries
	// showing are the entries of the table that this part of the result is from.
	showing entries
	filters []sql.Filter
	// unproven are the filters whose column no enclosing object has had.
	unproven []sql.Filter
	path     []string
	// shown is set under a key that is granted.
	shown bool
}

func (c cutter) allowsText() bool {
	return slices.ContainsFunc(c.showing, func(e action.DataAccess) bool { return e.AllowText })
}

// whole cuts a value that is a result of its own.
func (c cutter) whole(value any) (any, error) {
	switch v := value.(type) {
	case string:
		return c.text(v)
	case json.Number:
		if masked := pii.Text(string(v)); masked != string(v) {
			return masked, nil
		}
	case []any:
		if hasBareValues(v) && c.allowsText() {
			c.shown = true
		} else if hasBareValues(v) {
			return nil, errText
		}
		cut, _ := c.list(v)
		return cut, nil
	case map[string]any:
		if isToolResult(v) {
			return c.toolResult(v)
		}
		cut, _ := c.object(v)
		if len(cut) == 0 && len(v) > 0 && len(c.filters) > 0 {
			return nil, errRows
		}
		return cut, nil
	}
	return value, nil
}

// hasBareValues reports whether a list holds values that no key names.
func hasBareValues(list []any) bool {
	return slices.ContainsFunc(list, func(item any) bool {
		switch item := item.(type) {
		case map[string]any, nil:
			return false
		case []any:
			return hasBareValues(item)
		case string:
			return embedded(item) == nil
		}
		return true
	})
}

// isToolResult reports whether object is a whole MCP result, and not a record.
func isToolResult(object map[string]any) bool {
	blocks, ok := object["content"].([]any)
	for key := range object {
		ok = ok && slices.Contains([]string{"content", "structuredContent", "isError", "_meta"}, key)
	}
	return ok && !slices.ContainsFunc(blocks, func(block any) bool {
		object, _ := block.(map[string]any)
		return object["type"] == nil
	})
}

func (c cutter) toolResult(result map[string]any) (any, error) {
	blocks := []any{}
	for _, block := range result["content"].([]any) {
		text, isText := block.(map[string]any)["text"].(string)
		if !isText {
			continue
		}
		cut, err := c.text(text)
		if err != nil {
			return nil, err
		}
		blocks = append(blocks, map[string]any{"type": "text", "text": cut})
	}
	cut := map[string]any{"content": blocks}
	if failed, ok := result["isError"].(bool); ok {
		cut["isError"] = failed
	}
	var err error
	if structured, ok := result["structuredContent"]; ok {
		cut["structuredContent"], err = c.whole(structured)
	}
	return cut, err
}

// value cuts a value inside a result, and reports whether any of it may be seen.
func (c cutter) value(value any) (any, bool) {
	if len(c.path) > action.MaxDepth {
		return nil, false
	}
	switch v := value.(type) {
	case map[string]any:
		return c.object(v)
	case []any:
		return c.list(v)
	case string:
		if parts := embedded(v); parts != nil {
			return c.inner(parts)
		}
	}
	return value, c.shown && len(c.unproven) == 0
}

func (c cutter) list(list []any) ([]any, bool) {
	cut := []any{}
	for _, item := range list {
		if item, keep := c.value(item); keep {
			cut = append(cut, item)
		}
	}
	return cut, len(cut) > 0 || c.shown && len(c.unproven) == 0
}

func (c cutter) object(object map[string]any) (map[string]any, bool) {
	cut := map[string]any{}
	if _, ok := passes(object, c.filters); !ok {
		return cut, false
	}
	c.unproven = slices.DeleteFunc(slices.Clone(c.unproven), func(f sql.Filter) bool {
		has, _ := passes(object, []sql.Filter{f})
		return has > 0
	})
	if grid, ok := c.grid(object); ok {
		return grid, true
	}
	for key, value := range object {
		below := c.enter(key)
		item, keep := below.member(value)
		// An empty list at the top says that nothing was found.
		if list, isList := value.([]any); isList && len(list) == 0 && len(c.path) == 0 && !c.hasShownKey(object) {
			keep = true
		}
		if keep && below.shown {
			cut[key] = item
		} else if keep {
			cut[pii.Text(key)] = item // a key that is not a field may be data
		}
	}
	return cut, len(cut) > 0 || len(object) == 0 && c.shown
}

func (c cutter) hasShownKey(object map[string]any) bool {
	for key := range object {
		if c.enter(key).shown {
			return true
		}
	}
	return false
}

// enter steps below a key. One that names a table brings in that table's entries.
func (c cutter) enter(key string) cutter {
	c.path = append(slices.Clip(c.path), key)
	c.shown = anySuffix(c.path, c.showing.shows)
	if c.all.name(key) {
		c.showing = c.all.forTable(key)
		if filters := c.showing.filters(); !reflect.DeepEqual(filters, c.filters) {
			c.filters, c.unproven = filters, filters
		}
		return c
	}
	// One record of a table mostly stands under the singular of its name.
	for _, table := range []string{key + "s", key + "es", strings.TrimSuffix(key, "y") + "ies"} {
		if c.showing.name(table) {
			c.showing = c.showing.forTable(table)
		}
	}
	return c
}

// name reports whether some entry is for this table in particular.
func (es entries) name(table string) bool {
	return slices.ContainsFunc(es, func(e action.DataAccess) bool { return !slices.Contains(e.Tables, "*") && matchAny(e.Tables, table) })
}

// member cuts or masks the value under the key just entered.
func (c cutter) member(value any) (any, bool) {
	if anySuffix(c.path, c.all.masks) {
		return pii.Field(value), c.shown && len(c.unproven) == 0
	}
	return c.value(value)
}

// grid cuts {"columns": ["a", "b"], "rows": [[1, 2]]}, whose values have no keys of their own.
func (c cutter) grid(object map[string]any) (map[string]any, bool) {
	columns, _ := object["columns"].([]any)
	rows, ok := object["rows"].([]any)
	if !ok || len(columns) == 0 || slices.ContainsFunc(rows, func(row any) bool { cells, _ := row.([]any); return len(cells) != len(columns) }) {
		return nil, false
	}
	keptColumns, keptRows := []any{}, []any{}
	for _, column := range columns {
		if name, _ := column.(string); c.enter(name).shown {
			keptColumns = append(keptColumns, name)
		}
	}
	for _, row := range rows {
		record := map[string]any{}
		for i, column := range columns {
			name, _ := column.(string)
			record[name] = row.([]any)[i]
		}
		if record, keep := c.object(record); keep {
			cells := make([]any, len(keptColumns))
			for i, name := range keptColumns {
				cells[i] = record[name.(string)]
			}
			keptRows = append(keptRows, cells)
		}
	}
	return map[string]any{"columns": keptColumns, "rows": keptRows}, true
}

// inner cuts the JSON inside a string that is itself a value in a result.
func (c cutter) inner(parts []part) (any, bool) {
	var b strings.Builder
	shown := c.shown && len(c.unproven) == 0
	keep := shown
	c.path = append(slices.Clip(c.path), c.path[max(0, len(c.path)-1):]...) // so that depth stays bounded
	for _, p := range parts {
		switch {
		case p.unclear:
			return nil, false
		case p.value != nil:
			cut, kept := c.value(p.value)
			text, _ := action.Encode(cut) // it was decoded from JSON
			b.Write(text)
			keep = keep || kept
		case shown || strings.TrimSpace(p.prose) == "":
			b.WriteString(p.prose)
		}
	}
	return b.String(), keep
}
