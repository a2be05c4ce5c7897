package egress

import (
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
)

const (
	realKey    = "ghp_ReaLreaLreaL/reaL+reaL0123456789"
	withSecret = `  allowed_endpoints: ['api.test:PORT', 'other.test:PORT/**']
secrets:
  KEY: {endpoints: ['api.test:PORT/v1/**'], header: x-own, query: key}`
)

// locate answers with the places in which the real key arrived.
func locate(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, password, _ := r.BasicAuth()
	places := []string{
		"bearer", r.Header.Get("Authorization"), "basic", password, "api-key", r.Header.Get("X-Api-Key"), "own", r.Header.Get("X-Own"),
		"query", r.URL.Query().Get("key"), "elsewhere", r.URL.Path + r.URL.Query().Get("q") + r.UserAgent() + string(body),
	}
	fmt.Fprint(w, "[")
	for i := 0; i < len(places); i += 2 {
		if strings.Contains(places[i+1], realKey) {
			fmt.Fprint(w, places[i], " ")
		}
	}
	fmt.Fprint(w, "]")
}

func basic(password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("user:"+password))
}

func TestASecretGoesOnlyToItsOwnPlaces(t *testing.T) {
	eachVersion(t, locate, withSecret, func(_ *testing.T, r *rig) {
		key := r.Placeholders()["KEY"]
		headers := []string{"Authorization: Bearer " + key, "X-Api-Key: " + key, "X-Own: " + key, "User-Agent: " + key}
		rest := "/" + key + "?q=" + key + "&key=" + key
		r.expect(200, "[bearer api-key own query ]", "POST https://api.test/v1"+rest, key, headers...)
		r.expect(200, "[basic ]", "GET https://api.test/v1/a", "", basic(key))
		r.expect(200, "[]", "POST https://api.test/v2"+rest, key, headers...)
		r.expect(200, "[]", "POST https://other.test/v1"+rest, key, headers...)
	}, "KEY="+realKey)
}

func TestASecretTravelsInTheClearOnlyOnLoopback(t *testing.T) {
	r := newRig(t, lidtest.Site(t, http.HandlerFunc(locate)), withSecret, "KEY="+realKey)
	r.expect(200, "[basic ]", "GET http://api.test/v1/a", "", basic(r.Placeholders()["KEY"]))
	r.unfix("api.test") // a name that DNS resolves could lead anywhere
	r.expect(200, "[]", "GET http://api.test/v1/a", "", basic(r.Placeholders()["KEY"]))
	if d := (&dialer{hosts: map[string]netip.Addr{"localhost": netip.MustParseAddr("192.0.2.1")}}); d.isLoopback("localhost") {
		t.Error("a name fixed to another machine counts as loopback")
	}
}

func TestAnEchoedSecretIsReplaced(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.RequestURI)
		w.Header().Set("X-Seen", r.Header.Get("Authorization"))
		defer w.Header().Set(http.TrailerPrefix+"X-Last", realKey)
		text := fmt.Sprint(realKey, " ", r.RequestURI, " ", r.Header.Get("Authorization"), " ", strings.ReplaceAll(realKey, "/", `\/`), " gh")
		w.Header().Set("Content-Encoding", r.URL.Query().Get("as"))
		if r.URL.Query().Get("as") == "gzip" {
			packed := gzip.NewWriter(w)
			_, _ = io.WriteString(packed, text)
			_ = packed.Close()
			return
		}
		for _, c := range []byte(text) {
			_, _ = w.Write([]byte{c})
			w.(http.Flusher).Flush()
		}
	}
	eachVersion(t, handler, withSecret, func(t *testing.T, r *rig) {
		key := r.Placeholders()["KEY"]
		// The host may remember the key from an earlier run.
		r.expect(200, key, "GET https://api.test/log?as=gzip", "", "Accept-Encoding: gzip")
		for _, as := range []string{"identity", "gzip"} {
			response := r.start("GET https://api.test/v1/a?key="+key+"&as="+as, nil, basic(key))
			body, _ := io.ReadAll(response.Body)
			if all := fmt.Sprint(string(body), response.Header, response.Trailer); strings.Contains(all, "reaL") ||
				!strings.HasPrefix(string(body), key) || !strings.HasSuffix(string(body), " gh") || strings.Count(all, basic(key)[15:]) != 2 {
				t.Errorf("%s: %s", as, all)
			}
		}
		r.expect(502, "cannot check", "GET https://api.test/v1/a?as=br", "")
		r.expect(200, key, "GET https://other.test/?as=identity", "")
		r.apply(anyPath) // or from before the policy changed
		r.expect(200, key, "GET https://api.test/log?as=gzip", "", "Accept-Encoding: gzip")
	}, "KEY="+realKey)
}

