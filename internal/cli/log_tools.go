package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/audit"
	"github.com/lidgate/lidgate/internal/store"
)

func logSummaryCommand() *cobra.Command {
	var (
		filters logFilters
		by      string
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:     "summary",
		Short:   "Count verdicts by target, identity or task",
		Example: "  lidgate log summary --since 24h\n  lidgate log summary --by agent --denied",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			f, err := filters.filter(cmd)
			if err != nil {
				return err
			}
			if f.Text != "" {
				return errors.New("a summary takes every filter but --search")
			}
			return withTrail(cmd, func(ctx context.Context, trail audit.Trail) error {
				totals, err := trail.Tally(ctx, f, by)
				if err != nil {
					return err
				}
				return printSummary(totals, by, asJSON)
			})
		},
	}
	filters.add(cmd)
	_ = cmd.Flags().MarkHidden("search")
	cmd.Flags().StringVar(&by, "by", "target", "count by this `KEY`: target, kind, agent, role, user, session or task")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

// printSummary puts first the keys with the most refusals, and then the busiest.
func printSummary(totals []store.Total, by string, asJSON bool) error {
	counts := map[string]map[string]int64{}
	for _, t := range totals {
		if counts[t.Key] == nil {
			counts[t.Key] = map[string]int64{}
		}
		counts[t.Key][t.Verdict] = t.N
	}
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b]["deny"], counts[a]["deny"]), cmp.Compare(counts[b]["allow"], counts[a]["allow"]), cmp.Compare(a, b))
	})
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	if !asJSON {
		fmt.Fprintf(table, "allow\trewrite\task\tdeny\t  %s\n", by)
	}
	for _, key := range keys {
		n := counts[key]
		if !asJSON {
			fmt.Fprintf(table, "%d\t%d\t%d\t%d\t  %s\n", n["allow"], n["rewrite"], n["ask"], n["deny"], action.Printable(cmp.Or(key, "-")))
		} else if err := printJSON(map[string]any{by: key, "allow": n["allow"], "rewrite": n["rewrite"], "ask": n["ask"], "deny": n["deny"]}); err != nil {
			return err
		}
	}
	return table.Flush()
}

func logExportCommand() *cobra.Command {
	var (
		filters logFilters
		format  string
	)
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Write records to standard output as JSON lines, OCSF or CSV",
		Example: "  lidgate log export --format csv --since 30d > audit.csv\n  lidgate log export --format ocsf --after 5000",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			f, err := filters.filter(cmd)
			if err != nil {
				return err
			}
			f.Raw = format == "json"
			return withTrail(cmd, func(ctx context.Context, trail audit.Trail) error {
				return audit.Export(os.Stdout, format, trail.Records(ctx, f))
			})
		},
	}
	filters.add(cmd)
	cmd.Flags().StringVar(&format, "format", "json", "the `FORMAT`: json, ocsf or csv")
	cmd.Flags().Int64Var(&filters.After, "after", 0, "only records whose seq is above `N`")
	cmd.Flags().Bool("json", false, "the same as --format json")
	cmd.MarkFlagsMutuallyExclusive("json", "format")
	return cmd
}

func logVerifyCommand() *cobra.Command {
	var (
		head   string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that no record was edited, removed or reordered",
		Long: "Check that no record was edited, removed or reordered, and print the head of the chain.\n\n" +
			"Whoever can write the store can also rebuild the chain, or cut its tail. To catch that, keep\n" +
			"the head somewhere else and give it to a later check. Any shipped record's seq and hash is a head too.",
		Example: "  lidgate log verify > /mnt/safe/head\n  lidgate log verify --head \"$(cat /mnt/safe/head)\"",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var kept store.Link
			if cmd.Flags().Changed("head") {
				if kept, err = store.ParseLink(head); err != nil {
					return err
				}
			}
			return withOwnStore(cmd, func(ctx context.Context, s *store.Store) error {
				chain, err := s.Verify(ctx, kept)
				return printVerified(chain, err, asJSON)
			})
		},
	}
	cmd.Flags().StringVar(&head, "head", "", "a head that an earlier check printed, as `SEQ:HASH`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the outcome as JSON")
	return cmd
}

func printVerified(chain store.Verified, err error, asJSON bool) error {
	if fault, broken := errors.AsType[*store.BreakError](err); broken {
		if asJSON {
			err = errors.Join(err, printJSON(map[string]any{"ok": false, "seq": fault.Seq, "reason": fault.What}))
		}
		return exitError{status: exitRefused, err: err}
	}
	if err != nil {
		return err
	}
	n := chain.Head.Seq - chain.Pruned.Seq
	if asJSON {
		return printJSON(map[string]any{"ok": true, "records": n, "pruned": chain.Pruned.Seq, "head": chain.Head.String()})
	}
	fmt.Fprintf(os.Stderr, "the chain holds: %d records checked, %d removed by retention\n", n, chain.Pruned.Seq)
	_, err = fmt.Println(chain.Head)
	return err
}

func logShipCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ship",
		Short: "Send the policy's collectors what they lack, raise alerts and apply retention, now",
		Long: "Send the policy's collectors the records that they lack, raise alerts and apply retention, now.\n" +
			"Every running door does this by itself. The exit status is 1 if any of it fails.",
		Example: "  lidgate log ship --policy /etc/lidgate/lidgate.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withOwnStore(cmd, func(ctx context.Context, s *store.Store) error {
				p, err := acceptedPolicy(cmd, s)
				if err != nil {
					return err
				}
				if err := audit.Once(ctx, s, audit.Config{Audit: p.Audit, Alerts: p.Alerts}); err != nil {
					return exitError{status: exitRefused, err: err}
				}
				return nil
			})
		},
	}
	addPolicyFlag(cmd)
	return cmd
}
