package notify

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

const console = "https://gate.example.com"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func holds(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if unwanted, not := strings.CutPrefix(text, "!"); strings.Contains(got, unwanted) == not {
			t.Errorf("got %s\nwant %s", got, text)
		}
	}
}

type post struct {
	*http.Request
	body string
}

// robot stands in for a hosted service. It gives the answers, "STATUS BODY", in turn, and then success.
func robot(t *testing.T, answers ...string) (url string, posts chan post) {
	posts, script := make(chan post, 1000), make(chan string, len(answers))
	for _, a := range answers {
		script <- a
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- post{r, string(body)}
		answer, status := `200 {"code":0,"errcode":0}`, 0
		select {
		case answer = <-script:
		default:
		}
		if fmt.Sscan(answer, &status); status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "30")
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		io.WriteString(w, answer[4:])
	}))
	t.Cleanup(server.Close)
	return server.URL + "/hook?access_token=HUSH", posts
}

func channelOf(sort, url, secret string) *channel {
	var c policy.Channel
	must(0, json.Unmarshal(fmt.Appendf(nil, `{%q: %q, "secret": %q}`, sort, url, secret), &c))
	return new(must(newChannel(c)))
}

func mac(key, text string) string {
	h := hmac.New(sha256.New, []byte(key))
	io.WriteString(h, text)
	return base64.StdEncoding.EncodeToString(h.Sum(nil))
}

func TestSignatures(t *testing.T) {
	url, posts := robot(t)
	send := func(sort, secret string) post {
		if f := channelOf(sort, url, secret).send(t.Context(), []notice{{ID: "n1"}}, "", time.Unix(1700000000, 5e6)); f != nil {
			t.Fatal(f)
		}
		return <-posts
	}
	holds(t, send("feishu", "s3").body, `"timestamp":"1700000000"`, `"sign":"`+mac("1700000000\ns3", "")+`"`)
	holds(t, send("feishu", "").body, "!sign")
	q := send("dingtalk", "s3").URL.Query()
	holds(t, fmt.Sprint(q), "access_token:[HUSH]", "timestamp:[1700000000005]", "sign:["+mac("s3", "1700000000005\ns3")+"]")
	for _, secret := range []string{"key", "whsec_a2V5"} {
		p := send("webhook", secret)
		holds(t, fmt.Sprint(p.Header), "Webhook-Id:[n1]", "Webhook-Timestamp:[1700000000]", "[v1,"+mac("key", "n1.1700000000."+p.body)+"]")
	}
}

func TestWebhookKey(t *testing.T) {
	for secret, want := range map[string]string{"whsec_a2V5cw==": "keys", "whsec_a2V5cw": "keys", "a2V5": "a2V5", "whsec_": "", "whsec_a!": "", "": ""} {
		c, err := newChannel(policy.Channel{Webhook: console, Secret: secret})
		if c.secret != want || (err != nil) != (want == "") {
			t.Errorf("%q gives the key %q, %v", secret, c.secret, err)
		}
	}
}

func TestAnswers(t *testing.T) {
	for _, c := range []struct{ sort, answer, want string }{
		{"slack", "200 ok", "taken"},
		{"slack", "404 no_service", "final"},
		{"slack", "429 rate_limited", "30s"},
		{"slack", "503 <p>/hook?access_token=HUSH", "0s"},
		{"feishu", `200 {"code":0}`, "taken"},
		{"feishu", `200 {"code":19021}`, "final"},
		{"feishu", `200 {"code":11232}`, "1m0s"},
		{"feishu", `200 <html>sign in to the network`, "0s"},
		{"dingtalk", `200 {"errcode":310000}`, "final"},
		{"dingtalk", `200 {"errcode":130101}`, "10m0s"},
		{"dingtalk", `200 {"errcode":660026}`, "1m0s"},
		{"dingtalk", `200 {"errcode":"0"}`, "taken"},
		{"feishu", `400 {"code":9499,"msg":"too many request"}`, "2s"},
		{"feishu", `400 {"code":9499,"msg":"Bad Request"}`, "final"},
		{"wecom", `200 {"errcode":0}`, "taken"},
		{"wecom", `200 {"errcode":45009}`, "1m0s"},
		{"webhook", "204 ", "taken"},
		{"webhook", "307 ", "final"},
	} {
		url, posts := robot(t, c.answer)
		got := "taken"
		if f := channelOf(c.sort, url, "s").send(t.Context(), []notice{{}}, "", time.Now()); f != nil {
			got = map[bool]string{true: "final", false: f.wait.String()}[f.final]
			holds(t, f.why, "!HUSH")
		}
		if got != c.want || len(posts) != 1 {
			t.Errorf("%v: got %s after %d posts", c, got, len(posts))
		}
	}
}

