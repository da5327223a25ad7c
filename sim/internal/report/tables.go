package report

import "github.com/fleetsim/fleetsim/sim/result"

// Table is one of a summary's tables, for a report in another form. Its text is not escaped.
type Table struct {
	Header []string
	Rows   [][]string
}

func (t table) export() Table { return Table{t.header, t.rows} }

// RunTables is what a run's summary says.
type RunTables struct {
	Overview, Medians, Policies, Faults, Pending, Findings, Expectations Table
	Notes                                                                []string
}

// TablesOfRun gives the parts of a run's summary.
func TablesOfRun(r *result.Result) RunTables {
	return RunTables{
		overview(r).export(), medians(r).export(), policies(r).export(), faults(r).export(),
		pending(r).export(), findings(r).export(), expectations(r).export(), summaryPage(r).notes,
	}
}

// ComparisonTables is what a comparison's summary says.
type ComparisonTables struct {
	Title          string
	Changes, Notes Table
}

// TablesOfComparison gives the parts of a comparison's summary.
func TablesOfComparison(c *result.Comparison) ComparisonTables {
	p := comparisonPage(c)
	return ComparisonTables{p.title, p.tables[0].export(), p.tables[1].export()}
}

// PlanTables is what a plan's summary says.
type PlanTables struct {
	Order, Alternatives, Proof, Pending, Probes Table
}

// TablesOfPlan gives the parts of a plan's summary.
func TablesOfPlan(p *result.Plan) PlanTables {
	return PlanTables{order(p).export(), alternatives(p).export(), proof(p).export(), missPending(p).export(), probes(p).export()}
}

// Number writes a figure as every report does.
func Number(v float64) string { return number(v) }

// Seconds writes a length of time, as in 1h30m.
func Seconds(v float64) string { return seconds(v) }

// Milliseconds writes a latency.
func Milliseconds(v float64) string { return milliseconds(v) }

// Percentage writes a share.
func Percentage(v float64) string { return percentage(v) }

// Plural writes a count and its noun.
func Plural(n int, noun string) string { return plural(n, noun) }

// Optional formats a figure that may not have been measured.
func Optional(v *float64, format func(float64) string) string { return optional(v, format) }
