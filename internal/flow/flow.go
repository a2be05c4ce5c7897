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
	"unicode"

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
			*n = append(*n, phrase(words[i-1:i+1]))
		}
		// People write "to:kim@example.com", and "@kim" for kim.
		if cut := strings.LastIndexAny(word, ":="); cut >= 0 && cut < strings.Index(word, "@") && !strings.Contains(word, "/") {
			*n = append(*n, key(word[cut+1:]))
		} else if handle, ok := strings.CutPrefix(word, "@"); ok && !strings.Contains(handle, ".") {
			*n = append(*n, key(handle))
		}
	}
}

// AddValue names one value as a whole, or each address of a list.
func (n *Names) AddValue(value string) {
	for _, name := range splitAddresses(value) {
		*n = append(*n, whole(name))
	}
}

func whole(name string) string { return phrase(tokens(name)) }

// AddResult names the values of the fields that vouch. The field "*" stands for all of the
// result's text and keys.
func (n *Names) AddResult(value any, fields []string) {
	for _, field := range fields {
		if field == "*" {
			Leaves(value, n.AddText)
			keys(value, n.AddText)
		} else {
			n.addField(value, field)
		}
	}
}

// addField looks through whatever wraps the records that have the field, and no deeper: a record's
// other fields may hold an outsider's objects.
func (n *Names) addField(value any, field string) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			n.addField(item, field)
		}
	case map[string]any:
		if found := Lookup(v, field); found != nil {
			Leaves(found, n.AddValue)
			return
		}
		for _, item := range v {
			n.addField(item, field)
		}
	}
}

// Compared returns the targets and links of an action that are among these facts.
func Compared(facts, targets []string, text any) (names Names) {
	var known Names
	for _, fact := range facts {
		known.AddValue(fact)
	}
	for _, name := range slices.Concat(targets, links(text)) {
		if slices.Contains(known, whole(name)) {
			names = append(names, whole(name))
		}
	}
	return names
}

// Vouch stores the names for a session.
func (n Names) Vouch(tx *store.Tx, session string) error {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(n[:min(len(n), maxVouched)]))) {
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
	// Named holds names that count for this action, and are not in the store yet.
	Named Names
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
	if a.Effect == action.Sends && len(a.Targets) == 0 {
		a.Targets = addresses(a.Text) // the recipient may be in an argument that the catalogue left out
	}
	names := slices.Concat(a.Targets, links(a.Text))
	if len(names) > maxChecked {
		return fmt.Sprintf("%s, and this has more than %d targets and links", since, maxChecked), nil
	}
	for i, name := range names {
		if slices.Contains(a.Named, whole(name)) || trusted(trustedTargets, name) {
			continue
		}
		named, err := isNamed(view, sessions, name)
		if err != nil {
			return "", err
		}
		if !named {
			what := "link"
			if i < len(a.Targets) {
				what = "target"
			}
			return fmt.Sprintf("%s, and neither the user nor a trusted source named the %s %q", since, what, action.Clip(name, 200)), nil
		}
	}
	return "", nil
}

// maxWords bounds a name that is looked for.
const maxWords = 64

// isNamed reports whether a name was vouched for whole, or stood in trusted text word for word. A
// phrase may also be two such, of several words each: "Dinner at" and the name of a restaurant.
func isNamed(view store.View, sessions []string, name string) (bool, error) {
	words := tokens(name)
	if len(words) == 0 || len(words) > maxWords {
		return false, nil
	}
	var splits []int
	// Half of one number and half of another make a stranger's number.
	if !strings.ContainsFunc(name, func(r rune) bool { return unicode.IsDigit(r) || unicode.Is(unicode.Han, r) || r == '/' || r == '@' }) {
		for i := 2; i <= len(words)-2; i++ {
			splits = append(splits, i)
		}
	}
	wanted := append(pairs(words), phrase(words))
	for _, i := range splits {
		wanted = append(wanted, phrase(words[:i]), phrase(words[i:]))
	}
	known := map[string]bool{}
	for _, session := range sessions {
		found, err := view.FindMembers(session, namedSet, wanted...)
		if err != nil {
			return false, err
		}
		for k := range found {
			known[k] = true
		}
	}
	named := func(run []string) bool {
		return known[phrase(run)] || len(run) > 1 && !slices.ContainsFunc(pairs(run), func(k string) bool { return !known[k] })
	}
	return named(words) || slices.ContainsFunc(splits, func(i int) bool { return named(words[:i]) && named(words[i:]) }), nil
}

func phrase(words []string) string { return key(strings.Join(words, " ")) }

// pairs returns the key of each word with the next.
func pairs(words []string) (all []string) {
	for i := 1; i < len(words); i++ {
		all = append(all, phrase(words[i-1:i+1]))
	}
	return all
}
