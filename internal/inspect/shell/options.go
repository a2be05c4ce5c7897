package shell

import (
	"slices"
	"strings"
)

// option is one option of a command, under its full name where the program's entry lists it.
type option struct {
	name  string
	value Word
}

// arguments is a command's words, sorted as getopt would.
type arguments struct {
	options  []option
	given    map[string]bool // their names
	operands []Word
	// doubtful says that a word which is not known might be any option.
	doubtful bool
}

func (a *arguments) any(names string) bool {
	for name := range strings.SplitSeq(names, " ") {
		if a.given[name] {
			return true
		}
	}
	return false
}

func (a *arguments) add(o option) {
	a.options = append(a.options, o)
	mark(&a.given, o.name)
}

// only reports whether every option is one of names.
func (a *arguments) only(names string) bool {
	return !a.doubtful && !slices.ContainsFunc(a.options, func(o option) bool { return !has(names, o.name) })
}

func (a *arguments) values(names string) []Word {
	var values []Word
	for _, o := range a.options {
		if has(names, o.name) {
			values = append(values, o.value)
		}
	}
	return values
}

func (p *program) takesValue(name string) bool {
	return has(p.values, name) || has(p.reads, name) || has(p.writes, name) || has(p.runs, name) || has(p.chdir, name)
}

// fullName undoes the abbreviation of a long option.
func (p *program) fullName(typed string) string {
	lists := [...]string{p.flags, p.reads, p.writes, p.runs, p.chdir, p.unsafe, p.deletes, p.tree, p.values, p.attached, p.instead}
	if slices.ContainsFunc(lists[:], func(list string) bool { return has(list, typed) }) {
		return typed
	}
	for _, list := range lists[1:] {
		for name := range strings.FieldsSeq(list) {
			if strings.HasPrefix(name, typed) {
				return name
			}
		}
	}
	return typed
}

// sort parts words into options and operands. A wrapper's options end where its command starts.
func (p *program) sort(words []Word) arguments {
	var a arguments
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		a.doubtful = a.doubtful || word.mayBeOption()
		switch {
		case word.value == "--":
			a.operands = append(a.operands, words...)
			return a
		case len(word.value) > 1 && word.value[0] == '-':
			if !p.option(&a, word) || len(words) == 0 {
				continue
			}
			a.doubtful = a.doubtful || words[0].Splits || words[0].Glob && words[0].mayBeOption()
			a.options[len(a.options)-1].value, words = words[0], words[1:]
		case p.wraps != nothing && len(a.operands) >= p.before || p.ordered:
			a.operands = append(append(a.operands, word), words...)
			return a
		default:
			a.operands = append(a.operands, word)
		}
	}
	return a
}

// option adds the options in one word, and reports whether the next word is the last one's value.
func (p *program) option(a *arguments, word Word) bool {
	if name, _, found := strings.Cut(word.value, "="); strings.HasPrefix(name, "--") || len(name) > 2 && p.takesValue(name) {
		o := option{name: p.fullName(name)}
		if found {
			o.value = word.from(len(name) + 1)
		}
		a.add(o)
		return !found && p.takesValue(o.name)
	}
	for i := 1; i < len(word.value); i++ {
		name := "-" + word.value[i:i+1]
		if takes := p.takesValue(name); takes || has(p.attached, name) {
			a.add(option{name, word.from(i + 1)})
			return takes && i+1 == len(word.value)
		}
		a.add(option{name: name})
	}
	return false
}
