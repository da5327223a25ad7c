package check

import (
	"cmp"
	"slices"

	"github.com/fleetsim/fleetsim/sim/verdict"
)

// conclude fills in all that follows from the findings of the report's objects. An Object without a name
// stands for text that could not be read, or for a golden file.
func conclude(r *verdict.Report) {
	r.Findings, r.Summary = []verdict.Finding{}, verdict.Summary{Unchanged: r.Summary.Unchanged}
	fileOrder := map[string]int{}
	for i := range r.Objects {
		object := &r.Objects[i]
		object.Status = verdict.Passed
		if object.Object != "" {
			r.Summary.Objects++
		}
		if slices.ContainsFunc(object.Findings, func(f verdict.Finding) bool { return f.Rule == verdict.RuleUnchecked }) {
			object.Status = verdict.Unchecked
			r.Summary.Unchecked++
		}
		for _, finding := range object.Findings {
			if _, seen := fileOrder[finding.File]; !seen {
				fileOrder[finding.File] = len(fileOrder)
			}
			r.Findings = append(r.Findings, finding)
			switch finding.Severity {
			case verdict.Error:
				object.Status = verdict.Failed
				r.Summary.Errors++
			case verdict.Warning:
				r.Summary.Warnings++
			case verdict.Info:
				r.Summary.Infos++
			}
		}
	}
	slices.SortStableFunc(r.Findings, func(a, b verdict.Finding) int {
		return cmp.Or(cmp.Compare(fileOrder[a.File], fileOrder[b.File]), cmp.Compare(a.Line, b.Line))
	})
	r.Passed = r.Summary.Errors == 0
}
