package checkpoint

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// apply changes a small tree, one step for each three bytes. A step that cannot be taken changes nothing.
func apply(root *os.Root, steps []byte) {
	names := []string{"a", "b", "a-b", "a/a", "a/b", "b/a", "a/a/a", "a/a/b"}
	for ; len(steps) >= 3; steps = steps[3:] {
		name, other := names[steps[1]%8], names[steps[2]%8]
		switch steps[0] % 7 {
		case 0:
			root.WriteFile(name, steps[2:3], 0o644)
		case 1:
			root.MkdirAll(name, 0o755)
		case 2:
			root.RemoveAll(name)
		case 3:
			root.Rename(name, other)
		case 4:
			root.Symlink(filepath.Join("../outside"[:steps[2]/128*10], other), name)
		case 5:
			root.Link(name, other)
		case 6:
			root.Chmod(name, 0o500|fs.FileMode(steps[2]))
		}
	}
}

// FuzzUndo holds that an undo gives back the tree as it was, can be undone, and changes nothing outside.
func FuzzUndo(f *testing.F) {
	f.Add([]byte("\x01\x03\x00\x00\x06x\x06\x00\x00"), []byte("\x06\x00\xff\x03\x00\x01\x04\x00\x01"))
	f.Add([]byte("\x01\x00\x00\x00\x04x\x05\x04\x01"), []byte("\x00\x01y\x02\x00\x00\x04\x00\x80"))
	f.Fuzz(func(t *testing.T, before, after []byte) {
		b := newBench(t, "mkdir -p ../outside/a; echo mine > ../outside/a/b")
		root, err := os.OpenRoot(b.dir)
		if err != nil {
			t.Fatal(err)
		}
		defer root.Close()
		outside := picture(b.top + "/outside")
		apply(root, before)
		then, c := picture(b.dir), b.take("s", Start)
		apply(root, after)
		for _, want := range []string{then, picture(b.dir)} {
			if c = b.undo(c, Choice{}); picture(b.dir) != want || picture(b.top+"/outside") != outside {
				t.Fatalf("got\n%s\nwant\n%s", picture(b.dir), want)
			}
		}
	})
}
