package capacity

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/timeline"
)

// The resources that the arithmetic counts: cards, cores, bytes and pod slots.
const (
	cards = iota
	cores
	memory
	slots
	resources
)

type amounts [resources]float64

const forever = time.Duration(math.MaxInt64)

// need is the least that one pod holds, wherever it runs.
type need struct {
	amounts
	workload string
	// pools has a 1 for each pool that may be able to run the pod, and a 0 for each that cannot.
	pools string
	// timed is false if only the run can tell when the pod arrives.
	timed           bool
	arrives, leaves time.Duration // if it does not wait
}

func (n *need) confinedTo(pools string) bool {
	for i := range len(pools) {
		if n.pools[i] > pools[i] {
			return false
		}
	}
	return true
}

// needsOf lists the pods that arrive before the run ends.
func needsOf(s *scenario.Scenario, line *timeline.Timeline) []need {
	var needs []need
	for t := range line.Tracks {
		track := &line.Tracks[t]
		var n need
		for i, arrival := range track.Arrivals {
			if s.Until != nil && arrival.Offset > *s.Until {
				break
			}
			if i == 0 || track.Workload.Trace != nil {
				n = needOf(s, track.Pod(i), track.Request(i))
			}
			n.workload, n.timed, n.arrives, n.leaves = track.Workload.Name, track.After == "", arrival.Offset, forever
			if arrival.Duration != nil {
				n.leaves = arrival.Offset + *arrival.Duration
			}
			needs = append(needs, n)
		}
	}
	return needs
}

func needOf(s *scenario.Scenario, pod *corev1.Pod, request *gpu.Request) need {
	n := need{amounts: amounts{slots: 1}}
	for _, c := range pod.Spec.Containers {
		n.amounts[cores] += c.Resources.Requests.Cpu().AsApproximateFloat64()
		n.amounts[memory] += c.Resources.Requests.Memory().AsApproximateFloat64()
	}
	pools, least := []byte(strings.Repeat("1", len(s.Fleet))), math.Inf(1)
	for p := range s.Fleet {
		if share, fits := shareOf(request, &s.Fleet[p]); fits {
			least = min(least, share)
		} else {
			pools[p] = '0'
		}
	}
	if n.pools = string(pools); !math.IsInf(least, 1) {
		n.amounts[cards] = least
	}
	return n
}

// shareOf is the fewest cards that a request can take on a pool. In doubt, it fits.
func shareOf(r *gpu.Request, pool *scenario.Pool) (share float64, fits bool) {
	if r == nil {
		return 0, true
	}
	spec := pool.GPU
	if pool.Machines != nil {
		spec = &gpu.Spec{Mode: gpu.Fractional}
	} else if spec == nil {
		return 0, false
	}
	model, known := gpu.Lookup(spec.Model)
	if known && len(r.Models) > 0 && !slices.ContainsFunc(r.Models, func(name string) bool {
		wanted, ok := gpu.Lookup(name)
		return !ok || wanted.Name == model.Name
	}) {
		return 0, false
	}
	share, fits = 1, true
	switch {
	case r.Profile != "" && spec.Mode != gpu.MIG:
		fits = false
	case spec.Mode == gpu.MIG && (r.Profile != "" || r.Memory != nil):
		most := 0
		for _, p := range model.Profiles {
			most = max(most, p.ComputeSlices)
		}
		for _, p := range model.Profiles {
			if p.Name == r.Profile || r.Memory != nil && r.Memory.CmpInt64(p.MemoryMiB<<20) <= 0 {
				share = min(share, float64(p.ComputeSlices)/float64(most))
			}
		}
	case spec.Mode == gpu.Shared && r.Memory != nil && known:
		share = min(1, r.Memory.AsApproximateFloat64()/float64(model.MemoryMiB<<20))
	case spec.Mode == gpu.Fractional && r.Fraction > 0:
		share = r.Fraction
	}
	return share * float64(max(1, r.Count)), fits
}

