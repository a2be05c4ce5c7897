package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// guessing reports whether this is the second walk, in which variables have values.
func (w *walker) guessing() bool { return w.values != nil }

func (w *walker) variable(name string, sc scope) (value Word, known bool) {
	if value, known = w.values[name]; known {
		return value, true
	}
	switch {
	case sc.remote || w.assigned[name] || w.assigned[anyName]:
		return Word{}, false
	case name == "HOME":
		return literal(w.home), w.home != ""
	case name == "PWD":
		return literal(sc.dirs[0]), sc.dirs[0] != "" && (len(sc.dirs) == 1 || w.guessing())
	case name == "IFS":
		return literal(" "), w.guessing()
	}
	return Word{assumed: true}, w.guessing() && syntax.ValidName(name) && !setByShell(name) && !has(alwaysSet, name)
}

// anyName stands for a variable whose name is not known.
const anyName = "*"

const alwaysSet = "USER LOGNAME SHELL PATH RANDOM OLDPWD HOSTNAME UID PPID BASHPID"

// setByShell reports whether the shell fills a variable with text from the line.
func setByShell(name string) bool {
	return has("_ REPLY MAPFILE OPTARG BASH_REMATCH BASH_COMMAND BASH_EXECUTION_STRING BASH_ARGV FUNCNAME PWD OLDPWD", name)
}

func (w *walker) valueOf(part syntax.WordPart, sc scope) (value Word, known bool) {
	switch p := part.(type) {
	case *syntax.CmdSubst:
		if len(p.Stmts) == 1 {
			value, known = w.output(p.Stmts[0], sc)
		}
		return literal(strings.TrimRight(value.value, "\n")), known
	case *syntax.ParamExp:
		if p.Param == nil || p.Excl || p.Length || p.Index != nil {
			return Word{}, false
		}
		if value, known = w.variable(p.Param.Value, sc); p.Exp == nil && p.Slice == nil && p.Repl == nil {
			return value, known
		}
		return w.guessOperator(p, value, sc), w.guessing() && known
	}
	return Word{}, false
}

func (w *walker) guessOperator(p *syntax.ParamExp, value Word, sc scope) Word {
	op := ""
	if p.Exp != nil {
		op = strings.TrimPrefix(p.Exp.Op.String(), ":")
	}
	const short = 256
	switch typed := sc.typed(p); {
	case !w.guessing():
	case (op == "-" || op == "=") && value.value == "":
		return w.single(p.Exp.Word, sc)
	case (op == "-" || op == "=" || op == "?") && value.value != "":
		return value
	case value.Known() && value.value != "" && len(value.value)+len(typed) < short && op != "@" && !strings.ContainsAny(typed[1:], "$`(~"):
		config := expand.Config{Env: expand.ListEnviron(p.Param.Value + "=" + value.value)}
		if text, err := expand.Literal(&config, &syntax.Word{Parts: []syntax.WordPart{p}}); err == nil {
			return literal(text)
		}
	}
	return literal(hole)
}

// echoed returns what a statement prints if it is an echo that every shell reads alike.
func (w *walker) echoed(stmt *syntax.Stmt, sc scope) (Word, bool) {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) < 2 || call.Args[0].Lit() != "echo" || len(stmt.Redirs)+len(w.functions)+len(w.aliases) > 0 ||
		strings.ContainsAny(sc.typed(call), "$`\\(~") {
		return Word{}, false
	}
	text := joined(w.words(call.Args[1:], sc))
	return text, text.Known() && !strings.HasPrefix(text.value, "-")
}

// output returns what a statement prints, for the few whose output follows from their words.
func (w *walker) output(stmt *syntax.Stmt, sc scope) (Word, bool) {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 || len(stmt.Redirs) > 0 || len(w.functions) > 0 {
		return Word{}, false
	}
	name := call.Args[0].Lit()
	if name == "pwd" && len(call.Args) == 1 {
		return w.variable("PWD", sc)
	}
	if !has("echo printf which realpath readlink dirname", name) {
		return Word{}, false
	}
	if w.guessable = true; !w.guessing() || w.exhausted() {
		return Word{}, false
	}
	args := slices.DeleteFunc(w.words(call.Args[1:], sc), func(a Word) bool { return has("-n -e -f --", a.Text) })
	if name == "dirname" {
		return literal(path.Dir(joined(args).value)), !strings.Contains(joined(args).value, hole) && len(args) > 0 && !args[0].assumed
	}
	if name != "printf" || len(args) == 0 || strings.Contains(args[0].value, "%") && strings.ContainsAny(args[0].value, "123456789*") {
		return joined(args), true
	}
	var values []string
	for _, a := range args[1:] {
		values = append(values, a.value)
	}
	text, _, err := expand.Format(&expand.Config{}, args[0].value, values)
	return literal(text), err == nil
}

