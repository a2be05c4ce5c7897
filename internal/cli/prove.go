package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/serve"
)

func proveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prove ID NAME=VALUE…",
		Short: "Submit evidence for a refused action",
		Long: "Submit evidence for a refused action. The refusal gives its ID and the names to submit.\n" +
			"If the evidence holds, repeat the same action: it then runs, once.",
		Example: "  lidgate prove 0vm3x1k8c2r5t7w9a4d6f8h0 task=42",
		GroupID: groupAnswer,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			evidence := map[string]string{}
			for _, arg := range args[1:] {
				name, value, found := strings.Cut(arg, "=")
				if _, twice := evidence[name]; twice || !found || name == "" {
					return fmt.Errorf("evidence is NAME=VALUE with each name once, not %q", action.Clip(arg, 80))
				}
				evidence[name] = value
			}
			g, err := open.Gate(cmd.Context(), openOptions(cmd))
			if err != nil {
				return err
			}
			v, err := prove(cmd.Context(), g, args[0], evidence)
			if err := errors.Join(err, g.Close()); err != nil {
				return err
			}
			return printProof(cmd, &v)
		},
	}
	addPolicyFlag(cmd)
	deskFlags(cmd)
	return cmd
}

// prove speaks for the session that was refused. A socket or a token fixes that; else the store knows it.
func prove(ctx context.Context, g *open.Opened, id string, evidence map[string]string) (action.Verdict, error) {
	var who action.Identity
	if g.Store != nil {
		var known bool
		if who, known = serve.Recall(ctx, g.Store, id); !known {
			return action.Verdict{}, fmt.Errorf("there is no refusal with the id %q", action.Clip(id, 80))
		}
	}
	return g.Submit(ctx, who, id, evidence)
}

func printProof(cmd *cobra.Command, v *action.Verdict) (err error) {
	if wantsJSON(cmd) {
		err = printJSON(v)
	} else {
		_, err = fmt.Println(string(v.Verdict) + ": " + action.Printable(v.Reason))
	}
	if err == nil && !v.Runs() {
		return errRefused
	}
	return err
}
