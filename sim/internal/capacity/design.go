package capacity

import (
	"fmt"
	"math"
	"slices"

	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/timeline"
)

// design is one alternative, ready to be searched.
type design struct {
	name string
	set  []string
	// scenario has every varied pool at its largest.
	scenario *scenario.Scenario
	vary     []scenario.Range
	goals    *goals
	priced   bool
	identity identity
	warnings []string

	// bySeed has an entry for each of the plan's seeds, and together is for all at once.
	bySeed   []trial
	together *space
	bounded  bool
}

// trial is a design under one seed.
type trial struct {
	*space
	// pods counts the arrivals by workload, and all of them under the empty name.
	pods map[string]int
}

// pricesPerUnit makes prices whole numbers, so that equal sums are equal.
const pricesPerUnit = 1e6

func newDesign(s *scenario.Scenario, index int, seeds []int64) (*design, error) {
	d := &design{scenario: s, vary: slices.Clone(s.Plan.Vary)}
	if len(s.Plan.Alternatives) > 0 {
		d.name, d.set = s.Plan.Alternatives[index].Name, s.Plan.Alternatives[index].Set
	}
	base, err := d.newSpace()
	if err != nil {
		return nil, err
	}
	if d.goals, err = readGoals(s.Expect); err != nil {
		return nil, err
	}
	if d.identity, err = identify(s); err != nil {
		return nil, err
	}
	var down counts
	for _, r := range d.vary {
		down = append(down, nodesDown(s, r.Pool))
	}
	var allCertain, allLikely []floor
	bound := func(certain, likely []floor) *space {
		bounded := base
		enough := meets(s, d.vary, likely)
		bounded.possible, bounded.likely = meets(s, d.vary, certain), func(c counts) bool {
			working := make(counts, len(c))
			for i := range c {
				working[i] = max(0, c[i]-down[i])
			}
			return enough(working)
		}
		return &bounded
	}
	for _, seed := range seeds {
		seeded := d.at(base.max, seed)
		line, err := timeline.Build(seeded)
		if err != nil {
			return nil, err
		}
		needs, pods := needsOf(seeded, line), map[string]int{}
		for _, n := range needs {
			pods[""]++
			pods[n.workload]++
		}
		certain, likely := arithmetic{seeded, needs}.floors(d.goals)
		d.bySeed = append(d.bySeed, trial{bound(certain, likely), pods})
		allCertain, allLikely = append(allCertain, certain...), append(allLikely, likely...)
	}
	d.together = bound(allCertain, allLikely)
	d.bounded = !d.together.possible(base.min)
	return d, nil
}

func (d *design) newSpace() (space, error) {
	var sp space
	var problems source.Problems
	s := d.scenario
	d.priced = slices.ContainsFunc(d.vary, func(r scenario.Range) bool { return s.Pool(r.Pool).HourlyCost != nil })
	for i := range d.vary {
		r := &d.vary[i]
		pool := s.Pool(r.Pool)
		if least := s.LeastCount(pool); least > r.Min {
			d.warn("The search starts at %s of %s, not %d, because the scenario's events act on that many.", report.Plural(least, "node"), r.Pool, r.Min)
			r.Min = least
		}
		if slices.ContainsFunc(s.Events, func(e scenario.Event) bool { return e.ScaleFleet != nil && e.ScaleFleet.Pool == r.Pool }) {
			d.warn("An event scales %s. The plan chooses and prices only its count at the start.", r.Pool)
		}
		var price float64
		if pool.HourlyCost != nil {
			price = math.Round(*pool.HourlyCost * pricesPerUnit)
		} else if d.priced {
			problems.Add(pool.Position, r.Pool+" has no hourlyCost, so it cannot be weighed against the pools that have one", "give every varied pool an hourlyCost, or none")
		}
		sp.min, sp.max, sp.prices = append(sp.min, r.Min), append(sp.max, r.Max), append(sp.prices, price)
	}
	for _, pool := range s.Fleet {
		if d.priced && pool.HourlyCost == nil && pool.Count > 0 {
			d.warn("The costs leave out the pool %s, which has no hourlyCost.", pool.Name)
		}
	}
	if slices.ContainsFunc(s.Applied(), func(o manifest.Object) bool { return o.Kind == "Node" }) {
		d.warn("The plan's nodes, GPUs and costs are on top of the nodes from an import or from manifests.")
	}
	if sp.lines() > MaxLines {
		problems.Add(d.vary[0].Position, fmt.Sprintf("apart from the widest, these ranges have more than the limit of %d combinations", MaxLines), "narrow them, or vary fewer pools")
	}
	if len(s.Expect) == 0 && !slices.ContainsFunc(s.Events, func(e scenario.Event) bool { return e.Kind == scenario.Expect }) {
		problems.Add(s.Plan.Position, "the scenario has no expectations, so any fleet would do", "say what the fleet must achieve, as in expect: [wait.p99Seconds < 300]")
	}
	return sp, problems.Err()
}

func (d *design) warn(format string, args ...any) {
	d.warnings = append(d.warnings, fmt.Sprintf(format, args...))
}

// at returns the scenario for one run.
func (d *design) at(fleet counts, seed int64) *scenario.Scenario {
	s := *d.scenario
	s.Seed, s.Plan, s.Fleet = seed, nil, slices.Clone(s.Fleet)
	for i, r := range d.vary {
		s.Pool(r.Pool).Count = fleet[i]
	}
	return &s
}
