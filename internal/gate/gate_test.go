package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/lidtest"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

// rig is a real gate on a real store, with a clock that the test moves.
type rig struct {
	*Gate
	t     *testing.T
	dir   string
	clock time.Time
	who   action.Identity
}

func newRig(t *testing.T, text string, change ...func(*Options)) *rig {
	t.Helper()
	s, err := store.Open(store.Memory)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return rigOn(t, s, text, change...)
}

// unattended leaves each ask at ask, as `check -` does.
func unattended(o *Options) { o.Answer = func(*action.Held) action.Word { return action.Ask } }

func rigOn(t *testing.T, s *store.Store, text string, change ...func(*Options)) *rig {
	t.Helper()
	r := &rig{t: t, dir: t.TempDir(), clock: time.Date(2027, 1, 4, 10, 0, 0, 0, time.UTC), who: action.Identity{Session: "s", Vouches: true}}
	options := Options{Now: func() time.Time { return r.clock }, Place: action.Place{Workspace: r.dir, Home: "/home/kim"}}
	for _, f := range change {
		f(&options)
	}
	var err error
	if r.Gate, err = New(r.parse(text), s, options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

func (r *rig) parse(text string) *policy.Policy {
	r.t.Helper()
	p, err := policy.Parse(filepath.Join(r.dir, "lidgate.yaml"), []byte(text))
	if err != nil {
		r.t.Fatal(err)
	}
	return p
}

// try replays one action, written with ' for ".
func (r *rig) try(line string) action.Verdict {
	r.t.Helper()
	request, err := action.ParseRequest([]byte(strings.NewReplacer("'", `"`, "`", "'", "$DIR", r.dir).Replace(line)))
	if err != nil {
		r.t.Errorf("%s: %v", line, err)
		return action.Verdict{}
	}
	v, err := action.Replay(r.t.Context(), r.Gate, request.Over(r.who), request)
	if err != nil {
		r.t.Errorf("%s: %v", line, err)
	}
	return v
}

// script takes lines of "VERDICT ACTION", each with "# TEXT" after it if the answer must hold that.
func (r *rig) script(lines string) (last action.Verdict) {
	r.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		want, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		request, text, _ := strings.Cut(rest, " # ")
		last = r.try(request)
		answer, _ := action.Encode(last)
		if string(last.Verdict) != want || !strings.Contains(strings.ReplaceAll(string(answer), `"`, "'"), text) {
			r.t.Errorf("%s\n got %s", strings.TrimSpace(line), answer)
		}
	}
	return last
}

func (r *rig) records() (all []action.Record) {
	r.t.Helper()
	if err := r.store.Flush(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
	for sealed, err := range r.store.Records(r.t.Context(), store.Filter{}) {
		if err != nil {
			r.t.Fatal(err)
		}
		all = append(all, sealed.Record)
	}
	return all
}

func TestToolRules(t *testing.T) {
	newRig(t, `
roles: [{name: support, tools: ["get_*", list]}, {name: admin}, {name: lead, delegates: [support]}]
tools: {get_order: {effect: read}, wire: {risk: L3}}
rules:
  - role: [support, admin]
    owner: care
    tools:
      - {name: "get_*", action: allow}
      - {name: get_customer, action: deny, reason: care line only}
      - {name: refund, action: allow, when: args.amount <= 100 && user.team == "care"}
      - {name: wire, action: allow}
      - {name: night, action: allow, when: 'now.getHours("Asia/Shanghai") < 9'}
      - {name: list, action: rewrite, when: args.n > 10, rewrite: {args: {n: "min(args.n, 10)"}}}
      - {name: list, action: allow, when: args.n <= 5}
      - {name: clash, action: rewrite, rewrite: {args: {n: "1"}}}
      - {name: clash, action: rewrite, rewrite: {args: {n: "2"}}}
      - {name: hide, action: rewrite, rewrite: {args: {n: "13"}}}
      - {name: hide, action: deny, when: args.n == 13}
`, unattended).script(`
		allow {'role':'support','tool':'get_order'} # lidgate.yaml:8
		deny {'role':'support','tool':'get_customer'} # care line only','rule':'lidgate.yaml:9','owner':'care
		deny {'tool':'get_order'} # no rule allows
		deny {'role':'nobody','tool':'get_order'} # unknown role
		deny {'role':'support','tool':'refund','args':{'amount':1},'user':{'team':'care'}} # not among the tools
		allow {'role':'admin','tool':'refund','args':{'amount':99.5},'user':{'team':'care'}}
		deny {'role':'admin','tool':'refund','args':{'amount':101},'user':{'team':'care'}} # allowed only when
		deny {'role':'admin','tool':'refund','args':{'amount':1}} # failed
		deny {'role':'admin','tool':'refund','args':{'amount':1,'amount':999},'user':{'team':'care'}} # twice
		deny {'role':'admin','tool':'refund','args':{'amount':1,'Amount':999},'user':{'team':'care'}} # twice
		deny {'role':'admin','tool':'refund','args':{'AMOUNT':999},'user':{'team':'care'}} # spell the argument
		deny {'role':'admin','tool':'get_customer '} # spaces around it
		ask {'role':'admin','tool':'wire'} # L3
		deny {'role':'admin','tool':'night'}
		rewrite {'role':'admin','tool':'list','args':{'n':500,'id':12345678901234567890123}} # 'args':{'id':12345678901234567890123,'n':10}
		allow {'role':'admin','tool':'list','args':{'n':5}}
		deny {'role':'admin','tool':'list','args':{'n':7}}
		deny {'role':'admin','tool':'clash'} # differently
		deny {'role':'admin','tool':'hide','args':{'n':1}} # lidgate.yaml:18
		deny {'role':'lead','tool':'get_order'}
		allow {'role':'support','chain':['lead'],'tool':'get_order'}
		deny {'role':'admin','chain':['lead'],'tool':'wire'} # no rule allows
		deny {'role':'admin','chain':['support'],'tool':'wire'} # that delegated`)
}

func TestEndpointsAndConnections(t *testing.T) {
	newRig(t, `
network:
  allowed_endpoints: ["GET,HEAD api.test/repos/**", "db.test:5432", "*.cdn.test", "localhost:8080", "pkg.test/*"]
  denied_endpoints: [api.test/repos/*/secrets/**, bad.cdn.test]
tools: {fetch: {url: url}}
rules:
  - tools: [{name: fetch, action: allow}]
    endpoints:
      - {match: POST api.test/repos/**, action: allow, programs: [gh]}
      - {match: POST mail.test/send, action: allow, when: 'args.to == "kim"'}
`).script(`
		allow {'http':'GET https://API.test./repos/a/../b'}
		deny {'http':'GET https://api.test/repos/%2e%2e/admin'}
		deny {'http':'GET https://api.test/repos/a//secrets/k'} # lidgate.yaml:4
		deny {'http':'GET https://api.test/repos/a/%53ECRETS;x/k'} # lidgate.yaml:4
		deny {'http':'GET https://api.test/repos/a%2Fsecrets/k'} # lidgate.yaml:4
		deny {'http':'GET https://api.test/repos/..%2Fadmin'} # dot segment
		deny {'http':'GET http://api.test/repos/a'}
		allow {'http':'GET https://pkg.test/@scope%2fname'}
		deny {'http':'GET https://pkg.test/a/b'}
		allow {'http':'POST https://api.test/repos/a','program':'/usr/bin/gh'}
		deny {'http':'POST https://api.test/repos/a','program':'/tmp/gh'}
		deny {'http':'POST https://api.test/repos/a','program':'/usr/bin/gh','process':{'names':['curl']}}
		allow {'http':'POST https://mail.test/send','args':{'to':'kim'}}
		deny {'http':'POST https://mail.test/send','body':{'unread':true}} # 'needs':{'body':true}
		allow {'http':'POST https://mail.test/send','body':{'type':'application/x-www-form-urlencoded','data':'dG89a2lt'}}
		deny {'http':'POST https://mail.test/send','body':{'type':'text/plain','data':'dG89a2lt'}} # cannot be read
		allow {'connect':'api.test:443'} # 'inspect':true
		allow {'connect':'db.test:5432'} # 'route':{'named':true}
		allow {'connect':'a.b.cdn.test:443'} # 'route':{}
		deny {'connect':'cdn.test:443'}
		deny {'connect':'bad.cdn.test:443'}
		deny {'connect':'db.test:5433'}
		allow {'connect':'127.0.0.1:8080'}
		allow {'tool':'fetch','args':{'url':'api.test/repos/a'}}
		deny {'tool':'fetch','args':{'URL':'https://other.test/'}}
		deny {'tool':'fetch','args':{'url':'file:///etc/passwd'}}
		deny {'tool':'fetch','args':{'url':'https://api.test@other.test/repos/a'}}`)
}

func TestCommandsAndFiles(t *testing.T) {
	r := newRig(t, `
filesystem: {read_write: [.], read_only: [docs], no_delete: [logs], denied: [.env, "**/*.pem"]}
execution:
  allowed_commands: [git, ls, cat, rm, xargs, env, sh, grep, "npm test|ci"]
  denied_commands: ["git push --force*|-f|+*", "rm -rf", "git clean"]
tools: {read_file: {effect: read, path: path}, write_file: {path: path}, terminal: {shell: command}}
rules:
  - tools: [{name: "*", action: allow}]
    commands: [{match: git push, action: ask}]
`, unattended)
	if err := errors.Join(os.WriteFile(r.dir+"/.env", nil, 0o600), os.Symlink(".env", r.dir+"/alias"), os.Symlink("/etc", r.dir+"/out")); err != nil {
		t.Fatal(err)
	}
	r.script(`
		allow {'exec':['git','status']}
		allow {'exec':['git','stash','push','-f']}
		ask {'exec':['git','-C','x','push']}
		deny {'exec':['git','push','origin','+main']}
		deny {'exec':['git','push','-uf']}
		deny {'exec':['git','push','--forc']}
		deny {'exec':['env','git','clean']}
		deny {'exec':['./git','status']}
		deny {'exec':['rm','-f','x','-r']}
		allow {'exec':['rm','-f','x']}
		allow {'exec':['npm','ci']}
		deny {'exec':['npm','publish','test']}
		allow {'exec':['git-remote-https','origin'],'program':'/usr/lib/git-core/git-remote-https','process':{'serves':'git'}}
		deny {'exec':['git-clean'],'program':'/usr/lib/git-core/git-clean','process':{'serves':'git'}}
		deny {'exec':['git'],'program':'$DIR/git','process':{}}
		allow {'shell':'cd docs && ls | grep a && echo hi > ../note'}
		deny {'shell':'echo hi > docs/note'} # read-only
		deny {'shell':'PATH=. git status'}
		deny {'shell':'git $WHAT'}
		deny {'shell':'$WHAT'} # cannot be known
		deny {'shell':'cat .e*'} # is denied
		deny {'shell':'grep -r KEY .'} # also reaches
		deny {'shell':'cat $(cat list)'} # cannot be known
		allow {'shell':'rm *.o'}
		deny {'shell':'rm -r ~'} # a breaker
		deny {'tool':'terminal','args':{'command':'lidgate approve 1'}} # never an agent
		allow {'tool':'read_file','args':{'path':'docs/a'}}
		deny {'tool':'read_file','args':{'path':'alias'}} # is denied
		deny {'tool':'read_file','args':{'path':'out/passwd'}}
		deny {'tool':'read_file','args':{'path':'out/../x'}}
		deny {'tool':'read_file','args':{'path':'/usr/bin/env'}}
		deny {'tool':'read_file','args':{'path':['a','k/b.pem']}}
		deny {'tool':'read_file','args':{'path':'file:///etc/passwd'}} # not as a URL
		deny {'tool':'read_file','args':{'path':7}} # must be text
		deny {'tool':'read_file','args':{'path':'a'},'links':{}} # 'needs':{'links':
		deny {'tool':'read_file','args':{'path':'a'},'links':{'$DIR/a':'/etc/shadow'}}
		allow {'read':'/usr/bin/env'}
		deny {'tool':'write_file','args':{'path':'.git/hooks/pre-commit'}} # protected
		deny {'write':'lidgate.yaml'} # protected
		allow {'write':'logs/a'}
		deny {'delete':'logs/a'}
		deny {'delete':'.'} # may not be removed`)
}

func TestWithheldFilesAreFoundAtAnyDepth(t *testing.T) {
	r := newRig(t, `
filesystem: {read_write: [.], denied: [.env, a/b/c/key.txt, vault]}
execution: {allowed_commands: ["*"]}
tools: {move: {path: [from, to]}, read: {effect: read, path: [path, more.paths]}}
rules: [{tools: [{name: "*", action: allow}]}]`)
	lidtest.WriteFiles(t, r.dir, map[string]string{".env": "", "a/b/c/key.txt": "", "a/b/c/main.go": "", "vault/x/y/z.pem": "", "open/f": ""})
	r.script(`
		deny {'shell':'find . -name .env -exec cat {} +'} # .env
		deny {'shell':'find . -name k*.txt | xargs cat'} # key.txt
		deny {'shell':'find . -name *.pem | xargs cat'} # z.pem
		deny {'shell':'find . -name *.go -o -name *.txt | xargs cat'} # key.txt
		deny {'shell':'find . -name c | xargs rm -r'} # key.txt
		allow {'shell':'find . -name *.go -o -name *.c | xargs cat'}
		deny {'tool':'move','args':{'from':'a','to':'open/a'}} # key.txt
		deny {'shell':'find . -type f | xargs cat'} # .env
		deny {'shell':'find a -type d | xargs grep -r x'} # key.txt
		allow {'tool':'move','args':{'from':'open','to':'opened'}}
		allow {'tool':'read','server':'files','args':{'path':'$DIR/open/f'}}
		rewrite {'tool':'read','server':'files','args':{'path':'key.txt'}} # 'path':'` + r.dir + `/key.txt'
		rewrite {'tool':'read','server':'files','args':{'more':{'paths':['~/../..$DIR/f']}}} # 'paths':['/home/kim/`)
}

func TestAnUnknownCommandCarriesEveryRisk(t *testing.T) {
	newRig(t, `rules: [{commands: [{match: "*", action: allow}, {match: deploy, action: allow, risk: L4}]}]`, unattended).script(`
		allow {'shell':'ls'}
		ask {'shell':'deploy'} # L4
		ask {'shell':'$WHAT'} # L4`)
}

func TestOtherwiseAsksWhenNoEvidenceIsLeft(t *testing.T) {
	newRig(t, `
otherwise: ask
evidence:
  - {name: own, unlocks: {tool: edit}, checks: [{expect: args.owner == "kim"}], reusable: true}
  - {name: ticket, unlocks: {tool: wire}, submit: [id], checks: [{expect: submitted.id == "7"}], reusable: true}
`, unattended).script(`
		allow {'tool':'edit','args':{'owner':'kim'}}
		ask {'tool':'edit','args':{'owner':'lee'}}
		deny {'tool':'wire'} # 'evidence':'ticket'`)
}

func TestRulesOnData(t *testing.T) {
	newRig(t, `
tools: {"sql*": {sql: {arg: q, dialect: sqlite}}}
rules:
  - tools:
      - {name: [sql, sql_asks, rows, page], action: allow}
      - {name: sql_asks, effect: write, action: ask}
      - {name: sql_edits, action: allow, data_access: [{table: "*", operations: [select, update, delete]}]}
      - {name: sql_edits, action: deny, data_access: [{table: t, operations: [DELETE]}, {table: main.pay, operations: [SELECT]}]}
      - {name: rows, action: deny, data_access: [{table: pay, fields: [sum]}]}
      - {name: page, action: deny, when: '"pay" in touches.tables'}
      - {name: batch, action: allow, when: '!args.items.exists(i, has(i.admin)) && !args.?to.?all.orValue(false)'}
      - {name: crm, action: allow, data_access: [{table: orders}, {table: customers, fields: [id]}]}
      - {name: sql_fails, action: rewrite, rewrite: {args: {n: args.n}}}
`, unattended).script(`
		allow {'tool':'sql','args':{'q':'select a from t'}}
		deny {'tool':'sql','args':{'q':'delete from t where a = 1'}} # does not grant delete
		ask {'tool':'sql_asks','args':{'q':'update t set b = 2 where a = 1'}}
		allow {'tool':'sql_edits','args':{'q':'update t set b = 2 where a = 1'}}
		deny {'tool':'sql_edits','args':{'q':'delete from t where a = 1'}} # lidgate.yaml:8
		deny {'tool':'sql_edits','args':{'q':'select a from pay'}} # lidgate.yaml:8
		allow {'tool':'rows','args':{'table':'orders'}}
		deny {'tool':'rows','args':{'table':'pay'}} # 'tables':['pay']
		deny {'tool':'rows'}
		allow {'tool':'page','args':{'table':'orders'}}
		deny {'tool':'page','args':{'table':'pay'}}
		allow {'tool':'batch','args':{'items':[{'n':1}],'Admin':1}}
		deny {'tool':'batch','args':{'items':[{'Admin':true}]}} # spell the argument
		deny {'tool':'batch','args':{'items':[],'to':{'ALL':true}}} # spell the argument
		allow {'tool':'crm','result':{'sum':3,'customer':{'id':1,'phone':'2'}}} # 'result':{'customer':{'id':1},'sum':3}
		allow {'tool':'crm','result':'id,phone'} # 'result':'the result is withheld: it is text
		deny {'tool':'sql_fails','args':{'q':'select a from t'}} # 'tables':['t']`)
}

func TestModes(t *testing.T) {
	newRig(t, `
filesystem: {read_write: [., /srv]}
execution: {allowed_commands: ["*", npm test], denied_commands: [shred]}
tools: {read: {effect: read, path: path}, edit: {path: path}, wire: {risk: L3}}
rules: [{tools: [{name: "*", action: allow}], commands: [{match: git push, action: ask}]}]
`, unattended).script(`
		allow {'tool':'edit','args':{'path':'a'}}
		allow {'mode':'plan','shell':'ls | wc -l'}
		deny {'mode':'plan','tool':'edit','args':{'path':'a'}}
		allow {'mode':'default','tool':'read','args':{'path':'a'}}
		allow {'mode':'default','shell':'npm test'}
		ask {'mode':'default','shell':'npm test > out'}
		ask {'mode':'default','shell':'python3 x.py'}
		ask {'mode':'default','tool':'edit','args':{'path':'a'}}
		allow {'mode':'accept-edits','tool':'edit','args':{'path':'a'}}
		allow {'mode':'accept-edits','shell':'mkdir x && echo 1 > x/y'}
		ask {'mode':'accept-edits','tool':'edit','args':{'path':'/srv/a'}}
		ask {'mode':'accept-edits','tool':'other'}
		ask {'mode':'bypass','shell':'git push'}
		allow {'mode':'bypass','place':{'sandboxed':true},'shell':'git push'}
		ask {'mode':'bypass','place':{'sandboxed':true},'tool':'wire'}
		deny {'mode':'bypass','place':{'sandboxed':true},'shell':'shred x'}
		deny {'mode':'bypass','place':{'sandboxed':true},'shell':'rm -rf /'}`)
}

func TestMonitorKeepsDenies(t *testing.T) {
	newRig(t, `{execution: {denied_commands: [rm]}}`, func(o *Options) { o.Monitor, o.Hidden = true, []string{"/var/state"} }).script(`
		allow {'exec':['ls']} # 'monitored':true
		allow {'read':'/srv/x'} # 'monitored':true
		deny {'exec':['rm','x']}
		deny {'read':'/var/state/lidgate.db'}`)
}

func TestRepeatedRefusalIsToldToStop(t *testing.T) {
	r := newRig(t, `{otherwise: deny}`)
	for i := range 3 {
		if told := strings.Contains(r.try(`{'tool':'x'}`).Reason, "Stop"); told != (i == 2) {
			t.Errorf("try %d: told to stop: %v", i+1, told)
		}
	}
	if v := r.try(`{'tool':'y'}`); strings.Contains(v.Reason, "Stop") {
		t.Errorf("another action was told to stop: %s", v.Reason)
	}
}

func TestResultsAreCutAndRecordsMasked(t *testing.T) {
	const text = `
output: {mask: [email], block: [bank_card]}
rules: [{tools: [{name: order, action: allow, data_access: [{fields: [id, mail]}]}, {name: note, action: allow}]}]`
	r := newRig(t, text)
	v := r.script(`
		allow {'tool':'note','result':'card 4111 1111 1111 1111'} # withheld
		allow {'tool':'order','args':{'who':'kim@example.com'},'result':{'id':7,'phone':'1','mail':'kim@example.com'}} # 'result':{'id':7,'mail':'k`)
	if strings.Contains(string(v.Result), "kim@") {
		t.Errorf("the result is not masked: %s", v.Result)
	}
	if trail, _ := json.Marshal(r.records()); strings.Contains(string(trail), "kim@") || !strings.Contains(string(trail), v.ID) {
		t.Errorf("the trail leaks an address or lacks the call: %s", trail)
	}
	result := action.Result{ID: v.ID, Result: []byte(`{"id":1,"phone":"2"}`)}
	replica := rigOn(t, r.store, text)
	if got, _ := replica.Finish(t.Context(), r.who, result); string(got.Result) != `{"id":1}` {
		t.Errorf("another process released %s", got.Result)
	}
	if got, _ := r.Finish(t.Context(), action.Identity{Session: "other"}, result); got.Runs() || got.Result != nil {
		t.Errorf("another session got %+v", got)
	}
}

func TestAFailureAtAnyStepDenies(t *testing.T) {
	const call = `{'tool':'mail'}`
	r := newRig(t, `{rules: [{tools: [{name: mail, action: allow}]}]}`)
	for i, step := range steps {
		for name, broken := range map[string]func(*decision) error{
			"an error": func(d *decision) error { return errors.Join(step(d), errors.New("broken")) },
			"a panic":  func(d *decision) error { panic(fmt.Sprint(step(d))) },
		} {
			steps[i] = broken
			if v, err := r.Decide(t.Context(), r.who, action.Action{Tool: "mail"}); v.Runs() || err == nil {
				t.Errorf("after %s at step %d the verdict is %s, %v", name, i, v.Verdict, err)
			}
		}
		steps[i] = step
	}
	r.script("allow " + call)
	r.store.Close()
	if v, err := r.Decide(context.Background(), r.who, action.Action{Tool: "mail"}); v.Runs() || err == nil {
		t.Errorf("with no store the verdict is %s, %v", v.Verdict, err)
	}
}

func TestOpenShowsOnlyUsableToolsAndHoldsChangedOnes(t *testing.T) {
	r := newRig(t, `{rules: [{tools: [{name: [a, b], action: allow}, {name: c, action: deny}]}]}`)
	names := func(digest string) string {
		plan, err := r.Open(t.Context(), r.who, action.Opening{Tools: []action.Offer{{Name: "a", Digest: "1"}, {Name: "b", Digest: digest}, {Name: "c"}, {Name: "d"}}})
		return fmt.Sprint(len(plan.Tools), len(plan.Held), err)
	}
	if got := names("1") + ", " + names("2") + ", " + names("1"); got != "2 0 <nil>, 1 1 <nil>, 2 0 <nil>" {
		t.Errorf("visible and held: %s", got)
	}
}

func TestShadowRecordsDifferencesAndEnforcesNothing(t *testing.T) {
	r := newRig(t, `{rules: [{tools: [{name: [a, b], action: allow}]}]}`)
	if err := r.SetShadow(r.parse(`{rules: [{tools: [{name: [a, c], action: allow}]}]}`)); err != nil {
		t.Fatal(err)
	}
	r.script("allow {'tool':'a'}\nallow {'tool':'b'}\ndeny {'tool':'c'}")
	var differs []string
	for _, record := range r.records() {
		if record.Kind == "shadow" {
			differs = append(differs, record.Target)
		}
	}
	if len(differs) != 2 || strings.Contains(fmt.Sprint(differs), "a") {
		t.Errorf("the candidate differs on %v", differs)
	}
}