// assign notes that a variable is set, and reports whether that changes what commands do.
func (w *walker) assign(name string, value Word, number bool, sc scope) (steers bool) {
	mark(&w.assigned, name)
	if !number && strings.Trim(value.value, "0123456789-") != "" {
		mark(&w.textual, name)
	}
	if w.guessing() {
		w.values[name] = value
	}
	if w.subscript(value); has("RANDOM SRANDOM OPTIND HISTCMD SECONDS", name) { // integers from the start
		w.computed = append(w.computed, name)
	}
	switch {
	case has(expandedVariables, name) && strings.ContainsAny(value.value, "$`"+hole), has("BASH_CMDS BASH_ALIASES", name), strings.HasPrefix(name, "BASH_FUNC_"):
		w.unknown("the shell runs what is in $%s", name)
	case strings.HasSuffix(name, "PAGER") && (value.value == "cat" || value.value == ""):
		return false
	case has(commandVariables, name) && !value.Unknown:
		w.script(value, name, sc.child())
	}
	return changesWhatRuns(name)
}

// subscript refuses text such as a[$(cmd)], which runs cmd wherever bash wants a name or a number.
func (w *walker) subscript(word Word) {
	name, index, found := strings.Cut(word.value, "[")
	if found && name != "" && !strings.HasSuffix(name, "\\") && !strings.HasSuffix(name, "\\033") && !strings.HasSuffix(name, "\\e") &&
		(strings.Contains(index, "$(") || strings.Contains(index, "`")) {
		w.unknown("a command is hidden in the subscript %s", word.Text)
	}
}

// set is assign for a variable that lasts, and so reaches every later command.
func (w *walker) set(name string, value Word, number bool, sc scope) {
	if w.assign(name, value, number, sc) {
		const mostNamed = 16
		w.exported = union(w.exported[:min(len(w.exported), mostNamed)], []string{name})
		// A later line in the same shell gets it too, so this is an act of its own.
		w.emit(Command{Argv: []Word{literal("export"), literal(name + "=" + value.value)}}, sc)
	}
}

// setNamed is set for a name that a builtin such as read takes as a word.
func (w *walker) setNamed(name, value Word, sc scope) {
	plain, index, _ := strings.Cut(name.value, "[")
	if strings.Contains(plain, hole) || strings.Trim(index, "0123456789]") != "" {
		mark(&w.assigned, anyName)
		w.unknown("the variable name %s is not known", name.Text)
		return
	}
	w.set(strings.TrimSuffix(plain, "+"), value, false, sc)
}

// assignment walks NAME=VALUE and returns the value.
func (w *walker) assignment(a *syntax.Assign, sc scope) (value Word, number bool) {
	if a.Index != nil {
		w.arithmetic(a.Index, sc)
	}
	if a.Array != nil {
		for _, elem := range a.Array.Elems {
			if elem.Index != nil {
				w.arithmetic(elem.Index, sc)
			}
			w.subscript(w.single(elem.Value, sc))
		}
		return literal(hole), false
	}
	if value = w.single(a.Value, sc); a.Append {
		value = literal(hole + value.value)
	}
	return value, a.Value != nil && isNumber(a.Value.Parts)
}

// declare walks export, local and their like.
func (w *walker) declare(d *syntax.DeclClause, sc scope) {
	argv, array := []Word{literal(d.Variant.Value)}, false
	for _, a := range d.Args {
		if a.Name == nil {
			argv = append(argv, w.words([]*syntax.Word{a.Value}, sc)...)
			array = array || strings.ContainsAny(sc.typed(a), "aA")
			continue
		}
		value, number := w.assignment(a, sc)
		if !a.Naked {
			w.set(a.Name.Value, value, number, sc)
		}
		if a.Value != nil && value.Unknown && array {
			w.unknown("bash expands again the text that the array %s gets", a.Name.Value)
		}
		argv = append(argv, literal(a.Name.Value))
	}
	w.run(argv, sc)
}

// arithmetic walks an expression. Bash evaluates the text of each variable in it as one too.
func (w *walker) arithmetic(expr syntax.ArithmExpr, sc scope) {
	switch e := expr.(type) {
	case *syntax.BinaryArithm:
		if target, ok := e.X.(*syntax.Word); ok && e.Op == syntax.Assgn && syntax.ValidName(target.Lit()) {
			w.set(target.Lit(), literal(hole), true, sc)
		} else {
			w.arithmetic(e.X, sc)
		}
		w.arithmetic(e.Y, sc)
	case *syntax.UnaryArithm:
		w.arithmetic(e.X, sc)
	case *syntax.ParenArithm:
		w.arithmetic(e.X, sc)
	case *syntax.Word:
		w.nested(e, sc)
		w.operand(e.Parts, sc)
	}
}

