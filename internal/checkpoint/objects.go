package checkpoint

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

type sum = [sha256.Size]byte

// entry is one file, folder or link.
type entry struct {
	path string
	mode fs.FileMode
	// target is a link's.
	target string
	sum    sum
	stamp
	// unread marks what could not be read. Undo leaves it, and all below it, alone.
	unread bool
}

// stamp tells whether a file may have changed. No program can set its change time.
type stamp struct{ size, modified, changed, inode int64 }

// settledBy says whether a change after t would have shown in the stamp: file systems' clocks move in steps.
func (s stamp) settledBy(t time.Time) bool {
	step := 20 * time.Millisecond
	if s.changed%int64(time.Second) == 0 {
		step = 2 * time.Second // as on FAT, and some network file systems
	}
	return s.changed < t.Add(-step).UnixNano()
}

// same reports whether two entries have the same type, mode and content.
func (e *entry) same(other *entry) bool {
	return e.mode == other.mode && e.target == other.target && e.sum == other.sum
}

func encode(entries []entry) string {
	var b []byte
	for i := range entries {
		e := &entries[i]
		unread := int64(0)
		if e.unread {
			unread = 1
		}
		for _, n := range [...]int64{int64(len(e.path)), int64(len(e.target)), int64(e.mode), unread, e.size, e.modified, e.changed, e.inode} {
			b = binary.LittleEndian.AppendUint64(b, uint64(n))
		}
		b = append(append(append(b, e.sum[:]...), e.path...), e.target...)
	}
	return string(b)
}

var errDamaged = errors.New("the checkpoint is damaged")

func (s *Shelf) object(name string) string {
	return filepath.Join(s.dir, "objects", name[:2], name[2:])
}

func (s *Shelf) content(e *entry) string { return s.object(hex.EncodeToString(e.sum[:])) }

func (s *Shelf) entries(c *Checkpoint) ([]entry, error) {
	const head = 8*8 + sha256.Size
	if len(c.Tree) != 2*sha256.Size {
		return nil, errDamaged
	}
	raw, err := os.ReadFile(s.object(c.Tree))
	if whole := sha256.Sum256(raw); err != nil || hex.EncodeToString(whole[:]) != c.Tree {
		return nil, cmp.Or(err, errDamaged)
	}
	text := string(raw) // one copy, which every path is a slice of
	entries := make([]entry, 0, len(raw)/(head+32))
	for at := 0; at < len(raw); {
		field := func(i int) int64 { return int64(binary.LittleEndian.Uint64(raw[at+8*i:])) }
		pathEnd := at + head + int(field(0))
		end := pathEnd + int(field(1))
		entries = append(entries, entry{
			path: text[at+head : pathEnd], target: text[pathEnd:end], mode: fs.FileMode(field(2)), unread: field(3) == 1,
			stamp: stamp{field(4), field(5), field(6), field(7)}, sum: sum(raw[at+head-sha256.Size : at+head]),
		})
		at = end
	}
	return entries, nil
}

// put stores content under its digest, and returns how many bytes that added.
func (s *Shelf) put(content io.ReadSeeker) (digest sum, added int64, err error) {
	if digest, err = hash(content, io.Discard); err != nil {
		return digest, 0, err
	}
	size, _ := content.Seek(0, io.SeekCurrent)
	if info, err := os.Stat(s.content(&entry{sum: digest})); err == nil && info.Size() == size {
		return digest, 0, nil
	}
	temp, err := os.CreateTemp(filepath.Join(s.dir, "objects"), "new-")
	if err != nil {
		return digest, 0, err
	}
	// The file may have changed meanwhile, so the name comes from what was copied.
	if _, err = content.Seek(0, io.SeekStart); err == nil {
		digest, err = hash(content, temp)
	}
	name := s.content(&entry{sum: digest})
	if err = cmp.Or(err, temp.Close(), os.MkdirAll(filepath.Dir(name), 0o700)); err == nil {
		err = os.Rename(temp.Name(), name)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return digest, size + 1, err
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// hash copies content to w and returns its digest.
func hash(content io.Reader, w io.Writer) (sum, error) {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	h := sha256.New()
	_, err := io.CopyBuffer(io.MultiWriter(h, w), struct{ io.Reader }{content}, buffer[:])
	return sum(h.Sum(nil)), err
}
