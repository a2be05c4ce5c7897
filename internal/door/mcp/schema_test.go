package mcp

import (
	"encoding/json"
	"strings"
	"testing"
)

const nestedSchema = `{"properties":{"path":{},"env":{"type":"object"},"options":{"anyOf":[{"properties":{"force":{}}},true]},
	"tree":{"$ref":"#/$defs/node"}},"$defs":{"node":{"properties":{"name":{},"below":{"items":{"$ref":"#/$defs/node"}}}}}}`

func TestSpellingAtAnyDepth(t *testing.T) {
	s := readSchema([]byte(nestedSchema))
	for args, want := range map[string]string{
		`{"path":1,"env":{"PATH":1},"other":{"Force":1},"options":{"force":1,"Name":[]}}`: "",
		`{"tree":{"below":[{"name":1},[],{"below":[{"name":{"Name":1}}]}]}}`:              "",
		`{"Path":1}`:              `"Path" as "path"`,
		`{"options":{"FORCE":1}}`: `"FORCE" as "force"`,
		`{"tree":{"below":[{},{"below":[{"Name":1}]}]}}`: `"Name" as "name"`,
	} {
		if err := s.checkSpelling([]byte(args)); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

// Under any schema, only a difference of letter case is refused.
func FuzzSpelling(f *testing.F) {
	f.Add(nestedSchema, `{"tree":{"below":[{"Name":1}]}}`)
	f.Add(`{"$ref":"#","items":{"$ref":"#/items"},"properties":{"a":{"$ref":"#"}}}`, `{"a":[[{"a":1}]]}`)
	f.Fuzz(func(t *testing.T, schema, args string) {
		if !json.Valid([]byte(args)) {
			return
		}
		if err := readSchema([]byte(schema)).checkSpelling([]byte(args)); err != nil && !strings.Contains(err.Error(), "spells") {
			t.Fatal(err)
		}
		plain := func(text string) []byte {
			return []byte(strings.Map(func(r rune) rune { return min(r, '~') }, strings.ToLower(strings.ReplaceAll(text, `\`, ""))))
		}
		if err := readSchema(plain(schema)).checkSpelling(plain(args)); err != nil && json.Valid(plain(args)) {
			t.Fatalf("with no capitals: %v", err)
		}
	})
}
