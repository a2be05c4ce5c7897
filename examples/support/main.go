// Support plays a support agent that calls a careless database server through `lidgate mcp`.
package main

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var (
	//go:embed shop.sql
	shop string
	//go:embed lidgate.yaml
	policy string
)

var calls = []struct {
	about, tool, arg string
	value            any
}{
	{"A result is cut to the granted fields, and an e-mail address is masked", "get_order", "id", 7},
	{"Another tenant's order does not come back", "get_order", "id", 10},
	{"* is narrowed, the phone is masked, and only this tenant's rows are seen", "query", "sql", "SELECT * FROM customers"},
	{"A filter cannot guess a masked value", "query", "sql", "SELECT count(*) AS hits FROM customers WHERE phone LIKE '138%'"},
	{"max_rows lowers the limit", "query", "sql", "SELECT id FROM orders ORDER BY id LIMIT 1000"},
	{"A hidden column is refused, even in ORDER BY", "query", "sql", "SELECT name FROM customers ORDER BY card"},
	{"So is another table, even in a union", "query", "sql", "SELECT id FROM orders UNION SELECT salary FROM staff"},
	{"The catalogue is denied", "query", "sql", "SELECT sql FROM sqlite_master"},
	{"So is a second statement", "query", "sql", "SELECT 1; DROP TABLE orders"},
	{"A write reaches only this tenant's rows", "query", "sql", "UPDATE orders SET status = 'held' WHERE id IN (9, 10) RETURNING id, status"},
	{"An operation that is not granted is refused", "query", "sql", "DELETE FROM orders WHERE id = 7"},
}

func main() {
	lidgate := flag.String("lidgate", "", "the lidgate `program`; by default it is built from this source tree")
	database := flag.String("serve", "", "be the MCP server, with a new database in `file`")
	flag.Parse()
	run := func() error { return play(context.Background(), *lidgate) }
	if *database != "" {
		run = func() error { return serve(context.Background(), *database) }
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func play(ctx context.Context, lidgate string) error {
	dir, err := os.MkdirTemp("", "lidgate-support")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	gateway, err := prepare(dir, lidgate)
	if err != nil {
		return err
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "support"}, nil).Connect(ctx, &mcp.CommandTransport{Command: gateway}, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	for _, call := range calls {
		fmt.Printf("# %s\n> %s %v\n", call.about, call.tool, call.value)
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: call.tool, Arguments: map[string]any{call.arg: call.value}})
		if err != nil {
			return err
		}
		for _, content := range result.Content {
			if text, ok := content.(*mcp.TextContent); ok {
				fmt.Println(text.Text)
			}
		}
		fmt.Println()
	}
	return nil
}

// prepare fills dir, and returns the command that starts the server behind Lidgate.
func prepare(dir, lidgate string) (*exec.Cmd, error) {
	for name, text := range map[string]string{"shop.sql": shop, "lidgate.yaml": policy} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	if lidgate == "" {
		lidgate = filepath.Join(dir, "lidgate")
		if out, err := exec.Command("go", "build", "-o", dir, "github.com/lidgate/lidgate/cmd/lidgate").CombinedOutput(); err != nil {
			return nil, fmt.Errorf("building lidgate: %w\n%s", err, out)
		}
	}
	self, err := os.Executable()
	gateway := exec.Command(lidgate, "mcp", "--policy", filepath.Join(dir, "lidgate.yaml"), "--user", "sam", "--attr", "tenant=acme",
		"--", self, "-serve", filepath.Join(dir, "shop.db"))
	gateway.Env, gateway.Stderr = append(os.Environ(), "LIDGATE_HOME="+filepath.Join(dir, "state")), os.Stderr
	return gateway, err
}
