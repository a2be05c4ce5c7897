package pii

// isPhone judges a number that has no plus sign.
func (sc *scanner) isPhone(n *number) bool {
	total, layout := n.last().total, n.last().layout
	if total > 15 || n.count > 6 {
		return false
	}
	switch {
	case isChineseMobile(n, 0) && n.joinedBy(" -.") && (n.count == 1 || layout == 0x030404 || layout == 0x0308 || layout == 0x0704),
		n.value(0, 2) == 86 && isChineseMobile(n, 2) && n.count <= 4,
		n.value(0, 4) == 86 && isChineseMobile(n, 4):
		return true
	case sc.hasNationalLayout(n):
		return true
	case n.count == 1 && (total < 8 || n.digits[0] == '1' && (total == 10 || total == 13)), // a count or a timestamp
		isDate(n), n.count <= 4 && n.count > 1 && n.joinedBy(".") && layout != 0x030304:
		return false
	}
	return sc.near(n.start, phoneWords)
}

func isChineseMobile(n *number, from int) bool {
	return n.last().total == from+11 && n.digits[from] == '1' && n.digits[from+1] >= '3'
}

// hasNationalLayout reports whether n is grouped as only telephone numbers are.
func (sc *scanner) hasNationalLayout(n *number) bool {
	trunk := n.digits[0] == '0' && n.digits[1] != '0'
	bracket := n.count > 1 && n.groups[1].sep == ')'
	spaced := n.joinedBy(" ") && sc.standsAlone(n)
	switch n.last().layout {
	case 0x030304: // North America
		return n.digits[0] >= '2' && (bracket || n.joinedBy("-.") || spaced && n.digits[3] >= '2') || trunk && n.joinedBy("-")
	case 0x01030304:
		return n.digits[0] == '1' && n.digits[1] >= '2' && (bracket || n.joinedBy("-."))
	case 0x0202020202: // France
		return trunk && n.joinedBy(".")
	case 0x0307, 0x0308, 0x0407, 0x0408, 0x030404, 0x040304, 0x040404, 0x020404, 0x0506: // an area code after a trunk zero
		return trunk && (bracket || n.joinedBy("-") || spaced && n.last().layout != 0x040404)
	}
	return false
}

func isDate(n *number) bool {
	year := func(at int) bool { return n.value(at, at+2) == 19 || n.value(at, at+2) == 20 }
	if n.last().total < 8 {
		return false
	}
	return year(0) && isDay(n.value(4, 6), n.value(6, 8)) && (n.groups[0].total == 4 || n.groups[0].total >= 8) ||
		n.count >= 3 && n.groups[2].layout == 0x020204 && year(4)
}

// markedPhone finds a telephone number that starts with the plus sign or the bracket at i.
func (sc *scanner) markedPhone(i int) int {
	from := i + 1
	if sc.s[i] == '+' && sc.at(from) == '(' {
		from++
	}
	if sc.kinds&phone == 0 || !is(sc.at(from), digit) {
		return 0
	}
	n := number{start: i}
	sc.read(&n, from)
	if n.count == 0 || n.last().total < 7 {
		return 0
	}
	judge := sc.isInternational
	if sc.s[i] == '(' {
		if n.count < 2 || sc.at(n.groups[0].end) != ')' || n.groups[0].total > 5 {
			return 0
		}
		judge = sc.isPhone
	} else if is(sc.before(i), alnum) && !sc.near(i, phoneWords) { // a sum or an exponent
		return 0
	}
	for ; n.count > 0 && n.last().total >= 7; n.count-- {
		if n.digits[n.last().total-1] <= '9' && sc.endsCleanly(&n) && judge(&n) {
			return sc.addNumber(phone, &n)
		}
	}
	return 0
}

// isInternational judges the digits after a plus sign.
func (sc *scanner) isInternational(n *number) bool {
	total, first := n.last().total, n.groups[0].total
	switch {
	case total > 15 || n.digits[0] == '0':
		return false
	case n.count > 1 && first == 4 && isDate(n): // a line of a diff
		return false
	case n.count == 2 && n.groups[1].sep == '.' && (first > 3 || total < 10): // a fraction
		return false
	case n.digits[0] == '1', n.digits[0] == '7':
		return total == 11 || isChineseMobile(n, 0)
	case n.value(0, 2) == 86 && n.digits[2] == '1' && n.digits[3] >= '3':
		return total == 13
	case n.count > 1 && sc.runsOn(n):
		return false
	}
	// Only small countries, whose codes have three digits and begin so, have numbers this short.
	two := n.value(0, 2)
	return total >= 9 || n.count > 1 || two == 24 || two == 29 || two >= 35 && two <= 38 || two == 43 || two == 49 ||
		two == 50 || two == 59 || two >= 67 && two <= 69
}

// runsOn reports whether the last group is rather the next thing in the text.
func (sc *scanner) runsOn(n *number) bool {
	g := n.last()
	return g.sep == ' ' && n.count == 2 && n.groups[0].total >= 10 || sc.at(g.end) == ':' && is(sc.at(g.end+1), digit)
}
