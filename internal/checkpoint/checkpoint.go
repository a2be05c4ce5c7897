// Package checkpoint snapshots a run's writable paths outside the sandbox's reach, and shows or
// reverts what has changed since. It needs no git, and follows no link.
package checkpoint

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// format is the version of what is stored.
const format = 1

// Checkpoint describes one snapshot.
type Checkpoint struct {
	Format    int       `json:"format"`
	ID        string    `json:"id"`
	Time      time.Time `json:"time"`
	Session   string    `json:"session"`
	Workspace string    `json:"workspace"`
	// Label says when it was taken: Start, Prompt or BeforeUndo.
	Label string `json:"label"`
	// Rules say which paths are writable and which are denied, with links already followed.
	Rules []action.FileRule `json:"rules,omitempty"`
	Roots []string          `json:"roots"`
	// Tree is the object that lists the entries.
	Tree string `json:"tree,omitempty"`

	// all also knows which paths the host would run or obey.
	all []action.FileRule
	// file is where it was read from.
	file string
}

// The labels.
const (
	Start      = "start"
	Prompt     = "prompt"
	BeforeUndo = "before undo"
)

// Shelf is the folder that holds a user's checkpoints. Only that user can read it.
type Shelf struct {
	dir string
	// Limit bounds the bytes kept.
	Limit int64
	// Progress, if set, is told each second how far a long snapshot has come.
	Progress func(files, bytes int64)
}

// In returns the shelf in Lidgate's state folder.
func In(home string) *Shelf {
	return &Shelf{dir: filepath.Join(home, "checkpoints"), Limit: defaultLimit}
}

// Of describes the checkpoints of a session that has these file rules.
func Of(session, workspace string, rules []action.FileRule) Checkpoint {
	c := Checkpoint{Session: session, Workspace: paths.Real(workspace), all: paths.WithLinks(rules)}
	// What is only protected is kept too, since a whole tree must come back whole.
	c.Rules = slices.DeleteFunc(slices.Clone(c.all), func(r action.FileRule) bool {
		return !slices.Contains([]action.Access{action.Denied, action.ReadOnly, action.ReadWrite, action.NoDelete}, r.Access)
	})
	table := paths.New(c.Rules)
	for _, rule := range c.Rules {
		if rule.Access != action.ReadWrite && rule.Access != action.NoDelete {
			continue
		}
		roots := []string{""}
		base, glob := paths.Split(rule.Path)
		if glob != "" && glob != "**" {
			roots, _ = doublestar.Glob(os.DirFS(base), glob, doublestar.WithNoFollow()) // a valid pattern gives no error
		}
		for _, root := range roots {
			root = filepath.Join(base, root)
			if paths.Real(root) == root && table.Lookup(root).Write && (root == "/" || !table.Lookup(filepath.Dir(root)).Write) {
				c.Roots = append(c.Roots, root)
			}
		}
	}
	slices.Sort(c.Roots)
	c.Roots = slices.Compact(c.Roots)
	return c
}

// folder holds one workspace's checkpoints.
func (s *Shelf) folder(workspace string) string {
	sum := sha256.Sum256([]byte(workspace))
	return filepath.Join(s.dir, "runs", hex.EncodeToString(sum[:12]))
}

// Take snapshots what c describes. Only files that changed since the last snapshot are read.
func (s *Shelf) Take(ctx context.Context, c Checkpoint, label string) (*Checkpoint, error) {
	unlock, err := s.lock(false)
	if err != nil {
		return nil, err
	}
	taken, _, added, err := s.take(ctx, c, label)
	if unlock(); err != nil {
		_ = s.account(s.Limit, time.Now()) // what was copied must not go on filling the disk
		if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
			err = fmt.Errorf("%w\n  hint: list large folders under read_only, or set LIDGATE_HOME to a place with more room", err)
		}
		return nil, fmt.Errorf("taking a checkpoint: %w", err)
	}
	return taken, s.account(added, taken.Time)
}

