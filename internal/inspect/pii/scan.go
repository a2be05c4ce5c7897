package pii

import (
	"slices"
	"strings"
)

// The classes of a byte.
const (
	digit uint16 = 1 << iota
	lower
	upper
	hex
	dash    // - and _
	dotPlus // . and +
	atSign
	trigger // may begin or mark a value, besides letters and digits

	letter = lower | upper
	alnum  = letter | digit
	word   = alnum | dash
	token  = word | dotPlus
)

var classes = func() (table [256]uint16) {
	set := func(class uint16, members string) {
		for i := range len(members) {
			table[members[i]] |= class
		}
	}
	set(digit|hex, "0123456789")
	set(lower, "abcdefghijklmnopqrstuvwxyz")
	set(upper, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
	set(hex, "abcdefABCDEF")
	set(dash, "-_")
	set(dotPlus, ".+")
	set(atSign, "@")
	set(trigger, "@+(:=>\\%\x1b\xe4\xe5\xe7\xef")
	return table
}()

func is(c byte, class uint16) bool { return classes[c]&class != 0 }

// skip returns the first offset from i on whose byte is not of the class.
func skip(s string, i int, class uint16) int {
	for i < len(s) && is(s[i], class) {
		i++
	}
	return i
}

// scanner makes one pass over folded text. No keyword counts across a line's end, so text can be
// cut there, except inside what join was told of.
type scanner struct {
	s     string
	key   string // the JSON key that s stands under
	kinds kind
	floor int // where the last escape sequence ended: its letters are not part of a word
	spans []span
	// s[joined:reach] is the latest stretch that has to be scanned in one piece.
	joined, reach int
}

// join notes that s[start:end] was read as one thing, which may span lines.
func (sc *scanner) join(start, end int) {
	if sc.reach == 0 || start > sc.reach && strings.Contains(sc.s[sc.reach:start], "\n") {
		sc.joined = start
	}
	sc.reach = max(sc.reach, end)
}

// at returns the byte at i, or zero outside the text.
func (sc *scanner) at(i int) byte {
	if uint(i) < uint(len(sc.s)) {
		return sc.s[i]
	}
	return 0
}

// before returns the byte before i, or zero if that ends an escape sequence.
func (sc *scanner) before(i int) byte {
	if i <= sc.floor {
		return 0
	}
	return sc.s[i-1]
}

// add records a value and returns its end.
func (sc *scanner) add(k kind, start, end int, mask string) int {
	if n := len(sc.spans); n == cap(sc.spans) {
		// Room for the rest at the rate so far: append's small steps were a quarter of the time on dense text.
		sc.spans = slices.Grow(sc.spans, 1+min(8*n, n*len(sc.s)/(end+1)))
	}
	sc.spans = append(sc.spans, span{start: start, end: end, kind: k, mask: mask})
	return end
}

// run calls the finders. Each returns the end of what it found, or zero.
func (sc *scanner) run() {
	s := sc.s
	for i := 0; i < len(s); {
		switch class := classes[s[i]]; {
		case class&alnum != 0:
			end, seen := i+1, class
			for ; end < len(s) && is(s[end], alnum); end++ {
				seen |= classes[s[end]]
			}
			if seen&digit != 0 || sc.mayIntroduce(i, end) || mayBeSecret(s[i:]) {
				end = max(end, sc.word(i, end, seen))
			}
			i = end
		case class&trigger != 0:
			i = max(i+1, sc.mark(i))
		default:
			i++
		}
	}
}

// word looks at the run of letters and digits s[i:end], whose classes are seen.
func (sc *scanner) word(i, end int, seen uint16) int {
	s := sc.s
	if end-i == 8 && isUUID(s[i:]) {
		return i + uuidSize
	}
	if is(s[i], digit) {
		if end-i < 7 && !is(sc.at(end+1), digit) && sc.at(end) != ')' && sc.at(end) != '(' && sc.at(end+1) != '(' && sc.at(end+1) != '-' {
			return 0 // short, and no other group follows
		}
		return sc.number(i)
	}
	if mayBeSecret(s[i:]) && sc.kinds&secret != 0 {
		if found := sc.knownSecret(i); found > 0 {
			return found
		}
	}
	if seen&digit != 0 {
		return sc.mixedWord(i, end)
	}
	if sc.mayIntroduce(i, end) {
		return sc.introduced(i, end)
	}
	return 0
}

// mayIntroduce reports whether the word s[i:end] could be a keyword or a flag before a value.
func (sc *scanner) mayIntroduce(i, end int) bool {
	return sc.at(end) == ' ' && (end-i >= len("BEGIN") || sc.at(i-1) == '-')
}

// mixedWord looks at a word that starts with a letter and holds a digit.
func (sc *scanner) mixedWord(i, end int) int {
	s := sc.s
	digits := skip(s, i, letter)
	if digits == i+2 && sc.kinds&iban != 0 {
		if found := sc.iban(i); found > 0 {
			return found
		}
	}
	// People type "tel13812345678". Hashes and codes such as "SF13812345678" are no such thing.
	typed := end-digits >= 11 && skip(s, i, hex) < digits && skip(s, i+1, lower) == digits
	if typed || end-digits >= 3 && digits-i >= 2 && sc.near(digits, gluedWords) {
		return sc.number(digits)
	}
	return 0
}

// mark looks at the trigger s[i].
func (sc *scanner) mark(i int) int {
	switch sc.s[i] {
	case '@':
		return sc.email(i)
	case '+', '(':
		return sc.markedPhone(i)
	case ':', '=', '>':
		return sc.assignment(i, i+1)
	case 0xEF:
		if rest := sc.s[i:]; strings.HasPrefix(rest, "：") || strings.HasPrefix(rest, "＝") {
			return sc.assignment(i, i+len("："))
		}
		return 0
	case 0xE4, 0xE5, 0xE7:
		return sc.chinesePassword(i)
	}
	if end := sc.escape(i); end > 0 {
		sc.floor = end
		return end
	}
	return 0
}

// escape returns the end of a sequence such as \n, %20 or a terminal's colour code.
func (sc *scanner) escape(i int) int {
	next := sc.at(i + 1)
	switch c := sc.s[i]; {
	case c == '\\' && next == 'u' && skip(sc.s, i+2, hex) >= i+6:
		return i + 6
	case c == '\\' && strings.IndexByte(`nrtbf\`, next) >= 0:
		return i + 2
	case c == '%' && strings.IndexByte("02357", next) >= 0 && is(sc.at(i+2), hex):
		return i + 3
	case c == 0x1b && next == '[':
		for i += 2; is(sc.at(i), digit) || sc.at(i) == ';'; {
			i++
		}
		if is(sc.at(i), letter) {
			return i + 1
		}
	}
	return 0
}

const uuidSize = 36

func isUUID(s string) bool {
	return len(s) >= uuidSize && s[8] == '-' && s[13] == '-' && s[18] == '-' && s[23] == '-' &&
		skip(s, 0, hex) == 8 && skip(s, 9, hex) == 13 && skip(s, 14, hex) == 18 && skip(s, 19, hex) == 23 &&
		skip(s, 24, hex) == uuidSize
}

// The keywords that make a bare number one of the kinds.
var (
	phoneWords = []string{"phone", "tel", "mobile", "cell", "fax", "call", "whatsapp", "msisdn", "电话", "電話", "手机", "手機", "座机", "传真", "联系方式", "致电"}
	ssnWords   = []string{"ssn", "ssns", "ss#", "social security", "social_security", "social-security", "socialsecurity", "社会安全", "社安"}
	cardWords  = []string{"card", "visa", "pan", "卡", "账号", "帐号", "账户"}
	gluedWords = []string{"tel", "phone", "ssn", "id"}
)

// keywordReach is how many bytes from a number its keyword may start.
const keywordReach = 36

// near reports whether one of the words stands shortly before i, with no number between, or in the key.
func (sc *scanner) near(i int, words []string) bool {
	from := i
	for from > 0 && i-from < keywordReach && sc.s[from-1] != '\n' && (!is(sc.s[from-1], digit) || sc.numbersKey(from-1)) {
		from--
	}
	return hasWord(sc.s[from:i], words) || i < keywordReach && hasWord(sc.key[max(0, len(sc.key)-2*keywordReach):], words)
}

// numbersKey reports whether the digit at i ends a key, as in phone2.
func (sc *scanner) numbersKey(i int) bool {
	return (is(sc.at(i-1), letter) || sc.at(i-1) == '_') && strings.IndexByte(`"':=`, sc.at(i+1)) >= 0
}

// follows reports whether one of the words stands shortly after i, with no digit between.
func (sc *scanner) follows(i int, words []string) bool {
	to := i
	for to < len(sc.s) && to-i < keywordReach && strings.IndexByte("\n,;\"0123456789", sc.s[to]) < 0 {
		to++
	}
	return hasWord(sc.s[i:to], words)
}

// hasWord finds a word in any letter case. One of under five letters must stand alone or be a
// part of a camelCase name, so that "tel" is not found in "hotel".
func hasWord(s string, words []string) bool {
	for _, w := range words {
		for i, end := 0, len(w); end <= len(s); i, end = i+1, end+1 {
			if s[i]|0x20 == w[0]|0x20 && strings.EqualFold(s[i:end], w) && (len(w) >= 5 || edge(s, i) && edge(s, end)) {
				return true
			}
		}
	}
	return false
}

// edge reports whether a word begins or ends at i.
func edge(s string, i int) bool {
	return i == 0 || i == len(s) || !is(s[i-1], letter) || !is(s[i], letter) || is(s[i-1], lower) && is(s[i], upper)
}
