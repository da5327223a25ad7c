package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/sim/result"
)

// briefRows is how many rows of each list keep the summary to about one screen.
const briefRows = 5

// Summary writes a result for a terminal.
func Summary(w io.Writer, r *result.Result) error { return summaryPage(r).writeText(w) }

// Markdown writes a result as summary.md.
func Markdown(w io.Writer, r *result.Result) error { return summaryPage(r).writeMarkdown(w) }

func summaryPage(r *result.Result) *page {
	p := &page{
		title:    fmt.Sprintf("%s: %s clock, %s scheduler, seed %d", r.Scenario, r.Clock, r.Environment.SchedulerProfile, r.Seed),
		subtitle: r.Description,
		tables:   []table{overview(r), medians(r), policies(r), webhooks(r), reads(r), tokens(r), volumeClaims(r), namespaces(r), faults(r), pending(r), findings(r), expectations(r)},
		verdict:  verdict(r),
	}
	switch {
	case r.Environment.SchedulerProfile == "packed":
		p.notes = append(p.notes, "The packed scheduler picks nodes and devices to strand the least. These answers hold only where "+
			"fleetsim's scheduler runs; for an ordinary cluster, use --set scheduler.profile=indexed.")
	case r.Environment.SchedulerProfile == "indexed" && r.Clock == result.RealClock:
		p.notes = append(p.notes, "The indexed scheduler makes placements that upstream's could, but these speeds and waits hold only where "+
			"fleetsim's scheduler runs. For upstream's, use --set scheduler.profile=stock.")
	case r.Environment.SchedulerProfile == "indexed":
		p.notes = append(p.notes, "The indexed scheduler makes placements that upstream's could, so these answers hold for an ordinary cluster.")
	}
	if note := failedNodeNote(r); note != "" {
		p.notes = append(p.notes, note)
	}
	if r.Capped {
		p.notes = append(p.notes, "The run reached its `until` with more still to happen.")
	}
	return p
}

// phrase joins the parts of a row that were measured.
type phrase []string

func (p *phrase) add(v *float64, format func(float64) string, pattern string) {
	if v != nil {
		*p = append(*p, fmt.Sprintf(pattern, format(*v)))
	}
}

func overview(r *result.Result) table {
	t := table{header: []string{"Figure", "Value"}, bare: true}
	row := func(name string, p phrase) {
		if len(p) > 0 {
			t.add(name, strings.Join(p, ", "))
		}
	}
	fleet := phrase{Plural(r.Fleet.Nodes, "node"), Plural(r.Fleet.GPUs, "GPU")}
	fleet.add(r.Fleet.HourlyCost, func(v float64) string { return fmt.Sprintf("%.2f", v) }, "%s an hour")
	fleet.add(r.Fleet.ReadySeconds, Seconds, "ready in %s")
	row("Fleet", fleet)
	row("Pods", podStates(r.Pods))

	var use phrase
	use.add(r.GPU.AllocatedPercent, Percentage, "%s allocated at the end")
	use.add(r.GPU.MeanAllocatedPercent, Percentage, "%s on average")
	use.add(r.GPU.StrandedPercent, Percentage, "%s stranded")
	if len(r.Faults) > 0 {
		use.add(r.GPU.LostHours, Number, "%s GPU-hours lost")
	}
	row("GPUs", use)

	var speed phrase
	speed.add(r.Throughput.PodsPerSecond, Number, "%s pods/s")
	speed.add(r.Throughput.ClaimsPerSecond, Number, "%s claims/s")
	row("Throughput", speed)
	row("Admission", latency(r.Admission.Latency))
	row("Pod create", latency(r.Request.Latency))
	row("Wait", delay(r.Wait, "never bound"))
	if r.Startup.Unfinished > 0 || r.Startup.MaxSeconds != nil && *r.Startup.MaxSeconds >= 1 {
		row("Start-up", delay(r.Startup, "never started"))
	}

	kubeletRows(r, row)

	cost := phrase{Seconds(r.SimulatedSeconds) + " simulated"}
	cost.add(r.WallSeconds, Seconds, "%s of wall time")
	if r.PeakMemoryBytes != nil {
		cost = append(cost, gibibytes(float64(*r.PeakMemoryBytes))+" of memory")
	}
	row("Run", cost)
	var delegated phrase
	for _, reason := range slices.Sorted(maps.Keys(r.Scheduler.Delegated)) {
		delegated = append(delegated, fmt.Sprintf("%s: %d", reason, r.Scheduler.Delegated[reason]))
	}
	row("Left to upstream", delegated)
	row("Audit", phrase{Plural(r.Audit.Violations, "violation")})
	return t
}

func podStates(c result.Pods) phrase {
	p := phrase{integer(c.Submitted) + " submitted"}
	for _, state := range []struct {
		name  string
		count int
	}{
		{"running", c.Running}, {"pending", c.Pending}, {"succeeded", c.Succeeded}, {"failed", c.Failed},
		{"evicted", c.Evicted}, {"deleted", c.Deleted}, {"rejected", c.Rejected},
	} {
		if state.count > 0 {
			p = append(p, integer(state.count)+" "+state.name)
		}
	}
	return p
}

func latency(l result.Latency) phrase {
	var p phrase
	p.add(l.P50Ms, Milliseconds, "p50 %s")
	p.add(l.P90Ms, Milliseconds, "p90 %s")
	p.add(l.P99Ms, Milliseconds, "p99 %s")
	p.add(l.MaxMs, Milliseconds, "max %s")
	return p
}

