package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/result"
)

// conclude describes the searches, which must all be over.
func (p *Planner) conclude() *result.Plan {
	first := p.designs[0]
	plan := &result.Plan{
		SchemaVersion: result.SchemaVersion, Scenario: first.scenario.Name, Description: first.scenario.Description,
		Priced: first.priced, Seeds: p.seeds, WaitTarget: first.goals.waitTarget(), Probes: []result.Probe{},
	}
	if p.shard.Count > 1 {
		plan.Shard = fmt.Sprintf("%d/%d", p.shard.Index, p.shard.Count)
	}
	var answers, misses []*probe
	for i, d := range p.designs {
		fronts := p.fronts(i)
		var used []*probe
		for _, f := range fronts {
			for _, run := range f.used {
				if !slices.Contains(used, run) {
					used, plan.Probes = append(used, run), append(plan.Probes, p.summarise(run))
				}
			}
		}
		alternative := describe(d)
		if plan.Shard == "" {
			if last := fronts[len(fronts)-1]; last.best != nil {
				answers = append(answers, p.prove(&alternative, last, plan.WaitPercentile()))
			} else {
				miss := nearestMiss(last.used)
				misses, alternative.NearestMiss = append(misses, miss), new(p.summarise(miss))
			}
		}
		plan.Alternatives = append(plan.Alternatives, alternative)
	}
	switch {
	case len(answers) > 0:
		best := slices.MinFunc(answers, p.compareAnswers)
		plan.Found, plan.Best, plan.Run = true, new(p.summarise(best)), best.outcome.Result
	case len(misses) > 0:
		miss := nearestMiss(misses)
		plan.NearestMiss, plan.Run = new(p.summarise(miss)), miss.outcome.Result
	}
	plan.Assumptions, plan.Warnings = p.assumptions(), p.allWarnings(plan.WaitPercentile())
	for _, answer := range answers {
		plan.Warnings = append(plan.Warnings, answer.unserved()...)
	}
	return plan
}

// prove fills in an alternative's answer, and returns the run that stands for it.
func (p *Planner) prove(a *result.Alternative, f front, percentile int) *probe {
	_, passes, _ := p.ask(f, question{f.best, true})
	best := slices.MaxFunc(passes, func(a, b *probe) int { return cmp.Compare(a.wait(percentile), b.wait(percentile)) })
	a.Best = new(p.summarise(best))
	for _, fleet := range f.oneFewer() {
		v, runs, _ := p.ask(f, question{fleet, true})
		if i := slices.IndexFunc(runs, func(run *probe) bool { return run.verdict == v }); i >= 0 {
			a.OneFewer = append(a.OneFewer, p.summarise(runs[i]))
		}
	}
	return best
}