func (s *Shelf) take(ctx context.Context, c Checkpoint, label string) (_ *Checkpoint, entries []entry, added int64, err error) {
	c.Format, c.ID, c.Time, c.Label = format, action.NewID(), time.Now(), label
	scan := s.newScan(ctx, &c)
	scan.store, scan.pry = true, label == BeforeUndo
	if entries, err = scan.run(); err != nil {
		return nil, nil, 0, err
	}
	if label == Prompt {
		c.distrust(entries, scan.last)
	}
	if c.Tree = scan.lastTree; !slices.Equal(entries, scan.last) || c.Tree == "" {
		sum, size, err := s.put(strings.NewReader(encode(entries)))
		if err != nil {
			return nil, nil, 0, err
		}
		c.Tree = hex.EncodeToString(sum[:])
		scan.added.Add(size)
	}
	text, err := json.Marshal(c)
	if err == nil {
		err = os.MkdirAll(s.folder(c.Workspace), 0o700)
	}
	// The objects reach the disk before anything names them.
	if added = scan.added.Load(); err == nil && added > 0 {
		err = flush(s.dir)
	}
	if err == nil {
		// Names sort by time, to the nanosecond.
		name := filepath.Join(s.folder(c.Workspace), fmt.Sprintf("%020d-%s", c.Time.UnixNano(), c.ID))
		if err = os.WriteFile(name+".new", text, 0o600); err == nil {
			err = os.Rename(name+".new", name+".json")
		}
	}
	return &c, entries, added, err
}

// distrust marks the settings that have appeared or changed while the sandbox runs. A snapshot may
// catch one just before it goes into quarantine, and undo must not bring it back.
func (c *Checkpoint) distrust(entries, last []entry) {
	table := paths.New(c.all)
	for i := range entries {
		e := &entries[i]
		if old := find(last, e.path); old != nil && !old.unread && old.same(e) {
			continue
		}
		rights := table.Lookup(e.path)
		if rights.Is(action.Protected) || rights.Is(action.Locked) || filepath.Base(e.path) == ".git" && !e.mode.IsDir() {
			e.unread = true
		}
	}
}

func read(name string) (*Checkpoint, error) {
	text, err := os.ReadFile(name)
	c := &Checkpoint{file: name}
	if err == nil {
		err = json.Unmarshal(text, c)
	}
	if err == nil && c.Format != format {
		return nil, fmt.Errorf("the checkpoint %s is from a newer Lidgate", c.ID)
	}
	return c, err
}

// files lists the checkpoints of one workspace, or of all for "", the oldest first.
func (s *Shelf) files(workspace string) []string {
	pattern := "*/*.json"
	if workspace != "" {
		pattern = filepath.Base(s.folder(workspace)) + "/*.json"
	}
	runs := filepath.Join(s.dir, "runs")
	names, _ := fs.Glob(os.DirFS(runs), pattern) // a valid pattern gives no error
	for i := range names {
		names[i] = filepath.Join(runs, names[i])
	}
	slices.SortFunc(names, func(a, b string) int { return strings.Compare(filepath.Base(a), filepath.Base(b)) })
	return names
}

// List returns a session's checkpoints in one workspace, the oldest first. The workspace is dir or
// the nearest folder above it that has any, and else the one in which the session ran last. With
// no session it takes that of the workspace's latest run.
func (s *Shelf) List(session, dir string) ([]*Checkpoint, error) {
	list, err := s.Near(dir)
	if start := LatestStart(list); session == "" && start >= 0 {
		session = list[start].Session
	} else if session == "" && len(list) > 0 {
		session = list[len(list)-1].Session
	}
	other := func(c *Checkpoint) bool { return c.Session != session }
	if list = slices.DeleteFunc(list, other); err != nil || len(list) > 0 {
		return list, err
	}
	if session == "" {
		return nil, errors.New("this folder has no checkpoint; `lidgate run --checkpoint` takes them")
	}
	if list, err = readAll(s.files("")); err != nil {
		return nil, err
	}
	if list = slices.DeleteFunc(list, other); len(list) == 0 {
		return nil, fmt.Errorf("the session %q has no checkpoint\n  hint: --list shows this folder's runs, and paths go after --", session)
	}
	workspace := list[len(list)-1].Workspace
	return slices.DeleteFunc(list, func(c *Checkpoint) bool { return c.Workspace != workspace }), nil
}

// Near returns all checkpoints of dir, or of the nearest folder above it that has any, the oldest first.
func (s *Shelf) Near(dir string) ([]*Checkpoint, error) {
	for dir = paths.Real(dir); ; dir = filepath.Dir(dir) {
		if names := s.files(dir); len(names) > 0 || dir == filepath.Dir(dir) {
			return readAll(names)
		}
	}
}

// LatestStart returns the index of the first checkpoint of the latest run, or -1. One session may span several runs.
func LatestStart(list []*Checkpoint) int {
	for i, c := range slices.Backward(list) {
		if c.Label == Start {
			return i
		}
	}
	return -1
}

func readAll(names []string) (list []*Checkpoint, err error) {
	for _, name := range names {
		c, err := read(name)
		if _, damaged := errors.AsType[*json.SyntaxError](err); damaged || errors.Is(err, fs.ErrNotExist) {
			continue // a power cut may leave the last one empty
		}
		if err != nil {
			return nil, err
		}
		list = append(list, c)
	}
	return list, nil
}
