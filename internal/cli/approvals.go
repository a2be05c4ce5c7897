package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/serve"
	"github.com/lidgate/lidgate/internal/store"
)

func approveCommand() *cobra.Command {
	return answerCommand("approve", "Let a held action run, once", "  lidgate approve 0vm3x1k8c2r5t7w9a4d6f8h0")
}

func rejectCommand() *cobra.Command {
	return answerCommand("reject", "Refuse a held action", "  lidgate reject 0vm3x1k8c2r5t7w9a4d6f8h0 --note \"push to a branch instead\"")
}

func approvalsCommand() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use: "approvals [ID]", Short: "Show the actions that wait for a person", GroupID: groupAnswer,
		Example: "  lidgate approvals\n  lidgate approvals --watch", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if watch {
				return watchApprovals(cmd)
			}
			var err error
			pending := make([]serve.Approval, 1)
			if len(args) == 1 {
				err = callDesk(cmd, http.MethodGet, approvalPath(args[0]), nil, &pending[0])
			} else {
				err = callDesk(cmd, http.MethodGet, "/v1/approvals", nil, &pending)
			}
			switch {
			case err != nil:
				return err
			case wantsJSON(cmd):
				return printEach(pending)
			case len(pending) == 0:
				fmt.Fprintln(os.Stderr, "Nothing is waiting.")
			}
			for i := range pending {
				printApproval(os.Stdout, &pending[i])
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&watch, "watch", false, "stay, and ask about each request as it comes")
	deskFlags(cmd)
	return cmd
}

func approvalPath(id string) string { return "/v1/approvals/" + url.PathEscape(id) }

func answerCommand(verb, short, example string) *cobra.Command {
	var answer serve.Answer
	cmd := &cobra.Command{
		Use: verb + " ID", Short: short, Example: example, GroupID: groupAnswer, Args: cobra.ExactArgs(1),
		Long: short + ".\nYou answer as the holder of LIDGATE_TOKEN or, with none, under your login name.",
		RunE: func(cmd *cobra.Command, args []string) error {
			var a serve.Approval
			if err := callDesk(cmd, http.MethodPost, approvalPath(args[0])+"/"+verb, answer, &a); err != nil {
				return err
			}
			if wantsJSON(cmd) {
				return printJSON(a)
			}
			_, err := fmt.Println(outcome(&a))
			return err
		},
	}
	cmd.Flags().StringVar(&answer.Note, "note", "", "a note for the audit trail; a rejection's also reaches the agent")
	deskFlags(cmd)
	return cmd
}

func outcome(a *serve.Approval) string {
	status := a.Status
	if status == store.Pending {
		status = fmt.Sprintf("approved by %d of the %d people needed", len(a.Votes), a.Needed)
	}
	return status + ": " + action.Clip(a.Shown.Target, 200)
}

// printApproval indents every line that holds an agent's text, so none can pass for a prompt.
// The action comes last: long arguments cannot push it off the screen.
func printApproval(w io.Writer, a *serve.Approval) {
	field := func(name, text string) {
		if text != "" {
			fmt.Fprintf(w, "  %-9s %s\n", name, strings.ReplaceAll(text, "\n", "\n            "))
		}
	}
	status := a.Status
	if a.Status == store.Pending && !a.Expires.IsZero() {
		status = "expires in " + time.Until(a.Expires).Round(time.Second).String()
	}
	fmt.Fprintf(w, "%s  %s\n", a.ID, strings.TrimSpace(string(a.Risk)+" "+status))
	for _, r := range a.Recent {
		field("before", action.Printable(action.Clip(cmp.Or(string(r.Verdict), "-")+" "+r.Kind+" "+r.Target, 100)))
	}
	field("args", a.Shown.Args)
	field("who", a.Shown.Who)
	field("session", action.Printable(a.Session))
	field("why", a.Shown.Reason)
	field("rule", action.Printable(a.Rule))
	field("approvers", action.Printable(strings.Join(a.Approvers, ", ")))
	if a.Needed > 1 {
		field("needs", action.Printable(fmt.Sprintf("%d people; so far %s", a.Needed, cmp.Or(strings.Join(a.Votes, ", "), "nobody"))))
	}
	field("server", action.Printable(a.Action.Server))
	field("program", action.Printable(a.Action.Program))
	field("folder", action.Printable(a.Action.Dir))
	field("action", a.Shown.Target)
}
