package sql

import (
	"slices"
	"strconv"
	"strings"
)

func isComparison(operator string) bool {
	return slices.Contains([]string{"=", "<>", "<", "<=", ">", ">="}, operator)
}

// binary converts an operator that the MySQL or SQLite parser spells out.
func binary(operator string, left, right *expr) *expr {
	switch operator = strings.Replace(lower(operator), "!=", "<>", 1); {
	case operator == "and" || operator == "&&":
		return combine(andExpr, "", left, right)
	case operator == "or":
		return combine(orExpr, "", left, right)
	case isComparison(operator):
		return combine(compareExpr, operator, left, right)
	}
	return combine(otherExpr, "", left, right)
}

// signed converts any operator of one operand but NOT. A minus becomes part of its number.
func signed(minus bool, e *expr) *expr {
	if minus && e.kind == numberExpr && !strings.HasPrefix(e.text, "-") {
		return combine(numberExpr, "-"+e.text)
	}
	return combine(otherExpr, "", e)
}

// cannotFail reports whether e itself, whatever its operands are, raises no error or warning that
// depends on a row.
func (r *resolver) cannotFail(e *expr) bool {
	switch e.kind {
	case stringExpr, numberExpr, constantExpr:
		return true
	case columnExpr: // the name of an output brings that output's expression here
		return !slices.ContainsFunc(e.reads, func(c *column) bool { return c.ref == nil && c.parts == nil })
	case andExpr, orExpr, notExpr:
		return r.dialect != MySQL || !slices.ContainsFunc(e.args, func(arg *expr) bool { return arg.kind == columnExpr })
	case compareExpr:
		// MySQL quotes the text that it could not make a number of.
		isNumber := func(arg *expr) bool {
			return arg.kind == numberExpr || arg.kind == columnExpr && len(arg.reads) == 1 && arg.reads[0].numeric
		}
		mayBeText := func(arg *expr) bool { return arg.kind != stringExpr && !isNumber(arg) }
		textOnly := !slices.ContainsFunc(e.args[1:], func(arg *expr) bool { return arg.kind != stringExpr })
		return e.text != "like" && (r.dialect != MySQL || textOnly || !slices.ContainsFunc(e.args, mayBeText))
	default:
		return false
	}
}

// filtered reports whether q has a condition that picks out some of target's rows. It knows the
// forms that do, since those that only look like a filter are endless: 1 = 1, id = id, id > 0, …
func filtered(q *query, target *Ref) bool {
	var joined func(*source) bool
	joined = func(src *source) bool {
		return src.left != nil && (picks(src.on, target) || len(src.using) > 0 || joined(src.left) || joined(src.right))
	}
	return picks(q.where, target) || q.write.target == nil && joined(q.from[0])
}

func picks(e *expr, target *Ref) bool {
	if e == nil {
		return false
	}
	switch e.kind {
	case andExpr:
		return slices.ContainsFunc(e.args, func(arg *expr) bool { return picks(arg, target) })
	case orExpr:
		return picksAll(alternatives(e), target)
	case notExpr:
		arg := e.args[0]
		return arg.kind == columnExpr && reads(arg, target) || arg.kind == queryExpr && picks(arg, target) ||
			arg.text == "in" && last(arg.args).kind == queryExpr && reads(arg.args[0], target)
	case columnExpr:
		return reads(e, target) && !isKey(e, target)
	case queryExpr:
		return picks(e.query.where, target) && !fromSameTable(e.query, target)
	case compareExpr:
		return picksByComparison(e, target)
	default:
		return false
	}
}

func alternatives(e *expr) (list []*expr) {
	if e.kind != orExpr {
		return []*expr{e}
	}
	for _, arg := range e.args {
		list = append(list, alternatives(arg)...)
	}
	return list
}

// picksAll allows one wide alternative at most: two, such as a < 5 OR a >= 5, may cover all rows.
func picksAll(list []*expr, target *Ref) bool {
	wide := 0
	for _, e := range list {
		if !picks(e, target) {
			return false
		}
		if e.kind != andExpr && !slices.Contains([]string{"=", "in", "like", "null"}, e.text) {
			wide++
		}
	}
	return wide < 2
}

func reads(e *expr, target *Ref) bool {
	return slices.ContainsFunc(e.reads, func(c *column) bool { return c.ref == target })
}

func isKey(e *expr, target *Ref) bool {
	return slices.ContainsFunc(target.Columns, func(c Column) bool { return c.Key && c.Name == e.reads[0].base })
}

func fromSameTable(q *query, target *Ref) bool {
	return len(q.from) == 1 && q.from[0].path != nil && lower(last(q.from[0].path)) == lower(target.Table.Name)
}

func picksByComparison(e *expr, target *Ref) bool {
	subject, others, operator := e.args[0], e.args[1:], e.text
	if len(others) == 1 && isComparison(operator) && !reads(subject, target) {
		subject, others = others[0], e.args[:1]
		operator = strings.NewReplacer("<>", "<>", "<", ">", ">", "<").Replace(operator)
	}
	isColumn := subject.kind == columnExpr || subject.kind == callExpr || subject.kind == otherExpr && len(subject.args) == 1
	if !isColumn || !reads(subject, target) || slices.ContainsFunc(others, func(other *expr) bool { return !bounds(other, subject, target) }) {
		return false
	}
	switch operator {
	case "<>":
		return false
	case "like":
		return others[0].kind != stringExpr || strings.Trim(others[0].text, "%_") != ""
	case ">", ">=":
		return !lowest(others[0])
	case "<", "<=":
		return !highest(others[0])
	case "between":
		return !lowest(others[0]) || !highest(others[1])
	}
	return true
}

// bounds reports whether other is something to compare subject with, and not subject again.
func bounds(other, subject *expr, target *Ref) bool {
	if other.kind == queryExpr {
		q := other.query
		whole := fromSameTable(q, target) && q.limit == nil && q.having == nil && len(q.items) == 1 &&
			(q.items[0].expr == nil || q.items[0].expr.kind == columnExpr)
		return !whole || len(other.reads) > 0 && picks(q.where, innerRef(other))
	}
	return !slices.ContainsFunc(other.reads, func(c *column) bool {
		sameTable := c.ref != nil && c.ref.Table.Name == target.Table.Name
		return sameTable && slices.ContainsFunc(subject.reads, func(own *column) bool { return own.base == c.base })
	})
}

// innerRef returns the table from which a subquery takes its one output.
func innerRef(e *expr) *Ref {
	if c := e.reads[0]; len(c.reads) > 0 && c.reads[0].ref != nil {
		return c.reads[0].ref
	}
	return &Ref{Table: &Table{}}
}

func lowest(e *expr) bool {
	n, err := strconv.ParseFloat(e.text, 64)
	return e.kind == numberExpr && err == nil && n <= 1 || e.kind == stringExpr && e.text < "1971"
}

func highest(e *expr) bool {
	n, err := strconv.ParseFloat(e.text, 64)
	isDate := len(e.text) >= len("2100-01") && e.text[4] == '-'
	return e.kind == numberExpr && err == nil && n >= 999_999 && (n < 1e9 || n >= 1<<31-1) || e.kind == stringExpr && isDate && e.text >= "2100"
}
