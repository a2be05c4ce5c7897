package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/inspect/pii"
	"github.com/lidgate/lidgate/internal/open"
)

func redactCommand() *cobra.Command {
	var (
		config   pii.Config
		patterns []string
	)
	cmd := &cobra.Command{
		Use:     "redact",
		GroupID: groupOperate,
		Short:   "Mask personal data and secrets, from standard input to standard output",
		Long: "Mask personal data and secrets, from standard input to standard output. JSON stays valid.\n\n" +
			"The kinds are " + strings.Join(pii.Kinds(), ", ") + ".\n" +
			"A blocked kind stops the output before the value, with exit status 1.",
		Example: "  lidgate redact < app.log\n  lidgate redact --mask email,phone --block secret < reply.txt\n" +
			"  lidgate redact --pattern 'staff_id=EMP-[0-9]{6}' < export.json",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(config.Mask)+len(config.Block)+len(patterns) == 0 {
				found, err := open.Find(openOptions(cmd))
				if err != nil {
					return err
				}
				// A policy that is merely found may add to the built-in kinds, but not take from them.
				if config = found.Output; found.NeedsTrust {
					config.Mask = nil
				}
			}
			masker, err := redactMasker(config, patterns)
			if err != nil {
				return err
			}
			return redact(masker)
		},
	}
	cmd.Flags().StringSliceVar(&config.Mask, "mask", nil, "mask only these `KINDS` (default: all)")
	cmd.Flags().StringSliceVar(&config.Block, "block", nil, "stop at a value of these `KINDS`")
	cmd.Flags().StringArrayVar(&patterns, "pattern", nil, "also mask what matches, given as `NAME=REGEXP`")
	addPolicyFlag(cmd)
	for _, flag := range []string{"mask", "block"} {
		_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(pii.Kinds(), cobra.ShellCompDirectiveNoFileComp))
	}
	return cmd
}

func redactMasker(config pii.Config, patterns []string) (*pii.Masker, error) {
	if len(config.Mask) == 0 {
		config.Mask = pii.Kinds()
	}
	if config.Patterns == nil {
		config.Patterns = map[string]string{}
	}
	for _, pattern := range patterns {
		name, expr, found := strings.Cut(pattern, "=")
		if _, twice := config.Patterns[name]; !found || twice {
			return nil, fmt.Errorf("--pattern takes NAME=REGEXP, with each name once, not %q", pattern)
		}
		config.Patterns[name] = expr
	}
	return pii.New(config)
}

func redact(masker *pii.Masker) error {
	in := bufio.NewReaderSize(os.Stdin, 128<<10)
	// UTF-16 would pass through with nothing masked.
	if front, _ := in.Peek(2); string(front) == "\xff\xfe" || string(front) == "\xfe\xff" {
		return errors.New("the input is UTF-16: convert it to UTF-8 first, as with `iconv -f UTF-16 -t UTF-8`")
	}
	out := masker.Writer(os.Stdout)
	_, err := io.Copy(out, in)
	if err == nil {
		err = out.Close()
	}
	if errors.As(err, new(*pii.BlockedError)) {
		return exitError{status: exitRefused, err: err}
	}
	return err
}
