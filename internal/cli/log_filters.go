package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

// logFilters are the flags that select records.
type logFilters struct {
	store.Filter
	tool, verdict, since, until string
	denied                      bool
}

func (l *logFilters) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&l.Session, "session", "", "only this `SESSION`")
	flags.StringVar(&l.Task, "task", "", "only this `TASK`")
	flags.StringVar(&l.Agent, "agent", "", "only this `AGENT`")
	flags.StringVar(&l.Role, "role", "", "only this `ROLE`")
	flags.StringVar(&l.User, "user", "", "only what was done for this `USER`")
	flags.StringVar(&l.Kind, "kind", "", "only this `KIND`, such as tool, http, exec, approval or alert")
	flags.StringVar(&l.tool, "tool", "", "only calls of this `TOOL`")
	flags.StringVar(&l.verdict, "verdict", "", "only this `VERDICT`: allow, deny, ask or rewrite")
	flags.BoolVar(&l.denied, "denied", false, "only refusals")
	flags.StringVar(&l.since, "since", "", "only from this `TIME` on: an age such as 90m or 7d, a date, or an RFC 3339 time")
	flags.StringVar(&l.until, "until", "", "only before this `TIME`")
	flags.StringVar(&l.Text, "search", "", "only records that hold this `TEXT`, in any letter case")
	cmd.MarkFlagsMutuallyExclusive("denied", "verdict")
	cmd.MarkFlagsMutuallyExclusive("tool", "kind")
}

func (l *logFilters) filter(cmd *cobra.Command) (store.Filter, error) {
	f := l.Filter
	// A script's unset variable would otherwise select everything.
	for _, name := range []string{"session", "task", "agent", "role", "user", "kind", "tool", "verdict", "since", "until"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return f, fmt.Errorf("--%s is empty", name)
		}
	}
	if l.tool != "" {
		f.Kind, f.Target = string(action.Tool), l.tool
	}
	if f.Verdict = action.Word(strings.ToLower(l.verdict)); l.denied {
		f.Verdict = action.Deny
	}
	if !slices.Contains([]action.Word{"", action.Allow, action.Deny, action.Ask, action.Rewrite}, f.Verdict) {
		return f, fmt.Errorf("the verdict %q is not allow, deny, ask or rewrite", l.verdict)
	}
	var badSince, badUntil error
	f.Since, badSince = parseMoment(l.since, time.Now())
	f.Until, badUntil = parseMoment(l.until, time.Now())
	return f, errors.Join(badSince, badUntil)
}

// parseMoment reads an age or a time. One with no zone is local, as `log` prints it.
func parseMoment(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return now.AddDate(0, 0, -int(days)), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05"} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time: want an age such as 90m or 7d, a date such as 2030-01-02, or 2030-01-02T15:04:05Z", text)
}
