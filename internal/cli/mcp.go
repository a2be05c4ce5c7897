package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/mcp"
	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/serve"
)

type mcpOptions struct {
	gateway     mcp.Gateway
	listen, url string
	monitor     bool
}

func mcpCommand() *cobra.Command {
	o := &mcpOptions{gateway: mcp.Gateway{Version: version, Stderr: os.Stderr}}
	cmd := &cobra.Command{
		Use:     "mcp [NAME... | --url URL | -- CMD...]",
		Short:   "Guard MCP servers",
		GroupID: groupGuard,
		Long: "Stand between an MCP client and its servers, and judge every call before it runs.\n" +
			"With no arguments, guard all the servers that the policy names.",
		Example: "  lidgate mcp --policy lidgate.yaml -- mcp-server-filesystem ./docs\n" +
			"  lidgate mcp --role support crm wiki\n" +
			"  lidgate mcp --listen 127.0.0.1:8700 --url https://wiki.example.com/mcp",
		RunE: o.run,
	}
	addGateFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.url, "url", "", "guard the streamable HTTP server at `URL`")
	flags.StringVar(&o.listen, "listen", "", "serve clients that have a token at http://`ADDR`/mcp, not one on standard input")
	flags.StringArrayVar(&o.gateway.Origins, "origin", nil, "let web pages from `ORIGIN` call over HTTP")
	flags.DurationVar(&o.gateway.Timeout, "timeout", mcp.DefaultTimeout, "how long a server may stay silent about a call")
	flags.BoolVar(&o.monitor, "monitor", false, "record what no rule matches, and let it through")
	for _, name := range []string{"role", "agent", "user", "attr", "session", "task", "mode"} {
		cmd.MarkFlagsMutuallyExclusive("listen", name) // each client's token says who it is
	}
	return cmd
}

func (o *mcpOptions) run(cmd *cobra.Command, args []string) (err error) {
	who, err := identityOf(cmd)
	if err = cmp.Or(err, o.chooseServers(args, cmd.ArgsLenAtDash())); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// Once it is caught, a client that goes away no longer ends us before the last records are written.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if socket := os.Getenv("LIDGATE_SOCKET"); socket != "" && o.gateway.Servers == nil && o.listen == "" && !o.monitor {
		return mcp.Pipe(ctx, socket, args, os.Stdin, os.Stdout)
	}
	options := openOptions(cmd)
	options.Gate.Monitor = o.monitor
	gate, err := open.Gate(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, gate.Close()) }()
	if o.gateway.Gate = gate.Gate; o.monitor {
		fmt.Fprintln(os.Stderr, "lidgate: MONITORING: calls that no rule matches are recorded and let through")
	}
	defer raiseHeapFloor(8 << 20)()
	if o.listen != "" {
		return o.serveHTTP(ctx, gate)
	}
	runtime.GOMAXPROCS(1) // one client gains less from a second core than it loses by waking it at each hand-over
	in, out, restore := mcp.Stdio()
	defer restore()
	return o.gateway.Serve(ctx, who, in, out)
}

// chooseServers names a server given on the command line after its program or its host.
func (o *mcpOptions) chooseServers(args []string, dash int) error {
	switch {
	case dash > 0 || dash == 0 && len(args) == 0 || o.url != "" && len(args) > 0:
		return errors.New("give either the names of servers, or --url URL, or -- and a command")
	case dash == 0:
		o.gateway.Servers = map[string]action.Server{filepath.Base(args[0]): {Command: args}}
	case o.url != "":
		u, err := url.Parse(o.url)
		if err != nil {
			return errors.New("--url must start with http:// or https:// and a host")
		}
		o.gateway.Servers = map[string]action.Server{u.Hostname(): {URL: o.url}}
	default:
		o.gateway.Names = args
	}
	return nil
}

func (o *mcpOptions) serveHTTP(ctx context.Context, gate *open.Opened) error {
	if gate.Local == nil {
		return errors.New("--listen checks tokens against a store of its own\n  hint: point the clients at the server's /mcp, or share its store with --store")
	}
	if err := o.gateway.Check(gate.Local.Policy().Servers); err != nil {
		return err
	}
	host, port, err := net.SplitHostPort(o.listen)
	if err != nil {
		return fmt.Errorf("--listen takes HOST:PORT or :PORT, not %q", o.listen)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return err
	}
	handler := o.gateway.Handler(serve.MCPUsers(gate.Store, gate.Local.Policy))
	defer handler.Close()
	mux := http.NewServeMux()
	mux.Handle("/mcp", handler)
	mux.Handle("/{$}", handler)
	fmt.Fprintf(os.Stderr, "lidgate: listening on http://%s/mcp\n", listener.Addr())
	return serve.ServeMCP(ctx, listener, mux)
}
