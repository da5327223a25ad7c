package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetsim/fleetsim/sim/result"
)

// PlanSummary writes a plan for a terminal.
func PlanSummary(w io.Writer, p *result.Plan) error { return planPage(p).writeText(w) }

// PlanMarkdown writes a plan as summary.md.
func PlanMarkdown(w io.Writer, p *result.Plan) error { return planPage(p).writeMarkdown(w) }

func planPage(p *result.Plan) *page {
	assumptions := table{title: "Assumptions", header: []string{"", "Assumption"}, bare: true}
	for i, text := range p.Assumptions {
		assumptions.add(strconv.Itoa(i+1)+".", text)
	}
	page := &page{
		title: fmt.Sprintf("%s: capacity plan from %s", p.Scenario, Plural(len(p.Probes), "run")), subtitle: p.Description,
		tables: []table{order(p), alternatives(p), proof(p), missPending(p), planFindings(p), assumptions}, verdict: PlanAnswer(p),
	}
	if p.Shard != "" {
		page.tables = []table{probes(p)}
	}
	for _, warning := range p.Warnings {
		page.notes = append(page.notes, "Warning: "+warning)
	}
	if note := SchedulerNote(p); note != "" {
		page.notes = append(page.notes, note)
	}
	return page
}

// PlanAnswer is the plan in a sentence.
func PlanAnswer(p *result.Plan) string {
	if p.Shard != "" {
		return fmt.Sprintf("Shard %s is done. It has no answer until the shards are merged with `fleetsim plan --merge`.", p.Shard)
	}
	if !p.Found {
		return "No fleet within the plan's ranges meets every expectation. The nearest miss is " + design(p.NearestMiss) + "."
	}
	best, superlative, cost := p.Best, "smallest", ""
	if p.Priced {
		superlative, cost = "cheapest", ", at "+optional(best.HourlyCost, Money)+" an hour"
	}
	answer := fmt.Sprintf("The %s fleet that meets every expectation is %s%s", superlative, design(best), cost)
	if p.AlternativeOf(best).NeedsScheduler {
		answer += ", provided that the cluster runs fleetsim's scheduler"
	}
	return answer + "."
}

// SchedulerNote says whether the answer depends on deploying fleetsim's scheduler, and what it costs not to.
func SchedulerNote(p *result.Plan) string {
	if !p.Found {
		return ""
	}
	chosen := p.AlternativeOf(p.Best)
	if !chosen.NeedsScheduler {
		return "The answer does not depend on deploying fleetsim's scheduler."
	}
	note := fmt.Sprintf("The answer depends on deploying `fleetsim scheduler` with the %s profile.", chosen.SchedulerProfile)
	for _, a := range Ranked(p) {
		if a.Best != nil && !a.NeedsScheduler {
			if note += " Without it, the best is " + design(a.Best); p.Priced {
				note += ", at " + optional(a.Best.HourlyCost, Money) + " an hour"
			}
			return note + "."
		}
	}
	return note + " To see what an ordinary cluster needs, add an alternative that sets scheduler.profile=stock."
}

// Size is what the plan minimises: a fleet's hourly cost, or else its nodes.
func Size(probe *result.Probe) float64 { return *cmp.Or(probe.HourlyCost, new(float64(probe.Nodes))) }

// Ranked lists the alternatives from the best to those without an answer.
func Ranked(p *result.Plan) []result.Alternative {
	rank := func(a result.Alternative) float64 {
		switch {
		case a.Best == nil:
			return math.Inf(1)
		case p.Found && a.Name == p.Best.Alternative:
			return math.Inf(-1)
		}
		return Size(a.Best)
	}
	return slices.SortedStableFunc(slices.Values(p.Alternatives), func(a, b result.Alternative) int { return cmp.Compare(rank(a), rank(b)) })
}

// Money writes a price with its cents. The currency is the scenario's.
func Money(v float64) string {
	cents := math.Round(v * 100)
	return fmt.Sprintf("%s.%02.0f", Number(math.Floor(cents/100)), math.Mod(cents, 100))
}

