package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author"
	"github.com/lidgate/lidgate/internal/open"
)

func testCommand() *cobra.Command {
	var asJSON bool
	var junit string
	var least float64
	cmd := &cobra.Command{
		Use:     "test [FILE…]",
		GroupID: groupPolicy,
		Short:   "Run a policy's tests",
		Long: "Run cases of identity, action and expected verdict through the real gate, with approvals, facts and time\n" +
			"simulated. With no file, run those that the policy lists under `tests`. Running no case is a failure.",
		Example: "  lidgate test lidgate_test.yaml\n  lidgate test --junit report.xml --min-coverage 100",
		RunE: func(cmd *cobra.Command, files []string) error {
			report, err := runTestFiles(cmd, files)
			if err != nil {
				return err
			}
			if junit != "" {
				out, err := os.Create(junit)
				if err != nil {
					return err
				}
				if err := errors.Join(report.WriteJUnit(out), out.Close()); err != nil {
					return err
				}
			}
			return printReport(report, asJSON, least)
		},
	}
	addPolicyFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each case, and then the totals, as JSON")
	cmd.Flags().StringVar(&junit, "junit", "", "also write JUnit XML to this `FILE`")
	cmd.Flags().Float64Var(&least, "min-coverage", 0, "fail if the cases match less than this `PERCENT` of the rules")
	return cmd
}

func runTestFiles(cmd *cobra.Command, paths []string) (*author.Report, error) {
	options := openOptions(cmd)
	if len(paths) == 0 {
		found, err := open.Find(options)
		if err != nil {
			return nil, err
		}
		paths = found.Tests
	}
	report := &author.Report{}
	for _, path := range paths {
		file, err := author.ReadTests(path)
		if err != nil {
			return nil, err
		}
		found, err := open.Find(open.Options{Policy: cmp.Or(options.Policy, file.Policy)})
		if err != nil {
			return nil, err
		}
		found.Sources = nil // a test reaches no real system
		if err := report.Run(cmd.Context(), found.Policy, file); err != nil {
			return nil, err
		}
	}
	return report, nil
}

func printReport(report *author.Report, asJSON bool, least float64) error {
	failed := len(report.Failed())
	total, missed := report.Coverage()
	for _, o := range report.Outcomes {
		if asJSON {
			if err := printJSON(o); err != nil {
				return err
			}
		} else if o.Failure != "" {
			fmt.Printf("FAIL %s\n  %s\n", action.Printable(o.Name), action.Printable(o.Failure))
		}
	}
	if asJSON {
		if err := printJSON(map[string]any{"passed": len(report.Outcomes) - failed, "failed": failed, "rules": total, "unmatched_rules": missed}); err != nil {
			return err
		}
	} else {
		fmt.Printf("%d passed, %d failed; coverage: %d of %d rules\n", len(report.Outcomes)-failed, failed, total-len(missed), total)
		if len(missed) > 0 {
			fmt.Println("no case matches", action.Printable(action.Clip(strings.Join(missed, ", "), 2000)))
		}
	}
	switch {
	case len(report.Outcomes) == 0:
		return exitError{exitRefused, errors.New("no cases ran; name a test file, or list it under `tests` in the policy")}
	case failed > 0:
		return errRefused
	case 100*float64(total-len(missed)) < least*float64(total):
		return exitError{exitRefused, fmt.Errorf("the cases match less than %v%% of the rules", least)}
	}
	return nil
}
