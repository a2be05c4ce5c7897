package console_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/lidgate/lidgate/internal/lidtest"
)

const policy = `
tools:
  get_order:    {effect: read}
  refund_order: {risk: L3}
  drop_table:   {effect: delete, risk: L4}
roles: [{name: support}]
rules:
  - owner: care-team
    tools:
      - {name: [get_order, search_help, drop_table], action: allow}
      - {name: export_customers, action: deny, reason: customer lists stay in the CRM}
      - {name: refund_order, action: ask, reason: a refund needs a team lead}
      - {name: post_reply, action: ask, reason: public replies are read first}
    commands:
      - {match: git push, action: ask}
limits: {steps: 20}
approvals: {wait: 10m}
`

const (
	markup  = `<img src=x onerror=alert(1)><b>hi</b></pre><script>alert(2)</script>`
	hostile = `{"text": "` + markup + `", "site": "p\u0430ypal.com\u202e", "id": 9007199254740993}`
)

type service struct {
	*lidtest.Install
	t *testing.T
}

func (s service) hold(token, action string) <-chan string {
	answer := make(chan string, 1)
	go func() { answer <- s.Call(token, "POST /v1/decide", action) }()
	return answer
}

func (s service) want(got string, texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			s.t.Fatalf("got %s\nwant %s", got, text)
		}
	}
}

// find returns the id of the pending request for a target, once the inbox counts n.
func (s service) find(b *browser, admin, n, target string) string {
	s.t.Helper()
	b.see("nav .count", n)
	var pending []struct{ ID, Target string }
	json.Unmarshal([]byte(s.Call(admin, "GET /v1/approvals", "")), &pending)
	for _, r := range pending {
		if r.Target == target {
			return r.ID
		}
	}
	s.t.Fatalf("%s is not among %v", target, pending)
	return ""
}

func TestDesktop(t *testing.T) { tour(t, newBrowser(t, "desktop", 1280, 850)) }

func TestPhone(t *testing.T) {
	tour(t, newBrowser(t, "phone", 375, 760, chromedp.EmulateMobile, chromedp.EmulateTouch))
}

func tour(t *testing.T, b *browser) {
	s := service{lidtest.NewInstall(t, policy).Serve(), t}
	admin, agent := s.Token("--admin dana"), s.Token("--agent helpdesk --role support --user kim")
	builder, writer := s.Token("--agent release-bot --role support"), s.Token("--agent community --role support --user lee")

	b.open(s.URL)
	b.signIn(agent)
	b.see(".sign-in .fault")
	b.look("sign-in")
	b.signIn(admin)
	b.see("main", "Nothing is waiting")

	s.want(<-s.hold(agent, `{"tool": "get_order", "args": {"id": 4127}}`), `"allow"`)
	s.want(<-s.hold(agent, `{"tool": "search_help", "args": {"query": "refund for a damaged parcel"}}`), `"allow"`)
	s.want(<-s.hold(agent, `{"tool": "export_customers", "args": {"city": "Leeds"}}`), `"deny"`)
	refund := s.hold(agent, `{"tool": "refund_order", "dir": "/srv/helpdesk", "args": {"order": 4127, "amount": 249.9, "reason": "arrived damaged"}}`)
	id := s.find(b, admin, "1", "refund_order")
	push := s.hold(builder, `{"exec": ["git", "push", "origin", "main"]}`)
	reply := s.hold(writer, `{"tool": "post_reply", "args": `+hostile+`}`)
	replyID := s.find(b, admin, "3", "post_reply")
	b.see(".requests, .detail", "refund_order")
	b.look("inbox")

	// A link shows the request and does no more, whatever it says.
	b.open(s.URL + "/#/inbox/" + id + "/approve?approve=true")
	b.see("article", "helpdesk (support) for kim", "a refund needs a team lead", `"amount": 249.9`, "export_customers")
	b.see("nav .count", "3")
	b.look("request")
	s.want(s.Call(admin, "GET /v1/approvals/"+id, ""), `"status":"pending"`)
	b.click("#approve")
	b.see(".outcome", "Approved by dana")
	s.want(<-refund, `"verdict":"allow"`)

	b.click(".answer a")
	b.click(`.requests a[href$="` + replyID + `"]`)
	b.see("pre.arguments", markup, `p\u0430ypal.com\u202e`, "9007199254740993")
	b.write("[name=note]", "not with <b>that</b> link")
	b.look("markup")
	b.click("#reject")
	b.see(".outcome", "Rejected by dana. not with <b>that</b> link")
	s.want(<-reply, `"verdict":"deny"`, "not with <b>that</b> link")

	returnFromSignOn(s, b)
	trail(b)
	tokens(s, b)

	b.visit("kill")
	b.write("[name=agent]", "release-bot")
	b.click("#kill-agent")
	b.see("dialog", "Kill release-bot?")
	b.click("dialog [type=button]")
	s.want(<-s.hold(builder, `{"tool": "get_order"}`), `"allow"`)
	b.click("#kill-agent")
	b.write("dialog [name=reason]", "wrong branch")
	b.look("kill")
	b.click("dialog .solid")
	b.see(".notice", "tokens: 1")
	s.want(<-push, `"verdict":"deny"`)
	s.want(<-s.hold(builder, `{"tool": "get_order"}`), `"deny"`)
	s.want(<-s.hold(agent, `{"tool": "get_order"}`), `"allow"`)

	b.click("#language")
	b.see("main", "紧急终止", "wrong branch")
	b.look("chinese")
	b.click("#language")
	b.see("main", "Kill switch")
	b.click("#sign-out")
	b.see(".sign-in")

	// An approver has fewer pages, and gives only one of the two approvals that L4 needs.
	drop := s.hold(agent, `{"tool": "drop_table", "args": {"name": "orders"}}`)
	b.signIn(s.Token("--approver omar"))
	id = s.find(b, admin, "1", "drop_table")
	s.want(b.eval(`document.querySelectorAll("nav a").length`), "4")
	b.open(s.URL + "/#/inbox/" + id)
	b.click("#approve")
	b.see("article", "1 / 2 omar")
	s.Call(admin, "POST /v1/approvals/"+id+"/approve", "")
	b.see(".outcome", "omar", "dana")
	s.want(<-drop, `"verdict":"allow"`)
}

