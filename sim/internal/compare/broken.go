package compare

import (
	"fmt"
	"slices"

	"github.com/fleetsim/fleetsim/sim/result"
)

// broken lists the expectations, and the audit, that held in the base and do not in the new side.
func broken(base, changed *result.Result) (list []string) {
	for _, e := range changed.Expectations {
		held := func(b result.Expectation) bool { return b.Passed && b.Expression == e.Expression && b.When == e.When }
		if !e.Passed && (base.Passed || slices.ContainsFunc(base.Expectations, held)) {
			list = append(list, fmt.Sprintf("%s (%s)", e.Expression, e.Observed))
		}
	}
	violated := func(r *result.Result) bool { return r.Audit.Enforced && r.Audit.Violations > 0 }
	if violated(changed) && !violated(base) {
		list = append(list, "the audit")
	}
	return list
}
