package cli

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

func addPolicyFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().String("policy", "", "the policy `FILE`, or a preset (default: $LIDGATE_POLICY, or lidgate.yaml)")
	_ = cmd.MarkPersistentFlagFilename("policy", "yaml", "yml", "json")
}

func addStoreFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().String("store", "", "the store: a file or a postgres:// `URL` (default: $LIDGATE_STORE, or a file in $LIDGATE_HOME)")
}

func addIdentityFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.String("role", "", "the agent's `ROLE`")
	flags.String("agent", "", "the agent's `NAME`")
	flags.String("user", "", "the `NAME` of the user that it acts for")
	flags.StringArray("attr", nil, "an attribute of that user, as `KEY=VALUE`; repeat a key for a list")
	flags.String("session", "", "the session's `ID` (default: a new one)")
	flags.String("task", "", "a task `ID` that groups sessions")
	flags.String("mode", "", "the `MODE`: plan, default, accept-edits or bypass")
	_ = cmd.RegisterFlagCompletionFunc("mode", cobra.FixedCompletions([]string{"plan", "default", "accept-edits", "bypass"}, cobra.ShellCompDirectiveNoFileComp))
}

// addGateFlags adds all that a door takes.
func addGateFlags(cmd *cobra.Command) {
	addPolicyFlag(cmd)
	addStoreFlag(cmd)
	addIdentityFlags(cmd)
	if cmd.GroupID == groupGuard {
		addLiveFlags(cmd)
	}
}

// flagText returns a flag's value, or "" if the command has no such flag.
func flagText(cmd *cobra.Command, name string) string {
	if flag := cmd.Flag(name); flag != nil {
		return flag.Value.String()
	}
	return ""
}

// identityOf reads the identity flags. They are the operator's word, so the identity vouches.
func identityOf(cmd *cobra.Command) (action.Identity, error) {
	who := action.Identity{
		Role: flagText(cmd, "role"), Agent: flagText(cmd, "agent"), Session: flagText(cmd, "session"), Task: flagText(cmd, "task"),
		Mode: action.Mode(flagText(cmd, "mode")), Vouches: true,
	}
	if who.Mode != "" && !slices.Contains(action.Modes, who.Mode) {
		return who, fmt.Errorf("unknown mode %q: use plan, default, accept-edits or bypass", who.Mode)
	}
	values := map[string][]string{}
	attrs, _ := cmd.Flags().GetStringArray("attr")
	for _, attr := range attrs {
		key, value, found := strings.Cut(attr, "=")
		if !found || key == "" {
			return who, fmt.Errorf("--attr takes KEY=VALUE, not %q", attr)
		}
		values[key] = append(values[key], value)
	}
	if name := flagText(cmd, "user"); name != "" {
		values["name"] = []string{name}
	}
	if len(values) > 0 {
		who.User = policy.FormArgs(values)
	}
	return who, nil
}

// openOptions reads --policy and --store. Pass the result, changed as need be, to package open.
func openOptions(cmd *cobra.Command) open.Options {
	return open.Options{
		Policy: flagText(cmd, "policy"), Store: flagText(cmd, "store"), Warn: printError,
		Watch: flagText(cmd, "watch") == "true", Shadow: flagText(cmd, "shadow"),
	}
}

func openStore(cmd *cobra.Command) (*store.Store, error) { return open.Store(openOptions(cmd)) }

func atTerminal() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
}

// confirm asks the user at the terminal. With no terminal the answer is no.
func confirm(question string) bool {
	if !atTerminal() {
		return false
	}
	fmt.Fprint(os.Stderr, question+" [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

// confirmPolicy is open.Options.Confirm for a command that a person types.
func confirmPolicy(found *open.Found) bool {
	if atTerminal() {
		showPolicy(os.Stderr, found.Policy)
	}
	return confirm("This policy is new or has changed. Enforce it from now on?")
}

// raiseHeapFloor keeps a busy door's small heap from being collected every few hundred calls, until
// the returned function runs. The bytes are never touched, so they take no memory themselves.
func raiseHeapFloor(size int) (lower func()) {
	floor := make([]byte, size)
	return func() { runtime.KeepAlive(floor) }
}

// addLiveFlags adds the flags that change or try a running door's policy. openOptions reads them.
func addLiveFlags(cmd *cobra.Command) {
	cmd.PersistentFlags().Bool("watch", false, "reload the policy when it is saved, unless agents may write there")
	cmd.PersistentFlags().String("shadow", "", "judge by this candidate `FILE` too, and record where it differs")
}
