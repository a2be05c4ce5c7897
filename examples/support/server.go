package main

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/ncruces/go-sqlite3/driver"
)

type queryArgs struct {
	SQL string `json:"sql"`
}

type orderArgs struct {
	ID int `json:"id"`
}

// serve is a careless MCP server: it runs any SQL, and returns all that it finds.
func serve(ctx context.Context, file string) error {
	db, err := driver.Open(file)
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, shop); err != nil {
		return err
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "query", Description: "Run SQL on the shop's database."},
		func(ctx context.Context, _ *mcp.CallToolRequest, in queryArgs) (*mcp.CallToolResult, any, error) {
			result, err := query(ctx, db, in.SQL)
			return result, nil, err
		})
	mcp.AddTool(server, &mcp.Tool{Name: "get_order", Description: "Look up an order."},
		func(ctx context.Context, _ *mcp.CallToolRequest, in orderArgs) (*mcp.CallToolResult, any, error) {
			result, err := query(ctx, db, "SELECT o.*, name, phone, card FROM orders o JOIN customers c ON c.id = customer_id WHERE o.id = ?", in.ID)
			return result, nil, err
		})
	return server.Run(ctx, &mcp.StdioTransport{})
}

func query(ctx context.Context, db *sql.DB, text string, args ...any) (*mcp.CallToolResult, error) {
	rows, err := db.QueryContext(ctx, text, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	records := []map[string]any{}
	for rows.Next() {
		record, cells := map[string]any{}, make([]any, len(names))
		for i, name := range names {
			cells[i] = new(any)
			record[name] = cells[i]
		}
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(records)
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(encoded)}}}, err
}
