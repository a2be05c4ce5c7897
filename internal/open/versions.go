package open

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lidgate/lidgate/internal/store"
)

// Locate returns the file that Find would load, even if it is broken, or "".
func Locate(o Options) (string, error) {
	if named := cmp.Or(o.Policy, os.Getenv("LIDGATE_POLICY")); named != "" {
		return filepath.Abs(named)
	}
	return search(&o)
}

// ExistingStore is Store for a command that would take a misspelt path for an empty store.
func ExistingStore(o Options) (*store.Store, error) {
	if file := o.storeFile(); file != "" {
		if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("there is no store at %s", file)
		}
	}
	return Store(o)
}