// supplyOf returns what the first 0, 1, ... most nodes of a pool offer.
func supplyOf(pool *scenario.Pool, most int) []amounts {
	supply := make([]amounts, most+1)
	for i := range most {
		node := pool.Node(i)
		offer := amounts{cores: node.CPU.AsApproximateFloat64(), memory: node.Memory.AsApproximateFloat64(), slots: float64(node.Pods)}
		if node.GPU != nil {
			offer[cards] = float64(node.GPU.Count)
		}
		for r := range offer {
			supply[i+1][r] = supply[i][r] + offer[r]
		}
	}
	return supply
}

// selfContained is true if the workloads are all the pods there are, as written, and the pools all the
// nodes. Manifests can add either, and they and webhooks can change or refuse pods. A scheduler configuration can switch off a filter.
func selfContained(s *scenario.Scenario) bool {
	leavesPodsAsWritten := []scenario.EventKind{
		scenario.Expect, scenario.TaintDevices, scenario.UntaintDevices, scenario.FailNodes, scenario.RecoverNodes, scenario.DrainNodes, scenario.ScaleFleet,
	}
	if slices.ContainsFunc(s.Events, func(e scenario.Event) bool { return !slices.Contains(leavesPodsAsWritten, e.Kind) }) {
		return false
	}
	return len(s.Applied())+len(s.Webhooks) == 0 && s.Scheduler.Config == nil && !slices.ContainsFunc(s.Workloads, func(w scenario.Workload) bool {
		return w.Template != nil && w.Template.Spec.NodeName != ""
	})
}

// mostEvictions is how often a pod and its replacements can be cut short in all, if the scenario sets a limit.
// An event that takes nodes away can do it once, since a replacement does not go back to them.
func mostEvictions(s *scenario.Scenario) (most int, limited bool) {
	for _, e := range s.Events {
		switch e.Kind {
		case scenario.Expect, scenario.RecoverNodes:
		case scenario.FailNodes, scenario.DrainNodes, scenario.ScaleFleet:
			most++
		default:
			return 0, false
		}
	}
	evicts := func(p scenario.Pool) bool {
		return p.Failures != nil || p.GPU != nil && len(p.GPU.Taints) > 0 ||
			slices.ContainsFunc(p.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoExecute })
	}
	unruly := func(w scenario.Workload) bool {
		return w.Priority != nil || mayEndEarly(w.Template) || most > 0 && w.Template != nil && len(w.Template.Spec.Tolerations) > 0
	}
	return most, selfContained(s) && !slices.ContainsFunc(s.Fleet, evicts) && !slices.ContainsFunc(s.Workloads, unruly)
}

// undisturbed is true if the scenario is self-contained, and every pod is admitted and runs for its whole duration.
func undisturbed(s *scenario.Scenario) bool {
	most, limited := mostEvictions(s)
	return limited && most == 0
}

// nodesDown is the most nodes of a pool that one event fails or drains by name or by count.
func nodesDown(s *scenario.Scenario, pool string) (most int) {
	for _, e := range s.Events {
		if set := cmp.Or(e.FailNodes, e.DrainNodes); set != nil && set.Pool == pool {
			most = max(most, set.Count)
		} else if set != nil {
			most = max(most, len(slices.DeleteFunc(slices.Clone(set.Names), func(node string) bool {
				owner, _ := s.PoolOf(node)
				return owner == nil || owner.Name != pool
			})))
		}
	}
	return most
}

func mayEndEarly(t *corev1.PodTemplateSpec) bool {
	if t == nil {
		return false
	}
	for key := range t.Annotations {
		if strings.HasPrefix(key, "fleetsim.io/") {
			return true
		}
	}
	spec := &t.Spec
	return spec.ActiveDeadlineSeconds != nil || spec.Priority != nil || spec.PriorityClassName != "" || spec.RuntimeClassName != nil ||
		spec.ServiceAccountName != "" || spec.Overhead != nil || spec.OS != nil || spec.HostUsers != nil
}
