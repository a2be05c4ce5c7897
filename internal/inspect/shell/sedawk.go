package shell

import (
	"slices"
	"strings"
)

// scriptAndFiles parts the operands of sed or awk, whose script is the first unless an option gives it.
func (c *call) scriptAndFiles(inline string) (scripts, files []Word) {
	scripts, files = c.values(inline), c.operands
	if len(scripts) == 0 && !c.any(c.program.reads) && len(files) > 0 {
		scripts, files = files[:1], files[1:]
	}
	if len(joined(scripts).value) > maxScript {
		c.w.unknown("the script of %s is longer than %d KiB", c.name, maxScript>>10)
		return []Word{literal(hole)}, files
	}
	return scripts, files
}

func sed(c *call) {
	// BSD sed takes the suffix of -i as a word of its own.
	if c.any("-i") && len(c.operands) > 1 && c.operands[0].value == "" {
		c.operands = c.operands[1:]
	}
	scripts, files := c.scriptAndFiles("-e --expression")
	for _, name := range files {
		if c.touch(name, 'r', false); c.any("-i -I --in-place") {
			c.touch(name, 'w', false)
		}
	}
	// The suffix of a backup can name another folder.
	c.EditsOnly = c.EditsOnly && !c.any("-f --file") && !strings.Contains(joined(c.values("-i -I --in-place")).value, "/")
	var lines []string
	for _, script := range scripts {
		c.ReadsOnly, c.EditsOnly = c.ReadsOnly && script.Known(), c.EditsOnly && script.Known()
		lines = append(lines, script.value)
	}
	for rest := strings.Join(lines, "\n"); rest != ""; {
		rest = c.sedCommand(skipAddresses(rest))
	}
}

func skipAddresses(s string) string {
	for {
		switch s = strings.TrimLeft(s, "0123456789$,~+! \t\n;{}IM"+hole); {
		case strings.HasPrefix(s, "/"):
			s = afterPattern(s)
		case len(s) > 1 && s[0] == '\\':
			s = afterPattern(s[1:])
		default:
			return s
		}
	}
}

// afterPattern returns what follows the regular expression that s[0] delimits. In [/] the slash is plain.
func afterPattern(s string) string {
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case s[0]:
			return s[i+1:]
		case '\\':
			i++
		case '[':
			i = bracketEnd(s, i)
		}
	}
	return ""
}

func bracketEnd(s string, open int) int {
	i := open + 1
	for _, first := range []byte("^]") {
		if i < len(s) && s[i] == first {
			i++
		}
	}
	for ; i < len(s); i++ {
		if s[i] == ']' {
			return i
		}
		if s[i] == '[' && i+1 < len(s) && strings.IndexByte(":.=", s[i+1]) >= 0 {
			i += max(strings.Index(s[i+2:], s[i+1:i+2]+"]"), -3) + 3
		}
	}
	return len(s)
}

// sedCommand takes one command off a script. One that it does not know is more than a read.
func (c *call) sedCommand(s string) string {
	if s == "" {
		return ""
	}
	line, next, _ := strings.Cut(s[1:], "\n")
	switch s[0] {
	case 'p', 'P', 'd', 'D', 'n', 'N', 'g', 'G', 'h', 'H', 'x', 'z', 'l', 'q', 'Q', '=', 'F':
		return s[1:]
	case '#':
	case ':', 'b', 't', 'T':
		label := strings.TrimLeft(s[1:], " \t")
		return label[strings.IndexAny(label+";", "; \t\n}"):]
	case 'a', 'i', 'c':
		return s[closing(s, 1, '\n'):]
	case 'r', 'R':
		c.touch(literal(strings.TrimSpace(line)), 'r', false)
	case 'w', 'W':
		c.touch(literal(strings.TrimSpace(line)), 'w', false)
	case 'e':
		if strings.TrimSpace(line) == "" {
			line = hole
		}
		c.script(literal(line))
	case 's', 'y':
		return c.sedSubstitution(s)
	default:
		c.ReadsOnly, c.EditsOnly = false, false
	}
	return next
}

func (c *call) sedSubstitution(s string) string {
	if len(s) < 2 {
		return ""
	}
	rest := afterPattern(s[1:])
	if s[0] == 'y' {
		rest = s[min(closing(s, 2, s[1])+1, len(s)):]
	}
	end := closing(rest, 0, s[1])
	if end == len(rest) {
		c.ReadsOnly, c.EditsOnly = false, false
		return ""
	}
	replacement := rest[:end]
	if rest = strings.TrimLeft(rest[end+1:], "gpiImM0123456789 "); strings.HasPrefix(rest, "e") {
		c.script(literal(replacement + hole))
		return strings.TrimLeft(rest, "egpiImM0123456789 ")
	}
	return rest // a w flag reads as the w command
}