func (w *walker) operand(parts []syntax.WordPart, sc scope) {
	text := func(s string) {
		if strings.ContainsAny(s, "$`"+hole) {
			w.unknown("arithmetic on %s may run a command", literal(s).Text)
		}
		for name := range strings.FieldsFuncSeq(s, func(r rune) bool { return !syntax.ValidName("_" + string(r)) }) {
			if syntax.ValidName(name) {
				w.computed = append(w.computed, name)
			}
		}
	}
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			text(p.Value)
		case *syntax.SglQuoted:
			text(ansiC(p.Value))
		case *syntax.DblQuoted:
			w.operand(p.Parts, sc)
		case *syntax.ParamExp:
			if p.Param != nil && !p.Length {
				w.computed = append(w.computed, p.Param.Value)
			}
			if p.Exp != nil && p.Exp.Word != nil {
				w.operand(p.Exp.Word.Parts, sc)
			}
			if p.Repl != nil && p.Repl.With != nil {
				w.operand(p.Repl.With.Parts, sc)
			}
		case *syntax.CmdSubst:
			if !isNumber([]syntax.WordPart{p}) {
				w.unknown("arithmetic on %s would run any command in its output", sc.typed(p))
			}
		}
	}
}

// isNumber reports whether a word can only expand to digits.
func isNumber(parts []syntax.WordPart) bool {
	if len(parts) != 1 {
		return false
	}
	switch p := parts[0].(type) {
	case *syntax.ArithmExp:
		return true
	case *syntax.ParamExp:
		return p.Length || p.Param != nil && p.Exp == nil && p.Repl == nil && has("? # $ ! RANDOM", p.Param.Value)
	case *syntax.DblQuoted:
		return isNumber(p.Parts)
	case *syntax.CmdSubst:
		return len(p.Stmts) == 1 && printsNumber(p.Stmts[0])
	}
	return false
}

func printsNumber(stmt *syntax.Stmt) bool {
	if pipe, ok := stmt.Cmd.(*syntax.BinaryCmd); ok && pipe.Op == syntax.Pipe {
		return printsNumber(pipe.Y)
	}
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || len(call.Args) == 0 {
		return false
	}
	name, last := call.Args[0].Lit(), call.Args[len(call.Args)-1].Lit()
	return has("nproc seq", name) && last != "" && len(call.Args) <= 4 && !slices.ContainsFunc(call.Args, func(a *syntax.Word) bool { return a.Lit() == "" }) ||
		name == "wc" && len(call.Args) == 2 && has("-l -c -w -m", last) || name == "date" && has("+%s +%s%N +%N +%Y +%j", last)
}

// Variables whose value the shell expands, and those whose value some program runs as a command.
const (
	expandedVariables = "PS4 BASH_ENV ENV"
	commandVariables  = "PROMPT_COMMAND PAGER MANPAGER GIT_PAGER EDITOR VISUAL GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_SSH GIT_SSH_COMMAND " +
		"GIT_EXTERNAL_DIFF GIT_ASKPASS GIT_PROXY_COMMAND SSH_ASKPASS SUDO_ASKPASS RSYNC_RSH BROWSER"
)

// Variables that change which code a program loads or starts, by name, prefix and suffix.
const (
	steeringNames    = "ENV CC CXX CPP LD AR AS RUSTC MAKE MAKEFILES PS0 PS1 PS2 PS4 GZIP BZIP2 ZIPOPT UNZIP MORE POSIXLY_CORRECT GLOBIGNORE EXECIGNORE HISTFILE path fpath"
	steeringPrefixes = "LD_ DYLD_ BASH GIT_ SSH_ PYTHON PYTEST_ PIP_ UV_ NODE_ NPM_ npm_ YARN_ PERL RUBY GEM_ BUNDLE_ LUA_ PHP GO CGO_ CARGO_ RUSTC_ RUSTUP_ " +
		"JAVA_ LESS MAN XDG_ GCONV_ GLIBC_ OPENSSL_ SSL_ CURL_ DOCKER_ KUBE LIDGATE_ CLAUDE_ CODEX_ GEMINI_ OPENCODE"
	steeringSuffixes = "PATH HOME SHELL PAGER EDITOR COMMAND _CMD OPTS _OPT OPTIONS FLAGS CONFIG CONFIG_FILE DOTDIR ASKPASS RC _PROXY _proxy"
	harmlessNames    = "NODE_ENV PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONHASHSEED PYTHONIOENCODING GOOS GOARCH GOMAXPROCS CGO_ENABLED " +
		"GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_AUTHOR_DATE GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_COMMITTER_DATE " +
		"GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS CARGO_TERM_COLOR SRC RC"
)

func changesWhatRuns(name string) bool {
	if has(harmlessNames, name) {
		return false
	}
	for prefix := range strings.FieldsSeq(steeringPrefixes) {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	for suffix := range strings.FieldsSeq(steeringSuffixes) {
		if strings.HasSuffix(name, suffix) {
			return true
		}
	}
	return has(steeringNames, name) || has(commandVariables, name)
}

// has reports whether word is in a list of words parted by spaces.
func has(list, word string) bool {
	for item := range strings.SplitSeq(list, " ") {
		if item == word {
			return word != ""
		}
	}
	return false
}
