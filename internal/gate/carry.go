package gate

import (
	"errors"
	"slices"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

// One act may cross two doors: a hook sees a shell line, and then the sandbox sees each command
// and connection. What the first door asked about and paid for is carried to the second.
const (
	carriedPass = "carried"
	carriedLife = 10 * time.Minute
)

func approvedKey(id string) string { return "approved:" + id }

func (d *decision) mayBeCarried() bool {
	return d.kind == action.Exec && d.act.Process != nil && !d.act.Dry
}

// carry issues a pass for each command of a line that the sandbox would otherwise stop or charge again.
func (d *decision) carry(tx *store.Tx) error {
	if !d.who.Place.Sandboxed || d.act.Process != nil || d.act.Server != "" || d.v.Verdict == action.Ask {
		return nil
	}
	counted := slices.ContainsFunc(d.matched, func(r *policy.Rule) bool { return r.Kind == action.Exec && isCounted(r) })
	for i := range d.parts {
		p := &d.parts[i]
		about := func(f finding) bool { return f.part == &p.Part }
		stopped := d.v.Risk >= action.L3 || slices.ContainsFunc(d.asks, about) || slices.ContainsFunc(d.unmatched, about)
		// What the shell or another host does was not judged as a program of the sandbox's.
		if p.command == nil || p.command.Builtin || p.command.Remote || !stopped && !counted {
			continue
		}
		pass := d.pass(carriedPass, d.commandDigest(p), d.now.Add(carriedLife))
		pass.Body = []byte(d.v.Approved)
		if err := tx.IssuePass(pass); err != nil {
			return err
		}
	}
	return nil
}

// spendCarried reports whether the sandbox's command was already settled at a hook.
func (d *decision) spendCarried(tx *store.Tx) (bool, error) {
	if !d.mayBeCarried() {
		return false, nil
	}
	pass, err := tx.SpendPass(d.holder(), d.commandDigest(&d.parts[0]), carriedPass, d.now)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	d.v.Approved, d.story, d.v.Reason = string(pass.Body), string(pass.Body), "it was settled when the agent's hook saw it"
	return err == nil, err
}

// coveredByCommand reports whether a person approved the command that this helper or connection
// belongs to, and could have approved this too.
func (d *decision) coveredByCommand() (bool, error) {
	p := d.act.Process
	if p == nil || p.Approved == "" || d.kind == action.Exec && p.Serves == "" || d.v.Risk == action.L4 ||
		slices.ContainsFunc(d.asks, func(f finding) bool { return f.cause == byFlow }) {
		return false, nil
	}
	groups, err := d.store.View(d.ctx).Kept(approvedKey(p.Approved), d.who.Session, d.now)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil && (len(d.approverGroups) == 0 || string(groups) == join(d.approverGroups...)), err
}

func (d *decision) pass(kind, digest string, expires time.Time) store.Pass {
	if !d.who.Expires.IsZero() && d.who.Expires.Before(expires) {
		expires = d.who.Expires
	}
	return store.Pass{
		ID: action.NewID(), Holder: d.holder(), Digest: digest, Kind: kind,
		Agent: d.who.Agent, Session: d.who.Session, Token: d.who.Token, Expires: expires,
	}
}
