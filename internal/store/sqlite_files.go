package store

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/ncruces/go-sqlite3/vfs"
)

// privateFiles is the usual file system, which would let everyone read SQLite's log and its index.
type privateFiles struct{ vfs.VFSFilename }

func (p privateFiles) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	if flags&vfs.OPEN_WAL != 0 {
		// Where these fail, so does the opening itself.
		_ = createPrivate(name.String())
		_ = createPrivate(strings.TrimSuffix(name.String(), "-wal") + "-shm")
	}
	file, opened, err := p.VFSFilename.OpenFilename(name, flags)
	// A store that cannot be written can still be read, and each write then says what is wrong.
	if err != nil && flags&(vfs.OPEN_MAIN_DB|vfs.OPEN_WAL) != 0 {
		if file, opened, again := p.VFSFilename.OpenFilename(name, flags&^(vfs.OPEN_READWRITE|vfs.OPEN_CREATE)|vfs.OPEN_READONLY); again == nil {
			return file, opened, nil
		}
	}
	return file, opened, err
}

var registerPrivateFiles = sync.OnceFunc(func() {
	vfs.Register("lidgate", privateFiles{vfs.Find("").(vfs.VFSFilename)})
})

func sqliteURI(path string) string {
	registerPrivateFiles()
	return "file:" + url.PathEscape(path) + "?vfs=lidgate"
}

// createPrivate makes a file that is missing, and its folder, for this user alone.
func createPrivate(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}
