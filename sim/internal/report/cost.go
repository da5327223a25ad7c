package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fleetsim/fleetsim/sim/result"
)

// namespaces lists the heaviest users first, under what nobody used. One namespace with no prices is not worth a table.
func namespaces(r *result.Result) table {
	if r.GPU.UnallocatedHours == nil || r.SimulatedSeconds == 0 || len(r.Namespaces) < 2 && r.Cost.Total == nil {
		return table{}
	}
	t := table{title: "GPU-hours and cost", header: []string{"Namespace", "GPU-hours", "Cost"}}
	row := func(name string, hours, cost *float64) { t.add(name, optional(hours, Number), optional(cost, Money)) }
	row("(idle cards)", r.GPU.UnallocatedHours, r.Cost.Idle)
	if cost := r.Cost.WithoutGPUs; cost != nil && *cost > 0 {
		row("(nodes without cards)", nil, cost)
	}
	t.brief = len(t.rows) + briefRows
	hours := func(name string) float64 { return *cmp.Or(r.Namespaces[name].GPUHours, new(0.0)) }
	for _, name := range slices.SortedFunc(maps.Keys(r.Namespaces), func(a, b string) int {
		return cmp.Or(cmp.Compare(hours(b), hours(a)), cmp.Compare(a, b))
	}) {
		row(name, r.Namespaces[name].GPUHours, r.Namespaces[name].Cost)
	}
	return t
}

// failedNodeNote explains GPU-hours beyond what the jobs ran for, or is empty.
func failedNodeNote(r *result.Result) string {
	dead := r.GPU.HeldOnFailedNodesHours
	if dead == nil || *dead == 0 {
		return ""
	}
	return fmt.Sprintf("As in Kubernetes, the pods of a failed node keep its GPUs until it returns. %.1f GPU-hours did no work, but count as allocated, "+
		"and towards their namespace's GPU-hours and cost.", *dead)
}
