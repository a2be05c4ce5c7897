package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// querier runs SQL that both databases accept, with $1 for the first argument. Arguments are
// int64, string or []byte.
type querier interface {
	// run calls each, if it is not nil, for every row, and returns the number of rows changed.
	run(sql string, args []any, each func(row) error) (int64, error)
}

// row is the current row of a result.
type row interface {
	integer(column int) int64
	text(column int) string
	// bytes is good only until the next row.
	bytes(column int) []byte
}

// db converts between Go's values and a querier's.
type db struct{ q querier }

// asJSON marks an argument, or a destination, that is stored as JSON.
type asJSON struct{ value any }

func (d db) run(sql string, args []any, each func(row) error) (int64, error) {
	plain := make([]any, len(args))
	for i, arg := range args {
		switch v := arg.(type) {
		case string:
			plain[i] = escape(v)
		case int:
			plain[i] = int64(v)
		case time.Time:
			plain[i] = micros(v)
		case []byte:
			if plain[i] = arg; v == nil {
				plain[i] = []byte{}
			}
		case asJSON:
			data, err := json.Marshal(v.value)
			if err != nil {
				return 0, err
			}
			plain[i] = data
		default:
			plain[i] = arg
		}
	}
	return d.q.run(sql, plain, each)
}

func (d db) exec(sql string, args ...any) error {
	_, err := d.run(sql, args, nil)
	return err
}

// changed runs a statement and reports whether it touched a row.
func (d db) changed(sql string, args ...any) (bool, error) {
	n, err := d.run(sql, args, nil)
	return n > 0, err
}

// list reads every row into a T, whose fields are the columns in order.
func list[T any](d db, fields func(*T) []any, sql string, args ...any) ([]T, error) {
	var all []T
	_, err := d.run(sql, args, func(r row) error {
		var zero T
		all = append(all, zero)
		return scan(r, fields(&all[len(all)-1]))
	})
	return all, err
}

// one is list for a single row.
func one[T any](d db, fields func(*T) []any, sql string, args ...any) (found T, err error) {
	all, err := list(d, fields, sql, args...)
	if err != nil {
		return found, err
	}
	if len(all) == 0 {
		return found, ErrNotFound
	}
	return all[0], nil
}

// itself is the fields of a result with one column.
func itself[T any](v *T) []any { return []any{v} }

// orZero turns a lookup that found nothing into the zero value.
func orZero[T any](v T, err error) (T, error) {
	if err == ErrNotFound { //nolint:errorlint // one returns it bare
		err = nil
	}
	return v, err
}

func scan(r row, fields []any) error {
	for i, field := range fields {
		switch p := field.(type) {
		case *string:
			*p = unescape(r.text(i))
		case *int64:
			*p = r.integer(i)
		case *int:
			*p = int(r.integer(i))
		case *[]byte:
			*p = bytes.Clone(r.bytes(i))
		case *time.Time:
			if n := r.integer(i); n != 0 {
				*p = time.UnixMicro(n).UTC()
			}
		case asJSON:
			dec := json.NewDecoder(bytes.NewReader(r.bytes(i)))
			dec.UseNumber()
			if err := dec.Decode(p.value); err != nil {
				return fmt.Errorf("a stored value is damaged: %w", err)
			}
		default:
			return fmt.Errorf("cannot read a column into %T", field)
		}
	}
	return nil
}

func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// escape lets any Go string be stored: PostgreSQL refuses NUL and invalid UTF-8.
func escape(s string) string {
	if utf8.ValidString(s) && strings.IndexByte(s, 0) < 0 && !strings.HasPrefix(s, "\x01") {
		return s
	}
	return "\x01" + strconv.Quote(s)
}

func unescape(s string) string {
	if quoted, found := strings.CutPrefix(s, "\x01"); found {
		if plain, err := strconv.Unquote(quoted); err == nil {
			return plain
		}
	}
	return s
}

// maxKey keeps an entry of several keys within what PostgreSQL can index.
const maxKey = 256

// short gives a key of any length a form that an index can hold. No two keys share one.
func short(key string) string {
	if len(key) < maxKey {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return key[:maxKey-2*len(sum)] + hex.EncodeToString(sum[:])
}

// where builds a condition from the filters that are set.
type where struct {
	terms []string
	args  []any
}

// add adds a term, in which each ? stands for the next argument.
func (w *where) add(term string, args ...any) {
	for _, arg := range args {
		w.args = append(w.args, arg)
		term = strings.Replace(term, "?", "$"+strconv.Itoa(len(w.args)), 1)
	}
	w.terms = append(w.terms, term)
}

// equal adds a term unless value is empty.
func (w *where) equal(column, value string) {
	if value != "" {
		w.add(column+" = ?", value)
	}
}

// in adds a term that holds for any of values.
func (w *where) in(column string, values []string) {
	args := make([]any, len(values))
	for i, v := range values {
		args[i] = v
	}
	w.add(column+" in (?"+strings.Repeat(",?", len(values)-1)+")", args...)
}

func (w *where) String() string {
	if len(w.terms) == 0 {
		return ""
	}
	return " where " + strings.Join(w.terms, " and ")
}

// limit is the clause for at most n rows; 0 means all.
func limit(n int) string {
	if n <= 0 {
		return ""
	}
	return " limit " + strconv.Itoa(n)
}
