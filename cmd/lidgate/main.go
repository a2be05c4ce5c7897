// Command lidgate is the permission runtime for AI agents.
package main

import (
	"os"

	"github.com/lidgate/lidgate/internal/cli"
)

func main() { os.Exit(cli.Main()) }
