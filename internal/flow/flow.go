// Package flow is the flow guard: once a session has read something untrusted, what it deletes,
// and what it sends to a target that nobody trusted has named, needs a person's approval.
//
// Labels and names live in the store as indexed sets, so every door sees them and a call costs
// the same however long the session is.
package flow

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

// The sets that a session has in the store.
const (
	labelSet  = "label"
	namedSet  = "named"
	resumeSet = "resume"
)

// The most names that one prompt or result vouches for, and that one action is checked for.
const (
	maxVouched = 20_000
	maxChecked = 1_000
)

// Labels maps each label of a session to the read that first brought it.
type Labels map[string]string

// Read returns the labels of sessions that share them.
func Read(view store.View, sessions []string) (Labels, error) {
	labels := Labels{}
	for _, session := range sessions {
		members, err := view.Members(session, labelSet)
		if err != nil {
			return nil, err
		}
		for _, m := range members {
			labels[m.Value] = string(m.Body)
		}
	}
	return labels, nil
}

// Mark gives the sessions these labels, and so any state that they resume.
func Mark(tx *store.Tx, sessions []string, labels Labels) error {
	if len(labels) == 0 {
		return nil
	}
	for _, session := range sessions {
		resumed, err := tx.Members(session, resumeSet)
		if err != nil {
			return err
		}
		for _, holder := range append(resumed, store.Member{Value: session}) {
			for label, cause := range labels {
				added, err := tx.AddMember(holder.Value, labelSet, label, []byte(cause))
				if err == nil && added {
					err = tx.Touch() // doors then look again at the tunnels that they have open
				}
				if err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// Resume ties a session to state that outlives it, and gives it that state's labels.
func Resume(tx *store.Tx, session, state string) error {
	holder := "resume:" + key(state)
	labels, err := Read(tx.View, []string{holder, session})
	if err == nil {
		_, err = tx.AddMember(session, resumeSet, holder, nil)
	}
	if err != nil {
		return err
	}
	return Mark(tx, []string{session}, labels)
}

// Names is a set of targets that someone trusted has named.
type Names []string

// key keeps a user's words out of the store.
func key(name string) string {
	sum := sha256.Sum256([]byte(name))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// AddText names each whole token of text, and each run of them.
func (n *Names) AddText(text string) {
	words := tokens(text)
	for i, word := range words {
		if *n = append(*n, key(word)); i > 0 {
			*n = append(*n, key(words[i-1]+" "+word))
		}
	}
}

// AddValue names one value as a whole, or each address of a list.
func (n *Names) AddValue(value string) {
	for _, name := range splitAddresses(value) {
		*n = append(*n, whole(name))
	}
}

func whole(name string) string { return key(strings.Join(tokens(name), " ")) }

// AddResult names the values of the fields that vouch, at any depth and in JSON inside text.
// The field "*" stands for all of the result's text and keys.
func (n *Names) AddResult(value any, fields []string) {
	all := slices.Contains(fields, "*")
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			n.AddResult(item, fields)
		}
	case map[string]any:
		for _, field := range fields {
			Leaves(Lookup(v, field), n.AddValue)
		}
		for name, item := range v {
			if all {
				n.AddText(name)
			}
			// Text inside a field may be an outsider's, whatever it looks like.
			if _, isText := item.(string); all || !isText {
				n.AddResult(item, fields)
			}
		}
	default:
		if all {
			Leaves(v, n.AddText)
		}
	}
}

// Vouch stores the names for a session.
func (n Names) Vouch(tx *store.Tx, session string) error {
	slices.Sort(n[:min(len(n), maxVouched)])
	for _, name := range slices.Compact(slices.Clone(n[:min(len(n), maxVouched)])) {
		if _, err := tx.AddMember(session, namedSet, name, nil); err != nil {
			return err
		}
	}
	return nil
}

// Act is what the guard needs to know of an action.
type Act struct {
	Effect action.Effect
	// Aimed says that the catalogue names its targets, so that having none means no recipient.
	Aimed   bool
	Targets []string
	// Place is where a request or tunnel goes. It stands for the target of a send that is not Aimed.
	Place  string
	Public bool
	// Text is searched for links.
	Text any
}

// Check returns why the action needs approval, or "".
func Check(view store.View, sessions, trustedTargets []string, labels Labels, a Act) (string, error) {
	read, tainted := labels[action.Untrusted]
	if !tainted || a.Effect == action.Reads {
		return "", nil
	}
	since := "this session has read untrusted content (" + read + ")"
	private, hasPrivate := labels[action.Private]
	switch sends := a.Effect == action.Sends; {
	case a.Effect == action.Deletes:
		return since + ", and this deletes something", nil
	case sends && a.Public && hasPrivate:
		return since + " and private data (" + private + "), and this sends to a public place", nil
	case sends && !a.Aimed && a.Place == "":
		return since + ", and this sends to no known target", nil
	case sends && !a.Aimed && !trusted(trustedTargets, a.Place):
		return fmt.Sprintf("%s, and this sends to %q with no known target", since, action.Clip(a.Place, 200)), nil
	}
	names := slices.Concat(a.Targets, Links(a.Text))
	if len(names) > maxChecked {
		return fmt.Sprintf("%s, and this has more than %d targets and links", since, maxChecked), nil
	}
	for i, name := range names {
		named, err := isNamed(view, sessions, name)
		if err != nil {
			return "", err
		}
		if !named && !trusted(trustedTargets, name) {
			what := "link"
			if i < len(a.Targets) {
				what = "target"
			}
			return fmt.Sprintf("%s, and neither the user nor a trusted source named the %s %q", since, what, action.Clip(name, 200)), nil
		}
	}
	return "", nil
}

// isNamed reports whether a name was vouched for whole, or stood in trusted text word for word.
func isNamed(view store.View, sessions []string, name string) (bool, error) {
	words := tokens(name)
	if len(words) == 0 || len(words) > 64 {
		return false, nil
	}
	wanted := []string{whole(name)}
	for i := 1; i < len(words); i++ {
		wanted = append(wanted, key(words[i-1]+" "+words[i]))
	}
	for _, session := range sessions {
		found, err := view.FindMembers(session, namedSet, wanted...)
		if err != nil {
			return false, err
		}
		missing := func(k string) bool { _, ok := found[k]; return !ok }
		if !missing(wanted[0]) || len(wanted) > 1 && !slices.ContainsFunc(wanted[1:], missing) {
			return true, nil
		}
	}
	return false, nil
}
