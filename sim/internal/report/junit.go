package report

import (
	"encoding/xml"
	"io"
	"strings"

	"github.com/fleetsim/fleetsim/sim/result"
)

type junitSuites struct {
	XMLName xml.Name   `xml:"testsuites"`
	Suite   junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Time     *float64    `xml:"time,attr,omitempty"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitMessage `xml:"failure"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
}

func (s *junitSuite) add(name string, passed bool, observed string) {
	c := junitCase{Name: Plain(name), Class: s.Name, Output: Plain(observed)}
	if !passed {
		c.Failure = &junitMessage{c.Output}
		s.Failures++
	}
	s.Cases = append(s.Cases, c)
	s.Tests++
}

func (s *junitSuite) skip(name, why string) {
	s.Cases = append(s.Cases, junitCase{Name: Plain(name), Class: s.Name, Skipped: &junitMessage{Plain(why)}})
	s.Tests++
	s.Skipped++
}

func (s *junitSuite) write(w io.Writer) error {
	document, err := xml.MarshalIndent(junitSuites{Suite: *s}, "", "  ")
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, xml.Header+string(document)+"\n")
	return err
}

// JUnit writes a test case for each expectation, and one for the audit.
func JUnit(w io.Writer, r *result.Result) error {
	suite := junitSuite{Name: Plain(r.Scenario), Time: r.WallSeconds}
	if r.Partial {
		suite.add("the run finishes", false, "it was interrupted")
	}
	for _, e := range r.Expectations {
		suite.add(nameOf(e), e.Passed, e.Observed)
	}
	observed := []string{Plural(r.Audit.Violations, "violation")}
	if r.Audit.Violations > 0 && len(r.Findings) > 0 {
		// Violations lead the findings.
		observed = append(observed, "such as "+r.Findings[0].Kind+": "+r.Findings[0].Message)
	}
	suite.add("audit", r.Audit.Violations == 0 || !r.Audit.Enforced, strings.Join(observed, ", "))
	return suite.write(w)
}

// PlanJUnit writes one test case, which fails if no fleet fits. A shard's is skipped.
func PlanJUnit(w io.Writer, p *result.Plan) error {
	const name = "a fleet meets every expectation"
	suite := junitSuite{Name: Plain("plan " + p.Scenario)}
	if p.Shard != "" {
		suite.skip(name, PlanAnswer(p))
	} else {
		suite.add(name, p.Found, PlanAnswer(p))
	}
	return suite.write(w)
}