// returnFromSignOn plays the last step of single sign-on, which hands over the key in the fragment.
func returnFromSignOn(s service, b *browser) {
	key := b.eval(`localStorage.getItem("lidgate-key")`)
	b.eval(`localStorage.clear(), sessionStorage.setItem("lidgate-page", "#/alerts")`)
	b.open(s.URL + "/#key=" + key)
	b.see("h1", "Alerts")
	s.want(b.eval("location.hash"), "#/alerts")
	b.open(s.URL + "/#key=a-stranger's")
	b.see("h1", "Waiting for approval")
}

func trail(b *browser) {
	b.visit("audit")
	b.see(".feed", "export_customers", "get_order")
	b.see(".chart figcaption", "deny")
	b.until(`document.querySelector(".chart rect[data-word=deny]")`)
	b.look("audit")
	b.write("[name=text]", "onerror\r")
	b.until(`!document.querySelector(".feed").innerText.includes("get_order")`)
	b.click(".record summary")
	b.see(".more", markup, `p\u0430ypal.com\u202e`)
	b.look("record")

	b.visit("alerts")
	b.see(".feed", "L3 action by helpdesk")
	b.look("alerts")

	b.visit("sessions")
	b.see(".list", "helpdesk", "release-bot")
	b.look("sessions")
	b.eval(`[...document.querySelectorAll("a.row")].find(a => a.innerText.includes("helpdesk")).click()`)
	b.see(".budget", "/ 20")
	b.see(".feed", "refund_order")
	b.look("session")
}

func tokens(s service, b *browser) {
	b.visit("tokens")
	b.write("[name=name]", "intern")
	b.write("[name=role]", "nobody")
	b.click("#issue")
	b.see("form .fault", "nobody")
	b.write("[name=role]", "support")
	b.click("#issue")
	b.see(".list", "intern")
	b.look("tokens")
	token := b.eval(`document.querySelector(".secret").innerText`)
	s.want(<-s.hold(token, `{"tool": "get_order"}`), `"allow"`)
	b.eval(`[...document.querySelectorAll(".row")].find(r => r.innerText.includes("intern")).querySelector(".revoke").click()`)
	b.click("dialog .solid")
	b.until(`!document.querySelector(".list").innerText.includes("intern")`)
	s.want(<-s.hold(token, `{"tool": "get_order"}`), `"deny"`)

	// The browser itself refuses to take a string as markup.
	s.want(b.eval(`(() => { try { document.body.innerHTML = "<b>" } catch (e) { return e } })()`), "TrustedHTML")
}

func TestFiles(t *testing.T) {
	s := service{lidtest.NewInstall(t, policy).Serve(), t}
	for path, status := range map[string]int{"/": 200, "/main.js": 200, "/site/": 404, "/console.go": 404} {
		answer, err := http.Get(s.URL + path)
		if err != nil || answer.StatusCode != status {
			t.Fatalf("%s: %v, %v", path, answer, err)
		}
		answer.Body.Close()
		if status == http.StatusOK {
			s.want(answer.Header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'")
		}
	}
}
