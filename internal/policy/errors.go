package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Pos is a place in a policy file.
type Pos struct {
	File         string
	Line, Column int
}

// String returns "file:line", as verdicts cite a rule.
func (p Pos) String() string {
	if p.File == "" {
		return ""
	}
	return p.File + ":" + strconv.Itoa(p.Line)
}

// Error is a fault in a policy file, or a warning about one.
type Error struct {
	Pos     Pos
	Message string
	Hint    string
}

// Position returns "file:line:column".
func (e *Error) Position() string { return fmt.Sprintf("%s:%d", e.Pos, e.Pos.Column) }

func (e *Error) Error() string {
	text := e.Position() + ": " + e.Message
	if e.Hint != "" {
		text += "\n  hint: " + e.Hint
	}
	return text
}

func (p Pos) errorf(format string, args ...any) *Error {
	return &Error{Pos: p, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) hint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

// Suggest returns a hint for a word that is none of the choices.
func Suggest(word string, choices []string) string {
	if best, ok := Closest(word, choices); ok {
		return fmt.Sprintf("did you mean %q?", best)
	}
	if len(choices) == 0 {
		return "none is defined"
	}
	sorted := slices.Sorted(slices.Values(choices))
	return "use one of " + strings.Join(sorted[:min(len(sorted), 40)], ", ")
}

// Closest returns the choice that word is most likely a slip for.
func Closest(word string, choices []string) (best string, ok bool) {
	if len(word) > 128 {
		return "", false
	}
	word = strings.ToLower(word)
	least := len(word)/3 + 2
	for _, choice := range choices {
		d := editDistance(word, strings.ToLower(choice))
		if len(word) >= 4 && strings.HasPrefix(choice, word) {
			d = min(d, 2)
		}
		if d < least || d == least && ok && choice < best {
			best, least, ok = choice, d, true
		}
	}
	return best, ok
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			swap := diagonal
			if a[i] != b[j] {
				swap++
			}
			diagonal, row[j+1] = row[j+1], min(swap, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
