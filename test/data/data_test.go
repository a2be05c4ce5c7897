package data

import (
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func TestScripts(t *testing.T) { lidtest.Scripts(t, "testdata") }