func awk(c *call) {
	scripts, files := c.scriptAndFiles("-e --source")
	c.ReadsOnly = c.only(c.program.values)
	for _, name := range files {
		if variable, _, found := strings.Cut(name.value, "="); found && !strings.Contains(variable, "/") {
			continue
		}
		c.ReadsOnly = c.ReadsOnly && !strings.HasPrefix(name.value, "/inet")
		if c.touch(name, 'r', false); c.any("-i --include") {
			c.touch(name, 'w', false) // -i inplace
		}
	}
	for _, script := range scripts {
		c.ReadsOnly = c.ReadsOnly && script.Known()
		c.awkScript(awkTokens(script.value))
	}
}

// awkTokens cuts a script into names, strings (with their opening quote), regular expressions (as "/")
// and single characters. Where awks differ on what a slash means, the token is "@".
func awkTokens(s string) []string {
	var tokens []string
	for last := ";"; s != ""; {
		n := len(s) - len(strings.TrimLeft(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."))
		token := s[:max(n, 1)]
		switch rest := s[len(token):]; {
		case token == " ", token == "\t":
			s = rest
			continue
		case strings.HasPrefix(s, "\\\n"):
			s = s[2:]
			continue
		case token == "#":
			s = s[strings.IndexByte(s+"\n", '\n'):]
			continue
		case token == `"`:
			end := closing(s, 1, '"')
			token, s = s[:end], s[min(end+1, len(s)):]
		case token == "/" && has("; { } ( , ! ~ & | || = ? : < > * % ^ [ \n print printf return case in else do", last):
			if end := closing(s, 1, '/'); len(afterPattern(s)) != len(s)-end-1 && strings.ContainsAny(s, `"#`) {
				tokens = append(tokens, "@")
			}
			token, s = "//", afterPattern(s)
		case token == "/" && has(") + - length", last) && mayHideQuote(rest):
			token, s = "@", rest
		case strings.HasPrefix(s, "||"):
			token, s = "||", s[2:]
		default:
			s = rest
		}
		tokens, last = append(tokens, token), token
	}
	return tokens
}

// mayHideQuote reports whether reading a slash as division, or as the start of a pattern, changes which text is code.
func mayHideQuote(afterSlash string) bool {
	between, _, closed := strings.Cut(afterSlash, "/")
	return closed && strings.ContainsAny(between, `"#`)
}

func (c *call) awkScript(tokens []string) {
	printing, depth := false, 0
	for i, token := range tokens {
		switch token {
		case "print", "printf":
			printing, depth = true, 0
		case "(":
			depth++
		case ")":
			depth--
		case ";", "}":
			printing = false
		case "\n":
			printing = printing && has(", && || ? :", tokens[i-1])
		case ">":
			if printing && depth <= 0 && (i == 0 || tokens[i-1] != ">") {
				c.touch(awkString(slices.DeleteFunc(slices.Clone(tokens[i+1:min(i+4, len(tokens))]), func(t string) bool { return t == ">" })), 'w', false)
			}
		case "system":
			c.script(awkString(tokens[min(i+2, len(tokens)):]))
		case "|":
			c.awkPipe(tokens[:i], tokens[i+1:])
		case "getline", "@", "ARGV", "SYMTAB":
			c.ReadsOnly = false // these reach other files
		}
	}
}

func (c *call) awkPipe(before, after []string) {
	n := len(before)
	switch {
	case len(after) == 0 || after[0] != "getline":
		c.scope.stdin = input{stream: true}
		c.script(awkString(after))
	case n == 1 || n > 1 && has("; { ( \n", before[n-2]):
		c.script(awkString(before[n-1:]))
	default:
		c.script(literal(hole))
	}
}

// awkString returns the value of the expression that tokens start with, as far as it is a string literal.
func awkString(tokens []string) Word {
	if len(tokens) == 0 || tokens[0][0] != '"' {
		return literal(hole)
	}
	text := tokens[0][1:]
	if strings.Contains(unescape(strings.ReplaceAll(text, `\\`, ""), `"`), `\`) || len(tokens) > 1 && !has(") ; } \n", tokens[1]) {
		text += hole
	}
	return literal(unescape(text, `"\`))
}
