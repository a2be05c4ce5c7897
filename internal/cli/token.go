package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/identity"
	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/store"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "token", Short: "Issue, list and revoke tokens", GroupID: groupOperate,
		Example: "  lidgate token issue --agent helpdesk --role support\n  lidgate token list",
		Args:    cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	deskFlags(cmd)
	return cmd
}

func tokenIssueCommand() *cobra.Command {
	var g identity.Grant
	cmd := &cobra.Command{
		Use:   "issue",
		Short: "Print a new token for an agent, a harness, an approver or an administrator",
		Long: "Print a new token. It is shown once: the store keeps only its hash.\n" +
			"With an agent's token in LIDGATE_TOKEN, this hands on that agent's rights.",
		Example: "  lidgate token issue --agent helpdesk --role support --user kim --ttl 30d\n" +
			"  lidgate token issue --approver ana --group release-team\n  lidgate token issue --admin ops",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			who, err := identityOf(cmd)
			if err != nil {
				return err
			}
			g.Agent, g.Role, g.User, g.Session, g.Task, g.Mode = who.Agent, who.Role, who.User, who.Session, who.Task, who.Mode
			if err := checkTokenRole(cmd, g.Role); err != nil {
				return err
			}
			var issued identity.Issued
			if err := callDesk(cmd, http.MethodPost, "/v1/tokens", g, &issued); err != nil {
				return err
			}
			if wantsJSON(cmd) {
				return printJSON(issued)
			}
			if term.IsTerminal(int(os.Stdout.Fd())) {
				fmt.Fprintf(os.Stderr, "The %s token %s, which expires %s:\n", issued.Kind, issued.ID, whenText(issued.Expires))
			}
			_, err = fmt.Println(issued.Secret)
			return err
		},
	}
	addIdentityFlags(cmd)
	f := cmd.Flags()
	f.String("policy", "", "refuse a role that this policy `FILE` does not define")
	f.BoolVar(&g.Harness, "harness", false, "for trusted code, which names sessions and vouches")
	f.StringVar(&g.Approver, "approver", "", "a person who answers held actions")
	f.StringVar(&g.Admin, "admin", "", "a person who also issues tokens and kills")
	f.StringSliceVar(&g.Groups, "group", nil, "a group of that person's, for a rule's approvers")
	f.StringVar((*string)(&g.TTL), "ttl", "", "how long it lasts, such as 2h or 30d (default 90d; 1h when handed on)")
	return cmd
}

// checkTokenRole does what a server does by itself, as the local store has no policy to ask.
func checkTokenRole(cmd *cobra.Command, role string) error {
	if role == "" || flagText(cmd, "policy") == "" {
		return nil
	}
	found, err := open.Find(openOptions(cmd))
	if err == nil {
		_, err = found.View(role)
	}
	return err
}

func tokenListCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: "list", Short: "List the live tokens", Example: "  lidgate token list --all", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var tokens []store.Token
			if err := callDesk(cmd, http.MethodGet, fmt.Sprint("/v1/tokens?all=", all), nil, &tokens); err != nil {
				return err
			}
			if wantsJSON(cmd) {
				return printEach(tokens)
			}
			w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(w, "ID\tKIND\tNAME\tROLE OR GROUPS\tUSER\tEXPIRES")
			for _, t := range tokens {
				ends := whenText(t.Expires)
				if !t.Revoked.IsZero() {
					ends = "revoked " + whenText(t.Revoked)
				}
				cells := []string{t.ID, t.Kind, t.Name + t.Identity.Agent, t.Identity.Role + strings.Join(t.Groups, ","), t.Identity.User.Name(), ends}
				for i, cell := range cells {
					cells[i] = cmp.Or(action.Printable(cell), "-")
				}
				fmt.Fprintln(w, strings.Join(cells, "\t"))
			}
			return w.Flush()
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "also list expired and revoked tokens")
	return cmd
}

func tokenRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "revoke ID|TOKEN", Short: "Revoke a token and all that it handed on", Args: cobra.ExactArgs(1),
		Example: "  lidgate token revoke 0vm3x1k8c2r5t7w9a4d6f8h0",
		RunE: func(cmd *cobra.Command, args []string) error {
			var killed store.Killed
			if err := callDesk(cmd, http.MethodDelete, "/v1/tokens/"+url.PathEscape(identity.TokenID(args[0])), nil, &killed); err != nil {
				return err
			}
			return printKilled(cmd, killed)
		},
	}
}

func whenText(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.Local().Format(time.DateTime)
}
