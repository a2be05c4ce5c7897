package pii

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// fileEndings end names such as icon@2x.png and getty@tty1.service. None is a top-level domain.
var fileEndings = []string{
	"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "mjs", "ts", "css", "json", "go", "txt", "html",
	"tgz", "gz", "patch", "service", "socket", "timer", "slice", "mount",
}

func (sc *scanner) email(at int) int {
	if sc.kinds&email == 0 {
		return 0
	}
	end := sc.domain(at + 1)
	if end == 0 {
		return 0
	}
	start := sc.localPart(at)
	local := sc.s[start:at]
	if local == "" || local == "git" && (sc.at(end) == ':' || sc.at(end) == '/') {
		return 0
	}
	_, first := utf8.DecodeRuneInString(local)
	if first == len(local) {
		first = 0
	}
	return sc.add(email, start, end, local[:first]+"***"+sc.s[at:end])
}

// domain returns the end of the longest host name at i that ends in a top-level domain.
func (sc *scanner) domain(i int) (end int) {
	for labels := 0; ; labels++ {
		from := i
		for i < len(sc.s) {
			r, size := utf8.DecodeRuneInString(sc.s[i:])
			if !isNameLetter(r) && r != '-' {
				break
			}
			i += size
		}
		if i == from {
			return end
		}
		if size := topLevel(sc.s[from:i]); labels > 0 && size > 0 {
			switch {
			case !slices.Contains(fileEndings, sc.s[from:from+size]):
				end = from + size
			case end == 0 || !slices.Contains([]string{".com", ".org", ".net", ".edu"}, sc.s[max(0, end-4):end]):
				end = 0 // unless the file is named after an address
			}
		}
		if sc.at(i) != '.' {
			return end
		}
		i++
	}
}

// topLevel returns how much of a label could be a top-level domain.
func topLevel(label string) int {
	if strings.HasPrefix(label, "xn--") {
		return len(label)
	}
	size := strings.IndexFunc(label, func(r rune) bool { return !unicode.IsLetter(r) })
	if size < 0 {
		size = len(label)
	}
	// One letter is an attribute, and a word before a digit is a version such as 1.0.rc1.
	if size < 2 || size < len(label) && label[size] != '-' && label[:size] != "com" && label[:size] != "cn" {
		return 0
	}
	return size
}

// isNameLetter takes digits and the letters of scripts that put spaces between words.
func isNameLetter(r rune) bool {
	if r < utf8.RuneSelf {
		return is(byte(r), alnum)
	}
	return r < 0x0E00 && unicode.In(r, unicode.Letter, unicode.Mark)
}

// localPart returns the start of the name before the @.
func (sc *scanner) localPart(at int) int {
	start, floor := at, sc.floor
	if floor >= 2 && sc.s[floor-2] == '\\' && floor == at {
		return at
	}
	for start > floor {
		r, size := utf8.DecodeLastRuneInString(sc.s[floor:start])
		inner := r == '\'' && start < at && is(sc.before(start-1), upper) // O'Brien, but not b'text'
		if !isNameLetter(r) && !inner && (r >= utf8.RuneSelf || !is(byte(r), token)) {
			break
		}
		start -= size
	}
	if start < at {
		if dots := strings.LastIndex(sc.s[start:at], "..."); dots >= 0 {
			start += dots
		}
		return skip(sc.s[:at], start, dotPlus|dash)
	}
	// Chinese has no spaces, so only as much as a name can be is taken.
	for range 4 {
		r, size := utf8.DecodeLastRuneInString(sc.s[:start])
		if !isHan(r) {
			break
		}
		start -= size
	}
	return start
}
