package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author/learn"
	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

func learnCommand() *cobra.Command {
	var add, asJSON bool
	cmd := &cobra.Command{
		Use: "learn [SESSION…]", GroupID: groupPolicy, Short: "Print the policy that a monitored run needed",
		Long: "Print the smallest policy under which these sessions would have run: files, endpoints, commands and tools, each\n" +
			"with why it is there. The default is the latest session of `run --monitor` or `mcp --monitor`.\n\n" +
			"It never proposes a store of credentials. At its end it lists the rights of the present policy that went unused.",
		Example: "  lidgate run --monitor -- make test\n  lidgate learn > learned.yaml\n  lidgate run --policy learned.yaml -- make test",
		RunE: func(cmd *cobra.Command, ids []string) error {
			return withOwnStore(cmd, func(ctx context.Context, s *store.Store) error {
				sessions, err := learn.Sessions(ctx, s, ids)
				if err != nil {
					return err
				}
				present, err := presentPolicy(cmd, &sessions[0], add)
				if err != nil {
					return err
				}
				result, err := learn.Learn(ctx, s, sessions, present, add)
				if err != nil {
					return err
				}
				return printDraft(result, result.Policy, result.Notes, asJSON)
			})
		},
	}
	addPolicyFlag(cmd)
	addStoreFlag(cmd)
	cmd.Flags().BoolVar(&add, "add", false, "print only what the present policy lacks, as a file that extends it")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the policy, the unused rights and the notes as one JSON object")
	return cmd
}

// presentPolicy finds the policy as the session's door did.
func presentPolicy(cmd *cobra.Command, session *store.Session, add bool) (*policy.Policy, error) {
	options := openOptions(cmd)
	options.Gate.Place.Workspace = session.Workspace
	if _, err := policy.Preset(session.Identity.Agent); err == nil && session.Door == "run" {
		options.Preset = session.Identity.Agent
	}
	// In `lidgate learn > lidgate.yaml` the shell has already emptied that file.
	out, _ := os.Stdout.Stat()
	if found, err := os.Stat("lidgate.yaml"); err == nil && out != nil && os.SameFile(out, found) && found.Size() == 0 && options.Policy == "" && !add {
		options.Policy = "coding"
	}
	found, err := open.Find(options)
	if err != nil {
		return nil, err
	}
	return found.Policy, nil
}

// printDraft prints a policy, and its notes on standard error.
func printDraft(whole any, text string, notes []string, asJSON bool) error {
	if asJSON {
		return printJSON(whole)
	}
	for _, note := range notes {
		fmt.Fprintln(os.Stderr, "lidgate:", action.Printable(note))
	}
	_, err := os.Stdout.WriteString(text)
	return err
}
