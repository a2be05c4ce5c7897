package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
)

const (
	sendTimeout = 10 * time.Second
	maxAnswer   = 16 << 10
	maxPause    = time.Hour
)

// channel is one place that notices go. Its address is a secret, and is never stored or shown.
type channel struct {
	service
	address, secret string
	// key names it in the store. It follows the address, since one variable can differ between processes.
	key string
}

func newChannel(c policy.Channel) (channel, error) {
	ch := channel{service: webhook()}
	switch {
	case c.Slack != "":
		ch.service = slack()
	case c.Feishu != "":
		ch.service = feishu()
	case c.DingTalk != "":
		ch.service = dingTalk()
	case c.WeCom != "":
		ch.service = weCom()
	}
	address, noAddress := policy.Expand(cmp.Or(c.Slack, c.Feishu, c.DingTalk, c.WeCom, c.Webhook))
	secret, noSecret := policy.Expand(c.Secret)
	ch.address, ch.secret = strings.TrimSpace(address), strings.TrimSpace(secret)
	ch.key = fmt.Sprintf("%s %.8x", ch.name, sha256.Sum256([]byte(ch.address)))
	u, err := url.Parse(ch.address)
	switch {
	case noAddress != nil || noSecret != nil:
		return ch, cmp.Or(noAddress, noSecret)
	case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http":
		return ch, errors.New("its address is not a URL that starts with https:// or http://")
	case c.Webhook != "":
		ch.secret, err = webhookKey(ch.secret)
	}
	return ch, err
}

// failure is why a message was not taken.
type failure struct {
	why string
	// final says that sending it again would not help. Otherwise wait is the least time until then.
	final bool
	wait  time.Duration
}

// send returns nil once the service has said that it took the notices.
func (c *channel) send(ctx context.Context, notices []notice, console string, now time.Time) *failure {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	request, err := c.request(ctx, notices, console, now)
	if err != nil {
		return &failure{why: "the message cannot be built", final: true}
	}
	// A redirect would turn the POST into a GET, or carry the message to another host.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	answer, err := client.Do(request)
	if withAddress, ok := errors.AsType[*url.Error](err); ok {
		err = withAddress.Err
	}
	if err != nil {
		return &failure{why: err.Error()}
	}
	defer answer.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(answer.Body, maxAnswer)) // one cut short has no code
	return c.judge(answer, body, now)
}

func (c *channel) request(ctx context.Context, notices []notice, console string, now time.Time) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.address, nil)
	if err != nil {
		return nil, err
	}
	l := letter{secret: c.secret, now: now, notices: notices, paragraphs: digest(notices, c.size, console), request: request}
	c.write(&l)
	body, err := action.Encode(l.body)
	if l.sign != nil {
		l.sign(body)
	}
	request.Header.Set("Content-Type", "application/json; charset=utf-8")
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return request, err
}

func (c *channel) judge(answer *http.Response, body []byte, now time.Time) *failure {
	status := answer.StatusCode
	f := &failure{why: fmt.Sprintf("HTTP %d", status), wait: retryAfter(answer.Header.Get("Retry-After"), now)}
	if len(body) > 0 && !bytes.ContainsAny(body, "</=") && c.size > 0 { // an error page may quote the address
		f.why += ": " + action.Printable(action.Clip(string(bytes.TrimSpace(body)), 200))
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(body, &fields)                                       // then there is no code
	code, noCode := strconv.Atoi(strings.Trim(string(fields[c.code]), `"`)) // DingTalk may quote it
	wait, busy := c.busy[code]
	if c.busyText != "" && bytes.Contains(body, []byte(c.busyText)) {
		wait, busy = c.window, true
	}
	switch {
	case busy || status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		f.wait = max(f.wait, wait)
	case status >= 300:
		f.final = true
	case c.code == "" || noCode == nil && code == 0:
		return nil
	default:
		f.final = noCode == nil // with no code, something other than the service has answered
	}
	return f
}

func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return min(time.Duration(seconds)*time.Second, maxPause)
	}
	if then, err := http.ParseTime(header); err == nil {
		return min(then.Sub(now), maxPause)
	}
	return 0
}
