package shell

import (
	"slices"
	"strings"
	"unicode"
)

// mostNames bounds the globs that are told apart. With more, any name may pass.
const mostNames = 64

// passed bounds what has got through the tests of find so far. The zero value is any file.
type passed struct {
	names   []string // globs, of which its name matches one
	folders bool     // it is a folder
}

func (p passed) or(other passed) passed {
	either := passed{folders: p.folders && other.folders}
	if p.names != nil && other.names != nil && len(p.names)+len(other.names) <= mostNames {
		either.names = union(p.names, other.names)
	}
	return either
}

// glob returns the pattern of its path below a root.
func (p passed) glob() string {
	switch {
	case len(p.names) == 0:
		return "**"
	case len(p.names) == 1:
		return "**/" + p.names[0]
	}
	return "**/{" + strings.Join(p.names, ",") + "}"
}

// group is an open parenthesis of find's expression, or the whole of it.
type group struct {
	before   passed   // what enters it
	branches []passed // what each finished branch lets through
	negated  bool
}

// sieve follows the operators of find's expression from left to right.
type sieve struct {
	passed
	groups  []group // the innermost last, and never empty
	negated bool    // the next test or group is
	// blind is set after a word that is not known, since that may be any operator.
	blind bool
}

// operator takes a word, and reports whether it was an operator.
func (s *sieve) operator(word string) bool {
	inner := &s.groups[len(s.groups)-1]
	switch {
	case has("! -not", word):
		s.negated = !s.negated
	case has("-o -or ,", word):
		inner.branches, s.passed = append(inner.branches, s.passed), inner.before
	case word == "(":
		s.groups, s.negated = append(s.groups, group{before: s.passed, negated: s.negated}), false
	case word == ")" && len(s.groups) > 1:
		if s.passed = s.anyBranch(); inner.negated {
			s.passed = inner.before
		}
		s.groups = s.groups[:len(s.groups)-1]
	default:
		return false
	}
	return true
}

// anyBranch returns what the innermost group lets through, were it to end here.
func (s *sieve) anyBranch() passed {
	all := s.passed
	for _, branch := range slices.Backward(s.groups[len(s.groups)-1].branches) {
		all = branch.or(all)
	}
	return all
}

func (s *sieve) loseTrack() { *s = sieve{groups: []group{{}}, blind: true} }

// narrow applies one test.
func (s *sieve) narrow(test string, value Word) {
	switch {
	case s.negated || s.blind || value.Unknown || strings.ContainsAny(value.value, "{},/"):
	case test == "-name":
		s.names = []string{value.value}
	case test == "-iname" && !strings.ContainsAny(value.value, `[\`):
		s.names = []string{eitherCase(value.value)}
	case test == "-type" && value.value == "d":
		s.folders = true
	}
}

func eitherCase(glob string) string {
	var b strings.Builder
	for _, r := range glob {
		if lower, upper := unicode.ToLower(r), unicode.ToUpper(r); lower != upper {
			b.WriteString("[" + string(lower) + string(upper) + "]")
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
