package shell

import (
	"slices"
	"strings"
)

func interpreters() []program {
	return []program{
		{names: "sh bash dash ash zsh ksh mksh rbash csh tcsh fish yash", interpreter: true, more: shellProgram},
		{names: "python pypy ipython", interpreter: true, ordered: true, values: "-c -m -W -X", more: inlineCode},
		{names: "perl ruby", interpreter: true, ordered: true, values: "-e -E -I", attached: "-i -M -F -x", more: inlineCode},
		{names: "node nodejs bun deno tsx ts-node", interpreter: true, ordered: true, values: "-e -p --eval --print", more: inlineCode},
		{names: "php lua luajit rscript julia osascript", interpreter: true, ordered: true, values: "-r -e", more: inlineCode},
		{names: "r tclsh expect pwsh powershell java jshell groovy guile gdb vi vim nvim ex ed emacs irb", interpreter: true},
		{
			names: "awk gawk mawk nawk", interpreter: true, pure: true, ordered: true, more: awk,
			values: "-F -v -e --field-separator --assign --source", reads: "-f --file -E --exec -i --include",
		},
	}
}

// shellProgram handles a shell, whose options are not getopt's: -c is a flag, and +o takes a value.
func shellProgram(c *call) {
	words, inline, fromInput := c.Argv[1:], false, false
	for len(words) > 0 && strings.IndexAny(words[0].value, "-+") == 0 {
		option, values := words[0].value, 0
		if words = words[1:]; option == "-" || option == "--" {
			break
		}
		switch {
		case strings.Contains(option, hole), strings.HasPrefix(option, "--command"):
			c.w.unknown("the options of %s are not known", c.name)
		case has("--rcfile --init-file", option) && len(words) > 0:
			c.scriptFile(words[0])
			values = 1
		case !strings.HasPrefix(option[1:], "-"):
			inline, fromInput = inline || strings.Contains(option, "c"), fromInput || strings.Contains(option, "s")
			values = strings.Count(strings.ToLower(option), "o")
		}
		words = words[min(values, len(words)):]
	}
	switch {
	case inline && len(words) > 0:
		c.w.guessArguments(words[1:])
		c.script(words[0])
	case fromInput || len(words) == 0:
		c.readScript()
	case words[0].fed && words[0].Splits, words[0].mayBeOption() && words[0].Unknown && len(words) > 1:
		c.w.unknown("%s may be given code in place of a script", c.name)
	default:
		c.touch(words[0], 'r', false)
		c.scriptFile(words[0])
	}
}

// scriptFile refuses a script that is no file, but the output of a command.
func (c *call) scriptFile(name Word) {
	if name.pipe || isStream(name.value) {
		c.w.unknown("%s runs what another command prints", c.name)
		c.readScript()
	}
}

// namedIn adds the commands that some text names, without holding against the line what it leaves unknown.
func (w *walker) namedIn(text string, sc scope) {
	unknown, from := w.Unknown, len(w.Commands)
	if w.parse(text, sc); w.steps < maxSteps {
		w.Unknown = unknown
	}
	w.Commands = append(w.Commands[:from], slices.DeleteFunc(w.Commands[from:], func(c Command) bool { return c.UnknownProgram })...)
}

// inlineCode finds the commands that code in another language plainly starts. That is a courtesy:
// an interpreter can do what any command does, in ways that no reading finds.
func inlineCode(c *call) {
	code := c.values("-c -e -E -p -r --eval --print")
	if text := c.scope.stdin.text; text != nil {
		code = append(code, *text)
	}
	for _, text := range code {
		for _, line := range startedBy(text.value, has("perl ruby php", c.name)) {
			c.w.namedIn(line, c.scope)
		}
		for remover := range strings.FieldsSeq("rmtree rmSync rm_rf remove_tree") {
			for _, rest := range strings.Split(text.value, remover)[1:] {
				c.touch(literal(leadingStrings(rest)), 'd', true)
			}
		}
	}
	if has("perl ruby", c.name) && c.any("-i") {
		for _, name := range c.operands {
			c.touch(name, 'w', false)
		}
	}
}

// starters are the functions that start a command, in the common languages.
const starters = "system popen Popen subprocess.run subprocess.call check_call check_output getoutput exec execSync execFileSync spawn spawnSync " +
	"shell_exec passthru os.execute"

// startedBy returns the string literals that code passes to a starter, as shell lines.
func startedBy(code string, backticks bool) []string {
	var lines []string
	for name := range strings.FieldsSeq(starters) {
		for _, rest := range strings.Split(code, name)[1:] {
			if line := leadingStrings(rest); line != "" && (name != "exec" || backticks || strings.Contains(code, "child_process")) {
				lines = append(lines, line)
			}
		}
	}
	for i, part := range strings.Split(code, "`") {
		if backticks && i%2 == 1 {
			lines = append(lines, part)
		}
	}
	return lines
}

// leadingStrings joins the string literals that start an argument list.
func leadingStrings(code string) string {
	if !strings.HasPrefix(code, "(") && !strings.HasPrefix(code, " ") {
		return ""
	}
	var words []string
	for {
		code = strings.TrimPrefix(strings.TrimLeft(code, "([, \n"), "f")
		if code == "" || code[0] != '"' && code[0] != '\'' {
			return strings.Join(words, " ")
		}
		end := closing(code, 1, code[0])
		words = append(words, unescape(code[1:end], `"'\`))
		if code = code[min(end+1, len(code)):]; !strings.HasPrefix(strings.TrimSpace(code), ",") && strings.IndexAny(strings.TrimSpace(code), ")];") != 0 {
			words[len(words)-1] += hole
		}
	}
}

// closing returns the index of the next delimiter that no backslash escapes, or the length of s.
func closing(s string, from int, delimiter byte) int {
	for i := from; i < len(s); i++ {
		switch s[i] {
		case delimiter:
			return i
		case '\\':
			i++
		}
	}
	return len(s)
}
