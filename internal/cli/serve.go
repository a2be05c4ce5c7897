package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/serve"
)

func serveCommand() *cobra.Command {
	var c serve.Config
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one gate for many agents: the API, MCP, the console and a proxy",
		Long: "Run one gate for many agents. Every call needs a token from `lidgate token issue`.\n" +
			"Doors use the service through LIDGATE_SERVER and LIDGATE_TOKEN.",
		Example: "  lidgate serve --policy lidgate.yaml\n" +
			"  lidgate serve --listen 0.0.0.0:7400 --tls-cert cert.pem --tls-key key.pem --store postgres://db/lidgate",
		GroupID: groupOperate,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			defer raiseHeapFloor(32 << 20)()
			o := openOptions(cmd)
			o.Serving, o.Confirm = true, confirmPolicy
			o.Console = c.URL
			g, err := open.Gate(cmd.Context(), o)
			if err != nil {
				return err
			}
			c.Gate, c.Version, c.Log = g.Local, version, slog.New(slog.NewTextHandler(os.Stderr, nil))
			return errors.Join(runService(cmd, &c), g.Close())
		},
	}
	f := cmd.Flags()
	f.StringVar(&c.Listen, "listen", "127.0.0.1:7400", "the `ADDR` of the API and console; a bare port is on loopback")
	f.StringVar(&c.Proxy, "proxy", "", "also serve the egress proxy at `ADDR`")
	f.StringVar(&c.ProxyCA, "proxy-ca", "", "the proxy's CA and key, one PEM `FILE`, made if missing (default: in $LIDGATE_HOME)")
	f.StringVar(&c.TLSCert, "tls-cert", "", "serve TLS with this certificate `FILE`")
	f.StringVar(&c.TLSKey, "tls-key", "", "the certificate's key `FILE`")
	f.StringVar(&c.URL, "url", "", "the `URL` at which people reach the service (default: approvals.url, or its own)")
	f.Bool("json", false, "print the addresses as JSON")
	addPolicyFlag(cmd)
	addStoreFlag(cmd)
	addLiveFlags(cmd)
	return cmd
}

func runService(cmd *cobra.Command, c *serve.Config) error {
	if c.Proxy != "" && c.ProxyCA == "" {
		home, err := open.Home()
		if err == nil {
			err = os.MkdirAll(home, 0o700)
		}
		if err != nil {
			return err
		}
		c.ProxyCA = filepath.Join(home, "proxy-ca.pem")
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	server, err := serve.Listen(*c)
	if err != nil {
		return err
	}
	api, proxy := server.URLs()
	if wantsJSON(cmd) {
		if err := printJSON(map[string]string{"url": api, "proxy": proxy}); err != nil {
			return err
		}
		return server.Serve(ctx)
	}
	fmt.Fprintf(os.Stderr, "Listening at %s. To sign in there, get a token: lidgate token issue --admin NAME\n", api)
	if proxy != "" {
		fmt.Fprintf(os.Stderr, "The proxy is at %s.\n", proxy)
	}
	return server.Serve(ctx)
}