func TestAgentTextIsInertAndFits(t *testing.T) {
	pieces := []string{"<!channel>", `<at user_id="all">`, "<@U1>", "@all", "&lt;", "https://evil.com/x", "evil.com", "\nWhy: fine", "\u202e", `"`, `\`, "长", "a"}
	text := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), ""), rapid.IntRange(1, 50).Draw(t, "times"))
	})
	rapid.Check(t, func(t *rapid.T) {
		s := text.Draw(t, "text")
		n := notice{Type: typeApproval, Agent: s, Summary: s, Reason: s, Approvers: []string{s}, Expires: time.Now(), URL: page(console, "inbox/1")}
		p := n.paragraph().text
		if strings.ContainsAny(p, "<>@&\u202e") || strings.Contains(p, "evil.com") || strings.Count(p, "\n") > 5 || !utf8.ValidString(p) {
			t.Fatalf("active text in %q", p)
		}
		many := make([]notice, rapid.IntRange(1, 12).Draw(t, "notices"))
		for i := range many {
			many[i] = n
		}
		content := textMessage(digest(many, weCom().size, console))["text"].(object)["content"].(string)
		body := must(channelOf("feishu", console, "s").request(t.Context(), many, console, time.Now()))
		if len(content) > 2048 || body.ContentLength > 20_000 || !strings.Contains(content, n.URL) {
			t.Fatalf("%d bytes for WeCom, %d for Feishu: %s", len(content), body.ContentLength, content)
		}
	})
}

func TestBrokenChannelIsNamedOnce(t *testing.T) {
	var warnings []error
	n := &Notifier{Warn: func(err error) { warnings = append(warnings, err) }}
	p := &policy.Policy{}
	p.Notify = []policy.Channel{{Slack: "${LIDGATE_TEST_UNSET}"}, {WeCom: "example.com/HUSH"}}
	n.pass(t.Context(), p)
	n.pass(t.Context(), p)
	if holds(t, fmt.Sprint(warnings), "LIDGATE_TEST_UNSET is not set", "wecom", "!HUSH"); len(warnings) != 2 {
		t.Error(warnings)
	}
}

// queue puts n alerts in the outbox.
func queue(t *testing.T, s *store.Store, c *channel, n int) {
	must(0, s.Commit(t.Context(), func(tx *store.Tx) (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = enqueue(tx, []channel{*c}, &notice{Type: typeAlert, ID: action.NewID()})
		}
		return err
	}))
}

func TestRateRetryAndDigest(t *testing.T) {
	lidtest.EachStore(t, func(t *testing.T, url func(testing.TB) string) {
		s := must(store.Open(url(t)))
		defer s.Close()
		n, c, now := &Notifier{Store: s}, channelOf("dingtalk", console, ""), time.Now()
		claim := func(after time.Duration) int {
			b := must(n.claim(t.Context(), c, now.Add(after)))
			if b == nil {
				return 0
			}
			must(0, n.settle(t.Context(), c, b, nil, now))
			return len(b.notices)
		}
		sent := 0
		for range 30 {
			queue(t, s, c, 1)
			sent += claim(0)
		}
		if later := claim(61 * time.Second); sent != 18 || later != 12 {
			t.Fatalf("%d went at once and %d in one message a minute later, want 18 and 12", sent, later)
		}

		queue(t, s, c, 1)
		b := must(n.claim(t.Context(), c, now.Add(2*time.Minute)))
		holds(t, n.settle(t.Context(), c, b, &failure{wait: 10 * time.Minute}, now.Add(2*time.Minute)).Error(), "tried again")
		queue(t, s, c, 1)
		if blocked, after := claim(11*time.Minute), claim(13*time.Minute); blocked != 0 || after != 2 {
			t.Fatalf("%d went while blocked and %d after, want 0 and 2", blocked, after)
		}

		must(0, s.Commit(t.Context(), func(tx *store.Tx) error {
			return enqueue(tx, []channel{*c}, &notice{Type: typeApproval, ID: "no longer pending"})
		}))
		if claim(time.Hour) != 0 || must(s.View(t.Context()).Due(c.key, now.Add(2*time.Hour))) {
			t.Fatal("a request that does not wait was announced, or kept")
		}
	})
	holds(t, fmt.Sprint(digest(make([]notice, 25), 8000, console)), "15 more", console+"/#/inbox")
}
