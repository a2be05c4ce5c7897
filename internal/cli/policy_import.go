package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/author/convert"
)

func importCommand() *cobra.Command {
	var options convert.Options
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Print a policy from OpenShell's, Claude Code's or sandbox-runtime's settings",
		Long: "Print a Lidgate policy from an NVIDIA OpenShell policy, Claude Code's permission settings or sandbox-runtime's\n" +
			"settings. What cannot be carried over without granting more is left out, and named on standard error.",
		Example: "  lidgate policy import .claude/settings.json > lidgate.yaml\n  lidgate policy import --enforce openshell.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			f, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer f.Close()
			data, err := io.ReadAll(io.LimitReader(f, convert.MaxFile+1))
			if err != nil {
				return err
			}
			home, _ := os.UserHomeDir() // without one, no file is the user's settings
			path, _ := filepath.Abs(args[0])
			options.UserSettings = filepath.Dir(path) == filepath.Join(home, ".claude")
			result, err := convert.Import(args[0], data, options)
			if err != nil {
				return fmt.Errorf("cannot import %s: %w", args[0], err)
			}
			return printDraft(result, result.Policy, result.Notes, asJSON)
		},
	}
	cmd.Flags().BoolVar(&options.Enforce, "enforce", false, "enforce the request rules that OpenShell only audits or ignores")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the format, the policy and the notes as one JSON object")
	return cmd
}