// WaitName names a percentile of the wait.
func WaitName(percentile int) string {
	if percentile == 100 {
		return "longest wait"
	}
	return fmt.Sprintf("P%d wait", percentile)
}

// WaitOf writes a percentile of a wait, which may land on a pod that never got a node.
func WaitOf(wait *result.Delay, percentile int) string {
	if wait != nil && wait.Unfinished > 0 && wait.Percentile(percentile) == nil {
		return "never served"
	}
	return optional(cmp.Or(wait, &result.Delay{}).Percentile(percentile), Seconds)
}

// Fleet writes the varied pools' counts, as in "2 large + 1 small nodes".
func Fleet(probe *result.Probe) string {
	var parts []string
	total := 0
	for _, pool := range slices.Sorted(maps.Keys(probe.Counts)) {
		parts, total = append(parts, integer(probe.Counts[pool])+" "+pool), total+probe.Counts[pool]
	}
	if total == 1 && len(parts) == 1 {
		return parts[0] + " node"
	}
	return strings.Join(parts, " + ") + " nodes"
}

func design(probe *result.Probe) string {
	text := Fleet(probe)
	if probe.Alternative != "" {
		text += " in the design “" + probe.Alternative + "”"
	}
	fixed := probe.Nodes
	for _, count := range probe.Counts {
		fixed -= count
	}
	if fixed > 0 {
		return fmt.Sprintf("%s (%s, with the %s not varied)", text, Plural(probe.GPUs, "GPU"), Plural(fixed, "node"))
	}
	return fmt.Sprintf("%s (%s)", text, Plural(probe.GPUs, "GPU"))
}

// ProbeVerdict says how a run went.
func ProbeVerdict(probe *result.Probe) string {
	if probe.Passed {
		return "passed"
	}
	if probe.Stopped != "" {
		return "stopped early: " + probe.Stopped
	}
	var reasons []string
	for _, e := range probe.Missed {
		reasons = append(reasons, nameOf(e)+" ("+e.Observed+")")
	}
	return "missed " + strings.Join(reasons, "; ")
}

// order lists the chosen fleet pool by pool.
func order(p *result.Plan) table {
	t := table{title: "The fleet", header: []string{"Pool", "Nodes", "Each node", "Per node-hour", "Per hour", "Searched"}}
	if !p.Found {
		return t
	}
	for _, pool := range p.AlternativeOf(p.Best).Pools {
		count, searched, total := pool.Min, "not varied", notMeasured
		if pool.Varied {
			count, searched = p.Best.Counts[pool.Name], fmt.Sprintf("%s to %s", integer(pool.Min), integer(pool.Max))
		}
		if pool.HourlyCost != nil {
			total = Money(float64(count) * *pool.HourlyCost)
		}
		t.add(pool.Name, integer(count), pool.Cards, optional(pool.HourlyCost, Money), total, searched)
	}
	return withoutEmptyColumns(t)
}

func alternatives(p *result.Plan) table {
	t := table{title: "Alternatives", header: []string{
		"Design", "Fleet", "GPUs", "Per hour", "Against the best", WaitName(p.WaitPercentile()), "GPUs in use", "Per used GPU-hour", "Scheduler",
	}}
	if len(p.Alternatives) < 2 {
		return t
	}
	for _, a := range Ranked(p) {
		scheduler, best := "ordinary", a.Best
		if a.NeedsScheduler {
			scheduler = "needs " + a.SchedulerProfile
		}
		if best == nil {
			t.add(a.Name, "none fits", notMeasured, notMeasured, notMeasured, notMeasured, notMeasured, notMeasured, scheduler)
			continue
		}
		extra := notMeasured
		if a.Name == p.Best.Alternative {
			extra = "chosen"
		} else if Size(p.Best) > 0 {
			extra = "+" + Number(math.Round(1000*(Size(best)/Size(p.Best)-1))/10) + "%"
		}
		t.add(a.Name, Fleet(best), integer(best.GPUs), optional(best.HourlyCost, Money), extra, WaitOf(best.Wait, p.WaitPercentile()),
			optional(best.MeanAllocatedPercent, Percentage), optional(best.CostPerUsedGPUHour, Money), scheduler)
	}
	return withoutEmptyColumns(t)
}

