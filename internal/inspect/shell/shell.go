// Package shell says what a shell line or an argv would run and which files it would touch.
// It runs nothing, reads no file and knows no policy. The dialect is bash.
package shell

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
)

// The limits on one line. Past them, what runs is unknown.
const (
	maxLine   = 4 << 20  // bytes, here-documents included
	maxDepth  = 200      // nested statements, wrappers and scripts
	maxScript = 64 << 10 // bytes of a sed or awk script
	maxSteps  = 200_000  // statements and words
)

// Analysis is what a line would do.
type Analysis struct {
	// Commands holds every command that may run. A wrapper and what it wraps are both there.
	Commands []Command
	Files    []File
	// Unknown gives the reasons why Commands may be incomplete.
	Unknown []string
	// Breaker, when set, says how the line would remove / or home, or write to a disk.
	Breaker string
}

// Command is one program or builtin that may run.
type Command struct {
	// Argv is never empty.
	Argv []Word
	// Dir is the folder that it runs in, "" when unknown.
	Dir string
	// UnknownProgram says that Argv[0] is not known. Analysis.Unknown then has a reason too.
	UnknownProgram bool
	// Builtin says that the shell does this itself and that it runs nothing, like cd and echo.
	Builtin bool
	// Wrapper says that it only starts other commands, which are listed too, like env and xargs.
	Wrapper bool
	// Remote says that it runs on another host or in a container. Its files are not listed.
	Remote bool
	// Env names the variables that the line sets and that change what runs, such as PATH.
	Env []string
	// ReadsOnly says that the command itself changes nothing. Its redirections are in Files.
	ReadsOnly bool
	// EditsOnly says that it starts nothing, and that all it changes is in Files.
	EditsOnly bool
	Deletes   bool
}

// Words returns Argv as text, with each unknown word as it was typed.
func (c *Command) Words() []string {
	words := make([]string, len(c.Argv))
	for i, w := range c.Argv {
		words[i] = w.Text
	}
	return words
}

// Word is one word of a command, with its quotes removed.
type Word struct {
	Text string
	// Unknown says that part of the word comes from a variable, a command or standard input.
	Unknown bool
	// Glob says that the word stands for the names of any number of files.
	Glob bool
	// Splits says that an unknown word may also turn into several words, or none.
	Splits bool
	// Prefix is the known start of an unknown word or a glob.
	Prefix string

	value   string // Text, with a hole for each unknown part
	pattern string // the paths that it may name, as a glob
	some    bool   // only some of the paths that match pattern are meant
	assumed bool   // a variable in it was guessed to be empty
	fed     bool   // it comes from the input of xargs or the like
	named   bool   // its unknown parts are names of files, as find lists them
	pipe    bool   // it names the pipe of a process substitution
}

// Known reports whether the command gets exactly Text.
func (w Word) Known() bool { return !w.Unknown && !w.Glob }

// File is a path that a redirection or a well-known program names. Streams such as /dev/null are left out.
type File struct {
	// Op is action.Read, action.Write or action.Delete.
	Op action.Kind
	// Path is absolute. It keeps each "..", since only the file system knows where that leads.
	Path string
	// Glob says that Path is a doublestar pattern. One that ends in a slash matches only folders.
	Glob bool
	// Tree says that all below Path is touched too.
	Tree bool
	// Listed says that only names and sizes are read, not contents.
	Listed bool
	// Unknown says that the path is not known. Path is then the word as it was typed.
	Unknown bool
}

// Line analyses a shell line that starts in the folder dir.
func Line(text, dir, home string) Analysis {
	return analyse(dir, home, func(w *walker, sc scope) {
		if strings.Contains(text, carriageReturn) {
			w.unknown("the line holds the private character %+q", carriageReturn)
		}
		w.parse(text, sc)
	})
}

// Argv analyses one command that no shell reads first.
func Argv(argv []string, dir, home string) Analysis {
	return analyse(dir, home, func(w *walker, sc scope) {
		words := make([]Word, len(argv))
		for i, text := range argv {
			words[i] = literal(text)
		}
		w.run(words, sc.child())
	})
}

// analyse walks the line taking every variable as unknown, which is sound. A second walk guesses
// at their values, and can only add findings.
func analyse(dir, home string, visit func(*walker, scope)) Analysis {
	start := scope{dirs: folders{cleanFolder(dir)}, inShell: true}
	w := &walker{home: cleanFolder(home)}
	visit(w, start)
	if slices.ContainsFunc(steeringVariables, func(name string) bool { return w.assigned[name] }) {
		// A loop or a function may carry the new value back to an earlier word.
		w = &walker{home: w.home, assigned: w.assigned}
		visit(w, start)
	}
	w.finish()
	if w.guessable {
		guess := &walker{home: w.home, values: map[string]Word{}}
		visit(guess, start)
		w.adopt(guess)
	}
	return w.Analysis
}

// steeringVariables change what a word or a cd means.
var steeringVariables = []string{"HOME", "PWD", "CDPATH", "IFS"}

// finish applies what holds for the whole line, in whatever order it runs.
func (w *walker) finish() {
	for _, name := range w.computed {
		if w.textual[name] || setByShell(name) {
			w.unknown("arithmetic on $%s would run any command in its value", name)
		}
	}
	for i := range w.Commands {
		if c := &w.Commands[i]; len(w.exported) > 0 && !c.Builtin {
			c.Env = union(c.Env, w.exported)
			c.ReadsOnly, c.EditsOnly = false, false
		}
	}
}

func (w *walker) adopt(guess *walker) {
	w.steps = max(w.steps, guess.steps)
	w.exhausted() // padding must not hide a breaker
	if w.Breaker == "" {
		w.Breaker = guess.Breaker
	}
	for _, f := range guess.Files {
		if !f.Unknown {
			w.addFile(f)
		}
	}
	named := map[string]bool{}
	for _, c := range w.Commands {
		named[c.Argv[0].Text] = true
	}
	for _, c := range guess.Commands {
		if !c.UnknownProgram && !named[c.Argv[0].Text] && !c.Argv[0].assumed {
			w.Commands = append(w.Commands, c)
		}
	}
}

func (w *walker) unknown(format string, args ...any) {
	const most = 8
	if reason := action.Clip(fmt.Sprintf(format, args...), 200); len(w.Unknown) < most && !slices.Contains(w.Unknown, reason) {
		w.Unknown = append(w.Unknown, reason)
	}
}

// union returns a and then the rest of b. It never writes to either.
func union[S ~[]string](a, b S) S {
	a = slices.Clip(a)
	for _, s := range b {
		if !slices.Contains(a, s) {
			a = append(a, s)
		}
	}
	return a
}

func mark[K comparable](set *map[K]bool, key K) {
	if *set == nil {
		*set = map[K]bool{}
	}
	(*set)[key] = true
}
