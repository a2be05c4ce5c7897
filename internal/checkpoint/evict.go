package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

const (
	defaultLimit = 5 << 30
	maxAge       = 30 * 24 * time.Hour
)

// account tallies the bytes added, and evicts once that is a share of the limit, or a day has passed.
func (s *Shelf) account(added int64, now time.Time) error {
	if added == 0 {
		return nil
	}
	name := filepath.Join(s.dir, "added")
	text, _ := os.ReadFile(name) // a lost tally only puts eviction off
	tally, _ := strconv.ParseInt(string(text), 10, 64)
	info, err := os.Stat(name)
	if tally += added; tally > s.Limit/20 || err == nil && now.Sub(info.ModTime()) > 24*time.Hour {
		if unlock, err := s.lock(true); err == nil { // otherwise it is in use, and a later snapshot evicts
			defer unlock()
			if err := s.evict(now); err != nil {
				return err
			}
			tally = 0
		}
	}
	return os.WriteFile(name, strconv.AppendInt(nil, tally, 10), 0o600)
}

// dropUnnamed frees what a failed snapshot had copied.
func (s *Shelf) dropUnnamed() { _ = s.account(s.Limit, time.Now()) }

// evict keeps the newest checkpoints that fit, and always the newest of each label in each workspace:
// the start of its latest run, the one that the next snapshot builds on, and the way back from an undo.
func (s *Shelf) evict(now time.Time) error {
	all, err := readAll(s.files(""))
	if err != nil {
		return err
	}
	newest := map[[2]string]*Checkpoint{}
	for _, c := range all {
		newest[[2]string{c.Workspace, c.Label}] = c
	}
	pinned := func(c *Checkpoint) int {
		if newest[[2]string{c.Workspace, c.Label}] != c {
			return 1
		}
		if _, err := os.Stat(c.Workspace); now.Sub(c.Time) > maxAge && (err != nil || c.Label != Start) {
			return 1
		}
		return 0
	}
	slices.Reverse(all)
	slices.SortStableFunc(all, func(a, b *Checkpoint) int { return pinned(a) - pinned(b) })
	kept, total := map[string]bool{}, int64(0)
	for _, c := range all {
		fresh, size, err := s.unkept(c, kept)
		if err != nil {
			return err
		}
		if pinned(c) != 0 && (total+size > s.Limit || now.Sub(c.Time) > maxAge) {
			if err := os.Remove(c.file); err != nil {
				return err
			}
			continue
		}
		for name := range fresh {
			kept[name] = true
		}
		total += size
	}
	return filepath.WalkDir(filepath.Join(s.dir, "objects"), func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || kept[name] {
			return err
		}
		return os.Remove(name)
	})
}

// unkept returns the objects that c needs beyond those kept, and their size.
func (s *Shelf) unkept(c *Checkpoint, kept map[string]bool) (fresh map[string]bool, size int64, err error) {
	if len(c.Tree) < 2 || kept[s.object(c.Tree)] {
		return nil, 0, nil
	}
	// A damaged one needs nothing, but one that merely cannot be read just now may need anything.
	entries, err := s.entries(c)
	if err != nil && !errors.Is(err, errDamaged) && !errors.Is(err, fs.ErrNotExist) {
		return nil, 0, err
	}
	fresh, size = map[string]bool{s.object(c.Tree): true}, int64(len(entries))*160
	for i := range entries {
		if name := s.content(&entries[i]); entries[i].mode.IsRegular() && !kept[name] && !fresh[name] {
			fresh[name], size = true, size+entries[i].size
		}
	}
	return fresh, size, nil
}
