package htmlreport

import (
	"fmt"
	"io"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/result"
)

var verdictColours = map[result.Verdict]colour{result.Better: green, result.Worse: red, result.Unchanged: midGrey, result.TooNoisy: orange}

// Comparison writes the report of a comparison.
func Comparison(w io.Writer, c *result.Comparison) error {
	tables := report.TablesOfComparison(c)
	p := &page{
		Kind: "Comparison", Name: c.New.Scenario, Good: c.Passed, Status: "Passed", Answer: "No metric is worse by more than its tolerance.",
		Details: []string{tables.Title + "."}, Footer: madeBy(c.New.Environment),
	}
	for _, warning := range c.Warnings {
		p.Warnings = append(p.Warnings, "Warning: "+warning+".")
	}
	verdicts := map[result.Verdict]float64{}
	var bars []bar
	for _, m := range c.Metrics {
		if verdicts[m.Verdict]++; m.ChangePercent != nil {
			label := fmt.Sprintf("%+.1f%%", *m.ChangePercent)
			if m.LowPercent != nil && m.HighPercent != nil {
				label += fmt.Sprintf(" (%+.1f%% to %+.1f%%)", *m.LowPercent, *m.HighPercent)
			}
			bars = append(bars, bar{m.Metric, *m.ChangePercent, label, verdictColours[m.Verdict]})
		}
	}
	if noisy := verdicts[result.TooNoisy]; !c.Passed {
		p.Status, p.Answer = "Failed", "The comparison failed: "+strings.Join(c.Failures, "; ")+"."
	} else if noisy > 0 {
		p.Answer = fmt.Sprintf("No regression was shown, but %.0f of %s varied too much between runs to tell.", noisy, report.Plural(len(c.Metrics), "metric"))
	}
	chart := barFigure("Change of the median, with its 95% interval where runs vary", bars)
	for _, kind := range []struct {
		verdict result.Verdict
		label   string
	}{{result.Worse, "worse"}, {result.Better, "better"}, {result.Unchanged, "unchanged"}, {result.TooNoisy, "too noisy to tell"}} {
		p.tile(new(verdicts[kind.verdict]), report.Number, kind.label)
		if chart != nil {
			chart.key("■", verdictColours[kind.verdict], kind.label)
		}
	}
	p.add(section{Title: "Changes", Figures: []*figure{chart}, Tables: []*table{newTable(tables.Changes), newTable(tables.Notes)}})

	sides := report.Table{Header: []string{"Side", "Source", "Runs", "Expectations", "Scheduler", "fleetsim", "Machine"}}
	for i, s := range []result.Side{c.Base, c.New} {
		outcome := "FAIL"
		if s.Passed {
			outcome = "ok"
		}
		e := s.Environment
		sides.Rows = append(sides.Rows, []string{
			[]string{"base", "new"}[i], s.Source, report.Number(float64(s.Runs)), outcome, e.SchedulerProfile, e.Fleetsim, fmt.Sprintf("%d × %s", e.CPUs, e.CPUModel),
		})
	}
	p.add(section{Title: "What was compared", Tables: []*table{newTable(sides)}})
	return p.write(w)
}