func TestASecretInAWebSocketIsReplaced(t *testing.T) {
	handler := websocket.Handler(func(ws *websocket.Conn) {
		fmt.Fprint(ws, ws.Request().Header.Get("X-Own") == realKey, " ", realKey, " ghp_R")
		_, _ = io.Copy(ws, ws)
	})
	r := newRig(t, lidtest.Site(t, handler, "http/1.1"), withSecret, "KEY="+realKey)
	key := r.Placeholders()["KEY"]
	ws, err := r.webSocket("/v1/ws", http.Header{"X-Own": {key}})
	if err != nil {
		t.Fatal(err)
	}
	hear(t, ws, "true "+key+" ghp_R")
	talk(t, ws)
}

func TestAProvidersTrafficGoesToItsUpstreamWithoutItsSecret(t *testing.T) {
	local := lidtest.Site(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.URL.Path, " ")
		locate(w, r)
	}))
	for base, want := range map[string]string{"": "/v1/models []", "/v1": "/v1/models []", "/local/": "/local/v1/models []"} {
		r := newRig(t, lidtest.Site(t, mirror, "http/1.1"), fmt.Sprintf("%s\nproviders: {'api.test:PORT': {upstream: 'http://127.0.0.1:%d%s'}}", withSecret, local, base), "KEY="+realKey)
		for _, version := range append(versions, "either") {
			r.client = r.speaking(version)
			r.expect(200, want, "GET https://api.test/v1/models", "", "X-Api-Key: "+r.Placeholders()["KEY"])
		}
	}
}

func TestModelCallsAreSettled(t *testing.T) {
	const usage = `"usage":{"prompt_tokens":10,"completion_tokens":5}`
	handler := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.URL.RawQuery {
		case "whole":
			fmt.Fprintf(w, `{"got":%s,%s}`, body, usage)
		case "stream":
			fmt.Fprintf(w, "data: {\"got\":%s}\n\ndata: {%s}\n\ndata: [DONE]\n\n", body, usage)
		case "error":
			w.WriteHeader(http.StatusInternalServerError)
		case "broken":
			fmt.Fprint(w, "data: {}\n\n")
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}
	}
	const policy = bare + "\nmodels: {m: {usd_per_million: {input: 1, output: 1}}}\nlimits: {tokens: 100000}"
	eachVersion(t, handler, policy, func(t *testing.T, r *rig) {
		const call, kind = "POST https://api.test/v1/chat/completions?", "Content-Type: application/json"
		r.expect(200, `"max_tokens":9`, call+"whole", `{"model":"m","max_tokens":200000}`, kind)
		r.expect(200, `"include_usage":true`, call+"stream", `{"model":"m","max_tokens":9,"stream":true}`, kind)
		r.expect(500, "", call+"error", `{"model":"m","max_tokens":9}`, kind)
		if _, err := io.ReadAll(r.start(call+"broken", strings.NewReader(`{"model":"m","max_tokens":9}`), kind).Body); err == nil {
			t.Error("a broken stream looked whole")
		}
		r.Close()
		for i := range r.gate.results {
			r.gate.results[i].ID = ""
		}
		used := action.Result{Usage: &action.Usage{Input: 10, Output: 5}}
		if want := []action.Result{used, used, {Failed: true}, {}}; !reflect.DeepEqual(r.gate.results, want) {
			t.Errorf("settled %+v", r.gate.results)
		}
	})
}
