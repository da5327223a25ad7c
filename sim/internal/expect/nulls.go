package expect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/sim/result"
)

var unseenElsewhere = []string{"admission", "counts", "scheduler", "peakMemoryBytes"}

// whyNull says why a run did not measure the figure at path.
func whyNull(path string, r *result.Result) string {
	group, _, _ := strings.Cut(strings.Replace(path, "[", ".", 1), ".")
	if r.Environment.SchedulerProfile == result.External && slices.Contains(unseenElsewhere, group) {
		return "it cannot be observed on another control plane"
	}
	switch group {
	case "throughput", "admission", "request":
		return whyNoSpeed(group, r)
	case "wait", "startup", "workloads":
		return whyNoDelay(path, r)
	case "tokens", "reads":
		return "the run had no " + group
	case "gpu":
		if r.Fleet.GPUs == 0 {
			return "the fleet has no GPUs"
		}
	case "cost":
		return "no pool has an hourlyCost"
	case "namespaces":
		if r.GPU.AllocatedHours == nil {
			return "the fleet has no GPUs"
		}
		return "it needs an hourlyCost on every pool whose cards the namespace held"
	case "fleet":
		if path == "fleet.hourlyCost" {
			return "no pool has an hourlyCost"
		}
	case "counts":
		switch {
		case r.Pods.Submitted == 0:
			return "no pod was submitted"
		case path == "counts.allocatorCallsPerPod" && r.Environment.SchedulerProfile == "stock":
			return "the stock scheduler profile does not count allocator calls"
		}
	}
	if r.WallSeconds == nil {
		return "it is known only once the run has finished"
	}
	return "it could not be observed in this run"
}

func whyNoSpeed(group string, r *result.Result) string {
	switch {
	case r.Clock == result.VirtualClock:
		return "the virtual clock measures no speeds or latencies; use clock: real"
	case group == "throughput":
		return "no pod reached Running, or no claim was allocated"
	case group == "request":
		return "no workload created a pod"
	case r.Admission.MaxMs == nil:
		return "no pod create was timed"
	}
	return "it was not timed in any pod create"
}

func whyNoDelay(path string, r *result.Result) string {
	stages := map[string]result.Workload{"": {Wait: r.Wait, Startup: r.Startup}}
	for name, w := range r.Workloads {
		stages[join("workloads", name)] = w
	}
	for prefix, w := range stages {
		switch {
		case strings.HasPrefix(path, join(prefix, "wait")+"."):
			return whyUnranked(w.Wait, "no pod was admitted", "not bound to a node")
		case strings.HasPrefix(path, join(prefix, "startup")+"."):
			return whyUnranked(w.Startup, "no pod was bound to a node", "bound but not started")
		}
	}
	return "it was not measured"
}

func whyUnranked(d result.Delay, none, unfinished string) string {
	if d.Count == 0 {
		return none
	}
	return fmt.Sprintf("it lands on a pod that is %s (%d of %d)", unfinished, d.Unfinished, d.Count)
}
