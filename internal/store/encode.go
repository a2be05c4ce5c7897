package store

import (
	"bytes"
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/lidgate/lidgate/internal/action"
)

// decodeRecord reads whatever encodeRecord can write: arguments are stored as they came.
func decodeRecord(body []byte, r *action.Record) error {
	return jsonv2.Unmarshal(body, r, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// encodeRecord gives the bytes that action.Encode does. It writes a plain call's record by itself,
// without reflection; a test holds the two together, field by field.
func encodeRecord(r *action.Record) ([]byte, error) {
	t := &r.Touches // Encode gets a copy, so that the caller's record can stay on its stack
	if len(r.Chain)+len(r.Approvers)+len(r.Detail) > 0 || r.Masked || r.Monitored || r.Count != 0 ||
		t.Tables != nil || t.Columns != nil || t.Written != nil || t.Commands != nil || t.Reads != nil || t.Writes != nil ||
		t.Deletes != nil || t.Endpoints != nil || t.Targets != nil {
		return action.Encode(new(*r))
	}
	w := recordWriter{out: make([]byte, 0, 384+len(r.Args))}
	w.text(`{"id":"`, r.ID)
	w.out, w.err = r.Time.AppendText(append(w.out, `,"time":"`...))
	w.out = append(w.out, '"')
	w.text(`,"kind":"`, r.Kind)
	w.text(`,"session":"`, r.Session)
	w.text(`,"task":"`, r.Task)
	w.text(`,"agent":"`, r.Agent)
	w.optional(`,"instance":"`, r.Instance)
	w.text(`,"role":"`, r.Role)
	w.text(`,"user":"`, r.User)
	w.text(`,"target":"`, r.Target)
	w.optional(`,"server":"`, r.Server)
	w.optional(`,"program":"`, r.Program)
	w.optional(`,"dir":"`, r.Dir)
	w.optional(`,"serves":"`, r.Serves)
	if len(r.Args) > 0 && w.err == nil {
		b := bytes.NewBuffer(append(w.out, `,"args":`...))
		w.err = json.Compact(b, r.Args)
		w.out = b.Bytes()
	}
	w.optional(`,"effect":"`, string(r.Effect))
	w.optional(`,"risk":"`, string(r.Risk))
	w.text(`,"verdict":"`, string(r.Verdict))
	w.text(`,"reason":"`, r.Reason)
	w.text(`,"rule":"`, r.Rule)
	w.optional(`,"policy":"`, r.Policy)
	w.optional(`,"about":"`, r.About)
	if w.err != nil || w.escapes {
		return action.Encode(new(*r))
	}
	return append(w.out, '}'), nil
}

type recordWriter struct {
	out []byte
	err error
	// escapes says that some text is more than plain ASCII, so out is no good.
	escapes bool
}

func (w *recordWriter) text(key, value string) {
	for i := range len(value) {
		if c := value[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			w.escapes = true
			return
		}
	}
	w.out = append(append(append(w.out, key...), value...), '"')
}

func (w *recordWriter) optional(key, value string) {
	if value != "" {
		w.text(key, value)
	}
}
