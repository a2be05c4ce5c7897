package notify

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/inspect/pii"
	"github.com/lidgate/lidgate/internal/store"
)

const (
	typeApproval = "approval"
	typeAlert    = "alert"
	maxReason    = 500
)

// notice is one piece of news. Its JSON is what waits in the outbox, and what a webhook gets.
type notice struct {
	Type    string    `json:"type"`
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Expires time.Time `json:"expires,omitzero"`
	Session string    `json:"session,omitempty"`
	Agent   string    `json:"agent,omitempty"`
	Role    string    `json:"role,omitempty"`
	User    string    `json:"user,omitempty"`
	// Summary is the held action, or the alert's name. It and Reason are masked.
	Summary   string      `json:"summary"`
	Reason    string      `json:"reason"`
	Rule      string      `json:"rule,omitempty"`
	Risk      action.Risk `json:"risk,omitempty"`
	Approvers []string    `json:"approvers,omitempty"`
	Needed    int         `json:"needed,omitempty"`
	URL       string      `json:"url,omitempty"`
}

func heldNotice(r *store.Request, console string) (notice, error) {
	var held action.Held
	err := json.Unmarshal(r.Body, &held)
	return notice{
		Type: typeApproval, ID: r.ID, Time: r.Created.UTC(), Expires: r.Expires.UTC(), URL: page(console, "inbox/"+r.ID),
		Session: r.Identity.Session, Agent: r.Identity.Agent, Role: r.Identity.Role, User: r.Identity.User.Name(),
		Summary: held.Summary, Reason: action.Clip(pii.Text(held.Reason), maxReason), Rule: held.Rule, Risk: held.Risk,
		Approvers: held.Approvers, Needed: held.Needed,
	}, err
}

func alertNotice(m *store.Message, console string) (notice, error) {
	var r action.Record
	err := json.Unmarshal(m.Body, &r)
	return notice{
		Type: typeAlert, ID: r.ID, Time: r.Time, Expires: m.Expires.UTC(), URL: page(console, "alerts"),
		Session: r.Session, Agent: r.Agent, Role: r.Role, User: r.User,
		Summary: r.Target, Reason: action.Clip(pii.Text(r.Reason), maxReason),
	}, err
}

// page links to the console. A fragment reaches no server, so fetching the link does nothing.
func page(console, name string) string {
	if console == "" {
		return ""
	}
	return strings.TrimSuffix(console, "/") + "/#/" + name
}

// paragraph is a notice as a chat shows it: text with nothing active in it, then our own link.
type paragraph struct{ text, link string }

func (p paragraph) String() string { return strings.TrimSpace(p.text + "\n" + p.link) }

func (n *notice) paragraph() paragraph {
	if n.Type == typeAlert {
		return paragraph{fmt.Sprintf("Lidgate alert (%s): %s", inert(n.Summary, 40), inert(n.Reason, 600)), n.URL}
	}
	lines := []string{"Lidgate: an action is waiting for approval"}
	add := func(label, value string, limit int) {
		if value != "" {
			lines = append(lines, label+": "+inert(value, limit))
		}
	}
	add("Who", n.who(), 160)
	add("What", n.Summary, 600)
	add("Why", n.Reason, 300)
	add("Risk", string(n.Risk), 10)
	add("Approvers", strings.Join(n.Approvers, ", "), 160)
	if !n.Expires.IsZero() {
		lines = append(lines, "Until: "+n.Expires.Format("2006-01-02 15:04:05 MST"))
	}
	if n.URL == "" {
		lines = append(lines, "To see it, run: lidgate approvals "+n.ID)
	}
	return paragraph{strings.Join(lines, "\n"), n.URL}
}

func (n *notice) who() string {
	text := n.Agent
	if n.Role != "" {
		text += " (" + n.Role + ")"
	}
	if n.User != "" {
		text += " for " + n.User
	}
	return strings.TrimSpace(text)
}

var (
	disarm = sync.OnceValue(func() *strings.Replacer {
		return strings.NewReplacer("<", "‹", ">", "›", "&", "＆", "@", "＠", "://", "[:]//")
	})
	hostDot = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b\.([A-Za-z]{2}|\d+\.\d+\.\d)`) })
)

// inert makes text one line in which a chat finds no tag, entity, mention or address to link.
// An agent's link beside ours could lead an approver to a false sign-in page.
func inert(text string, limit int) string {
	return action.Clip(hostDot().ReplaceAllString(disarm().Replace(action.Printable(text)), "[.]$1"), limit)
}

const (
	maxParagraphs = 10
	// restRoom is kept for the words that count what did not fit.
	restRoom = 60
)

// digest words as many notices as fit in size bytes, and counts the rest.
func digest(notices []notice, size int, console string) []paragraph {
	var all []paragraph
	inbox := page(console, "inbox")
	size -= restRoom + len(inbox)
	for i := range notices {
		p := notices[i].paragraph()
		if size -= len(p.String()) + len("\n\n"); i > 0 && (size < 0 || i == maxParagraphs) {
			return append(all, paragraph{fmt.Sprintf("… and %d more requests or alerts", len(notices)-i), inbox})
		}
		all = append(all, p)
	}
	return all
}
