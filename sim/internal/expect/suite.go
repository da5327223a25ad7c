package expect

import (
	"errors"
	"strings"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/result"
)

// Check returns what is wrong with an expression, or an empty cause.
func Check(text string) (cause, fix string) {
	_, err := Compile(text)
	if m, ok := errors.AsType[*Mistake](err); ok {
		return m.Cause, m.Fix
	}
	// Any other error is not the user's, and NewSuite returns it.
	return "", ""
}

// Suite is all the expectations of a scenario.
type Suite struct {
	// checkpoints has an entry for each of the scenario's events, empty for the other kinds.
	checkpoints []checkpoint
	final       []*Expectation
}

type checkpoint struct {
	when         string
	expectations []*Expectation
}

// NewSuite compiles a scenario's expectations. Mistakes in them come as source.Problems.
func NewSuite(s *scenario.Scenario) (*Suite, error) {
	var workloads []string
	for _, w := range s.Workloads {
		workloads = append(workloads, w.Name)
	}
	var problems source.Problems
	var failure error
	compile := func(written []scenario.Expectation) (compiled []*Expectation) {
		for _, w := range written {
			e, err := Compile(w.Expression)
			if err == nil {
				err = e.checkWorkloads(workloads)
			}
			if m, ok := errors.AsType[*Mistake](err); ok {
				problems.Add(w.Position, m.Cause, m.Fix)
			} else if err != nil {
				failure = err
			}
			compiled = append(compiled, e)
		}
		return compiled
	}
	suite := &Suite{final: compile(s.Expect)}
	for _, e := range s.Events {
		when := "at " + shortDuration(e.At)
		if e.After != "" {
			when = "after " + e.After
		}
		suite.checkpoints = append(suite.checkpoints, checkpoint{when, compile(e.Expect)})
	}
	if failure != nil {
		return nil, failure
	}
	return suite, problems.Err()
}

// shortDuration writes 1h0m0s as 1h.
func shortDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// Scorecard collects the verdicts of one run.
type Scorecard struct {
	suite   *Suite
	reached map[int][]result.Expectation
}

// NewScorecard starts a run.
func (s *Suite) NewScorecard() *Scorecard {
	return &Scorecard{s, map[int][]result.Expectation{}}
}

// Checkpoint judges the expectations of a scenario event on the result so far.
func (c *Scorecard) Checkpoint(event int, soFar *result.Result) {
	var verdicts []result.Expectation
	for _, e := range c.suite.checkpoints[event].expectations {
		verdicts = append(verdicts, e.Judge(soFar))
	}
	c.reached[event] = verdicts
}

// Conclude judges the final expectations, and sets the result's Expectations and Passed.
func (c *Scorecard) Conclude(r *result.Result) {
	verdicts := []result.Expectation{}
	for event, point := range c.suite.checkpoints {
		for i, e := range point.expectations {
			verdict := result.Expectation{Expression: e.text, Observed: "not judged: the run ended before this event"}
			if judged, ok := c.reached[event]; ok {
				verdict = judged[i]
			}
			verdict.When = point.when
			verdicts = append(verdicts, verdict)
		}
	}
	for _, e := range c.suite.final {
		verdicts = append(verdicts, e.Judge(r))
	}
	r.Expectations = verdicts
	r.Passed = !r.Partial && (r.Audit.Violations == 0 || !r.Audit.Enforced)
	for _, verdict := range verdicts {
		r.Passed = r.Passed && verdict.Passed
	}
}

// Missed names an expectation that failed at a scenario event already reached, or returns an empty string.
func (c *Scorecard) Missed(event int) string {
	for _, verdict := range c.reached[event] {
		if !verdict.Passed {
			return c.suite.checkpoints[event].when + ", " + verdict.Expression + " did not hold"
		}
	}
	return ""
}
