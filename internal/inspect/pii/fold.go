package pii

import (
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"
)

// shift says that from the offset at on, the folded text is by bytes behind the original.
type shift struct{ at, by int }

type shifts []shift

// origin maps an offset in the folded text to the original.
func (list shifts) origin(at int) int {
	if n := sort.Search(len(list), func(i int) bool { return list[i].at > at }); n > 0 {
		return at + list[n-1].by
	}
	return at
}

// mayFold marks the first byte of all that fold replaces.
var mayFold = [256]bool{'\\': true, '%': true, 0xC2: true, 0xE2: true, 0xE3: true, 0xEF: true}

// fold rewrites other spellings of digits, letters and separators as ASCII, so that each kind is
// described once. It returns s itself, and no shifts, when there are none.
func fold(s string) (string, shifts) {
	var (
		out  strings.Builder
		list shifts
		done int
	)
	for i := 0; i < len(s); i++ {
		if !mayFold[s[i]] {
			continue
		}
		r, size, changed := foldAt(s[i:])
		if changed {
			if list == nil {
				out.Grow(len(s))
			}
			out.WriteString(s[done:i])
			if r != invisible {
				out.WriteRune(r)
			}
			done = i + size
			list = append(list, shift{out.Len(), done - out.Len()})
		}
		i += size - 1
	}
	if list == nil {
		return s, nil
	}
	out.WriteString(s[done:])
	return out.String(), list
}

func foldAt(s string) (r rune, size int, changed bool) {
	switch {
	case strings.HasPrefix(s, "%40"):
		return '@', 3, true
	case strings.HasPrefix(s, "%2B"), strings.HasPrefix(s, "%2b"):
		return '+', 3, true
	case strings.HasPrefix(s, `\\`):
		return 0, 2, false
	case len(s) >= 6 && s[:2] == `\u` && skip(s[:6], 2, hex) == 6:
		n, _ := strconv.ParseUint(s[2:6], 16, 16)
		r = rune(n)
		// Escaped quotes and controls stay escaped: as themselves they would end a value early.
		return foldRune(r), 6, r >= utf8.RuneSelf || is(byte(r), token|atSign)
	}
	r, size = utf8.DecodeRuneInString(s)
	return foldRune(r), size, foldRune(r) != r
}

const invisible = -1

func foldRune(r rune) rune {
	switch r {
	case '\u00A0', '\u2009', '\u202F', '\u3000':
		return ' '
	case '\u2010', '\u2011', '\u2012', '\u2013', '\u2014', '\u2212':
		return '-'
	case '\u00AD', '\u200B', '\u200C', '\u200D', '\u2060':
		return invisible
	}
	if ascii := r - 0xFEE0; ascii > ' ' && ascii <= '~' && (is(byte(ascii), token|atSign) || ascii == '(' || ascii == ')') {
		return ascii
	}
	return r
}
