package api

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/lidgate/lidgate/internal/action"
)

// The limits on what a caller may name.
const (
	maxName  = 256
	maxChain = 16
	maxPath  = 4 << 10
	maxUsers = 16 << 10
)

// Caller is who a token or a socket says is calling.
type Caller struct {
	Identity action.Identity
	// Harness says that the caller is trusted code, which may name sessions and fill in whatever
	// Identity leaves empty. For any other caller, all that names an identity is ignored.
	Harness bool
	// Inside says that the caller is in a sandbox: it is the agent, and not a door that guards one.
	Inside bool
}

// Who returns the identity under which the caller acts, given the one that it claims.
func (c *Caller) Who(claimed *action.Identity) (action.Identity, error) {
	who := c.Identity
	if !c.Inside {
		if max(len(claimed.Place.Workspace), len(claimed.Place.Home)) > maxPath {
			return action.Identity{}, Errorf(http.StatusBadRequest, "a workspace or home is longer than %d bytes", maxPath)
		}
		// A token's holder is the door, and only the door knows where it stands.
		who.Place = claimed.Place
	}
	if !c.Harness {
		return who, nil
	}
	if err := checkClaim(claimed); err != nil {
		return action.Identity{}, err
	}
	who.Session = cmp.Or(claimed.Session, who.Session)
	who.Task = cmp.Or(claimed.Task, who.Task)
	who.Agent = cmp.Or(who.Agent, claimed.Agent)
	who.Role = cmp.Or(who.Role, claimed.Role)
	who.Mode = cmp.Or(who.Mode, claimed.Mode)
	if len(who.User) == 0 {
		who.User = claimed.User
	}
	if len(claimed.Chain) > 0 {
		who.Chain = slices.Concat(claimed.Chain, who.Chain)
	}
	return who, nil
}

func checkClaim(who *action.Identity) error {
	switch {
	case max(len(who.Session), len(who.Task), len(who.Agent), len(who.Role), len(who.User.Name())) > maxName:
		return Errorf(http.StatusBadRequest, "a session, task, agent, role or user name is longer than %d bytes", maxName)
	case len(who.Chain) > maxChain:
		return Errorf(http.StatusBadRequest, "the chain has more than %d agents", maxChain)
	case len(who.User)+len(who.Chain) > 0 && jsonSize(who.User)+jsonSize(who.Chain) > maxUsers:
		return Errorf(http.StatusBadRequest, "the user and the chain are larger than %d KiB", maxUsers>>10)
	case who.Mode != "" && !slices.Contains(action.Modes, who.Mode):
		return Errorf(http.StatusBadRequest, "unknown mode %q: want one of %v", action.Clip(string(who.Mode), 40), action.Modes)
	}
	return nil
}

func jsonSize(v any) int {
	text, _ := action.Encode(v) // it came from JSON
	return len(text)
}
