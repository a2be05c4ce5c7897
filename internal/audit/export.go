package audit

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/store"
)

const formatOCSF = "ocsf"

// encode gives a record as one line of JSON, in our shape or in OCSF.
func encode(s *store.Sealed, format string) ([]byte, error) {
	if format != formatOCSF {
		return s.MarshalJSON()
	}
	event, err := toOCSF(s)
	if err != nil {
		return nil, err
	}
	return action.Encode(event)
}

// Export writes records as "json" or "ocsf" lines, or as "csv".
func Export(w io.Writer, format string, records iter.Seq2[store.Sealed, error]) error {
	if format == "csv" {
		return exportCSV(csv.NewWriter(w), records)
	}
	if format != "json" && format != formatOCSF {
		return fmt.Errorf("the format %q is not json, ocsf or csv", format)
	}
	out := bufio.NewWriter(w)
	defer out.Flush() // what came before an error is still wanted
	for r, err := range records {
		if err != nil {
			return err
		}
		line, err := encode(&r, format)
		if err != nil {
			return err
		}
		if _, err := out.Write(append(line, '\n')); err != nil {
			return err
		}
	}
	return out.Flush()
}

func exportCSV(out *csv.Writer, records iter.Seq2[store.Sealed, error]) error {
	defer out.Flush()
	header := "seq id time kind session task agent instance role user chain target args effect risk verdict reason rule policy count about approvers hash"
	if err := out.Write(strings.Fields(header)); err != nil {
		return err
	}
	for s, err := range records {
		if err != nil {
			return err
		}
		r := &s.Record
		row := []string{
			fmt.Sprint(s.Seq), r.ID, r.Time.Format(time.RFC3339Nano), r.Kind, r.Session, r.Task, r.Agent, r.Instance, r.Role, r.User,
			chain(r), r.Target, string(r.Args), string(r.Effect), string(r.Risk), string(r.Verdict), r.Reason, r.Rule, r.Policy,
			fmt.Sprint(max(r.Count, 1)), r.About, strings.Join(r.Approvers, " "), fmt.Sprintf("%x", s.Hash),
		}
		for i := range row {
			row[i] = cell(row[i])
		}
		if err := out.Write(row); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// cell keeps a spreadsheet from taking text for a formula. Where lists are parted by semicolons,
// a spreadsheet starts a cell after each of those too.
func cell(text string) string {
	pieces := strings.Split(action.Printable(text), ";")
	for i, piece := range pieces {
		if strings.IndexAny(strings.TrimLeft(piece, ` "`), "=+-@＝＋") == 0 {
			pieces[i] = "'" + piece
		}
	}
	return strings.Join(pieces, ";")
}
