package action

import (
	"encoding/json"
	"time"
)

// Record is one entry of the audit trail. Its bytes never change once written.
type Record struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Kind is the action's kind, or an event: "session", "result", "evidence", "approval", "kill",
	// "token", "policy", "quarantine" or "alert".
	Kind     string `json:"kind"`
	Session  string `json:"session"`
	Task     string `json:"task"`
	Agent    string `json:"agent"`
	Instance string `json:"instance,omitempty"`
	Role     string `json:"role"`
	User     string `json:"user"`
	Chain    []Link `json:"chain,omitempty"`

	Target  string `json:"target"`
	Server  string `json:"server,omitempty"`
	Program string `json:"program,omitempty"`
	Dir     string `json:"dir,omitempty"`
	// Serves is Process.Serves: the command whose helper or interpreter Program is.
	Serves string `json:"serves,omitempty"`
	// Args is masked. Masked says that masking or a size limit changed Args, Target or Touches.
	Args    json.RawMessage `json:"args,omitempty"`
	Masked  bool            `json:"masked,omitempty"`
	Touches Touches         `json:"touches,omitzero"`
	Effect  Effect          `json:"effect,omitempty"`
	Risk    Risk            `json:"risk,omitempty"`

	Verdict   Word   `json:"verdict"`
	Reason    string `json:"reason"`
	Rule      string `json:"rule"`
	Policy    string `json:"policy,omitempty"`
	Monitored bool   `json:"monitored,omitempty"`
	// Count is how many like actions this record stands for, when more than one.
	Count int64 `json:"count,omitempty"`

	// About is the id of the decision that began this story: the refusal or the held action.
	About     string   `json:"about,omitempty"`
	Approvers []string `json:"approvers,omitempty"`
	// Detail holds what is particular to the kind, such as facts and checks.
	Detail json.RawMessage `json:"detail,omitempty"`
}

// NewRecord starts a record of what who did at the given time.
func NewRecord(id string, at time.Time, kind string, who *Identity) Record {
	return Record{
		ID: id, Time: at.UTC(), Kind: kind, Session: who.Session, Task: who.Task, Agent: who.Agent,
		Instance: who.Instance, Role: who.Role, User: who.User.Name(), Chain: who.Chain,
	}
}

// Origin returns the agent that answers for what self does at the end of chain: the first that
// handed on its token's rights, or else self. An agent names its delegates as it likes, so what is
// counted for each agent is counted for this one. A harness, whose link has the session of the
// token that it issued, answers for none.
func Origin(self Link, chain []Link) Link {
	for i, link := range chain {
		next := self
		if i+1 < len(chain) {
			next = chain[i+1]
		}
		if link.Token != "" && link.Session != next.Session {
			return link
		}
	}
	return self
}
