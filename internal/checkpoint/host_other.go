//go:build !linux

package checkpoint

import (
	"errors"
	"io/fs"
)

const noWait = 0

var errNoSandbox = errors.New("checkpoints are taken by `lidgate run`, which needs Linux")

func stampOf(info fs.FileInfo) stamp {
	return stamp{size: info.Size(), changed: info.ModTime().UnixNano()}
}

func freeSpace(string) (int64, error) { return 0, errNoSandbox }

func flush(string) error { return errNoSandbox }

func (s *Shelf) lock(bool) (func(), error) { return nil, errNoSandbox }
