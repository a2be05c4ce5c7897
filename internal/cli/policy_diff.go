package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author/compare"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

type policyDiff struct {
	logFilters
	failOnGain, replay, asJSON bool
	counts                     map[string]int
}

func policyDiffCommand() *cobra.Command {
	d := &policyDiff{counts: map[string]int{}}
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Say which rights a new policy gains and loses",
		Long: "Compare two policies, each a file or a preset, role by role. What cannot be shown to be no gain counts as one.\n\n" +
			"With --replay, also judge the recorded actions by both, and list those whose verdict differs. The filters of\n" +
			"`lidgate log` choose the records. An action whose record is masked is unknown.",
		Example: "  lidgate policy diff --fail-on-gain main.yaml lidgate.yaml\n  lidgate policy diff --replay --since 7d lidgate.yaml next.yaml",
		Args:    cobra.ExactArgs(2),
		RunE:    d.run,
	}
	addStoreFlag(cmd)
	d.add(cmd)
	cmd.Flags().BoolVar(&d.failOnGain, "fail-on-gain", false, "exit 1 if any right was gained")
	cmd.Flags().BoolVar(&d.replay, "replay", false, "also list the recorded actions that would be judged differently")
	cmd.Flags().BoolVar(&d.asJSON, "json", false, "print one JSON object a line")
	return cmd
}

// loadPair loads policies whose relative paths start from the workspace, wherever each file lies.
func loadPair(names []string) (pair [2]*policy.Policy, err error) {
	for i, name := range names {
		if _, missing := os.Stat(name); missing != nil && slices.Contains(policy.Presets(), name) {
			pair[i], err = policy.Preset(name)
		} else {
			pair[i], err = policy.Load(name, true)
		}
		if err != nil {
			break
		}
	}
	return pair, err
}

func (d *policyDiff) run(cmd *cobra.Command, args []string) error {
	f, err := d.filter(cmd)
	if err == nil && !d.replay && f != (store.Filter{}) {
		err = errors.New("filters choose the records for --replay, which is not given")
	}
	if err != nil {
		return err
	}
	pair, err := loadPair(args)
	if err != nil {
		return err
	}
	if err := d.printChanges(compare.Policies(pair[0], pair[1], pair[1].Place(action.Place{}))); err != nil {
		return err
	}
	gained := d.counts[compare.Gained]
	if clear(d.counts); d.replay {
		err = withOwnStore(cmd, func(ctx context.Context, s *store.Store) error {
			total, err := compare.Replay(ctx, pair[0], pair[1], s, f, d.printReplayed)
			if err == nil && !d.asJSON {
				fmt.Printf("%d actions replayed: %d gained, %d lost, %d rewritten otherwise, %d unknown\n",
					total, d.counts[compare.Gained], d.counts[compare.Lost], d.counts[compare.Changed], d.counts[compare.Unknown])
			}
			return err
		})
	}
	if err == nil && d.failOnGain && gained+d.counts[compare.Gained] > 0 {
		return errRefused
	}
	return err
}

func (d *policyDiff) printChanges(changes []compare.Change) error {
	for _, c := range changes {
		if d.counts[c.Change]++; d.asJSON {
			if err := printJSON(c); err != nil {
				return err
			}
			continue
		}
		var roles []string
		for _, role := range c.Roles {
			roles = append(roles, cmp.Or(role, "(no role)"))
		}
		fmt.Println(action.Printable(fmt.Sprintf("%-7s %s: %s: %s%s", c.Change, cmp.Or(strings.Join(roles, ", "), "everyone"), c.Section, c.What, cited(c.Rule))))
	}
	if !d.asJSON {
		fmt.Printf("%d gained, %d lost\n", d.counts[compare.Gained], d.counts[compare.Lost])
	}
	return nil
}

func (d *policyDiff) printReplayed(r *compare.Replayed) error {
	if d.counts[r.Change]++; d.asJSON {
		return printJSON(r)
	}
	verdicts := fmt.Sprintf("%s -> %s, ", r.Old, r.New)
	if r.Change == compare.Unknown {
		verdicts = ""
	}
	_, err := fmt.Println(action.Printable(fmt.Sprintf("%-7s %s %s %s: %s%s%s", r.Change, r.Record, r.Kind, action.Clip(r.Target, 200), verdicts, r.Reason, cited(r.Rule))))
	return err
}

func cited(rule string) string {
	if rule == "" {
		return ""
	}
	return " (" + rule + ")"
}
