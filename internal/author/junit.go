package author

import (
	"encoding/xml"
	"io"
)

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitFailure `xml:"failure"`
}

type junitFailure struct {
	Message string `xml:"message,attr"`
}

// WriteJUnit writes the outcomes as JUnit XML, one suite for each file.
func (r *Report) WriteJUnit(w io.Writer) error {
	var all struct {
		XMLName xml.Name      `xml:"testsuites"`
		Suites  []*junitSuite `xml:"testsuite"`
	}
	var suite *junitSuite
	for _, o := range r.Outcomes {
		if suite == nil || suite.Name != o.File {
			suite = &junitSuite{Name: o.File}
			all.Suites = append(all.Suites, suite)
		}
		c := junitCase{Name: o.Name, Class: o.File}
		if o.Failure != "" {
			c.Failure = &junitFailure{o.Failure}
			suite.Failures++
		}
		suite.Tests, suite.Cases = suite.Tests+1, append(suite.Cases, c)
	}
	text, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(text)+"\n")
	}
	return err
}
