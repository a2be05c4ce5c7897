package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/open"
)

const checkUsage = "tool NAME [JSON] | http METHOD URL [JSON] | connect HOST:PORT | exec CMD… | shell LINE | read|write|delete PATH | -"

func checkCommand() *cobra.Command {
	var asJSON bool
	var extra action.Action
	cmd := &cobra.Command{
		Use:     "check " + checkUsage,
		GroupID: groupPolicy,
		Short:   "Explain the verdict on an action, without running it",
		Long: "Explain the verdict on an action: the rule that decides, the rules that it overrides, and the nearest miss.\n" +
			"The exit status is 0 if it would run, and 1 if it is refused or held.\n\n" +
			"With -, read one JSON action a line and answer each with one line. Sessions last until the input ends;\n" +
			"nobody is asked and nothing is stored.",
		Example: `  lidgate check --role support tool get_order '{"id": 7}'
  lidgate check http POST https://api.example.com/repos/x
  lidgate check exec git push --force
  echo '{"shell": "ls | xargs rm"}' | lidgate check -`,
		ValidArgsFunction: cobra.FixedCompletions([]string{"tool", "http", "connect", "exec", "shell", "read", "write", "delete"}, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if args, err = checkWords(cmd, args); err != nil {
				return err
			}
			if help, _ := cmd.Flags().GetBool("help"); help {
				return cmd.Help()
			}
			batch := slices.Equal(args, []string{"-"})
			if !batch {
				if err := readAction(args, &extra); err != nil {
					return err
				}
			}
			return withDryGate(cmd, func(g *open.Opened, who action.Identity) error {
				if batch {
					return checkLines(cmd.Context(), g, who, os.Stdin, os.Stdout)
				}
				return checkOne(cmd, g, who, &extra, asJSON)
			})
		},
	}
	addGateFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the verdict as JSON")
	cmd.Flags().StringVar(&extra.Program, "program", "", "the `PROGRAM` that makes the request")
	cmd.Flags().StringVar(&extra.Server, "server", "", "the MCP `SERVER` that offers the tool")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

// checkWords takes our flags from after the action too, except from within a command's own words.
func checkWords(cmd *cobra.Command, args []string) ([]string, error) {
	if len(args) == 0 {
		return nil, errors.New("check takes " + checkUsage)
	}
	cmd.Flags().SetInterspersed(args[0] != "exec")
	if err := cmd.Flags().Parse(args[1:]); err != nil {
		return nil, err
	}
	return append(args[:1:1], cmd.Flags().Args()...), nil
}

func readAction(args []string, a *action.Action) error {
	kind, words := action.Kind(args[0]), args[1:]
	single := map[action.Kind]*string{action.Connect: &a.Connect, action.Shell: &a.Shell, action.Read: &a.Read, action.Write: &a.Write, action.Delete: &a.Delete}
	switch n := len(words); {
	case kind == action.Exec && n > 0:
		a.Exec = words
	case single[kind] != nil && n == 1:
		*single[kind] = words[0]
	case kind == action.Tool && (n == 1 || n == 2):
		a.Tool, a.Args = words[0], []byte(strings.Join(words[1:], ""))
	case kind == action.HTTP && (n == 2 || n == 3):
		a.HTTP, a.Args = words[0]+" "+words[1], []byte(strings.Join(words[2:], ""))
	default:
		return errors.New("check takes " + checkUsage)
	}
	if len(a.Args) > 0 && !json.Valid(a.Args) {
		_, err := action.Decode(a.Args)
		return fmt.Errorf("the arguments: %w", err)
	}
	_, err := a.Kind()
	return err
}

// withDryGate runs fn on the session's or the server's gate if there is one, and else on one in memory.
func withDryGate(cmd *cobra.Command, fn func(*open.Opened, action.Identity) error) error {
	who, err := identityOf(cmd)
	if err != nil {
		return err
	}
	options, opener := openOptions(cmd), open.Offline
	options.Gate.Answer = func(*action.Held) action.Word { return action.Ask }
	if address := options.Address(); address != "" && (options.Policy == "" || !strings.HasPrefix(address, "unix:")) {
		opener = open.Gate
	}
	g, err := opener(cmd.Context(), options)
	if err != nil {
		return err
	}
	defer g.Close()
	if g.Local != nil {
		if _, err := g.Local.Policy().View(who.Role); err != nil {
			return err
		}
	}
	return fn(g, who)
}

func checkOne(cmd *cobra.Command, g action.Gate, who action.Identity, a *action.Action, asJSON bool) error {
	a.Dry = true
	a.Dir, _ = os.Getwd() // without one, the workspace stands in
	v, err := g.Decide(cmd.Context(), who, *a)
	if err != nil {
		return err
	}
	if asJSON {
		err = printJSON(v)
	} else {
		printVerdict(&v)
	}
	if err == nil && !v.Runs() {
		return errRefused
	}
	return err
}

func printVerdict(v *action.Verdict) {
	fmt.Printf("%s: %s\n", v.Verdict, action.Printable(v.Reason))
	line := func(label, text string) {
		if text != "" {
			fmt.Printf("  %-13s %s\n", label, action.Printable(text))
		}
	}
	line("rule", v.Rule)
	line("owner", v.Owner)
	if v.Risk > action.L1 {
		line("risk", string(v.Risk))
	}
	if v.Verdict == action.Rewrite {
		line("runs with", string(v.Args))
	}
	if e := v.Explain; e != nil {
		for _, c := range e.Overrode {
			line("overrode", fmt.Sprintf("%s (%s %s)", c.Rule, c.Verdict, c.Text))
		}
		if c := e.NearestMiss; c != nil {
			line("nearest miss", fmt.Sprintf("%s (%s %s): %s", c.Rule, c.Verdict, c.Text, c.Why))
		}
	}
	for _, u := range v.Unlock {
		line("unlocked by", fmt.Sprintf("the evidence %s, submitting %s", u.Evidence, strings.Join(u.Submit, " and ")))
	}
	line("columns", strings.Join(v.Touches.Columns, ", "))
}

func briefCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "brief",
		GroupID: groupPolicy,
		Short:   "Print, for a system prompt, what an identity may do, must ask for and can unlock",
		Example: "  lidgate brief --role support >> system-prompt.txt",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withDryGate(cmd, func(g *open.Opened, who action.Identity) error {
				plan, err := g.Open(cmd.Context(), who, action.Opening{Door: "api"})
				if err != nil {
					return err
				}
				if asJSON {
					return printJSON(map[string]string{"brief": plan.Brief})
				}
				for line := range strings.Lines(plan.Brief) {
					fmt.Println(action.Printable(strings.TrimSuffix(line, "\n")))
				}
				return nil
			})
		},
	}
	addGateFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print it as JSON")
	return cmd
}
