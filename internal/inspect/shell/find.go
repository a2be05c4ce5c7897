package shell

import (
	"slices"
	"strings"
)

// The words of find's expression that take one more, and those that leave no file out.
const (
	findValues = "-name -iname -path -ipath -wholename -iwholename -regex -iregex -lname -ilname -type -xtype -user -group -uid -gid -perm " +
		"-size -links -inum -samefile -newer -anewer -cnewer -newermt -mtime -atime -ctime -mmin -amin -cmin -used -fstype -maxdepth " +
		"-mindepth -printf -regextype -context -files0-from -D"
	findKeepsAll = "-type -maxdepth -mindepth -depth -xdev -mount -print -print0 -printf -ls -true -a -and ( ) -follow -noleaf"
	findRuns     = "-exec -execdir -ok -okdir"
)

func find(c *call) {
	words := c.Argv[1:]
	for len(words) > 0 && (has("-H -L -P -E -X -x -s -d --", words[0].value) || strings.HasPrefix(words[0].value, "-O")) {
		words = words[1:]
	}
	n := slices.IndexFunc(words, func(w Word) bool { return strings.HasPrefix(w.value, "-") || has("( !", w.value) })
	if n < 0 {
		n = len(words)
	}
	roots, words := words[:n], words[n:]
	if len(roots) == 0 {
		roots = []Word{literal(".")}
	}
	for _, root := range roots {
		c.touch(root, 'l', true)
		c.ReadsOnly = c.ReadsOnly && !root.mayBeOption()
	}
	s := search{call: c, roots: roots, sieve: sieve{groups: []group{{}}}}
	for len(words) > 0 && !c.w.exhausted() {
		words = s.step(words[0], words[1:])
	}
	if c.ReadsOnly && !slices.ContainsFunc(c.Argv, func(w Word) bool { return has(findRuns, w.value) || has("-printf -ls", w.value) }) {
		c.lists = s.output()
	}
}

// output returns the names that find prints. With no -print, those are all that pass.
func (s *search) output() (names []Word) {
	if len(s.printed) == 0 {
		s.printed = []passed{s.anyBranch()}
	}
	for _, s.passed = range s.printed {
		for _, root := range s.roots {
			names = append(names, s.found(root))
		}
	}
	return names
}

// search is the state of find's expression, read from left to right.
type search struct {
	*call
	sieve
	roots   []Word
	printed []passed // what reaches each -print
	some    bool     // a test has left files out
}

// step takes one word of the expression, with its values, and returns the rest.
func (s *search) step(word Word, rest []Word) []Word {
	if !s.operator(word.value) {
		defer func() { s.negated = false }()
	}
	if !word.Known() {
		s.loseTrack()
	}
	switch name := word.value; {
	case has("-print -print0", name):
		const most = 16
		if s.printed = append(s.printed, s.passed); len(s.printed) > most {
			s.printed = []passed{{}}
		}
	case has(findRuns, name):
		return s.exec(name, rest)
	case name == "-delete":
		for _, root := range s.roots {
			s.touch(s.found(root), 'd', false)
		}
	case has("-fprint -fprint0 -fprintf -fls", name) && len(rest) > 0:
		s.touch(rest[0], 'w', false)
		return rest[1:]
	case has(findValues, name) && len(rest) > 0:
		s.test(name, rest[0])
		return rest[1:]
	case has("-o -or ,", name):
		s.some = s.some && slices.ContainsFunc(rest, func(w Word) bool { return has(findValues, w.value) })
	default:
		s.ReadsOnly = s.ReadsOnly && !word.mayBeOption()
		s.some = s.some || !has(findKeepsAll, name)
	}
	return rest
}

func (s *search) test(name string, value Word) {
	s.ReadsOnly = s.ReadsOnly && !value.Splits && (!value.Glob || !value.mayBeOption() || !strings.HasSuffix(value.value, "*") && strings.Contains(value.value, "."))
	if name == "-files0-from" {
		s.touch(value, 'r', false)
		s.roots = []Word{literal(hole)}
	}
	s.narrow(name, value)
	s.some = s.some || !has(findKeepsAll, name) && !has("* .* /*", value.value) || name == "-type" && !has("f d", value.value)
}

// found returns the word that {} stands for.
func (s *search) found(root Word) Word {
	word := below(root, s.glob())
	if word.some = s.some; !s.some && word.pattern != "" {
		word.pattern = strings.TrimSuffix(word.pattern, "/*")
	}
	if s.folders && word.pattern != "" {
		word.pattern += "/"
	}
	return word
}

func (s *search) exec(action string, words []Word) []Word {
	end := len(words)
	for i, word := range words {
		if word.value == ";" || word.value == "+" && i > 0 && strings.Contains(words[i-1].value, "{}") {
			end = i
			break
		}
	}
	sc := s.scope
	if strings.HasSuffix(action, "dir") {
		s.scope.dirs = folders{""}
	}
	for _, root := range s.roots {
		if s.w.exhausted() {
			break
		}
		found := s.found(root)
		if found.pattern != "" && !isAbsolute(found.pattern) && s.scope.dirs.anywhere() && !sc.dirs.anywhere() {
			found.pattern = escapeGlob(sc.dirs[0]) + "/" + found.pattern
		}
		s.start(replace(words[:end], "{}", found))
	}
	// A word that is not known could end this command and start another.
	s.ReadsOnly = s.ReadsOnly && !slices.ContainsFunc(words[:end], Word.mayBeOption)
	s.scope, s.some = sc, true
	return words[min(end+1, len(words)):]
}

func fd(c *call) {
	i := slices.IndexFunc(c.Argv, func(w Word) bool {
		short := strings.HasPrefix(w.value, "-") && !strings.HasPrefix(w.value, "--")
		return has("--exec --exec-batch", w.value) || short && strings.HasSuffix(strings.ToLower(w.value), "x")
	})
	if i > 0 {
		c.start(append(replace(c.Argv[i+1:], "{}", literal(hole)), unknownWords()))
	} else if c.any(c.program.unsafe) {
		c.w.unknown("the command that fd runs is not known")
	}
}
