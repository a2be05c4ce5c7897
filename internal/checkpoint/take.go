package checkpoint

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy/paths"
)

// Take snapshots what c describes. Only files that changed since the last snapshot are read.
func (s *Shelf) Take(ctx context.Context, c Checkpoint, label string) (*Checkpoint, error) {
	unlock, err := s.lock(false)
	if err != nil {
		return nil, err
	}
	taken, _, added, err := s.take(ctx, c, label)
	if unlock(); err != nil {
		s.dropUnnamed()
		return nil, fmt.Errorf("taking a checkpoint: %w", err)
	}
	return taken, s.account(added, taken.Time)
}

func (s *Shelf) take(ctx context.Context, c Checkpoint, label string) (_ *Checkpoint, entries []entry, added int64, err error) {
	c.Format, c.ID, c.Time, c.Label = format, action.NewID(), time.Now(), label
	scan := s.newScan(ctx, &c)
	scan.pry = label == BeforeUndo
	if entries, added, err = scan.store(); err != nil {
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
		added += size
	}
	text, err := json.Marshal(c)
	if err == nil {
		err = os.MkdirAll(s.folder(c.Workspace), 0o700)
	}
	// The objects reach the disk before anything names them.
	if err == nil && added > 0 {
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

// store scans, and copies what has changed. That may take half of the disk's free space.
func (sc *scan) store() (entries []entry, added int64, err error) {
	free, err := sc.free(sc.dir)
	if err != nil {
		return nil, 0, err
	}
	var mu sync.Mutex
	var largest entry
	fits := func(_ *os.File, e *entry) error {
		mu.Lock()
		defer mu.Unlock()
		if e.size > largest.size {
			largest = *e
		}
		if sc.bytes.Load() > free/2 {
			return errNoRoom
		}
		return nil
	}
	// A first snapshot is measured beforehand, so that a huge tree is refused at once.
	if sc.last == nil {
		_, err = sc.run(fits)
	}
	var copied atomic.Int64
	if err == nil {
		entries, err = sc.run(func(f *os.File, e *entry) error {
			if err := fits(f, e); err != nil {
				return err
			}
			digest, size, err := sc.put(io.NewSectionReader(f, 0, e.size)) // it may be growing
			if err != nil {
				return errors.New(err.Error()) // a fault of the shelf must not pass for one of the file
			}
			e.sum = digest
			copied.Add(size)
			return nil
		})
	}
	if errors.Is(err, errNoRoom) {
		err = fmt.Errorf("%w (%d MiB); the largest met is %s, of %d MiB\n"+
			"  hint: list large folders under read_only, move large files away, or make room under %s",
			errNoRoom, free>>20, action.Printable(largest.path), largest.size>>20, sc.dir)
	}
	return entries, copied.Load(), err
}

var errNoRoom = errors.New("the files would take over half of the disk's free space")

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
