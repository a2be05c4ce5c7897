package policy

import (
	"errors"
	"reflect"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/inspect/pii"
)

// Settings holds the sections that are not rules. Under extends, lists add up, and a single value
// or a map's entry takes the place of the one before it.
type Settings struct {
	Otherwise action.Word              `json:"otherwise" enum:"deny,ask"`
	Mode      action.Mode              `json:"mode" enum:"plan,default,accept-edits,bypass"`
	Sandbox   action.Sandbox           `json:"sandbox"`
	Sources   map[string]Source        `json:"sources"`
	Reviewer  Reviewer                 `json:"reviewer"`
	Secrets   map[string]action.Secret `json:"secrets"`
	Models    map[string]Model         `json:"models"`
	Providers map[string]Provider      `json:"providers"`
	Servers   map[string]action.Server `json:"servers"`
	Flow      Flow                     `json:"flow"`
	Output    pii.Config               `json:"output"`
	Approvals Approvals                `json:"approvals"`
	Notify    []Channel                `json:"notify"`
	SignOn    action.SignOn            `json:"sign_on"`
	Audit     action.AuditConfig       `json:"audit"`
	Alerts    action.AlertConfig       `json:"alerts"`
	// Tests lists the test files that `policy apply` runs.
	Tests []string `json:"tests"`
}

// Source is a system of record. ${VAR} in it is expanded when it is used.
type Source struct {
	Pos     Pos               `json:"-"`
	SQL     string            `json:"sql"`
	HTTP    string            `json:"http"`
	Headers map[string]string `json:"headers"`
	Command []string          `json:"command"`
	Timeout time.Duration     `json:"timeout"`
}

// Validate checks that the source is of one sort.
func (s Source) Validate() error {
	if count(s.SQL != "", s.HTTP != "", len(s.Command) > 0) != 1 {
		return errors.New("a source needs exactly one of sql, http and command")
	}
	return nil
}

// Reviewer is an OpenAI-compatible endpoint.
type Reviewer struct {
	URL     string        `json:"url"`
	Model   string        `json:"model"`
	Key     string        `json:"key"`
	Timeout time.Duration `json:"timeout"`
}

// Model gives a model's price, and the bounds used when a request does not show its size.
type Model struct {
	Price     *Price `json:"usd_per_million"`
	Context   int64  `json:"context"`
	MaxOutput int64  `json:"max_output"`
}

// Price is in US dollars for a million tokens. A cache price that is left out is taken from Input.
type Price struct {
	Input      float64  `json:"input" required:""`
	Output     float64  `json:"output" required:""`
	CacheRead  *float64 `json:"cache_read"`
	CacheWrite *float64 `json:"cache_write"`
}

// Provider says what to do with the model calls to one endpoint.
type Provider struct {
	// Models pins the models allowed, by name or glob.
	Models []string `json:"models"`
	// Upstream is the base URL that gets the calls instead.
	Upstream string `json:"upstream"`
}

// Flow tunes the flow guard.
type Flow struct {
	TrustedTargets []string `json:"trusted_targets"`
}

// Approvals says how actions are held.
type Approvals struct {
	Wait *time.Duration `json:"wait"`
	// Expires keeps a request open after the wait, so that a late approval is a pass for the retry.
	Expires    time.Duration `json:"expires"`
	MaxPending int64         `json:"max_pending"`
	// URL is the console's address, for the link in a notification.
	URL string `json:"url"`
}

// Channel is one place that notifications go. ${VAR} in it is expanded when it is used.
type Channel struct {
	Slack    string `json:"slack"`
	Feishu   string `json:"feishu"`
	DingTalk string `json:"dingtalk"`
	WeCom    string `json:"wecom"`
	Webhook  string `json:"webhook"`
	Secret   string `json:"secret"`
}

// Validate checks that the channel is of one sort.
func (c Channel) Validate() error {
	if count(c.Slack != "", c.Feishu != "", c.DingTalk != "", c.WeCom != "", c.Webhook != "") != 1 {
		return errors.New("a channel needs exactly one of slack, feishu, dingtalk, wecom and webhook")
	}
	if c.Webhook != "" && c.Secret == "" {
		return errors.New("a webhook needs a secret to sign with")
	}
	return nil
}

func count(flags ...bool) (n int) {
	for _, set := range flags {
		if set {
			n++
		}
	}
	return n
}

// merge lays the settings of a later file over those of an earlier one.
func merge(into, from reflect.Value) {
	switch {
	case from.IsZero():
	case into.IsZero():
		into.Set(from)
	case from.Kind() == reflect.Struct:
		for i := range from.NumField() {
			merge(into.Field(i), from.Field(i))
		}
	case from.Kind() == reflect.Slice:
		into.Set(reflect.AppendSlice(into, from))
	case from.Kind() == reflect.Map:
		for key, value := range from.Seq2() {
			into.SetMapIndex(key, value)
		}
	default:
		into.Set(from)
	}
}
