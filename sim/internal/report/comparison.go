package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/fleetsim/fleetsim/sim/result"
)

// ComparisonSummary writes a comparison for a terminal.
func ComparisonSummary(w io.Writer, c *result.Comparison) error {
	return comparisonPage(c).writeText(w)
}

// ComparisonMarkdown writes a comparison for a pull request.
func ComparisonMarkdown(w io.Writer, c *result.Comparison) error {
	return comparisonPage(c).writeMarkdown(w)
}

func comparisonPage(c *result.Comparison) *page {
	changes := table{header: []string{"Metric", "Base", "New", "Change", "95% interval", "p", "Tolerance", "Verdict"}}
	notes := table{title: "Notes", header: []string{"Metric", "Note"}, bare: true}
	noisy := 0
	for _, m := range c.Metrics {
		changes.add(m.Metric, optional(m.Base, formatOf(m.Metric)), optional(m.New, formatOf(m.Metric)),
			optional(m.ChangePercent, signedPercentage), interval(m), optional(m.PValue, func(p float64) string { return fmt.Sprintf("%.3f", p) }),
			Number(m.TolerancePercent)+"%", verdictWords[m.Verdict])
		if m.Note != "" {
			notes.add(m.Metric, m.Note)
		}
		if m.Verdict == result.TooNoisy {
			noisy++
		}
	}
	p := &page{
		title: fmt.Sprintf("%s (%s) against the base %s (%s)",
			c.New.Source, Plural(c.New.Runs, "run"), c.Base.Source, Plural(c.Base.Runs, "run")),
		tables:  []table{changes, notes},
		verdict: "PASSED: no regression",
	}
	for _, warning := range c.Warnings {
		p.notes = append(p.notes, "Warning: "+warning+".")
	}
	switch {
	case !c.Passed:
		p.verdict = "FAILED: " + strings.Join(c.Failures, "; ")
	case noisy > 0:
		p.verdict = fmt.Sprintf("PASSED: no regression shown, with %d of %s too noisy to tell", noisy, Plural(len(c.Metrics), "metric"))
	}
	return p
}

var verdictWords = map[result.Verdict]string{
	result.Better: "better", result.Worse: "WORSE", result.Unchanged: "unchanged", result.TooNoisy: "too noisy",
}

func signedPercentage(v float64) string { return fmt.Sprintf("%+.1f%%", v) }

func interval(m result.Change) string {
	switch {
	case m.LowPercent != nil && m.HighPercent != nil:
		return signedPercentage(*m.LowPercent) + " to " + signedPercentage(*m.HighPercent)
	case m.Exact:
		return "noise-free"
	}
	return notMeasured
}

// ComparisonJUnit writes a test case for each metric. One that is too noisy to tell, and allowed to be, is skipped.
func ComparisonJUnit(w io.Writer, c *result.Comparison) error {
	suite := junitSuite{Name: Plain("compare " + c.New.Scenario)}
	// If both sides failed, the new one may still have broken something that the base held.
	failedOnNoMetric := !c.Passed && !slices.ContainsFunc(c.Metrics, func(m result.Change) bool { return !m.Passed })
	suite.add("passes if the base does", (c.New.Passed || !c.Base.Passed) && !failedOnNoMetric, fmt.Sprintf("base passed: %t, new passed: %t", c.Base.Passed, c.New.Passed))
	for _, m := range c.Metrics {
		observed := fmt.Sprintf("%s: from %s to %s, change %s (%s), tolerance %s%%. %s", verdictWords[m.Verdict],
			optional(m.Base, Number), optional(m.New, Number), optional(m.ChangePercent, signedPercentage), interval(m), Number(m.TolerancePercent), m.Note)
		if m.Verdict == result.TooNoisy && m.Passed {
			suite.skip(m.Metric, observed)
		} else {
			suite.add(m.Metric, m.Passed, observed)
		}
	}
	return suite.write(w)
}

// ComparisonBenchmarks writes every run's figures in Go's benchmark format, for `benchstat -col side`.
func ComparisonBenchmarks(w io.Writer, c *result.Comparison) error {
	var b strings.Builder
	for _, m := range c.Metrics {
		better := "lower"
		if m.HigherIsBetter {
			better = "higher"
		}
		fmt.Fprintf(&b, "Unit %s better=%s\n", oneWord(m.Metric), better)
	}
	// Both sides go under one name, or benchstat would not pair them.
	name := "BenchmarkScenario/name=" + oneWord(c.Base.Scenario)
	side := func(label string, values func(result.Change) []float64) {
		fmt.Fprintf(&b, "\nside: %s\n", label)
		for _, m := range c.Metrics {
			for _, v := range values(m) {
				fmt.Fprintf(&b, "%s 1 %s %s\n", name, strconv.FormatFloat(v, 'f', -1, 64), oneWord(m.Metric))
			}
		}
	}
	side("base", func(m result.Change) []float64 { return m.BaseValues })
	side("new", func(m result.Change) []float64 { return m.NewValues })
	_, err := io.WriteString(w, b.String())
	return err
}

// oneWord also replaces hyphens and slashes, which the format gives meanings.
func oneWord(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '.' || unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '_'
	}, text)
}
