package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author"
	"github.com/lidgate/lidgate/internal/open"
	"github.com/lidgate/lidgate/internal/policy"
)

func lintCommand() *cobra.Command {
	var options author.LintOptions
	var asJSON bool
	var toolsFile string
	cmd := &cobra.Command{
		Use:     "lint [FILE]",
		GroupID: groupPolicy,
		Short:   "Find rules that are shadowed, contradictory or unsafe",
		Long: "Find rules that are shadowed or contradictory, an interpreter that defeats a command deny, a condition on an\n" +
			"argument that its tool lacks, and each role that can read private data, read untrusted content and send outward.\n" +
			"The exit status is 1 if anything is found.",
		Example: "  lidgate lint\n  lidgate lint --strict --tools tools.json --policy lidgate.prod.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			where := openOptions(cmd)
			where.Policy = cmp.Or(append(args, where.Policy)...)
			g, err := open.Offline(cmd.Context(), where)
			if err != nil {
				return err
			}
			defer g.Close()
			if toolsFile != "" {
				if options.Listed, err = readToolList(toolsFile); err != nil {
					return err
				}
			}
			if err := g.Local.LoadSchemas(cmd.Context()); err != nil {
				return err
			}
			return printFindings(author.Lint(g.Local.Policy(), options), asJSON)
		},
	}
	addPolicyFlag(cmd)
	cmd.Flags().BoolVar(&options.Strict, "strict", false, "also fail on a rule with no reason or owner, a wildcard grant, and a delete that runs unasked")
	cmd.Flags().StringVar(&toolsFile, "tools", "", "check names and arguments against this `FILE`, the result of an MCP tools/list")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each finding as JSON")
	return cmd
}

func printFindings(findings []author.Finding, asJSON bool) error {
	for _, f := range findings {
		if !asJSON {
			fmt.Printf("%s:%d:%d: %s\n  hint: %s\n", action.Printable(f.File), f.Line, f.Column, action.Printable(f.Message), action.Printable(f.Hint))
		} else if err := printJSON(f); err != nil {
			return err
		}
	}
	if len(findings) > 0 {
		return errRefused
	}
	return nil
}

func readToolList(path string) (map[string][]string, error) {
	text, err := policy.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var document any
	if err := policy.Decode(path, text, &document); err != nil {
		return nil, err
	}
	var list struct {
		Tools []struct {
			Name        string
			InputSchema struct{ Properties map[string]any }
		}
	}
	if text, err = json.Marshal(document); err != nil || json.Unmarshal(text, &list) != nil || len(list.Tools) == 0 {
		return nil, errors.New(path + ` lists no tools; it should be {"tools": [{"name": …, "inputSchema": …}]}`)
	}
	tools := map[string][]string{}
	for _, tool := range list.Tools {
		tools[tool.Name] = slices.Collect(maps.Keys(tool.InputSchema.Properties))
	}
	return tools, nil
}

func schemaCommand() *cobra.Command {
	var tests bool
	cmd := &cobra.Command{
		Use:     "schema",
		Short:   "Print the policy file's JSON Schema, for editors",
		Example: "  lidgate policy schema > lidgate.schema.json\n  # then start the policy with: # yaml-language-server: $schema=lidgate.schema.json",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return printJSON(author.Schema(tests)) },
	}
	cmd.Flags().BoolVar(&tests, "tests", false, "print the schema of a test file instead")
	cmd.Flags().Bool("json", true, "the output is always JSON")
	return cmd
}
