package report

import (
	"slices"

	"github.com/fleetsim/fleetsim/sim/result"
)

// Table is one of a summary's tables, for a report in another form. Its text is not escaped.
type Table struct {
	Title  string
	Header []string
	Rows   [][]string
}

func (t table) export() Table { return Table{t.title, t.header, t.rows} }

// RunTables is what a run's summary says.
type RunTables struct {
	Overview, Medians, Policies, Faults, Pending, Findings, Expectations Table
	// Others are the summary's remaining tables, so that no report lacks one.
	Others []Table
	Notes  []string
}

// TablesOfRun gives the parts of a run's summary.
func TablesOfRun(r *result.Result) RunTables {
	p := summaryPage(r)
	take := func(t table) Table {
		p.tables = slices.DeleteFunc(p.tables, func(other table) bool { return other.title == t.title && slices.Equal(other.header, t.header) })
		return t.export()
	}
	tables := RunTables{
		Overview: take(overview(r)), Medians: take(medians(r)), Policies: take(policies(r)), Faults: take(faults(r)),
		Pending: take(pending(r)), Findings: take(findings(r)), Expectations: take(expectations(r)), Notes: p.notes,
	}
	for _, t := range p.tables {
		if len(t.rows) > 0 {
			tables.Others = append(tables.Others, t.export())
		}
	}
	return tables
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
