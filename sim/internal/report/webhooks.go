package report

import (
	"maps"
	"slices"

	"github.com/fleetsim/fleetsim/sim/result"
)

func webhooks(r *result.Result) table {
	t := table{header: []string{"Webhook", "Called", "Mutated", "Denied", "Failed", "Ignored", "p50", "p99"}, brief: 2 * briefRows}
	for _, name := range slices.Sorted(maps.Keys(r.Admission.Webhooks)) {
		w := r.Admission.Webhooks[name]
		t.add(name, integer(w.Count), integer(w.Mutated), integer(w.Denied), integer(w.Failed), integer(w.Ignored),
			optional(w.P50Ms, Milliseconds), optional(w.P99Ms, Milliseconds))
	}
	return t
}
