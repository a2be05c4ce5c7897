package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/hook"
	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/policy"
)

func hookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "hook claude|codex|gemini|cursor", GroupID: groupGuard,
		Short: "Answer one event from a coding agent's hook",
		Long: "Reads the event on standard input and answers in that agent's protocol. Whatever goes wrong blocks the call.\n" +
			"`lidgate init --hooks` installs this. With no policy file, the agent's own preset applies.",
		Example:   `  echo '{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"git status"}}' | lidgate hook claude`,
		ValidArgs: hook.Agents(),
		Args:      cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			debug.SetGCPercent(400) // a usual event is then answered before the first collection
			answer, err := hook.Handle(cmd.Context(), args[0], os.Stdin, hook.Patience, func(ctx context.Context, e *hook.Event) (any, error) {
				return answerHook(ctx, cmd, e)
			})
			if err != nil {
				return err // status 2, on which every agent blocks
			}
			return printJSON(answer)
		},
	}
	addGateFlags(cmd)
	cmd.Flags().Bool("attended", false, "let Gemini CLI put an ask to its user; without one, it would wait forever")
	return cmd
}

func answerHook(ctx context.Context, cmd *cobra.Command, e *hook.Event) (answer any, err error) {
	who, err := identityOf(cmd)
	if err != nil {
		return nil, err
	}
	who.Agent, who.Session = cmp.Or(who.Agent, e.Agent), cmp.Or(who.Session, e.Session, action.NewID())
	options := openOptions(cmd)
	options.Dir, options.Preset, options.Under, options.Warn = e.Workspace, e.Agent, []string{e.Agent + "-tools"}, nil
	if alone := e.Agent + "-hooks"; slices.Contains(policy.Presets(), alone) {
		options.Preset = alone
	}
	g, err := open.Gate(ctx, options)
	if err != nil {
		return nil, err
	}
	// The answer waits for the record, so a call that cannot be recorded does not run.
	defer func() { err = errors.Join(err, g.Close()) }()
	if g.Local == nil {
		who.Place = g.Place
		plan, err := g.Open(ctx, who, action.Opening{Door: "hook"})
		if err != nil {
			return nil, err
		}
		who.Mode = plan.Identity.Mode
	} else if who.Mode = cmp.Or(who.Mode, g.Local.Policy().Mode); who.Mode == action.ModeBypass {
		return nil, errors.New("bypass mode works only inside `lidgate run`")
	}
	return (&hook.Door{Gate: g, Who: who, Attended: flagText(cmd, "attended") == "true"}).Answer(ctx, e)
}
