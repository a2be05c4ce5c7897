package pii

import (
	"strings"
	"unicode"
)

const (
	maxDigits = 19
	maxGroups = 8
)

// number is a run of digit groups, such as "4111 1111 1111 1111" or "(555) 123-4567".
type number struct {
	start  int
	count  int // groups in use
	digits [maxDigits]byte
	groups [maxGroups]group
}

type group struct {
	sep    byte   // what stands before it; ')' for any bracket
	total  int    // digits up to its end
	end    int    // its end in the text
	layout uint64 // the sizes of the groups so far, a byte each
}

func (n *number) last() *group { return &n.groups[n.count-1] }

// text returns the digits of the groups in use.
func (n *number) text() []byte { return n.digits[:n.last().total] }

// value returns digits from to to as an integer.
func (n *number) value(from, to int) (v int) {
	for _, c := range n.digits[from:to] {
		v = v*10 + int(c-'0')
	}
	return v
}

// joinedBy reports whether every separator is the same one of seps.
func (n *number) joinedBy(seps string) bool {
	for _, g := range n.groups[1:n.count] {
		if g.sep != n.groups[1].sep || strings.IndexByte(seps, g.sep) < 0 {
			return false
		}
	}
	return true
}

// read fills n with the groups from i on.
func (sc *scanner) read(n *number, i int) {
	var g group
	for n.count < maxGroups {
		g.end = skip(sc.s, i, digit)
		size := g.end - i
		if g.total+size == 17 && sc.at(g.end)|0x20 == 'x' && size > 0 { // a resident id's check digit
			g.end, size = g.end+1, size+1
		}
		if size == 0 || g.total+size > maxDigits {
			return
		}
		g.total += copy(n.digits[g.total:], sc.s[i:g.end])
		g.layout = g.layout<<8 | uint64(size)
		n.groups[n.count] = g
		n.count++
		i, g.sep = sc.separator(g.end)
		if i == g.end {
			return
		}
	}
}

// separator reads what may stand between two groups.
func (sc *scanner) separator(i int) (next int, sep byte) {
	if sc.at(i) == ')' {
		i, sep = i+1, ')'
	}
	if strings.HasPrefix(sc.s[i:], " - ") && sep == 0 {
		return i + len(" - "), '-'
	}
	if c := sc.at(i); c == ' ' || c == '-' || c == '.' {
		if i++; sep == 0 {
			sep = c
		}
	}
	if sc.at(i) == '(' && sc.at(skip(sc.s, i+1, digit)) == ')' {
		i, sep = i+1, ')'
	}
	return i, sep
}

// endsCleanly reports whether the groups in use are not just the front of a longer code.
func (sc *scanner) endsCleanly(n *number) bool {
	g := n.last()
	c, next := sc.at(g.end), sc.at(g.end+1)
	switch {
	case is(c, alnum):
		return c == 'x' && is(next, digit) && n.count > 1 || // an extension
			g.total >= 11 && isChatter(sc.s[g.end:skip(sc.s, g.end, alnum)])
	case !is(next, digit):
		return true
	case c == '.':
		return n.count == 1 && next == '0' && !is(sc.at(g.end+2), digit) // a spreadsheet's float
	case c == '-':
		return g.sep != '-'
	}
	return true
}

// isChatter reports whether what is glued to a number is a word, not a unit or the rest of a hash.
func isChatter(s string) bool {
	return strings.EqualFold(s, "ok") || len(s) >= 3 && skip(s, 0, lower) == len(s) && skip(s, 0, hex) < len(s) && s != "ull" && s != "bytes"
}

// number finds a value that starts with the digit at i. The longest reading wins.
func (sc *scanner) number(i int) int {
	n := number{start: i}
	sc.read(&n, i)
	if n.count == 0 || n.last().total < 7 {
		return 0
	}
	if c := sc.before(i); (c == '.' || c == '-' && n.groups[0].total < 11) && is(sc.before(i-1), digit) {
		// A fraction or the tail of a code, unless it is an item of a Chinese list: "1.13812345678".
		if c == '-' || n.groups[0].total != 11 || !sc.afterChinese(i) {
			return 0
		}
	}
	for ; n.count > 0 && n.last().total >= 7; n.count-- {
		if !sc.endsCleanly(&n) {
			continue
		}
		if k := sc.classify(&n); k&sc.kinds != 0 {
			return sc.addNumber(k, &n)
		}
	}
	return 0
}

func (sc *scanner) afterChinese(i int) bool {
	recent := sc.s[max(i-keywordReach, 0):i]
	return strings.ContainsFunc(recent[strings.LastIndexByte(recent, '\n')+1:], isHan)
}

