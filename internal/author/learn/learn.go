// Package learn turns the records of monitored sessions into a policy.
package learn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author/draft"
	"github.com/lidgate/lidgate/internal/author/recorded"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/policy/paths"
	"github.com/lidgate/lidgate/internal/store"
)

// maxRecords bounds the records that one policy is learned from.
const maxRecords = 2_000_000

// Sessions returns the sessions with these ids, or the latest that was monitored.
func Sessions(ctx context.Context, s *store.Store, ids []string) ([]store.Session, error) {
	if len(ids) == 0 {
		for sealed, err := range s.Records(ctx, store.Filter{Text: "monitored", Newest: true}) {
			if err != nil {
				return nil, err
			}
			if sealed.Record.Monitored {
				ids = []string{sealed.Record.Session}
				break
			}
		}
	}
	if len(ids) == 0 {
		return nil, errors.New("there is no monitored session to learn from\n  hint: run `lidgate run --monitor -- COMMAND` or `lidgate mcp --monitor` first")
	}
	var sessions []store.Session
	for i, id := range ids {
		session, err := s.View(ctx).Session(id)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the session %q: %w", id, err)
		case i > 0 && session.Identity.Role != sessions[0].Identity.Role:
			return nil, fmt.Errorf("the sessions %q and %q have different roles; learn each role by itself", ids[0], id)
		case !slices.Contains(ids[:i], id):
			sessions = append(sessions, session)
		}
	}
	return sessions, nil
}

// Result is a learned policy.
type Result struct {
	Policy string `json:"policy"`
	// Unused lists what the present policy grants and the sessions did not use.
	Unused []string `json:"unused"`
	Notes  []string `json:"notes"`
}

type learner struct {
	draft.Policy
	present *policy.View
	table   *paths.Table
	// add says to leave out what the present policy grants already.
	add   bool
	place action.Place
	// dir is where the policy will be saved.
	dir       string
	stores    []string
	sandboxed bool
	programs  recorded.Programs

	files    map[string]*fileUse
	hosts    map[string]*hostUse
	commands map[string]*commandUse
	tools    map[[2]string]*tally
	// used holds the rules of the present policy that matched, and the file rules by their pattern.
	used          map[*policy.Rule]bool
	read, written map[string]bool
	called        map[string]bool
	// guarded remembers, for each folder, whether it holds credentials.
	guarded map[string]bool
}

// Learn returns the smallest policy under which the sessions would have run. With add, that policy
// extends the present one. Without, it stands alone and repeats the present one's denies and asks.
func Learn(ctx context.Context, s *store.Store, sessions []store.Session, present *policy.Policy, add bool) (*Result, error) {
	l, err := newLearner(&sessions[0], present, add)
	if err != nil {
		return nil, err
	}
	records := 0
	for _, session := range sessions {
		l.sandboxed = l.sandboxed || session.Door == "run"
		l.Header = append(l.Header, strings.TrimSpace(fmt.Sprintf("Learned from session %s: %s %s", session.ID, session.Door, strings.Join(session.Command, " "))))
		for sealed, err := range s.Records(ctx, store.Filter{Session: session.ID}) {
			if records++; err != nil {
				return nil, err
			} else if records > maxRecords {
				return nil, fmt.Errorf("the sessions have more than %d records; learn from fewer", maxRecords)
			}
			l.take(&sealed.Record)
		}
	}
	return l.finish()
}

func newLearner(first *store.Session, present *policy.Policy, add bool) (*learner, error) {
	view, err := present.View(first.Identity.Role)
	if err != nil {
		return nil, err
	}
	place := present.Place(action.Place{Workspace: first.Workspace, Home: first.Identity.Place.Home})
	l := &learner{
		present: view, table: paths.New(paths.WithLinks(view.FileRules(place))), add: add,
		place: action.Place{Workspace: paths.Real(place.Workspace), Home: paths.Real(place.Home)}, programs: recorded.Programs{},
		files: map[string]*fileUse{}, hosts: map[string]*hostUse{}, commands: map[string]*commandUse{}, tools: map[[2]string]*tally{},
		used: map[*policy.Rule]bool{}, read: map[string]bool{}, written: map[string]bool{}, called: map[string]bool{}, guarded: map[string]bool{},
	}
	if l.dir, l.Role = l.place.Workspace, first.Identity.Role; add && present.Dir != "" {
		l.dir = paths.Real(present.Dir)
	}
	for _, path := range paths.CredentialStores(l.place.Home) {
		l.stores = append(l.stores, path, paths.Real(path))
	}
	return l, nil
}