func delay(d result.Delay, unfinished string) phrase {
	if d.Count == 0 {
		return nil
	}
	p := phrase{
		"p50 " + optional(d.P50Seconds, Seconds), "p90 " + optional(d.P90Seconds, Seconds),
		"p99 " + optional(d.P99Seconds, Seconds), "max " + optional(d.MaxSeconds, Seconds),
	}
	if d.Unfinished > 0 {
		p[len(p)-1] += fmt.Sprintf(" (%s %s)", integer(d.Unfinished), unfinished)
	}
	return p
}

func medians(r *result.Result) table {
	if r.Repeats == nil {
		return table{}
	}
	t := table{title: "Over " + Plural(len(r.Repeats.Runs), "run"), header: []string{"Metric", "Median", "95% interval"}}
	for _, name := range []string{
		"throughput.podsPerSecond", "admission.p50Ms", "admission.p99Ms", "request.p99Ms",
		"wait.p50Seconds", "wait.p99Seconds", "wallSeconds", "peakMemoryBytes",
	} {
		m, ok := r.Repeats.Medians[name]
		if !ok {
			continue
		}
		format, interval := formatOf(name), "needs 6 runs"
		if m.Low != nil && m.High != nil {
			interval = format(*m.Low) + " to " + format(*m.High)
		}
		t.add(name, format(m.Median), interval)
	}
	return t
}

func formatOf(metric string) func(float64) string {
	if strings.HasSuffix(metric, "Bytes") {
		return gibibytes
	}
	return Number
}

// policies lists the costliest first.
func policies(r *result.Result) table {
	t := table{header: []string{"Policy", "Matched", "Mutated", "Denied", "p50", "p99"}, brief: 2 * briefRows}
	all := r.Admission.Policies
	cost := func(name string) float64 { return *cmp.Or(all[name].P99Ms, new(0.0)) }
	for _, name := range slices.SortedFunc(maps.Keys(all), func(a, b string) int {
		return cmp.Or(cmp.Compare(cost(b), cost(a)), cmp.Compare(a, b))
	}) {
		p := all[name]
		t.add(name, integer(p.Matched), integer(p.Mutated), integer(p.Denied), optional(p.P50Ms, Milliseconds), optional(p.P99Ms, Milliseconds))
	}
	return t
}

func faults(r *result.Result) table {
	t := table{title: "Faults", header: []string{"At", "Evicted", "Recovery", "GPU-hours lost", "Event"}, brief: briefRows}
	for _, f := range r.Faults {
		recovery := "never"
		if f.RecoverySeconds != nil {
			recovery = Seconds(*f.RecoverySeconds)
		}
		t.add(Seconds(f.AtSeconds), integer(f.PodsEvicted), recovery, Number(f.GPUHoursLost), f.Kind+": "+f.Detail)
	}
	return t
}

// pending lists the largest groups first.
func pending(r *result.Result) table {
	t := table{title: "Pending", header: []string{"Pods", "Cause", "Detail"}, bare: true, brief: briefRows}
	for _, g := range slices.SortedStableFunc(slices.Values(r.Pending), func(a, b result.Pending) int { return cmp.Compare(b.Count, a.Count) }) {
		t.add(integer(g.Count)+" of "+g.Workload, g.Cause, g.Detail)
	}
	return t
}

// findings lists one of each kind first, so that a long kind does not hide the others.
func findings(r *result.Result) table {
	t := table{title: "Findings", header: []string{"Kind", "Message"}, bare: true}
	var repeats [][]string
	seen := map[string]bool{}
	for _, f := range r.Findings {
		if seen[f.Kind] {
			repeats = append(repeats, []string{f.Kind, f.Message})
			continue
		}
		seen[f.Kind] = true
		t.add(f.Kind, f.Message)
	}
	t.brief = max(briefRows, len(t.rows))
	t.rows = append(t.rows, repeats...)
	return t
}

func expectations(r *result.Result) table {
	t := table{title: "Expectations", header: []string{"Verdict", "Expression", "Observed"}, bare: true}
	for _, e := range r.Expectations {
		mark := "FAIL"
		if e.Passed {
			mark = "ok"
		}
		t.add(mark, nameOf(e), e.Observed)
	}
	return t
}

func nameOf(e result.Expectation) string {
	if e.When == "" {
		return e.Expression
	}
	return e.When + ": " + e.Expression
}

func verdict(r *result.Result) string {
	var failed int
	for _, e := range r.Expectations {
		if !e.Passed {
			failed++
		}
	}
	var reasons []string
	if failed > 0 {
		reasons = append(reasons, fmt.Sprintf("%d of %s did not hold", failed, Plural(len(r.Expectations), "expectation")))
	}
	if r.Audit.Enforced && r.Audit.Violations > 0 {
		reasons = append(reasons, "the audit found "+Plural(r.Audit.Violations, "violation"))
	}
	var runs string
	if r.Repeats != nil {
		alike := slices.DeleteFunc(slices.Clone(r.Repeats.Runs), func(run result.Run) bool { return run.Passed != r.Passed })
		runs = fmt.Sprintf(" in %d of %s", len(alike), Plural(len(r.Repeats.Runs), "run"))
	}
	switch {
	case r.Partial:
		return "INTERRUPTED: this result is partial"
	case !r.Passed:
		return "FAILED" + runs + ": " + strings.Join(reasons, ", and ")
	case len(r.Expectations) == 0:
		return "PASSED" + runs + ": the scenario has no expectations"
	}
	return fmt.Sprintf("PASSED%s: %s held", runs, Plural(len(r.Expectations), "expectation"))
}
