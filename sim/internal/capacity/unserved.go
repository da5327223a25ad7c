package capacity

import (
	"cmp"
	"fmt"

	"github.com/fleetsim/fleetsim/sim/internal/report"
)

// unserved warns of demand that a fleet passed without carrying. A wait target sees none of it.
func (p *probe) unserved() (warnings []string) {
	r := p.outcome.Result
	warn := func(format string, args ...any) {
		text := fmt.Sprintf(format, args...)
		if p.design.name != "" {
			text = "In the design “" + p.design.name + "”: " + text
		}
		warnings = append(warnings, text)
	}
	if r.Pods.Rejected > 0 {
		warn("The API server rejected %d of %s, so the fleet is not sized for them. To rule that out, expect pods.rejected == 0.",
			r.Pods.Rejected, report.Plural(r.Pods.Submitted, "pod"))
	}
	for i := range p.design.scenario.Workloads {
		w := &p.design.scenario.Workloads[i]
		pods := r.Workloads[w.Name].Pods
		if pods.Evicted > 0 && !w.Restart {
			warn("The workload %s lost %d of its %s to eviction, and the fleet is not sized to run them again. For that, give it restart: true.",
				w.Name, pods.Evicted, report.Plural(pods.Submitted, "pod"))
		}
	}
	if mean := r.GPU.MeanAllocatedPercent; mean != nil && *mean == 0 && *cmp.Or(r.GPU.AllocatedPercent, mean) == 0 {
		warn("No pod held a GPU, so GPUs played no part in the answer. Check the workloads' gpu keys and the traces' columns.")
	}
	return warnings
}
