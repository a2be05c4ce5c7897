package compare

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author/recorded"
	"github.com/lidgate/lidgate/internal/evidence"
	"github.com/lidgate/lidgate/internal/gate"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

// Unknown is the change of an action whose record is masked, and Changed that of one whose
// verdict is the same and whose arguments are rewritten otherwise.
const (
	Unknown = "unknown"
	Changed = "changed"
)

// Replayed is a recorded action that the two policies judge differently, or may.
type Replayed struct {
	Change  string      `json:"change"`
	Record  string      `json:"record"`
	Session string      `json:"session"`
	Role    string      `json:"role"`
	Kind    string      `json:"kind"`
	Target  string      `json:"target"`
	Count   int64       `json:"count"`
	Old     action.Word `json:"old,omitempty"`
	New     action.Word `json:"new,omitempty"`
	// Reason and Rule are the new verdict's.
	Reason string `json:"reason,omitempty"`
	Rule   string `json:"rule,omitempty"`
}

// noSources keeps a replay from reaching any system of record.
type noSources struct{}

var errNoSources = errors.New("a replay asks no source")

func (noSources) Lookup(context.Context, string, policy.Fact, evidence.Binder) (any, error) {
	return nil, errNoSources
}

func (noSources) Review(context.Context, string, []any) (bool, error) { return false, errNoSources }

type replayer struct {
	trail      *store.Store
	gates      [2]*gate.Gate
	now        time.Time
	identities map[string]action.Identity
	programs   recorded.Programs
}

// Replay puts the recorded actions, in order and at their own times, to a gate for each policy. It
// calls each for those that differ or are unknown, and returns how many there were in all.
func Replay(ctx context.Context, before, after *policy.Policy, trail *store.Store, f store.Filter, each func(*Replayed) error) (total int, err error) {
	r := &replayer{trail: trail, identities: map[string]action.Identity{}, programs: recorded.Programs{}}
	for i, p := range []*policy.Policy{before, after} {
		s, err := store.Open(store.Memory)
		if err != nil {
			return 0, err
		}
		defer s.Close()
		options := gate.Options{Now: func() time.Time { return r.now }, Answer: func(*action.Held) action.Word { return action.Ask }, Evidence: noSources{}}
		if r.gates[i], err = gate.New(p, s, options); err != nil {
			return 0, err
		}
		defer r.gates[i].Close()
	}
	for sealed, err := range trail.Records(ctx, f) {
		if err != nil {
			return total, err
		}
		a, ok := recorded.Action(&sealed.Record)
		if !ok {
			continue
		}
		total++
		if replayed := r.judge(ctx, &sealed.Record, a); replayed.Change != "" {
			if err := each(replayed); err != nil {
				return total, err
			}
		}
	}
	return total, nil
}

func (r *replayer) judge(ctx context.Context, record *action.Record, a action.Action) *Replayed {
	out := &Replayed{Record: record.ID, Session: record.Session, Role: record.Role, Kind: record.Kind, Target: record.Target, Count: max(record.Count, 1)}
	if record.Masked {
		out.Change, out.Reason = Unknown, "its record is masked or cut"
		return out
	}
	who := r.identity(ctx, record)
	if r.now = record.Time; who.Place.Sandboxed && a.Program != "" {
		a.Process = &action.Process{Serves: record.Serves}
		if name := r.programs.Name(a.Program, append(a.Exec, "")[0], who.Place.Workspace); name != "" {
			a.Process.Names = []string{name}
		}
	}
	old, oldErr := r.gates[0].Decide(ctx, who, a)
	now, newErr := r.gates[1].Decide(ctx, who, a)
	out.Old, out.New, out.Reason, out.Rule = old.Verdict, now.Verdict, now.Reason, now.Rule
	freedom := map[action.Word]int{action.Ask: 1, action.Rewrite: 2, action.Allow: 3}
	switch err := errors.Join(oldErr, newErr); {
	case err != nil:
		out.Change, out.Reason = Unknown, fmt.Sprint("judging it failed: ", err)
	case freedom[now.Verdict] > freedom[old.Verdict]:
		out.Change = Gained
	case freedom[now.Verdict] < freedom[old.Verdict]:
		out.Change = Lost
	case now.Runs() && string(now.Args) != string(old.Args):
		out.Change = Changed
	}
	return out
}

// identity takes the user's attributes, the mode and the place from the session, where that is still kept.
func (r *replayer) identity(ctx context.Context, record *action.Record) action.Identity {
	who, known := r.identities[record.Session]
	if !known {
		session, _ := r.trail.View(ctx).Session(record.Session)
		who = action.Identity{User: session.Identity.User, Mode: session.Identity.Mode, Place: session.Identity.Place, Vouches: true}
		r.identities[record.Session] = who
	}
	if who.User.Name() != record.User {
		who.User = action.User{"name": record.User}
	}
	who.Agent, who.Role, who.Session, who.Task, who.Chain = record.Agent, record.Role, record.Session, record.Task, record.Chain
	return who
}
