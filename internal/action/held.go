package action

// Held is what an approver sees of an action that waits: exactly what would run.
type Held struct {
	// Decision is the id of the decision that first asked.
	Decision string   `json:"decision"`
	Identity Identity `json:"identity"`
	// Action is the final action. An HTTP body stands in Args, as JSON or as a JSON string.
	Action  Action  `json:"action"`
	Touches Touches `json:"touches,omitzero"`
	Effect  Effect  `json:"effect,omitempty"`
	Risk    Risk    `json:"risk,omitempty"`
	Reason  string  `json:"reason"`
	Rule    string  `json:"rule,omitempty"`
	Owner   string  `json:"owner,omitempty"`
	// Approvers names the people or groups who may answer; with none, any approver may.
	Approvers []string `json:"approvers,omitempty"`
	Needed    int      `json:"needed"`
	Policy    string   `json:"policy"`
	// Summary is the action in one masked line, for notifications.
	Summary string `json:"summary"`
}
