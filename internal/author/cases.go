// Package author holds the tools for writing a policy: its tests, lint and schema, and learning,
// importing and comparing one.
package author

import (
	"cmp"
	"errors"
	"path/filepath"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
)

// maxRepeat bounds one step's repeat.
const maxRepeat = 100_000

// TestFile is a file of policy tests.
type TestFile struct {
	// Policy is the file under test, relative to this one. The default is the usual policy.
	Policy string `json:"policy"`
	Who
	Cases []Case `json:"cases"`

	Path string `json:"-"`
}

// Who is an identity. A step takes what it leaves out from its case, and a case from its file.
type Who struct {
	Role    string      `json:"role"`
	Agent   string      `json:"agent"`
	User    any         `json:"user"`
	Session string      `json:"session"`
	Task    string      `json:"task"`
	Mode    action.Mode `json:"mode" enum:"plan,default,accept-edits,bypass"`
	Chain   []string    `json:"chain"`
}

// Case is one step, or a sequence of steps that share their state. Each case starts afresh.
type Case struct {
	Name string `json:"name"`
	Step
	Steps []Step `json:"steps"`
}

// Step is one action, or one submission of evidence, and what should come of it.
type Step struct {
	Pos policy.Pos `json:"-"`
	Who

	Tool    string   `json:"tool"`
	Server  string   `json:"server"`
	HTTP    string   `json:"http"`
	Connect string   `json:"connect"`
	Exec    []string `json:"exec"`
	Shell   string   `json:"shell"`
	Read    string   `json:"read"`
	Write   string   `json:"write"`
	Delete  string   `json:"delete"`
	Prompt  string   `json:"prompt"`
	Args    any      `json:"args"`
	Program string   `json:"program"`
	Dir     string   `json:"dir"`
	Result  any      `json:"result"`
	// Evidence is submitted for the last refusal.
	Evidence map[string]string `json:"evidence"`

	// Facts stand in for the sources, and Review for the reviewer, from this step on.
	Facts  map[string]any `json:"facts"`
	Review *bool          `json:"review"`
	// Approval answers an ask. With none, the verdict stays ask.
	Approval string `json:"approval" enum:"approve,reject"`
	// At sets the clock, and After moves it on.
	At     string        `json:"at"`
	After  time.Duration `json:"after"`
	Repeat int64         `json:"repeat"`

	Expect       action.Word `json:"expect" enum:"allow,deny,ask,rewrite"`
	ExpectArgs   any         `json:"expect_args"`
	ExpectResult any         `json:"expect_result"`
	// ExpectReason is text that the reason must hold.
	ExpectReason string `json:"expect_reason"`
	ExpectRule   string `json:"expect_rule"`
}

func (s *Step) action() action.Action {
	return action.Action{
		Tool: s.Tool, Server: s.Server, HTTP: s.HTTP, Connect: s.Connect, Exec: s.Exec, Shell: s.Shell,
		Read: s.Read, Write: s.Write, Delete: s.Delete, Prompt: s.Prompt, Program: s.Program, Dir: s.Dir,
	}
}

// check refuses a step that does nothing or asserts nothing.
func (s *Step) check() error {
	a := s.action()
	_, err := a.Kind()
	switch {
	case s.Evidence != nil && err == nil:
		return errors.New("submit evidence in a step of its own, after the refusal")
	case s.Evidence == nil && err != nil:
		return err
	case s.Expect == "" && s.Prompt == "":
		return errors.New("this has no expect")
	case s.Repeat > maxRepeat:
		return errors.New("repeat is at most 100000")
	}
	if _, err := time.Parse(time.RFC3339, s.At); s.At != "" && err != nil {
		return errors.New("write at as 2027-01-04T09:30:00+08:00")
	}
	return nil
}

// steps returns the case's sequence, or the case itself as a sequence of one.
func (c *Case) steps() []Step {
	if len(c.Steps) == 0 {
		return []Step{c.Step}
	}
	return c.Steps
}

// ReadTests reads a file of tests: a mapping with `cases`, or the list of cases alone.
func ReadTests(path string) (*TestFile, error) {
	text, err := policy.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file := &TestFile{Path: path}
	var shape any
	if err = policy.Decode(path, text, &shape); err == nil {
		var into any = file
		if _, isList := shape.([]any); isList {
			into = &file.Cases
		}
		err = policy.Decode(path, text, into)
	}
	if err != nil {
		return nil, err
	}
	if file.Policy != "" && !filepath.IsAbs(file.Policy) && filepath.Ext(file.Policy) != "" {
		file.Policy = filepath.Join(filepath.Dir(path), file.Policy)
	}
	for i := range file.Cases {
		if err := file.Cases[i].check(); err != nil {
			return nil, err
		}
	}
	return file, nil
}

func (c *Case) check() error {
	const hint = "a case is an action with expect: allow, deny, ask or rewrite, or has steps that are"
	if own := c.action(); len(c.Steps) > 0 && (own.Target() != "" || c.Expect != "") {
		return &policy.Error{Pos: c.Pos, Message: "a case with steps has no action or expect of its own", Hint: hint}
	}
	asserts := false
	for _, s := range c.steps() {
		if err := s.check(); err != nil {
			return &policy.Error{Pos: s.Pos, Message: err.Error(), Hint: hint}
		}
		asserts = asserts || s.Expect != ""
	}
	if !asserts {
		return &policy.Error{Pos: c.Pos, Message: "this case expects nothing", Hint: hint}
	}
	first := c.steps()[0].action()
	c.Name = cmp.Or(c.Name, first.Target(), c.Pos.String())
	return nil
}
