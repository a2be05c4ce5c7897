package learn

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/author/draft"
	"github.com/lidgate/lidgate/internal/policy"
)

// manyPaths is how many names below one path make it stand for them all.
const manyPaths = 6

type hostUse struct {
	tunnels tally
	// requests holds the paths for each method.
	requests map[string]*pathNode
}

type pathNode struct {
	tally
	below map[string]*pathNode
}

func (l *learner) host(u *action.URL) *hostUse {
	return entry(l.hosts, strings.TrimSuffix(action.JoinAddress(u.Host, u.Port), ":443"))
}

func (l *learner) takeConnection(r *action.Record, by string) {
	host, port, err := action.ParseAddress(r.Target)
	if err != nil || r.Rule == "" && !r.Monitored {
		return // it was inspected, and its requests have records of their own
	}
	part := &policy.Part{Kind: action.Connect, URL: action.URL{Host: host, Port: port}, Program: r.Program, Names: []string{by}}
	if !l.granted(r, part) {
		l.host(&part.URL).tunnels.count(r, by)
	}
}

// takeToolRequest finds in the arguments the scheme that touches leaves out.
func (l *learner) takeToolRequest(r *action.Record, request string) {
	method, rest, _ := strings.Cut(request, " ")
	authority, _, _ := strings.Cut(rest, "/")
	scheme := "https://"
	if args := strings.ToLower(string(r.Args)); strings.Contains(args, "http://"+authority) && !strings.Contains(args, scheme+authority) {
		scheme = "http://"
	}
	l.takeRequest(r, method+" "+scheme+rest, r.Target)
}

func (l *learner) takeRequest(r *action.Record, request, by string) {
	request, _, _ = strings.Cut(request, "?")
	method, raw, _ := strings.Cut(request, " ")
	u, err := action.ParseURL(raw)
	if err != nil || !policy.IsMethod(method) || strings.ContainsAny(u.Host, "*?") {
		l.Note("not learned, since its record is masked: %s", request)
		return
	}
	if l.granted(r, &policy.Part{Kind: action.HTTP, Method: method, URL: u, Program: r.Program, Names: []string{by}}) {
		return
	}
	host := l.host(&u)
	if host.requests == nil {
		host.requests = map[string]*pathNode{}
	}
	node := entry(host.requests, method)
	for segment := range strings.SplitSeq(strings.TrimPrefix(u.Path, "/"), "/") {
		if masked(r, segment) || isID(segment) {
			segment = "*"
		} else {
			segment = strings.ReplaceAll(segment, "*", literalStar)
		}
		if node.below == nil {
			node.below = map[string]*pathNode{}
		}
		node = entry(node.below, segment)
	}
	node.count(r, by)
}

// literalStar stands for an agent's own *, which an endpoint has no way to quote.
const literalStar = "\x00"

// isID reports whether a segment is a number, a hash or a UUID, which the next run would not repeat.
func isID(segment string) bool {
	return segment != "" && strings.Trim(segment, "0123456789") == "" || len(segment) >= 16 && strings.Trim(segment, "0123456789abcdefABCDEF-") == ""
}

// fold calls each for the patterns that stand for the paths at and below n.
func (n *pathNode) fold(path string, each func(string, *tally)) {
	if len(n.below) >= manyPaths && !strings.Contains(path, literalStar) {
		each(path+"/**", n.total())
		return
	}
	if n.times > 0 {
		each(path, &n.tally)
	}
	for _, segment := range slices.Sorted(maps.Keys(n.below)) {
		n.below[segment].fold(path+"/"+segment, each)
	}
}

func (n *pathNode) total() *tally {
	sum := &tally{}
	sum.merge(&n.tally)
	for _, segment := range slices.Sorted(maps.Keys(n.below)) {
		sum.merge(n.below[segment].total())
	}
	return sum
}

func (l *learner) writeEndpoints() {
	for _, address := range slices.Sorted(maps.Keys(l.hosts)) {
		host := l.hosts[address]
		if host.tunnels.times > 0 {
			l.Add(draft.Entry{List: draft.AllowedEndpoints, Text: address, Why: host.tunnels.why("tunnelled")})
			continue
		}
		methods, uses := map[string][]string{}, map[string]*tally{}
		for _, method := range slices.Sorted(maps.Keys(host.requests)) {
			host.requests[method].fold("", func(path string, t *tally) {
				methods[path] = append(methods[path], method)
				entry(uses, path).merge(t)
			})
		}
		for _, path := range slices.Sorted(maps.Keys(uses)) {
			e := draft.Entry{List: draft.AllowedEndpoints, Text: strings.Join(methods[path], ",") + " " + address, Why: uses[path].why("requested")}
			if strings.Contains(path, literalStar) {
				pattern := strings.NewReplacer("*", "[^/]*", literalStar, `\*`, ".", `\.`, "$", `\$`, "(", `\(`, ")", `\)`, "+", `\+`).Replace(path)
				e.List, e.Verdict, e.When, path = draft.Endpoints, action.Allow, "request.path.matches("+strconv.Quote("^"+pattern+"$")+")", "/**"
			}
			e.Text += path
			l.Add(e)
		}
	}
}
