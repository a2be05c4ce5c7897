package cli

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/serve"
	"github.com/lidgate/lidgate/internal/store"
)

func killCommand() *cobra.Command {
	var k serve.Kill
	cmd := &cobra.Command{
		Use:   "kill --agent NAME | --session ID | --all",
		Short: "Stop an agent, a session or everything",
		Long: "Stop an agent, a session or everything. Their tokens, the tokens that they handed on, their\n" +
			"passes and their pending requests end; their connections close and their sandboxes stop.\n" +
			"Approvers' and administrators' tokens stay.",
		Example: "  lidgate kill --agent helpdesk --reason \"it is mailing customers\"",
		GroupID: groupOperate,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var killed store.Killed
			if err := callDesk(cmd, http.MethodPost, "/v1/kill", k, &killed); err != nil {
				return err
			}
			if err := printKilled(cmd, killed); err != nil || k.All || killed != (store.Killed{}) {
				return err
			}
			// A misspelt name must not pass for a stopped agent.
			return exitError{status: exitRefused, err: errors.New("nothing live has that name\n  hint: see `lidgate token list` and `lidgate log`")}
		},
	}
	cmd.Flags().StringVar(&k.Agent, "agent", "", "every session and token of this agent")
	cmd.Flags().StringVar(&k.Session, "session", "", "one session")
	cmd.Flags().BoolVar(&k.All, "all", false, "every agent")
	cmd.Flags().StringVar(&k.Reason, "reason", "", "why, for the audit trail and the agent")
	deskFlags(cmd)
	return cmd
}

func printKilled(cmd *cobra.Command, n store.Killed) error {
	if wantsJSON(cmd) {
		return printJSON(n)
	}
	_, err := fmt.Printf("ended: sessions %d, tokens %d, passes %d, pending requests %d\n", n.Sessions, n.Tokens, n.Passes, n.Requests)
	return err
}
