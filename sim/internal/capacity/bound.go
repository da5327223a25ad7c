package capacity

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// floor is the least that some pools must offer together.
type floor struct {
	pools string // as in need
	amounts
}

// maxPoolSets keeps a fleet of many pools from costing a pass over the pods for each combination.
const maxPoolSets = 32

// arithmetic works out floors from the pods' sizes and times, as if cards could be cut and moved at will.
type arithmetic struct {
	scenario *scenario.Scenario
	needs    []need
}

// floors returns those that are certain, and those that a fleet probably needs.
func (a arithmetic) floors(g *goals) (certain, likely []floor) {
	keep := func(sound bool, floors []floor) {
		if likely = append(likely, floors...); sound {
			certain = append(certain, floors...)
		}
	}
	for _, goal := range g.waits {
		keep(undisturbed(a.scenario), a.each(goal.workload, func(pods []need, pools string) amounts { return a.toWait(pods, pools, goal) }))
	}
	for _, goal := range g.ends {
		if goal.nonePending {
			keep(undisturbed(a.scenario), a.each(goal.workload, a.toLeaveNonePending))
		} else {
			keep(selfContained(a.scenario), a.each(goal.workload, func(pods []need, pools string) amounts { return toRun(pods, pools, goal.running) }))
		}
	}
	if len(likely) == 0 {
		keep(false, a.each("", func(pods []need, pools string) amounts { return a.toWait(pods, pools, waitGoal{percentile: 100}) }))
	}
	return certain, likely
}

// each finds a floor for the whole fleet, and for each set of pools to which some pod is confined.
func (a arithmetic) each(workload string, least func(pods []need, pools string) amounts) (floors []floor) {
	pods := a.needs
	if workload != "" {
		pods = slices.DeleteFunc(slices.Clone(pods), func(n need) bool { return n.workload != workload })
	}
	sets, union := map[string]bool{}, make([]byte, len(a.scenario.Fleet))
	for _, n := range pods {
		if !sets[n.pools] && len(sets) < maxPoolSets {
			sets[n.pools] = true
		}
		for i := range union {
			union[i] = max(union[i], n.pools[i])
		}
	}
	if len(pods) > 0 {
		sets[string(union)] = true
	}
	for _, pools := range slices.Sorted(maps.Keys(sets)) {
		floors = append(floors, floor{pools, least(pods, pools)})
	}
	return floors
}

// toWait finds the busiest instant. A pod that waits no longer than the limit is running from its
// arrival plus the limit until its arrival plus its duration, whenever in between it started.
func (a arithmetic) toWait(pods []need, pools string, goal waitGoal) (least amounts) {
	type change struct {
		at   time.Duration
		sign float64
		*need
	}
	var changes []change
	var largest amounts
	for i := range pods {
		n := &pods[i]
		from := n.arrives + goal.limit
		switch until := a.scenario.Until; {
		case !n.timed && (until != nil || n.leaves != forever):
			continue
		case !n.timed:
			from = forever - 1
		case until != nil:
			from = min(from, *until)
		}
		if from < n.leaves && n.confinedTo(pools) {
			changes = append(changes, change{from, +1, n}, change{n.leaves, -1, n})
			for r := range largest {
				largest[r] = max(largest[r], n.amounts[r])
			}
		}
	}
	slices.SortFunc(changes, func(x, y change) int { return cmp.Or(cmp.Compare(x.at, y.at), cmp.Compare(x.sign, y.sign)) })
	var held amounts
	for _, c := range changes {
		for r := range held {
			held[r] += c.sign * c.amounts[r]
			least[r] = max(least[r], held[r]-float64(goal.spared(len(pods)))*largest[r])
		}
	}
	return least
}

// toLeaveNonePending adds up the pods that cannot have ended when the run does.
func (a arithmetic) toLeaveNonePending(pods []need, pools string) (least amounts) {
	until := a.scenario.Until
	for _, n := range pods {
		if n.confinedTo(pools) && (until == nil && n.leaves == forever || until != nil && n.timed && n.leaves > *until) {
			for r := range least {
				least[r] += n.amounts[r]
			}
		}
	}
	return least
}

// toRun adds up the smallest pods that make up the number. A replacement has the size of the pod that it replaces.
func toRun(pods []need, pools string, running int) (least amounts) {
	for r := range least {
		sizes := make([]float64, len(pods))
		for i, n := range pods {
			if n.confinedTo(pools) {
				sizes[i] = n.amounts[r]
			}
		}
		slices.Sort(sizes)
		for _, size := range sizes[:min(running, len(sizes))] {
			least[r] += size
		}
	}
	return least
}

// meets returns the test of whether a fleet reaches every floor. A pool that is scaled counts at its largest.
func meets(s *scenario.Scenario, vary []scenario.Range, floors []floor) func(counts) bool {
	// Sums of sevenths must not rule out a fleet that is exactly full.
	const rounding = 1 + 1e-6
	varied, scaled, supply := make([]int, len(s.Fleet)), make([]int, len(s.Fleet)), make([][]amounts, len(s.Fleet))
	for p := range s.Fleet {
		pool := s.Fleet[p]
		most := s.PeakCount(&pool)
		if varied[p] = slices.IndexFunc(vary, func(r scenario.Range) bool { return r.Pool == pool.Name }); varied[p] >= 0 {
			pool.Count, most = 0, max(most, vary[varied[p]].Max)
		}
		scaled[p], supply[p] = s.PeakCount(&pool), supplyOf(&pool, most)
	}
	return func(c counts) bool {
		for _, f := range floors {
			var offered amounts
			for p, count := range scaled {
				if varied[p] >= 0 {
					count = max(count, c[varied[p]])
				}
				for r := 0; r < resources && f.pools[p] == '1'; r++ {
					offered[r] += supply[p][count][r]
				}
			}
			for r := range offered {
				if offered[r]*rounding+rounding-1 < f.amounts[r] {
					return false
				}
			}
		}
		return true
	}
}
