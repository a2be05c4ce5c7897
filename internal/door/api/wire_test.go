package api

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
)

func TestRead(t *testing.T) {
	for body, want := range map[string]string{
		`{"tool":"a","args":{"n":12345678901234567890}}`: "",
		"\uFEFF{\"tool\":\"a\"}\r\n":                     "",
		`{"vouches":true,"identity":{},"tool":"a"}`:      "",
		`{"tool":"a","arguments":{}}`:                    `unknown key "arguments"`,
		`{"tool":"a","Tool":"b"}`:                        `unknown key "Tool"`,
		`{"tool":"a","tool":"b"}`:                        "duplicate",
		`{"tool":7}`:                                     `"/tool" has the wrong type`,
		`{"tool":"a"} {}`:                                "bad JSON",
		`{"args":` + strings.Repeat("[", 1e5):            "deeper than 128 levels",
		`{"user":` + strings.Repeat(`{"a":`, 1e5):        "deeper than 128 levels",
		"{\"tool\":\"\xff\"}":                            "UTF-8",
	} {
		var got action.Request
		err := Read(httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), &got)
		if want == "" && (err != nil || got.Tool != "a" || got.Vouches) || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.80s: got %+v, %v; want %q", body, got, err, want)
		}
	}
}

func TestClaimsAreBounded(t *testing.T) {
	for size, refused := range map[int]bool{1000: false, 20000: true} {
		text := strings.Repeat("x", size)
		for _, claimed := range []action.Identity{
			{Place: action.Place{Home: text}}, {User: action.User{"note": text}}, {Chain: []action.Link{{Role: text}}},
		} {
			if _, err := (&Caller{Harness: true}).Who(&claimed); (err != nil) != refused {
				t.Errorf("%.60v with %d bytes: %v", claimed, size, err)
			}
		}
	}
}

// Whatever an agent sends, it stays who its socket says.
func FuzzAgentStaysItself(f *testing.F) {
	f.Add([]byte(`{"tool":"a","role":"admin","session":"x","user":"kim","chain":["lead"],"place":{"home":"/"},"vouches":true}`))
	caller := Caller{Identity: action.Identity{Agent: "bot", Session: "s"}, Inside: true}
	f.Fuzz(func(t *testing.T, body []byte) {
		var got action.Request
		if Read(httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body)), &got) != nil {
			return
		}
		if who, err := caller.Who(&got.Identity); err != nil || got.Vouches || !reflect.DeepEqual(who, caller.Identity) {
			t.Fatalf("%+v, %v", who, err)
		}
	})
}
