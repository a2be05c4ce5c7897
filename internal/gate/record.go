package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/inspect/pii"
	"github.com/lidgate/lidgate/internal/store"
)

// How much of an action a record holds.
const (
	maxTarget = 4 << 10
	maxArgs   = 16 << 10
	maxListed = 200      // words of one list
	maxWords  = 32 << 10 // bytes of all its lists
)

// An action refused more often than this, within the time, is told to stop.
const (
	patience     = 2
	patienceSpan = 10 * time.Minute
)

func (g *Gate) record(rules *inForce, kind string, who *action.Identity) action.Record {
	record := action.NewRecord(action.NewID(), g.options.Now(), kind, who)
	record.Policy = rules.Version
	return record
}

func withheld(why error) string { return "(withheld: " + why.Error() + ")" }

// maskText applies the built-in masks and the policy's own patterns to text for a record, bounds it,
// and notes whether that changed it.
func (r *inForce) maskText(text string, masked *bool) string {
	// The cut comes after the mask, so that it cannot leave half a secret unrecognised.
	safe, err := r.masker.Text(pii.Text(text[:min(len(text), 2*maxTarget)]))
	if err != nil {
		safe = withheld(err)
	}
	safe = action.Clip(safe, maxTarget)
	*masked = *masked || safe != text
	return safe
}

// fitting returns the first words, as many as a list may have and as fit in room, which it lowers.
func fitting(words []string, room *int, masked *bool) []string {
	for i, word := range words {
		if *room -= min(len(word), maxTarget) + 1; i == maxListed || *room < 0 {
			*masked = true
			return words[:i]
		}
	}
	return words
}

func (r *inForce) maskWords(words []string, room *int, masked *bool) []string {
	safe := append([]string(nil), fitting(words, room, masked)...)
	for i, word := range safe {
		safe[i] = r.maskText(word, masked)
		// A password may be the word after its option.
		if i > 0 && len(words[i-1]) > 2 && words[i-1][0] == '-' && safe[i] == word && safe[i-1] == words[i-1] {
			if pair := words[i-1] + " " + word; pii.Text(pair) != pair {
				safe[i], *masked = "***", true
			}
		}
	}
	return safe
}

// maskTouches returns as much of t as a record holds.
func (r *inForce) maskTouches(t action.Touches, masked *bool) action.Touches {
	room := maxWords
	for _, list := range []*[]string{&t.Targets, &t.Deletes, &t.Written, &t.Writes, &t.Endpoints, &t.Tables, &t.Reads, &t.Columns} {
		*list = r.maskWords(*list, &room, masked)
	}
	commands := t.Commands
	t.Commands = nil
	for i, argv := range commands {
		if argv = r.maskWords(argv, &room, masked); len(argv) == 0 || i == maxListed {
			*masked = true
			break
		}
		t.Commands = append(t.Commands, argv)
	}
	return t
}

// maskJSON applies the built-in masks and the policy's own patterns.
func (r *inForce) maskJSON(text []byte, masked *bool) json.RawMessage {
	if len(text) == 0 {
		return nil
	}
	if len(text) > maxArgs {
		*masked = true
		text, _ = action.Encode(action.Clip(pii.Text(string(text[:min(len(text), 2*maxArgs)])), maxArgs))
	}
	safe, err := r.masker.JSON(pii.JSON(text))
	if err != nil {
		safe, _ = action.Encode(withheld(err))
	}
	*masked = *masked || !slices.Equal(safe, text)
	return safe
}

// decisionRecord is the audit record of the verdict as it stands.
func (d *decision) decisionRecord() action.Record {
	v, a := &d.v, &d.act
	r := action.NewRecord(v.ID, d.now, string(cmp.Or(d.kind, "action")), &d.who)
	r.Policy, r.Verdict, r.Rule, r.Effect, r.Risk, r.Monitored = d.rules.Version, v.Verdict, v.Rule, v.Effect, v.Risk, v.Monitored
	r.Server, r.Program, r.About, r.Approvers, r.Detail = action.Clip(a.Server, maxName), action.Clip(a.Program, maxTarget), d.story, d.approvers, d.detail
	if a.Process != nil {
		r.Serves = a.Process.Serves
	}
	r.Target, r.Reason = d.rules.maskText(a.Target(), &r.Masked), d.rules.maskText(v.Reason, new(bool))
	if len(d.touched)+len(d.parts) > 0 {
		r.Dir = action.Clip(a.Dir, maxTarget)
	}
	// A model call's body is the whole conversation, and another body is recorded only if it was read.
	if d.call == nil && !d.about.Model {
		r.Args = d.rules.maskJSON(d.shownArgs(), &r.Masked)
	}
	r.Masked = r.Masked || a.Body != nil && r.Args == nil
	r.Touches = d.rules.maskTouches(v.Touches, &r.Masked)
	if v.Verdict != action.Deny && d.after.matters() {
		r.Detail, _ = json.Marshal(&d.after) // another process may be the one to finish it
	}
	return r
}

// recordRefusal records a deny, keeps the action for evidence, and stops a session whose budget is spent.
func (d *decision) recordRefusal(stops string) error {
	record, reason := d.decisionRecord(), d.v.Reason
	kept, err := d.keptAction()
	if err != nil {
		return err
	}
	err = d.store.Commit(context.WithoutCancel(d.ctx), func(tx *store.Tx) error {
		if kept != nil {
			if err := tx.Keep(d.v.ID, d.who.Session, kept, d.now.Add(refusalLife)); err != nil {
				return err
			}
		}
		if stops != "" {
			if _, err := tx.StopSession(stops, reason); err != nil {
				return err
			}
		}
		if d.kind != "" && d.v.RetryAfter == 0 && !d.v.Stop {
			wait, err := tx.Rate(join("refused", d.who.Session, d.digest()), patience, patienceSpan, d.now)
			if d.v.Reason = reason; err != nil {
				return err
			} else if wait > 0 {
				d.v.Reason += ". Stop repeating this refused action: that alone changes nothing. Do as the refusal says, or tell the user"
			}
		}
		for _, tried := range append(d.disproven, &record) {
			if err := tx.Record(tried); err != nil {
				return err
			}
		}
		return nil
	})
	if stops != "" {
		d.pulse.forget()
	}
	return err
}
