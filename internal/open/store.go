package open

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lidgate/lidgate/internal/store"
)

func (o *Options) storeURL() (string, error) {
	if url := cmp.Or(o.Store, os.Getenv("LIDGATE_STORE")); url != "" {
		return url, nil
	}
	home, err := Home()
	return filepath.Join(home, "lidgate.db"), err
}

// storeFile returns the SQLite file that the user has named, or "".
func (o *Options) storeFile() string {
	url := cmp.Or(o.Store, os.Getenv("LIDGATE_STORE"))
	path := strings.TrimPrefix(strings.TrimPrefix(url, "sqlite://"), "sqlite:")
	if path == "" || path == store.Memory || path == url && strings.Contains(url, "://") {
		return ""
	}
	file, _ := filepath.Abs(path) // without a working folder, the store does not open either
	return file
}

// Store opens the store alone.
func Store(o Options) (*store.Store, error) {
	if os.Getenv("LIDGATE_SOCKET") != "" && o.Store == "" {
		return nil, errors.New("the store is outside the sandbox; run this command there")
	}
	url, err := o.storeURL()
	if err != nil {
		return nil, err
	}
	return store.Open(url)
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
