package data_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/data"
)

func orderGrant() action.DataAccess {
	return action.DataAccess{Tables: []string{"orders"}, Fields: []string{"id", "status", "pin", "address.city"}, Mask: []string{"pin"}}
}

func expectResults(t *testing.T, grant action.DataAccess, cases map[string]string) {
	t.Helper()
	for result, want := range cases {
		got, err := data.Result(json.RawMessage(result), nil, []action.DataAccess{grant})
		if err != nil {
			got = []byte("withheld")
		}
		if string(got) != want {
			t.Errorf("%s\n got %s\nwant %s", result, got, want)
		}
	}
}

func TestResult(t *testing.T) {
	expectResults(t, orderGrant(), map[string]string{
		`{"ID":12345678901234567890,"phone":"x","pin":1234}`:                                  `{"ID":12345678901234567890,"pin":"********"}`,
		`{"data":[{"id":1,"status":{"id":2,"by":"x"},"tags":["x"]}],"n":1}`:                   `{"data":[{"id":1,"status":{"id":2}}]}`,
		`{"address":{"city":"Oslo","street":"x"},"city":"x"}`:                                 `{"address":{"city":"Oslo"}}`,
		`{"body":"{\"id\":1,\"phone\":\"x\"}"}`:                                               `{"body":"{\"id\":1}"}`,
		`"Found it: [{\"id\":1,\"phone\":\"x\"}]"`:                                            `"Found it: [{\"id\":1}]"`,
		`"{\"id\":1,\"a\":2}\n{\"id\":2}"`:                                                    `"{\"id\":1}\n{\"id\":2}"`,
		`{"columns":["id","phone"],"rows":[[1,"x"]]}`:                                         `{"columns":["id"],"rows":[[1]]}`,
		`{"content":[{"type":"text","text":"{\"a\":1}"}],"structuredContent":{"id":1,"a":1}}`: `{"content":[{"text":"{}","type":"text"}],"structuredContent":{"id":1}}`,
		`{"orders":[]}`: `{"orders":[]}`, `"Error: order 7 was not found."`: `"Error: order 7 was not found."`,
		`"id,name\n1,Kim"`: "withheld", `"name: Kim, city: Oslo"`: "withheld", `"{'id': 1}"`: "withheld", `[[1,"Kim"]]`: "withheld", `{"id":1,"ID":2}`: "withheld",
	})
	if got, err := data.Result([]byte(`"Call 13800138000 today."`), nil, []action.DataAccess{orderGrant()}); err != nil || strings.Contains(string(got), "13800138000") {
		t.Errorf("a sentence gives %s, %v", got, err)
	}
	grant := orderGrant()
	grant.AllowText = true
	expectResults(t, grant, map[string]string{`"id,name\n1,Kim"`: `"id,name\n1,Kim"`, `"{\"id\":1,\"a\":2}"`: `"{\"id\":1}"`})
	grant.Where = map[string]any{"tenant": 7}
	expectResults(t, grant, map[string]string{
		`[{"id":1,"tenant":7},{"id":2,"tenant":8},{"id":3}]`: `[{"id":1}]`, `{"id":2,"tenant":8}`: "withheld",
		`{"tenant":7,"orders":[{"id":1}]}`: `{"orders":[{"id":1}]}`,
	})
}

func TestArguments(t *testing.T) {
	for text, want := range map[string]string{
		`{"id":7}`: "", `{"table":"Orders","fields":["id","*"],"sort":"-status","filter":{"id":{"$gt":1}}}`: "",
		`{"table":"staff"}`: "staff", `{"fields":"id, phone"}`: "phone", `{"options":{"orderBy":"phone desc"}}`: "phone",
		`{"where":{"$or":[{"phone":"1"}]}}`: "phone", `{"filter":"phone like '1%'"}`: "phone", `{"filters":[{"field":"pin","op":"="}]}`: "masked",
		`{"where":{"status":{"pin":{"startsWith":"1"}}}}`: "masked", `{"filter":[["phone","like","1%"]]}`: "phone", `{"filter":[["id","in",[1]]]}`: "",
		`{"$filter":"startswith(phone,'1')"}`: "phone",
	} {
		args, _ := action.DecodeObject([]byte(text))
		_, _, refusal := data.Arguments(args, []action.DataAccess{orderGrant()})
		if (refusal == nil) != (want == "") || refusal != nil && !strings.Contains(refusal.Reason, want) {
			t.Errorf("%s gives %v, want %q", text, refusal, want)
		}
	}
}

// A cut result is JSON, and lacks the field that is not granted.
func FuzzResult(f *testing.F) {
	f.Add(`{"data":[{"id":1,"phone":"x","status":"{\"a\":1}"}]}`)
	f.Add(`"Found: {\"id\":1,\"a\":[2]}"`)
	grants := []action.DataAccess{{Fields: []string{"id", "status"}}}
	f.Fuzz(func(t *testing.T, result string) {
		once, err := data.Result([]byte(result), nil, grants)
		if err != nil || result == "" {
			return
		}
		if !json.Valid(once) || strings.Contains(string(once), `"phone":"x"`) {
			t.Fatalf("%s gives %s", result, once)
		}
	})
}
