package pii

import (
	"slices"
	"strings"
)

// maxFront is how much of a bare value is judged. To read on only what is then masked keeps the scan linear.
const maxFront = 128

// value finds the quoted or bare value at i. In prose, a plain word is not taken for one.
func (sc *scanner) value(k kind, key string, i int, prose bool) int {
	s := sc.s
	if strings.HasPrefix(s[i:], "** ") { // a bold label
		i += 2
	}
	for sc.at(i) == ' ' || sc.at(i) == '\t' {
		i++
	}
	if c := sc.at(i) | 0x20; (c == 'b' || c == 'r' || c == 'u') && (sc.at(i+1) == '"' || sc.at(i+1) == '\'') && (is(sc.at(i+2), alnum) || sc.at(i+2) == '*') {
		i++ // Python's b"…"
	} else if strings.HasPrefix(s[i:], `"""`) || strings.HasPrefix(s[i:], "'''") {
		i += 2
	}
	escapes := 0
	for sc.at(i+escapes) == '\\' {
		escapes++
	}
	if c := sc.at(i + escapes); c == '"' || c == '\'' || c == '`' {
		from := i + escapes + 1
		if c != '"' && sc.at(from) == ')' && sc.at(from+1) <= ' ' { // it closes a prompt: ask('Password:')
			return 0
		}
		return sc.addValue(k, key, from, sc.quotedEnd(from, c, escapes))
	}
	for _, scheme := range [...]string{"Bearer ", "Basic ", "Token ", "ApiKey "} {
		if k == secret && strings.EqualFold(s[i:min(len(s), i+len(scheme))], scheme) {
			i += len(scheme)
		}
	}
	front := s[i:sc.bareEnd(i, min(len(s), i+maxFront))]
	plain := !strings.ContainsAny(front, "0123456789!@#$%^*")
	if !holds(k, key, front) || isCode(front) || plain && (prose || k == secret && len(front) < 20) {
		return 0
	}
	return sc.add(k, i, sc.bareEnd(i, len(s)), hidden)
}

func (sc *scanner) addValue(k kind, key string, start, end int) int {
	if !holds(k, key, sc.s[start:end]) {
		return 0
	}
	return sc.add(k, start, end, hidden)
}

// quotedEnd returns where a value ends that was opened by escapes backslashes and a quote.
func (sc *scanner) quotedEnd(i int, quote byte, escapes int) int {
	run := 0
	for ; i < len(sc.s) && sc.s[i] != '\n' && sc.s[i] != '\r'; i++ {
		switch c := sc.s[i]; {
		case c == '\\':
			run++
			continue
		case c == quote && run%(2*escapes+2) == escapes:
			return i - escapes
		}
		run = 0
	}
	return i
}

// bareEnd returns where an unquoted value ends. Punctuation ends it only where it parts two
// fields or closes the sentence, since passwords hold punctuation too.
func (sc *scanner) bareEnd(start, limit int) int {
	s, i := sc.s, start
	chinese := sc.at(start) >= 0xE0 && sc.before(start) == '=' // elsewhere Chinese is the sentence going on
	for ; i < limit && s[i] > ' ' && (s[i] < 0xE0 || chinese); i++ {
		c, next := s[i], sc.at(i+1)
		if c == '"' && !is(next, alnum) || c == '\\' && strings.IndexByte(`nr"\`, next) >= 0 || c == '<' && next == '/' {
			break
		}
		if c == '&' || c == ';' || c == ',' {
			if name := skip(s, i+1, word); name > i+1 && sc.at(name) == '=' {
				break
			}
		}
	}
	return start + len(strings.TrimRight(s[start:i], ",;.)]}'`"))
}

var codeWords = []string{
	"null", "nil", "none", "undefined", "true", "false", "yes", "no", "str", "string", "bytes", "bool", "boolean", "int",
	"any", "text", "new", "await", "function", "required", "optional", "the", "a", "an", "if", "not", "|", ">", "?", "%s", "%v", "%q",
}

// isCode reports whether a bare value is rather a type, a call, a variable or a placeholder.
func isCode(value string) bool {
	if slices.ContainsFunc(codeWords, func(w string) bool { return strings.EqualFold(w, value) }) {
		return true
	}
	if strings.IndexByte("{[(<", value[0]) >= 0 {
		return !strings.ContainsAny(value, "0123456789")
	}
	value = strings.TrimLeft(value, "&")
	if name, found := strings.CutPrefix(value, "$"); found {
		return strings.HasPrefix(name, "(") || skip(name, 0, upper|dash) == len(name) || keyKind(name) != 0
	}
	end := skip(value, 0, letter|dash|dotPlus)
	if end < len(value) {
		return end > 2 && (value[end] == '(' || value[end] == '[')
	}
	// self.password names a variable, while "password" and "secret" are all too often the real thing.
	return strings.Contains(value, ".") && (keyKind(value) != 0 || strings.HasPrefix(value, "self.") || strings.HasPrefix(value, "this."))
}

// member finds the values of a JSON member that is a list, an object or a number, or that starts on
// a later line. i is just after the colon. It reports whether the member was whole JSON.
func (sc *scanner) member(k kind, key string, i int) bool {
	if i < sc.reach {
		return false
	}
	s, start := sc.s[:min(len(sc.s), i+maxValue)], i
	defer func() { sc.join(start, i) }()
	for depth, inner := 0, ""; i < len(s); {
		from, c := i, s[i]
		switch i++; {
		case c <= ' ' || depth > 0 && (c == ',' || c == ':'):
			continue
		case c == '[' || c == '{' && k == password:
			depth++
		case depth > 0 && (c == ']' || c == '}'):
			depth--
		case c == '"':
			end := sc.quotedEnd(i, c, 0)
			i = min(end+1, len(sc.s))
			if depth > 0 && strings.HasPrefix(strings.TrimLeft(sc.s[i:], " "), ":") {
				inner = s[from+1 : min(end, len(s))]
			} else if !describes(inner) {
				sc.addValue(k, key, from+1, end)
			}
		case is(c, digit) || c == '-':
			if i = skip(s, i, token); strings.IndexByte(",]} \t\r\n", sc.at(i)) < 0 {
				return false
			}
			sc.addValue(k, key, from, i)
		case depth > 0 && isLiteral(s[from:skip(s, from, lower)]):
			i = skip(s, from, lower)
		default:
			i = from
			return false
		}
		if depth == 0 {
			return true
		}
	}
	return len(s) < len(sc.s) // JSON for as far as it was read
}

func isLiteral(s string) bool { return s == "true" || s == "false" || s == "null" }

// describes reports whether a key under a password belongs to its schema.
func describes(key string) bool {
	return key == "type" || key == "description" || key == "title" || key == "format"
}