// proof lists the full runs that each answer rests on.
func proof(p *result.Plan) table {
	t := table{title: "Proof, by full runs", header: []string{"Fleet", "Outcome"}, bare: true}
	for _, a := range Ranked(p) {
		add := func(probe *result.Probe, outcome string) {
			t.add(strings.TrimPrefix(a.Name+": "+Fleet(probe), ": "), outcome)
		}
		failed := func(probe *result.Probe) string {
			outcome := ProbeVerdict(probe)
			if wait := cmp.Or(probe.Wait, &result.Delay{}).Percentile(p.WaitPercentile()); wait != nil && *wait > 0 {
				outcome = fmt.Sprintf("%s %s; %s", WaitName(p.WaitPercentile()), Seconds(*wait), outcome)
			}
			if len(p.Seeds) > 1 {
				return fmt.Sprintf("with seed %d, %s", probe.Seed, outcome)
			}
			return outcome
		}
		if a.NearestMiss != nil {
			add(a.NearestMiss, "the nearest miss: "+failed(a.NearestMiss))
		}
		if a.Best == nil {
			continue
		}
		outcome := "met every expectation"
		if len(p.Seeds) > 1 {
			outcome += " with each of " + Plural(len(p.Seeds), "seed")
		}
		outcome += "; " + WaitName(p.WaitPercentile()) + " " + WaitOf(a.Best.Wait, p.WaitPercentile())
		for _, pool := range a.Pools {
			if pool.Varied && pool.Min > 0 && a.Best.Counts[pool.Name] == pool.Min {
				outcome += fmt.Sprintf("; the plan allows no fewer of %s", pool.Name)
			}
		}
		add(a.Best, outcome)
		for i := range a.OneFewer {
			add(&a.OneFewer[i], failed(&a.OneFewer[i]))
		}
	}
	return t
}

func missPending(p *result.Plan) table {
	if p.NearestMiss == nil {
		return table{}
	}
	t := pending(&result.Result{Pending: p.NearestMiss.Pending})
	t.title = PendingTitle(p)
	return t
}

// planFindings are those of the run that stands for the plan. They say, for one, what a trace left out.
func planFindings(p *result.Plan) table {
	if p.Run == nil {
		return table{}
	}
	return findings(p.Run)
}

// PendingTitle says at what moment the nearest miss had its pending pods.
func PendingTitle(p *result.Plan) string {
	if p.NearestMiss != nil && p.NearestMiss.PendingAtSeconds != nil {
		return "Pending in the nearest miss at " + Seconds(*p.NearestMiss.PendingAtSeconds) + ", when its queue was longest"
	}
	return "Pending at the end of the nearest miss"
}

func probes(p *result.Plan) table {
	t := table{title: "Runs", header: []string{"Design", "Fleet", "Seed", "Per hour", WaitName(p.WaitPercentile()), "Outcome"}}
	for i := range p.Probes {
		probe := &p.Probes[i]
		t.add(cmp.Or(probe.Alternative, notMeasured), Fleet(probe), strconv.FormatInt(probe.Seed, 10), optional(probe.HourlyCost, Money),
			WaitOf(probe.Wait, p.WaitPercentile()), ProbeVerdict(probe))
	}
	return withoutEmptyColumns(t)
}

// withoutEmptyColumns drops, for instance, the prices of a plan that has none.
func withoutEmptyColumns(t table) table {
	for column := len(t.header) - 1; column >= 0; column-- {
		if !slices.ContainsFunc(t.rows, func(row []string) bool { return row[column] != notMeasured }) {
			t.header = slices.Delete(t.header, column, column+1)
			for i := range t.rows {
				t.rows[i] = slices.Delete(t.rows[i], column, column+1)
			}
		}
	}
	return t
}
