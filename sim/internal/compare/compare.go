// Package compare judges one result against another, and summarises repeated runs. It is pure.
package compare

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/result"
)

// Options chooses what is judged, and how strictly.
type Options struct {
	// Metrics are paths in which * stands for anything. None means the defaults.
	Metrics []string
	// Tolerances are PERCENT or METRIC=PERCENT, applied in order.
	Tolerances  []string
	FailOnNoisy bool
}

// Side is a result, and the name under which the user knows it.
type Side struct {
	Source string
	Result *result.Result
}

// Judge compares two results. Its error is source.Problems.
func Judge(base, changed Side, options Options) (*result.Comparison, error) {
	baseRuns, newRuns := runsOf(base.Result), runsOf(changed.Result)
	virtual := base.Result.Clock == result.VirtualClock && changed.Result.Clock == result.VirtualClock
	measured := map[string]float64{}
	for _, run := range slices.Concat(baseRuns, newRuns) {
		maps.Copy(measured, run.Figures)
	}
	metrics, err := choose(options.Metrics, slices.Sorted(maps.Keys(measured)), virtual)
	if err != nil {
		return nil, err
	}
	allowed, err := tolerances(options.Tolerances, metrics, virtual)
	if err != nil {
		return nil, err
	}

	c := &result.Comparison{
		SchemaVersion: result.SchemaVersion, Base: base.describe(len(baseRuns)), New: changed.describe(len(newRuns)),
		Warnings: differences(base.Result, changed.Result), Failures: []string{},
	}
	var tested []*float64
	for _, metric := range metrics {
		m := measure(metric, baseRuns, newRuns)
		m.Exact, m.TolerancePercent = isExact(metric, virtual), allowed[metric]
		if m.Base == nil || m.New == nil {
			unserved := ofServedPods.MatchString(metric) && base.Result.Clock == changed.Result.Clock &&
				(m.Base != nil || m.New != nil) && sameWorkload(metric, baseRuns[0], newRuns[0])
			if !unserved {
				c.Warnings = append(c.Warnings, metric+" is left out, since not every run of both sides measured it")
				continue
			}
		} else if !m.Exact {
			m.PValue = new(pValue(m.BaseValues, m.NewValues))
			m.LowPercent, m.HighPercent = changeInterval(m.BaseValues, m.NewValues)
			tested = append(tested, m.PValue)
		}
		c.Metrics = append(c.Metrics, m)
	}
	if err := checkJudged(options.Metrics, c.Metrics); err != nil {
		return nil, err
	}
	holm(tested)
	decidable := len(tested) == 0 || canDecide(len(baseRuns), len(newRuns), len(tested))
	if !decidable {
		c.Warnings = append(c.Warnings, fmt.Sprintf(
			"no timing can be shown better or worse with %d and %d runs: testing %d takes at least %d runs a side, so use --repeat %d",
			len(baseRuns), len(newRuns), len(tested), runsNeeded(len(tested)), recommendedRuns(len(tested))))
	}
	conclude(c, broken(base.Result, changed.Result), options.FailOnNoisy, decidable)
	return c, nil
}

// RunsFor is how many runs a side suit the metrics of a comparison.
func RunsFor(c *result.Comparison) int {
	tests := 0
	for _, m := range c.Metrics {
		if m.PValue != nil {
			tests++
		}
	}
	if tests == 0 {
		return 1
	}
	return recommendedRuns(tests)
}

// recommendedRuns leaves room for a stray run: at the bare minimum, any overlap hides a real change.
func recommendedRuns(tests int) int { return max(8, runsNeeded(tests)+2) }

func (s Side) describe(runs int) result.Side {
	return result.Side{Source: s.Source, Scenario: s.Result.Scenario, Runs: runs, Passed: s.Result.Passed, Environment: s.Result.Environment}
}

// sameWorkload tells a wait that went unmeasured from one whose workload only one side has.
func sameWorkload(metric string, base, changed result.Run) bool {
	if !strings.HasPrefix(metric, "workloads.") {
		return true
	}
	count := metric[:strings.LastIndex(metric, ".")] + ".count"
	_, inBase := base.Figures[count]
	_, inNew := changed.Figures[count]
	return inBase && inNew
}

// checkJudged refuses to pass a gate on a metric that it could not judge.
func checkJudged(patterns []string, judged []result.Change) error {
	var problems source.Problems
	for _, pattern := range patterns {
		m := matcher(pattern)
		if !slices.ContainsFunc(judged, func(c result.Change) bool { return m.MatchString(c.Metric) }) {
			problems.Add(source.Position{File: "--metric"}, "not every run of both sides measured "+source.Quote(pattern), "choose a metric that both have")
		}
	}
	return problems.Err()
}

