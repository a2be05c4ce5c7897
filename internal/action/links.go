package action

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
)

// The limits on following links: the kernel's for one path, and how often a gate may ask for more.
const (
	maxLinkHops   = 40
	maxLinkRounds = 8
)

// RealPath follows the symlinks in an absolute path as the kernel would. The path need not exist,
// and a dangling link gives the place where a write to it would land.
func RealPath(path string) (string, error) {
	const separator = string(filepath.Separator)
	split := func(p string) (root string, names []string) {
		volume := filepath.VolumeName(p)
		return volume + separator, strings.Split(filepath.FromSlash(p[len(volume):]), separator)
	}
	done, rest := split(path)
	for hops := 0; len(rest) > 0; {
		next := filepath.Join(done, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			done = next
			continue
		}
		if hops++; hops > maxLinkHops {
			return "", fmt.Errorf("%q has too many levels of symlinks", Clip(path, 300))
		}
		root, names := split(target)
		if rest = append(names, rest...); filepath.IsAbs(target) {
			done = root
		}
	}
	return done, nil
}

// DecideWithLinks calls decide until the gate has all the real paths that it asks for.
func DecideWithLinks(a Action, resolve func(string) (string, error), decide func(Action) (Verdict, error)) (Verdict, error) {
	links := map[string]string{}
	maps.Copy(links, a.Links)
	a.Links = links
	for range maxLinkRounds {
		v, err := decide(a)
		if err != nil || v.Needs == nil || len(v.Needs.Links) == 0 {
			return v, err
		}
		for _, path := range v.Needs.Links {
			if links[path], err = resolve(path); err != nil {
				return Denial(err), err
			}
		}
	}
	err := errors.New("the gate keeps asking for more real paths")
	return Denial(err), err
}

// Denial is the verdict for an action that could not be judged.
func Denial(err error) Verdict { return Verdict{Verdict: Deny, Reason: err.Error()} }
