package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// This file follows the names of files from the command that lists them to the one that uses them.

// listed returns the names that the statement just walked prints, if it prints nothing else.
func (w *walker) listed(stmt *syntax.Stmt) []Word {
	switch cmd := stmt.Cmd.(type) {
	case *syntax.BinaryCmd:
		if cmd.Op == syntax.Pipe {
			return w.listed(cmd.Y)
		}
	case *syntax.CallExpr:
		if len(cmd.Args) > 0 && len(w.functions) == 0 {
			return w.found
		}
	}
	return nil
}

// listing returns the names that a word such as $(find …) stands for, once that word is walked.
func (w *walker) listing(word *syntax.Word, sc scope) []Word {
	subst, ok := word.Parts[0].(*syntax.CmdSubst)
	if !ok || len(word.Parts) > 1 || len(subst.Stmts) != 1 {
		return nil
	}
	names := slices.Clone(w.listed(subst.Stmts[0]))
	for i := range names {
		names[i].Text, names[i].Splits = sc.typed(word), true
	}
	return names
}

// below returns the word for the names under root that match a glob.
func below(root Word, glob string) Word {
	word := literal(strings.TrimSuffix(root.value, hole) + hole)
	word.assumed, word.named = root.assumed, true
	if word.Prefix == "" {
		word.Prefix = "." // find takes no root that starts with a dash
	}
	switch {
	case root.Known():
		word.pattern = escapeGlob(root.value) + "/" + glob
	case root.pattern != "":
		word.pattern = root.pattern + "/" + glob
	}
	return word
}

// listsHere is for a command that prints bare names, any of which may start with a dash.
func (c *call) listsHere(glob string) {
	names := below(literal("."), glob)
	names.Splits = true
	c.lists = []Word{names}
}

func ls(c *call) {
	if len(c.operands) == 0 && c.only("-1 -t -r -S") {
		c.listsHere("*")
	}
}

// filter handles the programs that print some of the lines that they are given.
func filter(c *call) {
	if len(c.operands) == 0 && c.only("-n -r -u -z -V -f -0 -1 -2 -3 -4 -5 -6 -7 -8 -9") {
		c.keep(c.scope.stdin.found)
	}
}

func (c *call) keep(names []Word) {
	for _, name := range names {
		name.some = true
		c.lists = append(c.lists, name)
	}
}

func grep(c *call) {
	files := c.operands
	if !c.any(c.program.instead) && len(files) > 0 {
		files = files[1:]
	}
	tree := c.program.tree == "always" || c.any(c.program.tree)
	switch lists := c.any("-l -L --files-with-matches --files-without-match --files"); {
	case !lists:
		if len(files) == 0 && !tree && c.only("-v -i -e -E -F -w -x -z") {
			c.keep(c.scope.stdin.found)
		}
	case len(files) == 0 && tree:
		c.listsHere("**")
		c.lists[0].some = true
	default:
		for _, file := range files {
			if tree && !file.named {
				file = below(file, "**")
			}
			c.keep([]Word{file})
		}
	}
}
