package pii

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const maxPattern = 4096

func compilePattern(name, expr string) (*regexp.Regexp, error) {
	odd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-' }
	switch {
	case name == "" || strings.ContainsFunc(name, odd):
		return nil, errors.New("needs a name of letters, digits, _ and -")
	case slices.Contains(kindNames[:], name):
		return nil, errors.New("has the name of a built-in kind")
	case len(expr) > maxPattern:
		return nil, fmt.Errorf("is longer than %d bytes", maxPattern)
	}
	re, err := regexp.Compile(expr)
	if err != nil {
		return nil, fmt.Errorf("is not a regular expression: %w", err)
	}
	if re.MatchString("") {
		return nil, errors.New("matches empty text")
	}
	return re, nil
}

// find matches line by line, so that a stream gives the same answer as the whole text.
func (p *pattern) find(spans []span, s string) []span {
	at := 0
	for line := range strings.Lines(s) {
		for _, m := range p.re.FindAllStringIndex(strings.TrimRight(line, "\r\n"), -1) {
			if m[0] < m[1] {
				spans = append(spans, span{start: at + m[0], end: at + m[1], own: p, mask: "[" + p.name + "]"})
			}
		}
		at += len(line)
	}
	return spans
}
