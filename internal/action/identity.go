package action

import (
	"encoding/json"
	"time"
)

// Identity is who tries an action. The operator, a token or single sign-on sets it, never the agent.
type Identity struct {
	Agent   string `json:"agent,omitempty"`
	Role    string `json:"role,omitempty"`
	User    User   `json:"user,omitempty"`
	Session string `json:"session,omitempty"`
	Task    string `json:"task,omitempty"`
	Mode    Mode   `json:"mode,omitempty"`
	// Chain lists the agents that delegated to this one, the first delegator first.
	Chain []Link `json:"chain,omitempty"`
	// Place is where the door stands. The zero value is the gate's own place.
	Place Place `json:"place,omitzero"`

	// Instance tells apart the processes that share an agent's name.
	Instance string `json:"-"`
	// Token is the id, never the secret, of the token that fixed this identity.
	Token   string    `json:"-"`
	Expires time.Time `json:"-"`
	// Vouches is set for the operator and for harness code, whose prompts and results may name
	// trusted targets. What an agent reports can only add labels.
	Vouches bool `json:"-"`
}

// Place resolves a policy's relative paths and "~".
type Place struct {
	Workspace string `json:"workspace,omitempty"`
	Home      string `json:"home,omitempty"`
	// Sandboxed says that the agent runs inside `lidgate run`.
	Sandboxed bool `json:"sandboxed,omitempty"`
}

// User is the person that an agent acts for: "name" and any attributes.
type User map[string]any

// Name returns the user's name, or "" when there is no user.
func (u User) Name() string {
	name, _ := u["name"].(string)
	return name
}

// UnmarshalJSON takes an object, or a bare name.
func (u *User) UnmarshalJSON(data []byte) error {
	var name string
	if data[0] == '"' && json.Unmarshal(data, &name) == nil {
		*u = User{"name": name}
		return nil
	}
	object, err := DecodeObject(data)
	*u = object
	return err
}

// Link is one agent that delegated. Its session shares its budget and labels with the delegate.
type Link struct {
	Role    string `json:"role"`
	Agent   string `json:"agent,omitempty"`
	User    User   `json:"user,omitempty"`
	Session string `json:"session,omitempty"`
	Token   string `json:"token,omitempty"`
}

// UnmarshalJSON takes an object, or a bare role.
func (l *Link) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &l.Role)
	}
	type plain Link
	return json.Unmarshal(data, (*plain)(l))
}

// Mode is a posture toward tool calls. With none, the policy holds as written.
type Mode string

// The modes, from the strictest.
const (
	ModePlan        Mode = "plan"
	ModeDefault     Mode = "default"
	ModeAcceptEdits Mode = "accept-edits"
	ModeBypass      Mode = "bypass"
)

// Modes lists every mode.
var Modes = []Mode{ModePlan, ModeDefault, ModeAcceptEdits, ModeBypass}
