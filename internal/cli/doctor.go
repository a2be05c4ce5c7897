package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/sandbox"
)

func doctorCommand() *cobra.Command {
	var fix, asJSON bool
	var trial string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Try each kernel feature that the sandbox uses, and name the fix for any that is missing",
		Long: "Doctor starts real sandboxes, one for each feature. It exits 1 if `lidgate run` cannot work here.\n" +
			"A feature marked \"lacks\" stops only the policies that need it.",
		Example: "  lidgate doctor\n  sudo lidgate doctor --fix",
		GroupID: groupPolicy,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if trial != "" {
				return sandbox.Probe(trial)
			}
			return doctor(fix, asJSON)
		},
	}
	cmd.Flags().BoolVar(&fix, "fix", false, "where AppArmor restricts user namespaces, allow them for this program alone")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each feature")
	cmd.Flags().StringVar(&trial, "probe", "", "")
	cmd.Flags().Lookup("probe").Hidden = true
	return cmd
}

func doctor(fix, asJSON bool) error {
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil {
		return err
	}
	if fix {
		done, err := sandbox.Fix(program)
		if err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "lidgate:", action.Printable(done))
	}
	var outcome error
	for _, check := range sandbox.Examine([]string{program, "doctor", "--probe"}) {
		if check.Required && !check.OK {
			outcome = errRefused
		}
		if !asJSON {
			printCheck(check)
		} else if err := printJSON(check); err != nil {
			return err
		}
	}
	return outcome
}

func printCheck(check sandbox.Check) {
	state := "lacks"
	if check.OK {
		state = "ok"
	} else if check.Required {
		state = "FAILS"
	}
	fmt.Printf("%-6s %-19s %s\n", state, check.Name, action.Printable(check.Detail))
	if check.Fix != "" {
		fmt.Printf("%26s %s\n", "fix:", action.Printable(check.Fix))
	}
}
