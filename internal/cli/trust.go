package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

func policyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "policy", GroupID: groupPolicy, Short: "Accept, apply, compare and import policies",
		Example: "  lidgate policy trust\n  lidgate policy diff old.yaml lidgate.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
}

func trustCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trust [FILE]",
		Short: "Accept the policy in this folder, or MCP tools that have changed",
		Long: "A policy that is merely found could come from a cloned repository or from an agent, so it is enforced only once\n" +
			"you accept it. That covers every file that it loads, and ends when any of them changes.\n\n" +
			"If the policy needs no accepting, this accepts each MCP tool that was held back because its description or\nschema changed.",
		Example: "  lidgate policy trust",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			options := openOptions(cmd)
			if len(args) > 0 {
				options.Policy = args[0]
			}
			found, err := open.Find(options)
			if err != nil {
				return err
			}
			s, err := open.Store(options)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, s.Close()) }()
			// Whoever accepts an edit of their own has not agreed to a server's changes too.
			settled, err := found.Trusted(cmd.Context(), s)
			if err != nil {
				return err
			}
			tools, err := reviewTools(cmd, s, settled && len(args) == 0)
			if err != nil || found.Dir == "" && tools > 0 {
				return err
			}
			if found.Dir == "" {
				return errors.New("there is no lidgate.yaml here to accept; `lidgate init` writes one")
			}
			if err := open.Trust(cmd.Context(), s, found.Policy); err != nil {
				return err
			}
			for _, name := range slices.Sorted(maps.Keys(found.Bundle.Files)) {
				fmt.Println("accepted", action.Printable(name))
			}
			showHostPrograms(os.Stdout, found.Policy)
			return nil
		},
	}
	addPolicyFlag(cmd)
	addStoreFlag(cmd)
	return cmd
}

// reviewTools accepts the tools that have changed, or only names them.
func reviewTools(cmd *cobra.Command, s *store.Store, accept bool) (int, error) {
	changed, err := s.View(cmd.Context()).ChangedTools()
	for _, tool := range changed {
		if !accept {
			printError(fmt.Errorf("the changed tool %s of %s is still held; `lidgate policy trust` once more accepts it", tool.Name, tool.Source))
			continue
		}
		var accepted bool
		err = s.Commit(cmd.Context(), func(tx *store.Tx) (err error) {
			accepted, err = tx.AcceptTool(tool, time.Now())
			return err
		})
		if err != nil {
			break
		}
		if accepted {
			fmt.Printf("accepted the changed tool %s of %s\n", action.Printable(tool.Name), action.Printable(tool.Source))
		}
	}
	return len(changed), err
}

// showPolicy prints the very bytes that acceptance would bind.
func showPolicy(w io.Writer, p *policy.Policy) {
	for _, name := range slices.Sorted(maps.Keys(p.Bundle.Files)) {
		fmt.Fprintf(w, "%s:\n", action.Printable(name))
		if !slices.Contains(p.Documents, name) {
			continue
		}
		for line := range strings.Lines(string(p.Bundle.Files[name])) {
			fmt.Fprintf(w, "  | %s\n", action.Printable(strings.TrimRight(line, "\r\n")))
		}
	}
	showHostPrograms(w, p)
}

func showHostPrograms(w io.Writer, p *policy.Policy) {
	for _, argv := range p.HostPrograms {
		fmt.Fprintln(w, "it runs outside the sandbox:", action.Printable(strings.Join(argv, " ")))
	}
}
