package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/checkpoint"
	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

func init() {
	register("", diffCommand)
	register("", undoCommand)
}

// rewind is what diff and undo share: which checkpoint, and which paths.
type rewind struct {
	choice       checkpoint.Choice
	number       int
	list, asJSON bool

	shelf *checkpoint.Shelf
	all   []*checkpoint.Checkpoint
}

func (r *rewind) addFlags(cmd *cobra.Command) {
	cmd.Flags().IntVar(&r.number, "to", 1, "the checkpoint's `NUMBER`, as --list shows it; 1 is the start of the run")
	cmd.Flags().BoolVar(&r.list, "list", false, "list the session's checkpoints")
	cmd.Flags().BoolVar(&r.choice.Git, "git", false, "include .git even where it is still there")
	cmd.Flags().BoolVar(&r.asJSON, "json", false, "print each change as JSON")
}

// find returns the checkpoint that the arguments name, or nil after listing them all.
func (r *rewind) find(cmd *cobra.Command, args []string) (*checkpoint.Checkpoint, error) {
	dir, err := os.Getwd()
	home, noHome := open.Home()
	if err = errors.Join(err, noHome); err != nil {
		return nil, err
	}
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		for _, path := range args[dash:] {
			path, _ = filepath.Abs(path) // the working folder is known
			r.choice.Paths = append(r.choice.Paths, filepath.Join(paths.Real(filepath.Dir(path)), filepath.Base(path)))
		}
		args = args[:dash]
	}
	if len(args) > 1 {
		return nil, errors.New("name one session, and put paths after --")
	}
	r.shelf = checkpoint.In(home)
	if r.all, err = r.shelf.List(strings.Join(args, ""), dir); err != nil {
		return nil, err
	}
	if r.list {
		return nil, r.printList()
	}
	if r.number < 1 || r.number > len(r.all) {
		return nil, fmt.Errorf("the session has checkpoints 1 to %d", len(r.all))
	}
	return r.all[r.number-1], nil
}

func (r *rewind) printList() error {
	for i, c := range r.all {
		if !r.asJSON {
			fmt.Printf("%3d  %s  %s\n", i+1, c.Time.Local().Format(time.DateTime), c.Label)
		} else if err := printJSON(map[string]any{"number": i + 1, "time": c.Time, "label": c.Label, "session": c.Session}); err != nil {
			return err
		}
	}
	return nil
}

func shownPath(c *checkpoint.Checkpoint, change checkpoint.Change) string {
	name := strings.TrimPrefix(change.Path, c.Workspace+string(filepath.Separator))
	if change.Dir {
		name += "/"
	}
	return action.Printable(name)
}

func diffCommand() *cobra.Command {
	var r rewind
	var namesOnly bool
	cmd := &cobra.Command{
		Use:     "diff [SESSION] [-- PATH…]",
		GroupID: groupGuard,
		Short:   "Show what has changed since a run's checkpoint",
		Long:    "Show what has changed since a checkpoint, untracked and ignored files included. The default is the start of\nthis folder's latest run.",
		Example: "  lidgate diff --names\n  lidgate diff --to 3 -- src",
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := r.find(cmd, args)
			if c == nil {
				return err
			}
			changes, err := r.shelf.Changes(cmd.Context(), c, r.choice)
			for i := 0; err == nil && i < len(changes); i++ {
				if r.asJSON {
					err = printJSON(changes[i])
					continue
				}
				if fmt.Printf("%-8s %s\n", changes[i].Kind, shownPath(c, changes[i])); !namesOnly {
					printPatch(r.shelf, changes[i])
				}
			}
			return err
		},
	}
	r.addFlags(cmd)
	cmd.Flags().BoolVar(&namesOnly, "names", false, "leave out the lines that changed")
	return cmd
}

func printPatch(shelf *checkpoint.Shelf, change checkpoint.Change) {
	then, now, ok := shelf.Texts(change)
	if !ok || bytes.IndexByte(then, 0) >= 0 || bytes.IndexByte(now, 0) >= 0 {
		if change.Kind != "mode" {
			fmt.Println("  (binary, large or unreadable)")
		}
		return
	}
	_, hunks, _ := strings.Cut(string(diff.Diff("then", then, "now", now)), "+++ now\n")
	for line := range strings.Lines(hunks) {
		fmt.Println("  " + action.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")))
	}
}

func undoCommand() *cobra.Command {
	var r rewind
	var yes bool
	cmd := &cobra.Command{
		Use:     "undo [SESSION] [-- PATH…]",
		GroupID: groupGuard,
		Short:   "Bring files back to a run's checkpoint",
		Long: "Bring all or some paths back to a checkpoint, with their modes, links and deletions. The default is the start of\n" +
			"this folder's latest run. The present state is saved first, so an undo can itself be undone.",
		Example: "  lidgate undo\n  lidgate undo --list\n  lidgate undo --to 3 --yes -- src/main.go",
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := r.find(cmd, args)
			if c == nil {
				return err
			}
			var declined error
			saved, err := r.shelf.Undo(cmd.Context(), c, r.choice, func(changes []checkpoint.Change) bool {
				if declined = r.printPlan(c, changes); declined == nil && len(changes) > 0 && !yes && !confirm("Undo these changes?") {
					declined = exitError{exitRefused, errors.New("nothing was changed; with no terminal to ask at, pass --yes")}
				}
				return declined == nil && len(changes) > 0
			})
			if saved != nil {
				fmt.Fprintf(os.Stderr, "To take this back: lidgate undo %s --to %d\n", action.Printable(c.Session), len(r.all)+1)
			}
			return errors.Join(declined, err)
		},
	}
	r.addFlags(cmd)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func (r *rewind) printPlan(c *checkpoint.Checkpoint, changes []checkpoint.Change) error {
	if len(changes) == 0 {
		fmt.Fprintln(os.Stderr, "Nothing has changed since that checkpoint.")
	}
	for _, change := range changes {
		if !r.asJSON {
			fmt.Printf("%-8s %s\n", map[bool]string{true: "remove", false: "restore"}[change.Kind == "added"], shownPath(c, change))
		} else if err := printJSON(change); err != nil {
			return err
		}
	}
	return nil
}