// compareAnswers breaks a tie in favour of the design that any cluster can run.
func (p *Planner) compareAnswers(a, b *probe) int {
	x, y := p.summarise(a), p.summarise(b)
	byCost := 0
	if a.design.priced {
		byCost = cmp.Compare(*x.HourlyCost, *y.HourlyCost)
	} else {
		byCost = cmp.Compare(x.Nodes, y.Nodes)
	}
	return cmp.Or(byCost, cmp.Compare(oneIf(a.design.needsScheduler()), oneIf(b.design.needsScheduler())), cmp.Compare(x.Nodes, y.Nodes))
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// wait is infinite if the percentile lands on a pod that was never bound. The run must be full.
func (p *probe) wait(percentile int) float64 {
	return *cmp.Or(p.outcome.Result.Wait.Percentile(percentile), new(math.Inf(1)))
}

// nearestMiss is the failed full run that missed the fewest expectations, and then served the most pods the soonest.
func nearestMiss(runs []*probe) *probe {
	runs = slices.DeleteFunc(slices.Clone(runs), func(p *probe) bool { return p.verdict == passed || p.outcome.Result == nil })
	return slices.MinFunc(runs, func(a, b *probe) int {
		x, y := a.outcome.Result, b.outcome.Result
		return cmp.Or(cmp.Compare(len(missed(x)), len(missed(y))), cmp.Compare(x.Wait.Unfinished, y.Wait.Unfinished),
			cmp.Compare(a.wait(99), b.wait(99)),
			// Of fleets that are too small the largest is the nearest, and the reverse.
			cmp.Compare(a.verdict, b.verdict), cmp.Compare(y.Fleet.Nodes, x.Fleet.Nodes)*(1-2*oneIf(a.verdict == tooLarge)))
	})
}

func missed(r *result.Result) []result.Expectation {
	failed := slices.DeleteFunc(slices.Clone(r.Expectations), func(e result.Expectation) bool { return e.Passed })
	if r.Audit.Enforced && r.Audit.Violations > 0 {
		failed = append(failed, result.Expectation{Expression: "the audit", Observed: report.Plural(r.Audit.Violations, "violation")})
	}
	return failed
}

func (p *Planner) summarise(run *probe) result.Probe {
	d := run.design
	s := d.at(run.fleet, p.seeds[run.seed])
	summary := result.Probe{
		Alternative: d.name, Counts: map[string]int{}, GPUs: s.Cards(),
		Seed: s.Seed, Passed: run.verdict == passed, Stopped: run.outcome.Stopped,
	}
	for i, r := range d.vary {
		summary.Counts[r.Pool] = run.fleet[i]
	}
	var price float64
	for _, pool := range s.Fleet {
		summary.Nodes += pool.Count
		price += float64(pool.Count) * math.Round(*cmp.Or(pool.HourlyCost, new(0.0))*pricesPerUnit)
	}
	if d.priced {
		summary.HourlyCost = new(price / pricesPerUnit)
	}
	r := run.outcome.Result
	if r == nil {
		return summary
	}
	summary.Wait, summary.MeanAllocatedPercent, summary.Missed, summary.Pending = &r.Wait, r.GPU.MeanAllocatedPercent, missed(r), r.Pending
	// A fleet that changes has no one price, and cards from outside the pools have none at all.
	steady := r.Fleet.GPUs == summary.GPUs && !slices.ContainsFunc(s.Events, func(e scenario.Event) bool { return e.ScaleFleet != nil })
	if used := meanWorkingGPUs(r); d.priced && steady && used > 0 {
		summary.CostPerUsedGPUHour = new(*summary.HourlyCost / used)
	}
	return summary
}

// meanWorkingGPUs leaves out those that stay allocated on a failed node.
func meanWorkingGPUs(r *result.Result) float64 {
	allocated := float64(r.Fleet.GPUs) * ptr.Deref(r.GPU.MeanAllocatedPercent, 0) / 100
	if dead := ptr.Deref(r.GPU.HeldOnFailedNodesHours, 0); dead > 0 {
		return allocated * (1 - dead / *r.GPU.AllocatedHours)
	}
	return allocated
}

// needsScheduler is true of indexed on the real clock too, where waits depend on its speed.
func (d *design) needsScheduler() bool {
	profile := d.scenario.Scheduler.Profile
	return profile == scenario.Packed || profile == scenario.Indexed && d.scenario.Clock == scenario.RealClock
}

func describe(d *design) result.Alternative {
	a := result.Alternative{
		Name: d.name, Set: append([]string{}, d.set...), OneFewer: []result.Probe{},
		SchedulerProfile: string(d.scenario.Scheduler.Profile), NeedsScheduler: d.needsScheduler(),
	}
	for _, pool := range d.scenario.Fleet {
		planned := result.PlannedPool{Name: pool.Name, Min: pool.Count, Max: pool.Count, HourlyCost: pool.HourlyCost, Cards: "no GPUs"}
		if i := slices.IndexFunc(d.vary, func(r scenario.Range) bool { return r.Pool == pool.Name }); i >= 0 {
			planned.Varied, planned.Min, planned.Max = true, d.vary[i].Min, d.vary[i].Max
		}
		if spec := pool.GPU; spec != nil {
			planned.Cards = fmt.Sprintf("%d × %s, %s", spec.Count, spec.Model, cmp.Or(spec.Mode, gpu.Whole))
		} else if pool.Machines != nil {
			planned.Cards = "as its file lists"
		}
		a.Pools = append(a.Pools, planned)
	}
	return a
}

func (p *Planner) assumptions() []string {
	list := []string{"A fleet that is too small stays too small when nodes are taken away. So one failed run rules out every smaller fleet, and not every count was tried."}
	add := func(holds bool, text string) {
		if holds && !slices.Contains(list, text) {
			list = append(list, text)
		}
	}
	for _, d := range p.designs {
		add(d.bounded, "Fleets with too few GPUs, cores, bytes of memory or pod slots for the demand, even if perfectly packed, were ruled out by arithmetic.")
		add(len(d.goals.ceilings) > 0, fmt.Sprintf("A fleet that fails only %s is too large, and so is every larger one.", strings.Join(d.goals.ceilings, " or ")))
	}
	seeds := strings.ReplaceAll(strings.Trim(fmt.Sprint(p.seeds), "[]"), " ", ", ")
	random := slices.ContainsFunc(p.designs, func(d *design) bool { return drawsAtRandom(d.scenario) })
	add(len(p.seeds) > 1, fmt.Sprintf("A fleet passes only if it does with each of the seeds %s. Its figures are from the seed that waited longest.", seeds))
	add(len(p.seeds) == 1 && random, fmt.Sprintf("The demand or the failures are drawn at random, and only one draw was tried (seed %s). Another may need more nodes.", seeds))
	add(!slices.ContainsFunc(p.designs, func(d *design) bool { return hasFaults(d.scenario) }), "No node or card fails in this scenario, so the answer has no spare for one that does.")
	add(true, "Pods run for as long as the scenario says, on any card or slice. A slower GPU or a shared one does not make them slower here.")
	add(p.designs[0].priced, "Costs are the scenario's hourly prices for the nodes at the start. A GPU is in use while a pod holds it, however little the pod computes, and use is averaged over the whole run.")
	add(slices.ContainsFunc(p.designs, func(d *design) bool {
		return slices.ContainsFunc(d.scenario.Events, func(e scenario.Event) bool { return e.FailNodes != nil })
	}), "As in Kubernetes, the pods of a failed node keep its GPUs allocated until it returns, so those GPUs count as allocated. The cost per used GPU-hour leaves them out.")
	add(!p.designs[0].priced, "The varied pools have no prices, so the search was for the fewest nodes.")
	return list
}

func drawsAtRandom(s *scenario.Scenario) bool {
	return slices.ContainsFunc(s.Fleet, func(p scenario.Pool) bool { return p.Failures != nil }) ||
		slices.ContainsFunc(s.Workloads, func(w scenario.Workload) bool {
			return w.Arrival != nil && w.Arrival.Poisson || w.Duration != nil && w.Duration.Shape != scenario.Fixed || w.Trace != nil && w.Trace.Shuffle
		})
}

func hasFaults(s *scenario.Scenario) bool {
	return slices.ContainsFunc(s.Fleet, func(p scenario.Pool) bool { return p.Failures != nil }) ||
		slices.ContainsFunc(s.Events, func(e scenario.Event) bool {
			return e.FailNodes != nil || e.DrainNodes != nil || e.TaintDevices != nil || len(e.Apply)+len(e.Delete) > 0
		})
}

func (p *Planner) allWarnings(percentile int) []string {
	warnings := append([]string{}, p.warnings...)
	if p.onRealClock() {
		warnings = append(warnings, "The scenario is on the real clock, so its runs went one at a time and do not repeat exactly. Use clock: virtual for capacity questions.")
	}
	for _, dir := range p.store.Others {
		if p.reused[dir] == 0 && !p.holdsAny(dir) {
			warnings = append(warnings, fmt.Sprintf("No probe in %s belongs to this scenario and this build of fleetsim.", dir))
		}
	}
	for _, d := range p.designs {
		for _, warning := range d.warnings {
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
		if !maps.Equal(d.bySeed[0].pods, p.designs[0].bySeed[0].pods) {
			warnings = append(warnings, fmt.Sprintf("The alternatives %s and %s do not submit the same pods, so their costs are for different demands.", p.designs[0].name, d.name))
		}
		if reversal := p.reversal(d, percentile); reversal != "" {
			warnings = append(warnings, reversal)
		}
	}
	return warnings
}

// holdsAny covers a folder whose probes had all been found elsewhere first.
func (p *Planner) holdsAny(dir string) bool {
	for _, run := range p.probes {
		if outcome, _, _ := (Store{Dir: dir}).load(run.key); outcome != nil {
			return true
		}
	}
	return false
}

// reversal describes the worst case in which more nodes did worse, among all runs made, or is empty.
func (p *Planner) reversal(d *design, percentile int) (slower string) {
	runs := slices.DeleteFunc(slices.Collect(maps.Values(p.probes)), func(run *probe) bool { return run.design != d || run.outcome == nil })
	slices.SortFunc(runs, func(a, b *probe) int {
		return cmp.Or(d.together.compare(a.fleet, b.fleet), cmp.Compare(a.seed, b.seed))
	})
	for i, small := range runs {
		for _, large := range runs[i+1:] {
			switch {
			case small.seed != large.seed || !small.fleet.within(large.fleet) || small.verdict != passed:
			case large.verdict == tooSmall:
				return fmt.Sprintf("More nodes did worse: the run with %s passed, and the one with %s failed. The search assumes that this does not happen, "+
					"so a cheaper fleet may exist, and adding nodes to this one is not always safe.", p.label(small), p.label(large))
			case slower == "" && d.scenario.Clock == scenario.VirtualClock && large.wait(percentile) > small.wait(percentile):
				slower = fmt.Sprintf("More nodes did worse: the %s was longer with %s than with %s.", report.WaitName(percentile), p.label(large), p.label(small))
			}
		}
	}
	return slower
}
