//go:build !linux

package mcp

import (
	"io"
	"os"
)

func newPipe(f *os.File) io.ReadWriter { return f }
