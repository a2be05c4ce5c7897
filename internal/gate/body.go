package gate

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/flow"
	"github.com/lidgate/lidgate/internal/policy"
)

// maxFormFields bounds a multipart body.
const maxFormFields = 10_000

// readBody gives conditions a request's body as args. A body that cannot be read is refused, as a
// rule that looks into it could otherwise be got around.
func (d *decision) readBody() (err error) {
	body := d.act.Body
	switch {
	case d.vars.Args != nil:
		return nil
	case body == nil:
		d.vars.Args, err = action.DecodeObject(d.act.Args)
	case body.Unread:
		return &needs{Body: true}
	case body.Stream:
		err = fmt.Errorf("it is an upgrade or larger than %d MiB", action.MaxBody>>20)
	default:
		d.vars.Args, err = bodyArgs(body)
	}
	if err != nil {
		return refuse("", "a rule judges this request's body, which cannot be read: %v", err)
	}
	return nil
}

func bodyArgs(body *action.Body) (map[string]any, error) {
	if len(body.Data) == 0 {
		return map[string]any{}, nil
	}
	if body.Encoding != "" && body.Encoding != "identity" {
		return nil, fmt.Errorf("it is encoded as %q", body.Encoding)
	}
	mediaType, params, _ := mime.ParseMediaType(body.Type) // an unreadable type falls to the last case
	if charset := strings.ToLower(params["charset"]); charset != "" && charset != "utf-8" && charset != "us-ascii" {
		return nil, fmt.Errorf("it is in the character set %q", charset)
	}
	switch {
	case mediaType == "multipart/form-data":
		return multipartArgs(body.Data, params["boundary"])
	case bytes.HasPrefix(bytes.TrimSpace(body.Data), []byte("{")):
		// curl labels JSON as a form unless told otherwise, and servers differ on which to believe.
		if mediaType == "application/x-www-form-urlencoded" && bytes.Contains(body.Data, []byte("&")) && bytes.Contains(body.Data, []byte("=")) {
			return nil, errors.New("it reads both as JSON and as a form; send it as application/json")
		}
		return action.DecodeObject(body.Data)
	case mediaType == "application/x-www-form-urlencoded":
		values, err := url.ParseQuery(string(body.Data))
		if err != nil {
			return nil, err
		}
		return formArgs(values)
	}
	return nil, errors.New("it is not a JSON object, a form or multipart form data")
}

func formArgs(values map[string][]string) (map[string]any, error) {
	folded := map[string]bool{}
	for name := range values {
		if folded[action.FoldCase(name)] {
			return nil, fmt.Errorf("the field %q is there twice, letter case aside", action.Clip(name, 80))
		}
		folded[action.FoldCase(name)] = true
	}
	return policy.FormArgs(values), nil
}

// multipartArgs gives each field's text, or for one that is not text its size and digest.
func multipartArgs(data []byte, boundary string) (map[string]any, error) {
	values := map[string][]string{}
	reader := multipart.NewReader(bytes.NewReader(data), boundary)
	for range maxFormFields {
		field, err := reader.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a body cut short
			return formArgs(values)
		}
		if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(field)
		if err != nil {
			return nil, err
		}
		name := field.FormName()
		if name == "" || field.Header.Get("Content-Transfer-Encoding") != "" {
			return nil, errors.New("a part of it has no name, or has a transfer encoding")
		}
		if values[name] = append(values[name], readable(content)); field.FileName() != "" {
			values[name+".filename"] = append(values[name+".filename"], field.FileName())
		}
	}
	return nil, fmt.Errorf("it has more than %d parts", maxFormFields)
}

// readable returns content as text, or describes it.
func readable(content []byte) string {
	if utf8.Valid(content) {
		return string(content)
	}
	return describe(content)
}

func describe(content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("(%d bytes, SHA-256 %s)", len(content), hex.EncodeToString(sum[:]))
}

// shownArgs returns the arguments or the body as JSON, for an approver or a record.
func (d *decision) shownArgs() []byte {
	body := d.act.Body
	if body == nil {
		return d.act.Args
	}
	var shown any
	switch args, err := bodyArgs(body); {
	case body.Stream:
		shown = "(a stream, which cannot be shown)"
	case len(body.Data) == 0:
		return nil
	case len(body.Data) > maxKept:
		shown = describe(body.Data)
	case err == nil:
		shown = args
	default:
		shown = readable(body.Data)
	}
	text, _ := action.Encode(shown) // it came from JSON or is a string
	return text
}

// readingBody returns the rules for a request whose conditions look into its body.
func (d *decision) readingBody(request *policy.Part) (rules []*policy.Rule) {
	for _, s := range d.seats {
		rules = append(rules, s.Applies(request)...)
		for _, e := range s.Unlocks(request, nil) {
			rules = append(rules, e.Subjects()...)
		}
	}
	return slices.DeleteFunc(rules, func(r *policy.Rule) bool { return !r.When.Uses("args") })
}

// queryArgs returns a request's query. Many servers take a field from there as readily as from the
// body, so it may not hold one that a rule looks for only in the body.
func queryArgs(request *policy.Part, looking []*policy.Rule) (map[string]any, error) {
	values, err := url.ParseQuery(request.URL.Query)
	if err != nil {
		return nil, refuse("", "the URL's query cannot be read: %v", err)
	}
	query := policy.FormArgs(values)
	for _, r := range looking {
		for _, field := range r.When.Fields("args") {
			if flow.Lookup(query, field) != nil && !slices.Contains(r.When.Fields("request.query"), field) {
				return nil, refuse(r.At, "a rule judges %q in the body, so leave it out of the query", field)
			}
		}
	}
	return query, nil
}
