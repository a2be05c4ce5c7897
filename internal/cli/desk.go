package cli

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/door/api"
	"github.com/lidgate/lidgate/internal/remote"
	"github.com/lidgate/lidgate/internal/serve"
)

// desk is where a person's commands go: the server's routes, or the same routes on the local store.
type desk interface {
	Call(ctx context.Context, method, path string, in, out any) error
	Close() error
}

func deskFlags(cmd *cobra.Command) {
	addStoreFlag(cmd)
	cmd.PersistentFlags().Bool("json", false, "print JSON, one object a line")
}

func wantsJSON(cmd *cobra.Command) bool { return flagText(cmd, "json") == "true" }

func printEach[T any](items []T) error {
	for _, item := range items {
		if err := printJSON(item); err != nil {
			return err
		}
	}
	return nil
}

// openDesk goes to the server, unless a store is named outright.
func openDesk(cmd *cobra.Command) (desk, error) {
	o, token := openOptions(cmd), strings.TrimSpace(os.Getenv("LIDGATE_TOKEN"))
	if o.Address() != "" && o.Store == "" {
		return remote.New(o.Address(), token)
	}
	st, err := openStore(cmd)
	if err != nil {
		return nil, err
	}
	return serve.NewLocal(st, token), nil
}

// callDesk makes one call at the desk.
func callDesk(cmd *cobra.Command, method, path string, in, out any) error {
	d, err := openDesk(cmd)
	if err != nil {
		return err
	}
	return deskError(errors.Join(d.Call(cmd.Context(), method, path, in, out), d.Close()))
}

// deskError tells a refusal from bad input.
func deskError(err error) error {
	if refused, ok := errors.AsType[*api.Error](err); ok && refused.Status != http.StatusBadRequest && refused.Status != http.StatusNotFound {
		return exitError{status: exitRefused, err: err}
	}
	return err
}
