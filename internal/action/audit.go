package action

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// AuditConfig is the policy's `audit` section.
type AuditConfig struct {
	// All records each of the sandbox's allowed requests and commands, which are otherwise counted.
	All bool `json:"all"`
	// Retention is how long records are kept. Zero keeps them for good.
	Retention time.Duration `json:"retention"`
	Ship      []Collector   `json:"ship"`
}

// Validate refuses a retention so short that it is most likely a slip, such as 6m for six months.
func (c AuditConfig) Validate() error {
	if c.Retention != 0 && c.Retention < 24*time.Hour {
		return fmt.Errorf("a retention of %v would soon erase the trail; the least is 24h", c.Retention)
	}
	return nil
}

// Collector is one place that records are shipped to. ${VAR} in it is expanded when it is used.
type Collector struct {
	File    string            `json:"file"`
	Syslog  string            `json:"syslog"`
	HTTP    string            `json:"http"`
	OTLP    string            `json:"otlp"`
	Headers map[string]string `json:"headers"`
	CAFile  string            `json:"ca_file"`
	Format  string            `json:"format" enum:"json,ocsf"`
}

// Kind returns the key that is set, and its value.
func (c Collector) Kind() (kind, address string) {
	for _, k := range [...][2]string{{"file", c.File}, {"syslog", c.Syslog}, {"http", c.HTTP}, {"otlp", c.OTLP}} {
		if k[1] != "" {
			return k[0], k[1]
		}
	}
	return "", ""
}

// Validate checks all that does not depend on a variable.
func (c Collector) Validate() error {
	kind, address := c.Kind()
	if kind == "" || address != c.File+c.Syslog+c.HTTP+c.OTLP {
		return errors.New("a collector needs exactly one of file, syslog, http and otlp")
	}
	if len(c.Headers) > 0 && cmp.Or(c.HTTP, c.OTLP) == "" {
		return errors.New("only an http or otlp collector takes headers")
	}
	if strings.Contains(address, "${") {
		return nil
	}
	u, err := url.Parse(address)
	switch {
	case kind == "file":
		if !filepath.IsAbs(address) {
			return errors.New("a collector's file needs an absolute path, outside what agents can write")
		}
	case kind == "syslog":
		if err != nil || !slices.Contains([]string{"tcp", "tls", "unix"}, u.Scheme) || u.Port() == "" && u.Path == "" {
			return errors.New("syslog needs tcp://HOST:PORT, tls://HOST:PORT or unix:///PATH; UDP would lose records")
		}
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return fmt.Errorf("%s needs a URL that starts with https:// or http://", kind)
	}
	return nil
}

// The alerts. Each name is the Target of a record of the kind "alert".
const (
	AlertRefusals   = "refusals"
	AlertRisk       = "risk"
	AlertPending    = "pending"
	AlertUnanswered = "unanswered"
	AlertBudget     = "budget"
	AlertShipping   = "shipping"
)

// Unanswered is the Detail of the refusal that ends a wait for approval in silence.
const Unanswered = `{"unanswered":true}`

// AlertConfig is the policy's `alerts` section. Every alert is on by default.
type AlertConfig struct {
	Refusals RefusalAlert `json:"refusals"`
	// Pending is how many requests may wait before they count as piling up.
	Pending int64 `json:"pending"`
	// Budget is the share of a budget at which it counts as nearly spent.
	Budget float64 `json:"budget"`
	// Merge is how long repeats of an alert are gathered into one.
	Merge time.Duration `json:"merge"`
	Off   []string      `json:"off"`
}

// RefusalAlert says how many refusals of one identity are too many.
type RefusalAlert struct {
	Count   int64         `json:"count"`
	Within  time.Duration `json:"within"`
	Suspend bool          `json:"suspend"`
}

// WithDefaults fills in what the policy leaves out.
func (c AlertConfig) WithDefaults() AlertConfig {
	c.Refusals.Count, c.Refusals.Within = cmp.Or(c.Refusals.Count, 10), cmp.Or(c.Refusals.Within, time.Minute)
	c.Pending, c.Budget, c.Merge = cmp.Or(c.Pending, 10), cmp.Or(c.Budget, 0.8), cmp.Or(c.Merge, 5*time.Minute)
	return c
}

// On reports whether the named alert is raised.
func (c AlertConfig) On(name string) bool { return !slices.Contains(c.Off, name) }

// Validate checks the numbers and names.
func (c AlertConfig) Validate() error {
	switch {
	case c.Refusals.Count < 0 || c.Refusals.Within < 0 || c.Pending < 0 || c.Merge < 0:
		return errors.New("an alert's counts and times cannot be negative")
	case !(c.Budget >= 0 && c.Budget <= 1):
		return errors.New("budget is a share between 0 and 1, such as 0.8")
	case c.Refusals.Suspend && !c.On(AlertRefusals):
		return errors.New("suspend does nothing while the refusals alert is off")
	}
	optional := []string{AlertRefusals, AlertPending, AlertUnanswered, AlertBudget, AlertShipping}
	for _, name := range c.Off {
		if !slices.Contains(optional, name) {
			return fmt.Errorf("%q cannot be turned off; these can: %s", name, strings.Join(optional, ", "))
		}
	}
	return nil
}
