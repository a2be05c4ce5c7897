// Package versions changes the policy of running doors: it keeps each policy's history in the
// store, follows it, and reloads files as they are saved.
package versions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

// Service names the history that all of a store's `serve` replicas share. Every other history is
// named by the path of the policy file that its doors start from.
const Service = "service"

// entry is one version with what its Body holds.
type entry struct {
	store.PolicyVersion `json:"-"`

	Bundle policy.Bundle `json:"bundle"`
	// Origin is the file that the doors start from.
	Origin string `json:"origin"`
	// Started marks a version that a door found in its file. Running doors do not switch to it.
	Started bool `json:"started,omitempty"`
	// Restores is the number of the version that a rollback went back to.
	Restores int64 `json:"restores,omitempty"`
}

func history(v store.View, name string, n int) ([]entry, error) {
	stored, err := v.PolicyVersions(name, n)
	entries := make([]entry, len(stored))
	for i := 0; i < len(stored) && err == nil; i++ {
		entries[i].PolicyVersion = stored[i]
		err = json.Unmarshal(stored[i].Body, &entries[i])
	}
	return entries, err
}

// latest returns a name's newest version, or the zero entry.
func latest(v store.View, name string) (entry, error) {
	entries, err := history(v, name, 1)
	if err != nil || len(entries) == 0 {
		return entry{}, err
	}
	return entries[0], nil
}

// add stores e, and records who made it.
func (e *entry) add(tx *store.Tx) (err error) {
	if e.Body, err = json.Marshal(e); err != nil {
		return err
	}
	e.Time = time.Now().UTC()
	if e.N, err = tx.ApplyPolicy(e.PolicyVersion); err != nil || e.Started {
		return err
	}
	return e.record(tx)
}

func (e *entry) record(tx *store.Tx) error {
	return tx.Record(&action.Record{
		ID: action.NewID(), Time: e.Time, Kind: "policy", User: e.Author, Target: e.Name, Policy: e.Version,
		Reason: strings.TrimSuffix(fmt.Sprintf("version %d applied from %s: %s", e.N, e.Bundle.Root, e.Note), ": "),
	})
}

// load loads the version for a door that started from onDisk, whose files stay among the
// policy's own, and so out of the agent's reach.
func (e *entry) load(onDisk *policy.Policy) (*policy.Policy, error) {
	e.Bundle.Portable, e.Bundle.Under = onDisk.Bundle.Portable, onDisk.Bundle.Under
	p, err := e.Bundle.Load()
	if err != nil {
		return nil, fmt.Errorf("version %d of the policy does not load: %w", e.N, err)
	}
	// The file that it was applied from is never read again, and to lock one more file would end a running sandbox.
	delete(p.Bundle.Files, p.Bundle.Root)
	maps.Copy(p.Bundle.Files, onDisk.Bundle.Files)
	return p, nil
}

// operator names whoever runs this process.
func operator() string {
	name := "uid " + strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	if behind := os.Getenv("SUDO_USER"); behind != "" {
		name = behind + " as " + name
	}
	host, _ := os.Hostname() // only a help to the reader
	return name + "@" + host
}

// Change is an operator's order to put a policy in force.
type Change struct {
	// Names are the histories that it goes into.
	Names []string
	Note  string
}

// Applied is the outcome of a change for one name.
type Applied struct {
	store.PolicyVersion
	// Restart names the changed sections that a running sandbox or gateway cannot take.
	Restart []string `json:"restart,omitempty"`
}

// Names returns the histories that an operator means by the policy file at path: that of the
// doors which start from it, and the service's if it serves that file or no door has used it.
func Names(v store.View, path string) (names []string, known bool, err error) {
	served, err1 := latest(v, Service)
	local, err2 := latest(v, path)
	if served.N > 0 && (served.Origin == path || local.N == 0) {
		names = append(names, Service)
	}
	if local.N > 0 || served.N == 0 {
		names = append(names, path)
	}
	return names, local.N > 0 || served.N > 0 && served.Origin == path, errors.Join(err1, err2)
}

// Apply puts p in force. It also accepts p's files, as `policy trust` would.
func Apply(ctx context.Context, s *store.Store, c Change, p *policy.Policy) ([]Applied, error) {
	return c.commit(ctx, s, p, func(tx *store.Tx, e *entry) error {
		if e.Origin == p.Bundle.Root {
			e.Base = p.Bundle.Digest()
		}
		return tx.TrustPolicy(p.Bundle.Root, p.Bundle.Digest(), time.Now())
	})
}

// Rollback puts back the version with this number or start of a digest, or with "" the one
// before that in force. Another rollback goes further back.
func Rollback(ctx context.Context, s *store.Store, c Change, to string) ([]Applied, error) {
	entries, err := history(s.View(ctx), c.Names[0], 0)
	if err != nil {
		return nil, err
	}
	i := find(entries, to)
	if i < 0 {
		if to == "" {
			return nil, fmt.Errorf("the policy of %s has no earlier version", c.Names[0])
		}
		return nil, fmt.Errorf("the policy of %s has no version %q: `lidgate policy history` lists them", c.Names[0], to)
	}
	p, err := entries[i].Bundle.Load()
	if err != nil {
		return nil, err
	}
	c.Note = strings.TrimSuffix(fmt.Sprintf("rollback to %d: %s", entries[i].N, c.Note), ": ")
	return c.commit(ctx, s, p, func(_ *store.Tx, e *entry) error {
		if e.Name == c.Names[0] {
			e.Restores = entries[i].place()
		}
		return nil
	})
}

// place is where a version stands when going back: a rollback stands where it went back to.
func (e *entry) place() int64 {
	if e.Restores > 0 {
		return e.Restores
	}
	return e.N
}

func find(entries []entry, to string) int {
	const shortest = 8 // of a digest, so that none is taken for a number
	return slices.IndexFunc(entries, func(e entry) bool {
		if to == "" {
			return e.N < entries[0].place() && e.Version != entries[0].Version
		}
		return to == strconv.FormatInt(e.N, 10) || len(to) >= shortest && strings.HasPrefix(e.Version, to)
	})
}

func (c Change) commit(ctx context.Context, s *store.Store, p *policy.Policy, adjust func(*store.Tx, *entry) error) ([]Applied, error) {
	entries, applied := make([]entry, len(c.Names)), make([]Applied, len(c.Names))
	for i, name := range c.Names {
		last, err := latest(s.View(ctx), name)
		if err != nil {
			return nil, err
		}
		entries[i] = c.after(&last, name, p)
		last.Bundle.Portable, last.Bundle.Under = p.Bundle.Portable, p.Bundle.Under
		if old, err := last.Bundle.Load(); last.N > 0 && err == nil {
			applied[i].Restart = needsRestart(old, p)
		}
	}
	return applied, s.Commit(ctx, func(tx *store.Tx) error {
		for i := range entries {
			e := &entries[i]
			if err := errors.Join(adjust(tx, e), e.add(tx)); err != nil {
				return err
			}
			applied[i].PolicyVersion = e.PolicyVersion
		}
		return nil
	})
}

// after starts the entry that follows last. It stands in for the doors' file as that is now.
func (c Change) after(last *entry, name string, p *policy.Policy) entry {
	e := entry{Bundle: p.Bundle, Origin: last.Origin}
	e.PolicyVersion = store.PolicyVersion{Name: name, Version: p.Version, Base: last.Base, Author: operator(), Note: c.Note}
	if name != Service {
		e.Origin = name
		if onDisk, err := policy.Load(name, false); err == nil { // or else no door can start from it
			e.Base = onDisk.Bundle.Digest()
		}
	}
	return e
}
