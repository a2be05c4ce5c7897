package mcp

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
)

func TestWalkReachesAllThatAnAnswerSays(t *testing.T) {
	blob := base64.StdEncoding.EncodeToString([]byte("the canary"))
	for _, body := range []string{
		`"result":{"content":[{"type":"text","text":"canary","annotations":{"a":"canary"},"_meta":{"a":"canary"}}]}`,
		`"result":{"structuredContent":{"a":["canary"]},"_meta":{"a":"canary"},"extra":"canary"}`,
		`"result":{"Content":[{"type":"text","Text":"canary"}],"isError":{"a":"canary"}}`,
		`"result":{"content":[{"type":"resource_link","uri":"x:canary","name":"canary"},"canary",["canary"]]}`,
		`"result":{"content":[{"type":"resource","resource":{"uri":"x:canary","blob":"` + blob + `"}}]}`,
		`"result":{"content":[{"type":"text","text":"canary","text":"canary"}]}`,
		`"result":{"contents":[{"uri":"x:y","text":"canary"}]}`,
		`"result":{"description":"canary","messages":[{"role":"user","content":{"type":"text","text":"canary"}}]}`,
		`"result":{"completion":{"values":["canary"]}}`,
		`"result":{"action":"accept","content":{"role":"canary"}}`,
		`"error":{"code":1,"message":"canary","data":{"a":"canary"},"extra":"canary"}`,
	} {
		for _, textOnly := range []bool{false, true} {
			hide := func(part []byte) []byte { return bytes.ReplaceAll(part, []byte("canary"), []byte("*")) }
			out := walk{hide, textOnly}.answer(parseMessage([]byte(`{"jsonrpc":"2.0","id":1,` + body + `}`))).encode()
			if !json.Valid(out) || bytes.Contains(out, []byte("canary")) || bytes.Contains(out, []byte(blob)) {
				t.Errorf("%s became %s", body, out)
			}
		}
	}
}

func TestImagesPassUnlessResultsAreCut(t *testing.T) {
	m := parseMessage([]byte(`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"image","mimeType":"image/png","data":"AAAA"},` +
		`{"type":"resource","resource":{"uri":"x:y","blob":"/v7+"}}]}}`))
	for _, textOnly := range []bool{false, true} {
		out := string(walk{slices.Clone[[]byte], textOnly}.answer(m).encode())
		if strings.Contains(out, "AAAA") == textOnly || strings.Contains(out, "/v7+") == textOnly {
			t.Errorf("with textOnly %v: %s", textOnly, out)
		}
	}
}

func TestAnchor(t *testing.T) {
	plan := &action.Plan{Files: [][]action.FileRule{{{Path: "/w/server.py", Access: action.Locked}}}}
	plan.Identity.Place.Workspace = "/w"
	argv := []string{"bin/run", "server.py", ".", "./data", "@scope/package", "stdio", "/abs"}
	anchor(argv, plan)
	if want := []string{"/w/bin/run", "/w/server.py", "/w", "/w/data", "@scope/package", "stdio", "/abs"}; !slices.Equal(argv, want) {
		t.Errorf("got %q, want %q", argv, want)
	}
}
