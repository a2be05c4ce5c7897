// Package checkpoint snapshots a run's writable paths outside the sandbox's reach, and shows or
// reverts what has changed since. It needs no git, and follows no link.
package checkpoint

import (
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
	// free returns the bytes that a folder's disk has left.
	free func(dir string) (int64, error)
	// Progress, if set, is told each second how far a long snapshot has come.
	Progress func(files, bytes int64)
}

// In returns the shelf in Lidgate's state folder.
func In(home string) *Shelf {
	return &Shelf{dir: filepath.Join(home, "checkpoints"), Limit: defaultLimit, free: freeSpace}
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