func isHan(r rune) bool { return unicode.Is(unicode.Han, r) }

func (sc *scanner) classify(n *number) kind {
	total := n.last().total
	switch {
	case total == 18 && isResidentID(n):
		return cnID
	case n.digits[total-1] > '9':
		return 0
	case total >= 13 && sc.isCard(n):
		return bankCard
	case total == 15 && n.count == 1 && isProvince(n.value(0, 2)) && isDay(n.value(8, 10), n.value(10, 12)):
		return cnID // the first generation: a two-digit year and no check digit
	case total == 9 && sc.isSSN(n):
		return usSSN
	case sc.isPhone(n):
		return phone
	}
	return 0
}

func (sc *scanner) addNumber(k kind, n *number) int {
	head, tail := 0, 4
	switch total := n.last().total; {
	case k == cnID, k == phone && total >= 11:
		head = 3
	case k == phone && total < 10:
		tail = 2
	}
	end := n.last().end
	return sc.add(k, n.start, end, keepEnds(sc.s[n.start:end], head, tail))
}

func isResidentID(n *number) bool {
	if year := n.value(6, 10); year < 1900 || year > 2099 || !isProvince(n.value(0, 2)) || !isDay(n.value(10, 12), n.value(12, 14)) {
		return false
	}
	sum := 0
	for _, c := range n.digits[:17] {
		sum = (sum + int(c-'0')) * 2 % 11
	}
	return "10x98765432"[sum] == n.digits[17]|0x20 && n.count <= 5 && n.joinedBy(" -")
}

func isProvince(code int) bool {
	// The first digit is a region, and these are the last second digits of each.
	region, n := code/10, code%10
	return code == 50 || n >= 1 && n <= [10]int{0, 5, 3, 7, 6, 4, 5, 1, 3, 0}[region]
}

func isDay(month, day int) bool { return month >= 1 && month <= 12 && day >= 1 && day <= 31 }

func (sc *scanner) isCard(n *number) bool {
	switch n.last().layout {
	case 0x04040404, 0x040605, 0x040604, 0x04040403, 0x04040401, 0x0404040401, 0x0404040402, 0x0404040403, 0x060d:
		if !n.joinedBy(" -.") {
			return false
		}
	default:
		if n.count > 1 {
			return false
		}
	}
	if !luhn(n.text()) {
		// Some UnionPay cards were issued without a valid check digit.
		total := n.last().total
		return (total == 16 || total == 19) && n.value(0, 2) == 62 && sc.near(n.start, cardWords)
	}
	return isIssued(n.value(0, 4), n.last().total) || n.digits[0] >= '3' && sc.near(n.start, cardWords)
}

// isIssued reports whether a card network issues numbers of this size with these first four digits.
// Timestamps begin with 1 or 20 at other sizes.
func isIssued(first, size int) bool {
	switch two := first / 100; size {
	case 13:
		return two/10 == 4
	case 14:
		return first >= 3000 && first < 3060 || two == 36 || two == 38 || two == 39
	case 15:
		return two == 34 || two == 37 || two/10 == 1 || first == 2131
	case 16:
		return first >= 2200 && first <= 2720 || two == 35 || two >= 40 && two <= 69 || two == 81 || first == 9558
	}
	return first/100 == 62 || size == 19 && (first/100 == 60 || first == 9558 || first == 9559 || first == 4367 || first == 4563)
}

func luhn(digits []byte) bool {
	sum := 0
	for i, c := range digits {
		d := int(c - '0')
		if (len(digits)-i)%2 == 0 {
			d = d*2/10 + d*2%10
		}
		sum += d
	}
	return sum%10 == 0
}

func (sc *scanner) isSSN(n *number) bool {
	if area := n.value(0, 3); area == 0 || area == 666 || area >= 900 || n.value(3, 5) == 0 || n.value(5, 9) == 0 {
		return false
	}
	if n.last().layout == 0x030204 && (n.joinedBy("-.") || n.joinedBy(" ") && sc.standsAlone(n)) {
		return true
	}
	return n.count <= 3 && (sc.near(n.start, ssnWords) || sc.follows(n.last().end, ssnWords))
}

// standsAlone reports whether n is not a part of a row of numbers.
func (sc *scanner) standsAlone(n *number) bool {
	end := n.last().end
	return (sc.before(n.start) != ' ' || !is(sc.before(n.start-1), digit)) && (sc.at(end) != ' ' || !is(sc.at(end+1), digit))
}
