// Command lidgate is the permission runtime for AI agents.
package main

import (
	"os"
	_ "time/tzdata" // a condition on the time of day names its zone, on any host

	"github.com/lidgate/lidgate/internal/cli"
	_ "github.com/lidgate/lidgate/internal/lazy/postpone" // for a quick start
)

func main() { os.Exit(cli.Main()) }
