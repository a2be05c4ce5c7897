package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/open"
)

// checkLines answers each line of JSON with one line. A line that cannot be read gets a deny that
// says why, the rest go on, and the exit status is then that of bad input.
func checkLines(ctx context.Context, g *open.Opened, who action.Identity, in io.Reader, out io.Writer) error {
	reader, writer := bufio.NewReaderSize(in, 64<<10), bufio.NewWriterSize(out, 64<<10)
	var firstFault error
	for n := 1; ; n++ {
		// A caller that waits for each answer must get it before we wait for the caller.
		if waiting, _ := reader.Peek(reader.Buffered()); !bytes.Contains(waiting, []byte("\n")) {
			if err := writer.Flush(); err != nil {
				return err
			}
		}
		line, err := nextLine(reader)
		if errors.Is(err, io.EOF) {
			return cmp.Or(writer.Flush(), firstFault)
		}
		if err != nil {
			return err
		}
		if len(line) == 0 {
			continue
		}
		v, err := checkLine(ctx, g, who, line)
		if err != nil {
			v = action.Denial(fmt.Errorf("line %d: %w", n, err))
			firstFault = cmp.Or(firstFault, errors.New(v.Reason))
		}
		answer, err := action.Encode(v)
		if err != nil {
			return err
		}
		_, _ = writer.Write(append(answer, '\n')) // Flush reports a failure
	}
}

// nextLine keeps one byte more than a message may have, so that decoding refuses a longer line.
func nextLine(reader *bufio.Reader) (line []byte, err error) {
	for more := true; more && err == nil; {
		var piece []byte
		piece, more, err = reader.ReadLine()
		line = append(line, piece[:min(len(piece), action.MaxMessage+1-len(line))]...)
	}
	if len(line) > action.MaxMessage {
		return line, nil
	}
	return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))), err
}

func checkLine(ctx context.Context, g *open.Opened, who action.Identity, line []byte) (action.Verdict, error) {
	request, err := action.ParseRequest(line)
	if err != nil {
		return action.Verdict{}, err
	}
	who = request.Over(who)
	if request.Dry = request.Dry || g.Local == nil; g.Local != nil {
		if _, err := g.Local.Policy().View(who.Role); err != nil {
			return action.Verdict{}, err
		}
	}
	return action.Replay(ctx, g, who, request)
}
