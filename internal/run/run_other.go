//go:build !linux

package run

import (
	"context"

	"github.com/lidgate/lidgate/internal/sandbox"
)

// Run returns sandbox.ErrUnsupported.
func Run(context.Context, Options) (int, error) { return Failed, sandbox.ErrUnsupported }
