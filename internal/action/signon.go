package action

// SignOn is the policy's `sign_on` section. The JSON names are the policy's keys. A claim is named
// as it is, or by a dotted path. ${VAR} is expanded in the first four fields, when they are used.
type SignOn struct {
	Issuer   string `json:"issuer"`
	Audience string `json:"audience"`
	// ClientID, by default Audience, and ClientSecret serve the console's sign-in.
	ClientID     string   `json:"client_id,omitempty"`
	ClientSecret string   `json:"client_secret,omitempty"`
	Scopes       []string `json:"scopes,omitempty"`

	// Name is the claim that names the user. The default is a verified email, else sub.
	Name string `json:"name,omitempty"`
	// Role is the claim that gives the role of an agent that calls with the user's token.
	Role string `json:"role,omitempty"`
	// Attributes maps each of the user's attributes to its claim.
	Attributes map[string]string `json:"attributes,omitempty"`
	// Approvers is the claim that lists the groups that a rule's `approvers` may name.
	Approvers string `json:"approvers,omitempty"`
	// ApproverGroups may also answer requests that name nobody. AdminGroups are administrators.
	ApproverGroups []string `json:"approver_groups,omitempty"`
	AdminGroups    []string `json:"admin_groups,omitempty"`
}
