package evidence

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
)

const (
	defaultTimeout = 5 * time.Second
	// maxAnswer bounds what a source or the reviewer sends back.
	maxAnswer = 1 << 20
)

// Live is a policy's real sources and reviewer. It connects to each when it is first asked.
type Live struct {
	policy *policy.Policy

	mu        sync.Mutex
	databases map[string]*database
}

// NewLive returns the sources of p.
func NewLive(p *policy.Policy) *Live { return &Live{policy: p} }

// Close ends the connections to databases, once their queries are done.
func (l *Live) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, db := range l.databases {
		_ = db.Close() // nothing was written
	}
	l.databases = nil
}

// Lookup implements Sources.
func (l *Live) Lookup(ctx context.Context, _ string, fact policy.Fact, bind Binder) (value any, err error) {
	source, ok := l.policy.Sources[fact.Source.Value]
	if !ok {
		return nil, errors.New("the sources of a policy that is not accepted are not asked")
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(source.Timeout, defaultTimeout))
	defer cancel()
	switch {
	case source.SQL != "":
		value, err = l.query(ctx, source.SQL, fact.Query, bind)
	case source.HTTP != "":
		value, err = fetch(ctx, source, fact.Query, bind)
	default:
		value, err = l.run(ctx, source, fact.Query, bind)
	}
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return value, err
}

// A name is written :name or {name}. After a colon or a letter, a colon is a cast, a port or a scheme.
var placeholder = sync.OnceValue(func() *regexp.Regexp {
	const name = `[A-Za-z_]\w*(?:\.\w+)*`
	return regexp.MustCompile(`\{` + name + `\}|\B:` + name)
})

// quoter makes a value safe for the place in a template where it goes.
type quoter func(value string, at int) (string, error)

// fill replaces each name in a template by its value as text, passed through quote.
func fill(template string, bind Binder, quote quoter) (string, error) {
	var b strings.Builder
	last := 0
	for _, span := range placeholder().FindAllStringIndex(template, -1) {
		if span[0] > 0 && template[span[0]-1] == '$' {
			continue // ${VAR} is the operator's
		}
		before, err := policy.Expand(template[last:span[0]])
		if err != nil {
			return "", err
		}
		value, err := bind(strings.Trim(template[span[0]:span[1]], ":{}"))
		if err != nil {
			return "", err
		}
		if value == nil {
			return "", ErrNothing
		}
		b.WriteString(before)
		text, err := quote(fmt.Sprint(value), span[0])
		if err != nil {
			return "", err
		}
		b.WriteString(text)
		last = span[1]
	}
	rest, err := policy.Expand(template[last:])
	return b.String() + rest, err
}

// intoURL escapes each value, so that it stays one path segment or query value.
func intoURL(template string) quoter {
	return func(value string, at int) (string, error) {
		if strings.Contains(template[:at], "?") {
			return url.QueryEscape(value), nil
		}
		// Some servers undo an escaped slash before they route.
		if !isSegment(value) {
			return "", ErrNothing
		}
		return strings.ReplaceAll(url.QueryEscape(value), "+", "%20"), nil
	}
}

// isSegment reports whether a value, put in a path, names something in the folder that comes before it.
func isSegment(value string) bool {
	return value != "" && value != "." && !strings.Contains(value, "..") && !strings.ContainsAny(value, `/\`)
}

// intoWord keeps a value from becoming an option, or leading out of the path that the word names.
func intoWord(word string, couldBeOption bool) quoter {
	if strings.Contains(word, "://") {
		return intoURL(word)
	}
	span := placeholder().FindStringIndex(word)
	inPath := strings.Contains(word, "/") || span != nil && span[1] < len(word)
	return func(value string, at int) (string, error) {
		if at == 0 && couldBeOption && strings.HasPrefix(value, "-") || inPath && !isSegment(value) {
			return "", ErrNothing
		}
		return value, nil
	}
}

// fetch asks an HTTP source.
func fetch(ctx context.Context, source policy.Source, query string, bind Binder) (any, error) {
	template := source.HTTP + query
	if query != "" && query[0] != '?' {
		template = strings.TrimSuffix(source.HTTP, "/") + "/" + strings.TrimPrefix(query, "/")
	}
	address, err := fill(template, bind, intoURL(template))
	if err != nil {
		return nil, err
	}
	body, err := call(ctx, http.MethodGet, address, source.Headers, nil)
	if err != nil {
		return nil, err
	}
	return Single(body)
}

// client follows no redirect, so a request goes only where the policy says.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func call(ctx context.Context, method, address string, headers map[string]string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, which may hold a secret
	}
	request.Header.Set("Accept", "application/json")
	for name, value := range headers {
		if value, err = policy.Expand(value); err != nil {
			return nil, err
		}
		request.Header.Set(name, value)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, ErrNothing
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %s", response.Status)
	}
	var answer boundedBuffer
	_, err = io.Copy(&answer, response.Body)
	return answer.data, err
}

// Single reads JSON that must be one thing: a value, or a list of exactly one.
func Single(body []byte) (any, error) {
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF"))); len(body) == 0 {
		return nil, ErrNothing
	}
	value, err := action.Decode(body)
	if list, ok := value.([]any); ok {
		if len(list) > 1 {
			return nil, ErrSeveral
		}
		value = append(list, nil)[0]
	}
	if err == nil && value == nil {
		err = ErrNothing
	}
	return value, err
}

// arguments fills in a command's words. The program, and a word that holds a script, take no value:
// there it would be read as code.
func arguments(words []string, bind Binder) (argv []string, err error) {
	for i, word := range words {
		if i == 0 || strings.ContainsAny(word, " \t\n\"'`(;|") {
			word, err = policy.Expand(word)
		} else {
			word, err = fill(word, bind, intoWord(word, !slices.Contains(words[:i], "--")))
		}
		if err != nil {
			return nil, err
		}
		argv = append(argv, word)
	}
	return argv, nil
}

// run asks a command source. No shell reads the words.
func (l *Live) run(ctx context.Context, source policy.Source, query string, bind Binder) (any, error) {
	argv, err := arguments(slices.Concat(source.Command, strings.Fields(query)), bind)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.WaitDelay = l.policy.Dir, time.Second
	var stdout boundedBuffer
	cmd.Stdout = &stdout
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	return Single(stdout.data)
}

type boundedBuffer struct{ data []byte }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.data = append(b.data, p...); len(b.data) > maxAnswer {
		return 0, fmt.Errorf("the answer is larger than %d MiB", maxAnswer>>20)
	}
	return len(p), nil
}
