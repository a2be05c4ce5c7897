package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author"
	"github.com/lidgate/lidgate/internal/gate"
	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
	"github.com/lidgate/lidgate/internal/versions"
)

const unchanged = "\nthe old policy stays in force"

func addHistoryFlags(cmd *cobra.Command) {
	addPolicyFlag(cmd)
	addStoreFlag(cmd)
	cmd.Flags().Bool("service", false, "act on the service's policy")
	cmd.Flags().Bool("local", false, "act on the policy of the doors that start from the file")
	cmd.Flags().Bool("json", false, "print one JSON object a line")
	cmd.MarkFlagsMutuallyExclusive("service", "local")
}

// historyNames works out whose policy the operator means. file is the one being applied, if any.
func historyNames(cmd *cobra.Command, s *store.Store, file string) ([]string, error) {
	if flagText(cmd, "service") == "true" {
		return []string{versions.Service}, nil
	}
	view, path := s.View(cmd.Context()), file
	_, known, err := versions.Names(view, file)
	if err != nil {
		return nil, err
	}
	if !known || flagText(cmd, "policy") != "" {
		found, err := open.Locate(openOptions(cmd))
		if err != nil {
			return nil, err
		}
		path = cmp.Or(found, file)
	}
	names, _, err := versions.Names(view, path)
	if flagText(cmd, "local") == "true" {
		names = []string{path}
	}
	if err == nil && names[0] == "" {
		err = errors.New("there is no policy here, and no service has run on this store; name a policy with --policy")
	}
	return names, err
}

func applyCommand() *cobra.Command {
	var note string
	cmd := &cobra.Command{
		Use:   "apply [FILE]",
		Short: "Check a policy, run its tests, and switch the running doors to it",
		Long: "Check a policy, run the tests that it lists, and switch the running doors to it. If anything fails, nothing changes.\n\n" +
			"FILE takes the place of the policy that --policy or the usual search gives, or of the service's.",
		Example: "  lidgate policy apply --note 'allow the reports host'\n  lidgate policy apply next.yaml --service --store postgres://db/lidgate",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withOwnStore(cmd, func(ctx context.Context, s *store.Store) error {
				p, err := provenPolicy(cmd, s, args)
				if err != nil {
					return fmt.Errorf("%w%s", err, unchanged)
				}
				names, err := historyNames(cmd, s, p.Bundle.Root)
				if err != nil {
					return err
				}
				applied, err := versions.Apply(ctx, s, versions.Change{Names: names, Note: note}, p)
				if err == nil {
					showHostPrograms(os.Stderr, p)
				}
				return printApplied(cmd, applied, err)
			})
		},
	}
	addHistoryFlags(cmd)
	cmd.Flags().StringVar(&note, "note", "", "why, as `TEXT` for the history")
	return cmd
}

// provenPolicy loads the policy to apply, and checks that a gate can be made of it and that its tests pass.
func provenPolicy(cmd *cobra.Command, s *store.Store, args []string) (*policy.Policy, error) {
	options := openOptions(cmd)
	if len(args) > 0 {
		options.Policy = args[0]
	}
	found, err := open.Find(options)
	if err != nil {
		return nil, err
	}
	if found.Dir == "" {
		return nil, errors.New("there is no policy file to apply; name one")
	}
	g, err := gate.New(found.Policy, s, gate.Options{})
	if err != nil {
		return nil, err
	}
	g.Close()
	report, err := author.RunTests(cmd.Context(), found.Policy, found.Tests)
	if err != nil && report != nil {
		return nil, exitError{status: exitRefused, err: fmt.Errorf("%w%s", err, unchanged)}
	}
	return found.Policy, err
}

func printApplied(cmd *cobra.Command, applied []versions.Applied, err error) error {
	for i := 0; i < len(applied) && err == nil; i++ {
		a := &applied[i]
		if wantsJSON(cmd) {
			err = printJSON(a)
			continue
		}
		whom := "the doors that start from " + a.Name
		if a.Name == versions.Service {
			whom = "the service"
		}
		_, err = fmt.Printf("version %d (%.12s) is in force for %s\n", a.N, a.Version, action.Printable(whom))
		if len(a.Restart) > 0 && a.Name != versions.Service {
			fmt.Fprintln(os.Stderr, versions.RestartNotice(a.Restart))
		}
	}
	return err
}

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "history",
		Short:   "List a policy's versions, the newest first",
		Example: "  lidgate policy history\n  lidgate policy history --service --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withOwnStore(cmd, func(ctx context.Context, s *store.Store) error {
				names, err := historyNames(cmd, s, "")
				if err != nil {
					return err
				}
				all, err := s.View(ctx).PolicyVersions(names[0], 0)
				table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
				for i := 0; i < len(all) && err == nil; i++ {
					if v := &all[i]; wantsJSON(cmd) {
						err = printJSON(v)
					} else {
						fmt.Fprintf(table, "%d\t%.12s\t%s\t%s\t%s\n", v.N, v.Version, v.Time.Local().Format(time.DateTime), action.Printable(v.Author), action.Printable(v.Note))
					}
				}
				return errors.Join(err, table.Flush())
			})
		},
	}
	addHistoryFlags(cmd)
	return cmd
}

func rollbackCommand() *cobra.Command {
	var note string
	cmd := &cobra.Command{
		Use:   "rollback [VERSION]",
		Short: "Put an earlier version of the policy back in force",
		Long: "Put an earlier version of the policy back in force: the one with this number or digest, or else the one before.\n" +
			"No file is changed. The version stays in force until another is applied, or the file is edited and a door starts.",
		Example: "  lidgate policy rollback\n  lidgate policy rollback 3 --note 'version 4 broke the build'",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withOwnStore(cmd, func(ctx context.Context, s *store.Store) error {
				names, err := historyNames(cmd, s, "")
				if err != nil {
					return err
				}
				applied, err := versions.Rollback(ctx, s, versions.Change{Names: names, Note: note}, cmp.Or(args...))
				return printApplied(cmd, applied, err)
			})
		},
	}
	addHistoryFlags(cmd)
	cmd.Flags().StringVar(&note, "note", "", "why, as `TEXT` for the history")
	return cmd
}

// acceptedPolicy returns the policy that a door, or the service, would start with here.
func acceptedPolicy(cmd *cobra.Command, s *store.Store) (*policy.Policy, error) {
	found, err := open.Find(openOptions(cmd))
	if err != nil {
		return nil, err
	}
	if err := found.RequireTrust(cmd.Context(), s, nil); err != nil {
		return nil, err
	}
	return versions.Current(s.View(cmd.Context()), found.Policy)
}
