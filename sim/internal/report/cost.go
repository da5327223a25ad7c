package report

import (
	"cmp"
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
	heldPods := func(f result.Fault) bool { return f.Kind == "failNodes" && f.PodsEvicted > 0 }
	if r.Fleet.GPUs == 0 || !slices.ContainsFunc(r.Faults, heldPods) {
		return ""
	}
	return "As in Kubernetes, the pods of a failed node keep its GPUs until it returns. Those GPUs do no work, but count as allocated, " +
		"and towards their namespace's GPU-hours and cost."
}
