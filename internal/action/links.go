package action

import (
	"errors"
	"maps"
)

// maxLinkRounds is how often a gate may ask for more real paths.
const maxLinkRounds = 8

// DecideWithLinks calls decide until the gate has all the real paths that it asks for.
func DecideWithLinks(a Action, resolve func(string) string, decide func(Action) (Verdict, error)) (Verdict, error) {
	links := map[string]string{}
	maps.Copy(links, a.Links)
	a.Links = links
	for range maxLinkRounds {
		v, err := decide(a)
		if err != nil || v.Needs == nil || len(v.Needs.Links) == 0 {
			return v, err
		}
		for _, path := range v.Needs.Links {
			links[path] = resolve(path)
		}
	}
	err := errors.New("the gate keeps asking for more real paths")
	return Denial(err), err
}

// ErrStopping is the cause with which a service that is stopping cancels its calls. A held action
// is then denied, but its request stays pending for the retry.
var ErrStopping = errors.New("the service is stopping")

// Denial is the verdict for an action that could not be judged.
func Denial(err error) Verdict { return Verdict{Verdict: Deny, Reason: err.Error()} }
