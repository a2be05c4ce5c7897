package sql

import (
	"slices"
	"testing"
)

// The MySQL parser and views get a text without its comments, which must have the same tokens.
func FuzzBlanked(f *testing.F) {
	for _, text := range []string{"SELECT 1 --/**/2", "SELECT 1 --#\n2", "--#", "SELECT 1----\n2", "SELECT 'a' -- b\n'c', `d`/* e */.f", "SELECT E'a'/**/'\\'', $$--$$"} {
		f.Add(text)
	}
	blank := func(d Dialect, text string) (ts tokens, blanked string, err error) {
		defer catch(&err)
		ts = scanChecked(d, text)
		return ts, ts.blanked(), nil
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, d := range []Dialect{Postgres, MySQL, SQLite} {
			first, blanked, err := blank(d, text)
			if err != nil {
				continue
			}
			again, _, err := blank(d, blanked)
			if err == nil && !slices.EqualFunc(first, again, func(a, b token) bool { return a.kind == b.kind && a.text == b.text }) {
				t.Fatalf("%s: %q becomes %q", d, text, blanked)
			}
		}
	})
}
