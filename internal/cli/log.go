package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/audit"
	"github.com/lidgate/lidgate/internal/store"
)

// followBacklog is how many earlier records --follow starts with.
const followBacklog = 100

func logCommand() *cobra.Command {
	var (
		filters        logFilters
		follow, asJSON bool
		last           uint16
	)
	cmd := &cobra.Command{
		Use:     "log [ID]",
		GroupID: groupOperate,
		Short:   "Show the audit trail",
		Long: "Show the audit trail, the oldest record first. With an ID, tell that decision's story:\n" +
			"the refusal or the ask, the evidence or the approvals, and the use.",
		Example: "  lidgate log --denied --since 1h\n  lidgate log --task nightly --follow --json\n  lidgate log 06t3k9w2c4v8h1x7m5q0r2za",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			f, err := filters.filter(cmd)
			if err != nil {
				return err
			}
			if f.Limit = int(last); len(args) > 0 && (follow || f != store.Filter{}) {
				return errors.New("give an ID or filters, not both")
			}
			return withTrail(cmd, func(ctx context.Context, trail audit.Trail) error {
				if len(args) > 0 {
					return printStory(ctx, trail, args[0], asJSON)
				}
				if follow && !cmd.Flags().Changed("last") && f.Since.IsZero() {
					f.Limit = followBacklog
				}
				return printRecords(ctx, trail, f, follow, asJSON)
			})
		},
	}
	filters.add(cmd)
	addStoreFlag(cmd)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on with new records as they come")
	cmd.Flags().Uint16VarP(&last, "last", "n", 0, "show only the last `N` records (default: all, or 100 with --follow)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func printRecords(ctx context.Context, trail audit.Trail, f store.Filter, follow, asJSON bool) error {
	out := bufio.NewWriter(os.Stdout)
	f.Raw = asJSON
	write := func(r store.Sealed) error {
		line, err := r.MarshalJSON()
		if !asJSON {
			line = []byte(audit.Line(&r.Record))
		}
		if err == nil {
			_, err = out.Write(append(line, '\n'))
		}
		return err
	}
	if !follow {
		return errors.Join(audit.Tail(ctx, trail, f, write), out.Flush())
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	return audit.Follow(ctx, trail, f, func(r store.Sealed) error { return errors.Join(write(r), out.Flush()) })
}

func printStory(ctx context.Context, trail audit.Trail, id string, asJSON bool) error {
	story, err := audit.Story(ctx, trail, id)
	for i := 0; i < len(story) && err == nil; i++ {
		if asJSON {
			err = printJSON(story[i])
		} else {
			_, err = fmt.Println(audit.Paragraph(&story[i].Record))
		}
	}
	return err
}