// take notes one record. What was refused or never answered did not run, so it is not learned.
func (l *learner) take(r *action.Record) {
	a, ok := recorded.Action(r)
	if !ok || a.Prompt != "" {
		return
	}
	if r.Verdict != action.Allow && r.Verdict != action.Rewrite {
		if r.Verdict == action.Deny {
			l.Note("not learned, since it was refused: %s %s", r.Kind, action.Clip(r.Target, 200))
		}
		return
	}
	by := ""
	if r.Program != "" {
		by = filepath.Base(r.Program)
	}
	switch action.Kind(r.Kind) {
	case action.Tool:
		by = r.Target
		l.takeTool(r)
		for _, request := range r.Touches.Endpoints {
			l.takeToolRequest(r, request)
		}
	case action.HTTP:
		l.takeRequest(r, r.Target, by)
	case action.Connect:
		l.takeConnection(r, by)
	}
	for _, argv := range r.Touches.Commands {
		l.takeCommand(r, argv)
	}
	for op, touched := range map[action.Kind][]string{action.Read: r.Touches.Reads, action.Write: r.Touches.Writes, action.Delete: r.Touches.Deletes} {
		for _, path := range touched {
			l.takeFile(r, op, path, by)
		}
	}
}

// granted reports whether there is no need to learn a part, and notes the rules that it used.
func (l *learner) granted(r *action.Record, part *policy.Part) bool {
	matched := false
	for _, rule := range l.present.Applies(part) {
		l.used[rule] = true
		matched = matched || rule.Grants() && (rule.When == nil || !r.Monitored)
	}
	return l.add && matched
}

func (l *learner) takeTool(r *action.Record) {
	l.called[r.Target] = true
	if !l.granted(r, &policy.Part{Kind: action.Tool, Tool: r.Target, Server: r.Server, Effect: r.Effect}) {
		entry(l.tools, [2]string{r.Server, r.Target}).count(r, "")
	}
}

func (l *learner) finish() (*Result, error) {
	l.Header = append(l.Header, "It grants what an agent did, good or bad, so read it before you use it. Paths start from "+l.dir)
	l.writeFiles()
	l.writeEndpoints()
	l.writeCommands()
	for _, key := range slices.SortedFunc(maps.Keys(l.tools), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		e := draft.Entry{List: draft.Tools, Text: quoteName(key[1]), Verdict: action.Allow, Why: l.tools[key].why("called")}
		if key[0] != "" {
			e.Servers = []string{quoteName(key[0])}
		}
		l.Add(e)
	}
	if root := l.present.Policy.Bundle.Root; !l.add {
		l.keepRestrictions()
	} else if l.Extends = []string{root}; filepath.IsAbs(root) {
		l.Extends = []string{"./" + filepath.Base(root)}
		l.Header = append(l.Header, "Save it beside "+filepath.Base(root)+", or move its entries there.")
	}
	unused := l.unused()
	if len(unused) > 0 {
		l.Footer = append([]string{"Granted by the present policy, and not used:"}, unused...)
	}
	text, learned, err := l.Finish(filepath.Join(l.dir, "(learned)"))
	if err != nil {
		return nil, err
	}
	l.checkFiles(learned)
	return &Result{Policy: string(text), Unused: unused, Notes: append([]string{}, l.Notes...)}, nil
}

// tally is how often something was used, and by what.
type tally struct {
	times int64
	by    []string
}

func (t *tally) count(r *action.Record, by string) {
	t.merge(&tally{max(r.Count, 1), []string{by}})
}

func (t *tally) merge(other *tally) {
	t.times += other.times
	for _, name := range other.by {
		if name != "" && len(t.by) < 3 && !slices.Contains(t.by, name) {
			t.by = append(t.by, name)
		}
	}
}

func (t *tally) why(verb string) string {
	text := verb + " " + cmp.Or(map[int64]string{1: "once", 2: "twice"}[t.times], fmt.Sprintf("%d times", t.times))
	if len(t.by) > 0 {
		text += " by " + action.Clip(strings.Join(t.by, ", "), 80)
	}
	return text
}

func entry[K comparable, V any](m map[K]*V, key K) *V {
	if m[key] == nil {
		m[key] = new(V)
	}
	return m[key]
}

// quoteName returns the glob that matches just this name.
func quoteName(name string) string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(name)
}

// masked reports whether masking took a part of this text, so that the record does not say what it was.
func masked(r *action.Record, text string) bool {
	return r.Masked && (strings.Contains(text, "***") || strings.HasSuffix(text, "…"))
}
