package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/audit"
	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/remote"
	"github.com/lidgate/lidgate/internal/store"
)

// serverOf returns the server that stands in for the store, or "".
func serverOf(cmd *cobra.Command) string {
	if flagText(cmd, "store") != "" {
		return ""
	}
	return os.Getenv("LIDGATE_SERVER")
}

// withTrail gives fn the server's trail if there is a server, and else the store's.
func withTrail(cmd *cobra.Command, fn func(context.Context, audit.Trail) error) error {
	if serverOf(cmd) == "" {
		return withOwnStore(cmd, func(ctx context.Context, s *store.Store) error { return fn(ctx, s) })
	}
	client, err := remote.New(serverOf(cmd), os.Getenv("LIDGATE_TOKEN"))
	if err != nil {
		return err
	}
	return errors.Join(fn(cmd.Context(), audit.Server(client.Call)), client.Close())
}

// withOwnStore is for work that no server does for a client. Falling back on this machine's store
// would report on the wrong one.
func withOwnStore(cmd *cobra.Command, fn func(context.Context, *store.Store) error) error {
	if serverOf(cmd) != "" && os.Getenv("LIDGATE_STORE") == "" {
		return fmt.Errorf("`%s` works on the store itself, not through LIDGATE_SERVER\n  hint: name the server's store with --store", cmd.CommandPath())
	}
	openIt := open.ExistingStore
	if cmd.Name() == "apply" { // the one that has a use for a new store
		openIt = open.Store
	}
	s, err := openIt(openOptions(cmd))
	if err != nil {
		return err
	}
	err = fn(cmd.Context(), s)
	return cmp.Or(err, s.Close())
}
