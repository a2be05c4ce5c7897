package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
	"github.com/lidgate/lidgate/internal/serve"
	"github.com/lidgate/lidgate/internal/store"
)

const (
	watchEvery = 250 * time.Millisecond
	// readingTime is how long answers are ignored after a request has gone, so that one meant for
	// it does not land on the next.
	readingTime = time.Second
)

// inbox puts each pending request to the person at this terminal.
type inbox struct {
	desk
	lines chan string
	tick  *time.Ticker
	// asked is the request on the screen. None is put up before deafUntil.
	asked     *serve.Approval
	deafUntil time.Time
	shown     map[string]bool
	json      bool
}

func watchApprovals(cmd *cobra.Command) error {
	d, err := openDesk(cmd)
	if err != nil {
		return err
	}
	defer d.Close()
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
	defer stop()
	in := &inbox{desk: d, tick: time.NewTicker(watchEvery), json: wantsJSON(cmd)}
	if !in.json {
		in.lines = make(chan string)
		go func() {
			defer close(in.lines)
			for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
				in.lines <- lines.Text()
			}
		}()
		fmt.Fprintln(os.Stderr, "Waiting for requests. Ctrl-C ends.")
	}
	if err := in.run(ctx); ctx.Err() == nil {
		return deskError(err)
	}
	return nil
}

func (in *inbox) run(ctx context.Context) error {
	err := in.look(ctx)
	for failing := false; err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case line, open := <-in.lines:
			if !open {
				return nil
			}
			in.hear(ctx, line)
		case <-in.tick.C:
			// A server that restarts is waited for. One that refuses is not.
			failure := in.look(ctx)
			if refused, ok := errors.AsType[*api.Error](failure); ok && refused.Status < http.StatusInternalServerError {
				err = failure
			} else if failure != nil && !failing && ctx.Err() == nil {
				printError(failure)
			}
			failing = failure != nil
		}
	}
	return err
}

// look takes down a request that has gone, and puts up the next.
func (in *inbox) look(ctx context.Context) error {
	var pending []serve.Approval
	if err := in.Call(ctx, http.MethodGet, "/v1/approvals", nil, &pending); err != nil {
		return err
	}
	if in.asked != nil && !slices.ContainsFunc(pending, func(a serve.Approval) bool { return a.ID == in.asked.ID }) {
		fmt.Println("\nIt is no longer waiting.")
		in.asked, in.deafUntil = nil, time.Now().Add(readingTime)
	}
	shown := map[string]bool{}
	defer func() { in.shown = shown }()
	for i := range pending {
		a := &pending[i]
		if shown[a.ID] = in.shown[a.ID]; shown[a.ID] || in.asked != nil || time.Now().Before(in.deafUntil) {
			continue
		}
		if shown[a.ID] = true; in.json {
			if err := printJSON(a); err != nil {
				return err
			}
			continue
		}
		if err := in.Call(ctx, http.MethodGet, approvalPath(a.ID), nil, a); err != nil && a.Abridged {
			fmt.Printf("\nRequest %s cannot be shown: %v\n", a.ID, err)
			continue
		} // or else only the session's past is missing
		fmt.Println()
		if printApproval(os.Stdout, a); a.CannotApprove != "" {
			fmt.Println("You cannot approve this: " + action.Printable(a.CannotApprove))
		}
		if a.CannotReject == "" && a.Status == store.Pending {
			in.asked = a
			in.prompt()
		}
	}
	return nil
}

func (*inbox) prompt() { fmt.Print("Approve? [y]es, [n]o and a note for the agent, [s]kip: ") }

// hear drops what is typed while no question is on the screen.
func (in *inbox) hear(ctx context.Context, line string) {
	if in.asked == nil {
		return
	}
	word, note, _ := strings.Cut(strings.TrimSpace(line), " ")
	var verb string
	switch strings.ToLower(word) {
	case "y", "yes":
		verb = "/approve"
	case "n", "no":
		verb = "/reject"
	case "s", "skip":
		in.asked = nil
		return
	default:
		in.prompt()
		return
	}
	var a serve.Approval
	if err := in.Call(ctx, http.MethodPost, approvalPath(in.asked.ID)+verb, serve.Answer{Note: strings.TrimSpace(note)}, &a); err != nil {
		printError(err)
		in.prompt()
		return
	}
	fmt.Println(outcome(&a))
	in.asked = nil
}
