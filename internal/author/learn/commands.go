package learn

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author/draft"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// withSubcommands lists the programs whose first word says what they do.
const withSubcommands = " git go npm pnpm yarn bun cargo pip pip3 uv poetry docker podman kubectl helm gh terraform aws gcloud az apt apt-get dotnet "

type commandUse struct {
	tally
	example string
	// words holds each subcommand, and "" for a use without one.
	words map[string]bool
}

func (l *learner) takeCommand(r *action.Record, argv []string) {
	if len(argv) == 0 {
		return
	}
	run := policy.Invocation{Argv: argv, Serves: r.Serves}
	name := argv[0]
	switch {
	case r.Kind == string(action.Exec) && r.Program != "":
		run.Path, name = r.Program, l.programs.Name(r.Program, argv[0], l.place.Workspace)
	case filepath.IsAbs(name):
		run.Path, name = filepath.Clean(name), ""
	case strings.Contains(name, "/"):
		run.Path, name = filepath.Join(r.Dir, name), ""
	}
	if name != "" {
		run.Names = []string{name}
	}
	if run.Path != "" && !masked(r, run.Path) && (name == "" || !l.present.Policy.Sandbox.Toolchains) {
		l.takeFile(r, action.Read, run.Path, "")
	}
	if l.granted(r, &policy.Part{Kind: action.Exec, Run: run}) || r.Serves != "" {
		return // a helper or an interpreter comes with the program that it serves
	}
	program := quoteWord(name)
	if name == "" {
		program = l.programPattern(run.Path)
	}
	if program == "" || masked(r, name+run.Path) {
		l.Note("not learned, since a rule cannot name it: the command %s", action.Clip(argv[0], 200))
		return
	}
	use := entry(l.commands, program)
	if use.count(r, ""); use.words == nil {
		use.words, use.example = map[string]bool{}, action.Clip(strings.Join(argv, " "), 60)
	}
	word := ""
	if len(argv) > 1 && strings.Contains(withSubcommands, " "+name+" ") && isSubcommand(argv[1]) {
		word = argv[1]
	}
	use.words[word] = true
}

func isSubcommand(word string) bool {
	return word != "" && word[0] != '-' && strings.Trim(word, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

// programPattern names a program by its path. Temporary folders have new names in each run.
func (l *learner) programPattern(path string) string {
	if paths.Within(path, l.dir) && quoteName(l.dir) == l.dir {
		rest, _ := filepath.Rel(l.dir, path)
		return quoteWord("./" + filepath.ToSlash(rest))
	}
	for _, temp := range tempFolders {
		rest, ok := strings.CutPrefix(path, temp+"/")
		first, _, _ := strings.Cut(rest, "/")
		if word := quoteWord(filepath.Base(path)); ok && word != "" && l.madeByTheRun(temp+"/"+first) {
			return temp + "/" + strings.Repeat("*/", strings.Count(rest, "/")) + word
		}
	}
	return quoteWord(path)
}

func (l *learner) madeByTheRun(path string) bool {
	_, err := os.Lstat(path)
	return !l.tooWide(path) && (err != nil || l.files[path] != nil && l.files[path].written)
}

// quoteWord returns the word of a command rule that matches just this text, or "" if there is none.
func quoteWord(text string) string {
	if strings.ContainsAny(text, "|\"\n\t") {
		return ""
	}
	if text = quoteName(text); strings.ContainsAny(text, " '") {
		return `"` + text + `"`
	}
	return text
}

func (l *learner) writeCommands() {
	for _, program := range slices.Sorted(maps.Keys(l.commands)) {
		use, text := l.commands[program], program
		if !use.words[""] {
			text += " " + strings.Join(slices.Sorted(maps.Keys(use.words)), "|")
		}
		l.Add(draft.Entry{List: draft.AllowedCommands, Text: text, Why: use.why("run") + ", as in: " + use.example})
	}
}