func measure(metric string, baseRuns, newRuns []result.Run) result.Change {
	m := result.Change{
		Metric: metric, HigherIsBetter: higherIsBetter.MatchString(metric),
		BaseValues: valuesOf(baseRuns, metric), NewValues: valuesOf(newRuns, metric),
	}
	if len(m.BaseValues) == len(baseRuns) {
		m.Base = new(median(m.BaseValues).Median)
	}
	if len(m.NewValues) == len(newRuns) {
		m.New = new(median(m.NewValues).Median)
	}
	switch {
	case m.Base == nil || m.New == nil:
	case *m.Base == *m.New:
		m.ChangePercent = new(0.0)
	case *m.Base != 0:
		m.ChangePercent = new(100 * (*m.New - *m.Base) / *m.Base)
	}
	return m
}

func verdict(m *result.Change) result.Verdict {
	switch {
	case m.New == nil:
		m.Note = "the new side did not measure it, because pods were left waiting"
		return result.Worse
	case m.Base == nil:
		m.Note = "the base did not measure it, because pods were left waiting"
		return result.Better
	}
	direction := result.Worse
	if *m.New > *m.Base == m.HigherIsBetter {
		direction = result.Better
	}
	// The slack keeps a change of exactly the tolerance within it, whatever the rounding.
	within := func(percent *float64) bool { return percent != nil && math.Abs(*percent) <= m.TolerancePercent+1e-9 }
	overlap := slices.Min(m.BaseValues) <= slices.Max(m.NewValues) && slices.Min(m.NewValues) <= slices.Max(m.BaseValues)
	switch {
	case m.Exact && within(m.ChangePercent):
		return result.Unchanged
	case m.Exact && overlap:
		m.Note = "it varied from run to run by more than the change"
		return result.TooNoisy
	case m.Exact, *m.PValue <= alpha && !within(m.ChangePercent):
		return direction
	case within(m.LowPercent) && within(m.HighPercent):
		return result.Unchanged
	}
	return result.TooNoisy
}

func conclude(c *result.Comparison, broken []string, failOnNoisy, decidable bool) {
	var worse, noisy []string
	for i := range c.Metrics {
		m := &c.Metrics[i]
		m.Verdict = verdict(m)
		m.Passed = m.Verdict != result.Worse && (m.Verdict != result.TooNoisy || !failOnNoisy)
		switch m.Verdict {
		case result.Worse:
			worse = append(worse, m.Metric)
		case result.TooNoisy:
			noisy = append(noisy, m.Metric)
		}
	}
	if len(worse) > 0 {
		c.Failures = append(c.Failures, "worse: "+strings.Join(worse, ", "))
	}
	switch {
	case len(noisy) > 0 && failOnNoisy:
		c.Failures = append(c.Failures, "too noisy to tell: "+strings.Join(noisy, ", "))
	case len(noisy) > 0 && decidable:
		c.Warnings = append(c.Warnings, "some metrics are too noisy to tell: use more runs, a quieter machine or a wider --tolerance")
	}
	switch {
	case len(broken) > 0:
		c.Failures = append(c.Failures, "the new side fails what the base did not: "+strings.Join(broken, ", "))
	case c.Base.Passed && !c.New.Passed:
		c.Failures = append(c.Failures, "the new side failed its expectations or its audit, and the base did not")
	case !c.New.Passed:
		c.Warnings = append(c.Warnings, "both sides failed their expectations or their audit")
	case !c.Base.Passed:
		c.Warnings = append(c.Warnings, "the base failed its expectations or its audit")
	}
	c.Passed = len(c.Failures) == 0
}

// differences warns of whatever else could explain a change.
func differences(base, changed *result.Result) []string {
	warnings := []string{}
	differ := func(what, a, b string) {
		if a != b {
			warnings = append(warnings, fmt.Sprintf("%s: %q in the base, %q in the new", what, a, b))
		}
	}
	a, b := base.Environment, changed.Environment
	const environments = "the environments differ in "
	differ(environments+"fleetsim version", a.Fleetsim, b.Fleetsim)
	differ(environments+"Kubernetes version", a.Kubernetes, b.Kubernetes)
	differ(environments+"emulated version", a.EmulatedVersion, b.EmulatedVersion)
	differ(environments+"Go version", a.Go, b.Go)
	differ(environments+"platform", a.Platform, b.Platform)
	differ(environments+"CPUs", fmt.Sprint(a.CPUs), fmt.Sprint(b.CPUs))
	differ(environments+"CPU model", a.CPUModel, b.CPUModel)
	differ(environments+"scheduler profile", a.SchedulerProfile, b.SchedulerProfile)
	differ(environments+"client limits", a.ClientLimits, b.ClientLimits)
	differ(environments+"shortcuts", strings.Join(a.Shortcuts, " "), strings.Join(b.Shortcuts, " "))
	differ("the clocks differ", base.Clock, changed.Clock)
	differ("the seeds differ", fmt.Sprint(base.Seed), fmt.Sprint(changed.Seed))
	differ("the numbers of pods submitted differ", fmt.Sprint(base.Pods.Submitted), fmt.Sprint(changed.Pods.Submitted))
	if slices.ContainsFunc(slices.Concat(base.Findings, changed.Findings), func(f result.Finding) bool { return f.Kind == "saturated" }) {
		warnings = append(warnings, "the machine was saturated, so latencies include queueing")
	}
	return warnings
}
