package run

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// searchFor returns what a run's search finds, and how many folders it had to read.
func searchFor(t *testing.T, state, top, name string, clock time.Time) (found []string, read int) {
	var wanted names
	wanted.addExact(name)
	known := loadListings(state, []string{top}, &wanted)
	known.now = func() time.Time { return clock }
	w := walker{names: &wanted, listings: known, found: func(file string, _ bool) bool {
		found = append(found, file[len(top):])
		return true
	}}
	if err := w.walk(anyDepth, top); err != nil {
		t.Fatal(err)
	}
	known.save()
	slices.Sort(found)
	return found, known.unsaved
}

func TestASearchReadsOnlyTheFoldersThatChanged(t *testing.T) {
	state, top := t.TempDir(), t.TempDir()
	files := map[string]string{"old/.env": "", "moved/deep/.env": "", "gone/.env": "", "other/.key": ""}
	for i := range worthSaving {
		files[fmt.Sprint("d", i, "/f")] = ""
	}
	lidtest.WriteFiles(t, top, files)
	const folders = worthSaving + 6
	later := time.Now().Add(time.Hour)
	want := func(name string, clock time.Time, wantRead int, wantFound ...string) {
		t.Helper()
		if found, read := searchFor(t, state, top, name, clock); read != wantRead || !slices.Equal(found, wantFound) {
			t.Fatalf("it kept %d folders and found %q; want %d and %q", read, found, wantRead, wantFound)
		}
	}
	first := []string{"/gone/.env", "/moved/deep/.env", "/old/.env"}
	want(".env", later.Add(-time.Hour-settled/2), 0, first...) // too new to be trusted
	want(".env", later, folders, first...)
	want(".env", later, 0, first...)

	time.Sleep(20 * time.Millisecond) // the clock above is false, so the kernel's must tick
	before, _ := os.Stat(top + "/d7")
	lidtest.WriteFiles(t, top, map[string]string{"d7/.env": ""})
	for _, err := range []error{os.Chtimes(top+"/d7", before.ModTime(), before.ModTime()), os.Remove(top + "/gone/.env"),
		os.Rename(top+"/d8", top+"/aside"), os.Rename(top+"/moved", top+"/d8"), os.Symlink("d8", top+"/moved")} {
		if err != nil {
			t.Fatal(err)
		}
	}
	second := []string{"/d7/.env", "/d8/deep/.env", "/old/.env"}
	want(".env", later, 6, second...)
	want(".key", later, folders, "/other/.key")

	saved := loadListings(state, []string{top}, new(names)).file
	text, _ := os.ReadFile(saved)
	if err := os.WriteFile(saved, text[:len(text)/2], 0o600); err != nil {
		t.Fatal(err)
	}
	lidtest.WriteFiles(t, state, map[string]string{"listings/other": ""})
	want(".key", later.Add(keptFor), folders, "/other/.key")
	if left, _ := os.ReadDir(state + "/listings"); len(left) != 1 || !exists(saved) {
		t.Errorf("an old file stays, or the new one is missing: %v", left)
	}
}
