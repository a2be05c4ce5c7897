package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/door/api"
	"github.com/lidgate/lidgate/internal/identity"
	"github.com/lidgate/lidgate/internal/store"
)

var update = flag.Bool("update", false, "write openapi.json afresh")

// The document is made here and embedded, which keeps the schema library out of the program's start.
func TestOpenAPIIsCurrent(t *testing.T) {
	document := must(openAPI(new(Server).routes(t.Context(), nil)))
	want := append(must(json.Marshal(document)), '\n')
	if *update {
		must(0, os.WriteFile("openapi.json", want, 0o644))
	} else if !bytes.Equal(openAPIDocument, want) {
		t.Error("openapi.json is stale: run `go test ./internal/serve -run OpenAPI -update`")
	}
}

type object = map[string]any

// openAPI describes routes. The schemas come from the types that are really read and written.
func openAPI(routes []route) (object, error) {
	schemas, err := newSchemas()
	if err != nil {
		return nil, err
	}
	paths := map[string]object{}
	for _, rt := range routes {
		method, path, found := strings.Cut(rt.pattern, " ")
		if !found {
			method, path = "POST", rt.pattern
		}
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = schemas.operation(&rt, method, path)
	}
	return object{
		"openapi": "3.1.0",
		"info":    object{"title": "Lidgate", "version": "1"},
		"paths":   paths,
		"components": object{
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
			"responses":       object{"refusal": schemas.body("The request was refused", api.Refusal{})},
		},
	}, schemas.err
}

type schemas struct {
	options jsonschema.ForOptions
	err     error
}

func newSchemas() (*schemas, error) {
	s := &schemas{options: jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {},
		reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
		reflect.TypeFor[action.User]():     {Types: []string{"object", "string"}},
		reflect.TypeFor[action.Link]():     {Types: []string{"object", "string"}},
		reflect.TypeFor[identity.TTL]():    {Types: []string{"string", "integer"}},
		reflect.TypeFor[action.Word]():     {Type: "string", Enum: []any{action.Allow, action.Deny, action.Ask, action.Rewrite, ""}},
	}}}
	sealed, err := jsonschema.For[struct {
		action.Record
		Seq  int64  `json:"seq"`
		Hash string `json:"hash"`
	}](&s.options)
	s.options.TypeSchemas[reflect.TypeFor[store.Sealed]()] = sealed
	return s, err
}

func (s *schemas) body(description string, v any) object {
	if v == nil {
		return object{"description": description}
	}
	schema, err := jsonschema.ForType(reflect.TypeOf(v), &s.options)
	s.err = errors.Join(s.err, err)
	return object{"description": description, "content": object{"application/json": object{"schema": schema}}}
}

func (s *schemas) operation(rt *route, method, path string) object {
	text := object{"type": "string"}
	parameters := []object{}
	if strings.Contains(path, "{id}") {
		parameters = append(parameters, object{"name": "id", "in": "path", "required": true, "schema": text})
	}
	for _, name := range rt.query {
		parameters = append(parameters, object{"name": name, "in": "query", "schema": text})
	}
	words := strings.FieldsFunc(strings.ToLower(method)+path, func(r rune) bool { return strings.ContainsRune("/{}.-", r) })
	op := object{
		"operationId": strings.Join(words, "_"), "summary": rt.summary, "parameters": parameters, "security": []object{},
		"responses": object{"200": s.body("Success", rt.out), "default": object{"$ref": "#/components/responses/refusal"}},
	}
	if len(rt.kinds) > 0 {
		op["security"] = []object{{"token": []string{}}}
		op["description"] = "Takes a token of kind " + strings.Join(rt.kinds, " or ") + "."
	}
	if rt.in != nil {
		op["requestBody"] = s.body("The request", rt.in)
	}
	return op
}
