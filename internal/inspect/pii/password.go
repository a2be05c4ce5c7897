package pii

import (
	"strings"
)

// keyEndings says what a key holds, by how it ends once case and separators are dropped. The
// first that fits decides.
var keyEndings = [...]struct {
	ending string
	kind   kind
}{
	{"password", password}, {"passwd", password}, {"pwd", password}, {"passphrase", password}, {"passcode", password},
	{"passwords", password}, {"passwordhash", password}, {"passworddigest", password}, {"passwordconfirmation", password},
	{"密码", password}, {"密碼", password}, {"口令", password}, {"密钥", secret},
	{"secret", secret}, {"apikey", secret}, {"accesskey", secret}, {"secretkey", secret}, {"privatekey", secret},
	{"accountkey", secret}, {"authorization", secret},
	// An agent needs these to fetch the next page.
	{"pagetoken", 0}, {"nexttoken", 0}, {"continuationtoken", 0}, {"synctoken", 0}, {"progresstoken", 0},
	{"token", secret},
}

// keyKind returns the kind of value that a key names, or zero.
func keyKind(key string) kind {
	if len(key) < 3 || strings.IndexByte("dehnstyDEHNSTY\x81\xbc\xa4\xa5", key[len(key)-1]) < 0 {
		return 0
	}
	var buffer [24]byte
	at := len(buffer)
	for i := len(key) - 1; i >= 0 && at > 0; i-- {
		if c := key[i]; !is(c, dash) && c != ' ' {
			if at--; is(c, upper) {
				c |= 0x20
			}
			buffer[at] = c
		}
	}
	tail := buffer[at:]
	for i := range keyEndings {
		e := &keyEndings[i]
		if n := len(tail) - len(e.ending); n >= 0 && string(tail[n:]) == e.ending {
			return e.kind
		}
	}
	if n := len(key) - len("pass"); n > 0 && strings.EqualFold(key[n:], "pass") && edge(key, n) && (is(key[n-1], dash) || is(key[0], lower)) {
		return password // DB_PASS and dbPass, but not "pass", "bypass" or the type InlinerPass
	}
	return 0
}

// holds reports whether value, under a key of the kind, is worth hiding. A token or a secret is
// also a word of programming, so its value must look generated.
func holds(k kind, key, value string) bool {
	switch {
	case strings.Trim(value, "*") == "", strings.HasPrefix(value, "${"), strings.HasPrefix(value, "{{"):
		return false
	case k == password:
		return value[0] != '/' || !strings.EqualFold(key, "pwd") && key != "OLDPWD"
	case strings.HasSuffix(value, hidden):
		return false
	case len(key) > 5 && !strings.EqualFold(key[len(key)-5:], "token"):
		return len(value) >= 6
	}
	return len(value) >= 16 || len(value) >= 8 && strings.ContainsAny(value, "0123456789")
}

// assignment finds the value after the colon, equals sign or closing angle bracket at i.
func (sc *scanner) assignment(i int) int {
	s := sc.s
	if sc.kinds&(password|secret) == 0 {
		return 0
	}
	if strings.HasPrefix(s[i:], "://") {
		return max(sc.userInfo(i+3), sc.webhook(i+3))
	}
	end := i
	for end > 0 && i-end < 32 && (s[end-1] == ' ' || s[end-1] == '\t') {
		end--
	}
	for end > 0 && i-end < 40 && strings.IndexByte(`"'\]*`, s[end-1]) >= 0 {
		end--
	}
	start := end
	for end-start < 64 && is(sc.before(start), word) {
		start--
	}
	k := keyKind(s[start:end]) & sc.kinds
	if k == 0 {
		return 0
	}
	from := i + 1
	switch c, next := s[i], sc.at(from); {
	case c == '>':
		if size := strings.IndexAny(s[from:min(len(s), from+256)], "<\n"); sc.at(start-1) == '<' && size > 0 && sc.at(from+size+1) == '/' {
			return sc.addValue(k, s[start:end], from, from+size)
		}
		return 0
	case c == ':' && next == '=', c == '=' && next == '>':
		from++
	case next == c: // a comparison or a scope
		return 0
	case c == ':' && sc.at(end) == '"' && sc.at(start-1) == '"':
		if sc.member(k, s[start:end], from) {
			return 0
		}
	}
	return sc.value(k, s[start:end], from, false)
}

// userInfo finds the password in the authority of a URL, which starts at i.
func (sc *scanner) userInfo(i int) int {
	authority := sc.s[i:min(len(sc.s), i+512)]
	if end := strings.IndexAny(authority, "/ \t\r\n\"'<>"); end >= 0 {
		authority = authority[:end]
	}
	colon, at := strings.IndexByte(authority, ':'), strings.LastIndexByte(authority, '@')
	if colon < 0 || at < colon || sc.kinds&password == 0 {
		return 0
	}
	sc.addValue(password, "", i+colon+1, i+at)
	return i + at + 1
}

// introduced finds a value that follows the word s[i:end] and a space.
func (sc *scanner) introduced(i, end int) int {
	switch w := sc.s[i:end]; {
	case w == "BEGIN" && sc.before(i) == '-':
		return sc.privateKey(i)
	case w == "Bearer" || w == "bearer":
		if to := sc.bareEnd(end+1, len(sc.s)); sc.kinds&secret != 0 && to-end > shortestSecret && !isCode(sc.s[end+1:to]) {
			return sc.addValue(secret, "", end+1, to)
		}
	case sc.kinds&password == 0 || !strings.EqualFold(w, "password"):
	case sc.before(i) == '-' && sc.before(i-1) == '-':
		if sc.at(end+1) != '-' {
			return sc.value(password, w, end, false)
		}
	case strings.HasPrefix(sc.s[end:], " is "):
		return sc.value(password, w, end+len(" is"), true)
	case sc.at(end+1) == '\'': // SQL
		return sc.value(password, w, end, false)
	}
	return 0
}

// chinesePassword finds the value after a Chinese word for password at i.
func (sc *scanner) chinesePassword(i int) int {
	from := i + len("密码")
	if from >= len(sc.s) {
		return 0
	}
	key := sc.s[i:from]
	if key != "密码" && key != "密碼" && key != "口令" && key != "密钥" || keyKind(key)&sc.kinds == 0 {
		return 0
	}
	rest := strings.TrimLeft(sc.s[from:], `\"' `)
	prose := true
	for _, link := range [...]string{"是", "为", "為", ":", "=", "："} {
		if after, found := strings.CutPrefix(rest, link); found {
			rest, prose = after, false
			from = len(sc.s) - len(rest)
		}
	}
	return sc.value(keyKind(key), key, from, prose)
}
