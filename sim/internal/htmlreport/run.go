package htmlreport

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"

	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/result"
)

// Run writes the report of a run.
func Run(w io.Writer, r *result.Result) error {
	tables, charts := report.TablesOfRun(r), cmp.Or(r.Charts, &result.Charts{})
	p := &page{
		Kind: "Run", Name: r.Scenario, Description: r.Description, Good: r.Passed, Status: "Failed", Answer: runAnswer(r), Details: tables.Notes,
		Footer: fmt.Sprintf("%s The %s clock, the %s scheduler, seed %d.", madeBy(r.Environment), r.Clock, r.Environment.SchedulerProfile, r.Seed),
	}
	if r.Partial {
		p.Status = "Interrupted"
	} else if r.Passed {
		p.Status = "Passed"
	}
	p.Tiles = append(p.Tiles, tile{report.Number(float64(r.Fleet.GPUs)), "GPUs on " + report.Plural(r.Fleet.Nodes, "node")})
	p.tile(r.Fleet.HourlyCost, report.Money, "an hour")
	p.tile(r.GPU.MeanAllocatedPercent, report.Percentage, "allocated on average")
	p.tile(r.GPU.StrandedPercent, report.Percentage, "stranded at the end")
	if r.Wait.Count > 0 {
		p.Tiles = append(p.Tiles, tile{report.WaitOf(&r.Wait, 99), "P99 wait"})
	}
	p.tile(r.Admission.P99Ms, report.Milliseconds, "P99 admission")

	cards, err := newCardMap(charts.Nodes)
	if err != nil {
		return err
	}
	p.add(section{Title: "Expectations", Tables: []*table{newTable(tables.Expectations)}})
	p.add(section{Title: "Over time", Figures: overTime(r), Tables: []*table{newTable(tables.Faults)}})
	p.add(section{Title: "Waits and latency", Figures: []*figure{waitFigure(r), admissionFigure(r)}, Tables: []*table{workloadTable(r)}})
	p.add(section{Title: "Admission policies", Figures: []*figure{policyFigure(r)}, Tables: []*table{newTable(tables.Policies)}})
	for _, t := range tables.Others {
		p.add(section{Title: cmp.Or(t.Title, "By "+strings.ToLower(t.Header[0])), Tables: []*table{newTable(t)}})
	}
	p.add(section{Title: "Why pods are pending", Figures: []*figure{causeFigure(r.Pending)}, Tables: []*table{newTable(tables.Pending)}})
	p.add(section{Title: "Findings", Tables: []*table{newTable(tables.Findings)}})
	p.add(section{Title: "The fleet's cards at the end", Map: cards})
	p.add(section{Title: "All figures", Tables: []*table{newTable(tables.Overview), newTable(tables.Medians)}})
	return p.write(w)
}

func runAnswer(r *result.Result) string {
	served := r.Wait.Count - r.Wait.Unfinished
	work := fmt.Sprintf("%s of %s got a node", report.Number(float64(served)), report.Plural(r.Pods.Submitted, "pod"))
	if r.Wait.P99Seconds != nil {
		work += ", with a P99 wait of " + report.Seconds(*r.Wait.P99Seconds)
	}
	failed := slices.DeleteFunc(slices.Clone(r.Expectations), func(e result.Expectation) bool { return e.Passed })
	switch {
	case r.Partial:
		return "The run was interrupted after " + report.Seconds(r.SimulatedSeconds) + "; by then " + work + "."
	case r.Audit.Enforced && r.Audit.Violations > 0:
		return "The audit found " + report.Plural(r.Audit.Violations, "wrong allocation") + "; " + work + "."
	case len(failed) > 0:
		return fmt.Sprintf("%d of %s did not hold; %s.", len(failed), report.Plural(len(r.Expectations), "expectation"), work)
	case len(r.Expectations) == 0:
		return work + "."
	}
	return "Every expectation held; " + work + "."
}

// overTime draws the GPUs and the queue, or nothing for a run that took no time.
func overTime(r *result.Result) []*figure {
	s := cmp.Or(r.Charts, &result.Charts{}).Series
	if len(s.Pending) == 0 || r.SimulatedSeconds <= 0 {
		return nil
	}
	steps := func(values result.Numbers) (points plotter.XYs) {
		for i, v := range values {
			from, to := float64(i)*s.StepSeconds, min(float64(i+1)*s.StepSeconds, r.SimulatedSeconds)
			points = append(points, plotter.XY{X: from, Y: v}, plotter.XY{X: to, Y: v})
		}
		return points
	}
	var gpus *figure
	if r.GPU.MeanAllocatedPercent != nil && len(s.AllocatedPercent) > 0 {
		gpus = newFigure("GPUs", "time", "")
		gpus.key("■", paleBlue, "allocated")
		if len(s.FreeWhileQueuedPercent) == len(s.AllocatedPercent) && slices.Max(s.FreeWhileQueuedPercent) > 0 {
			stacked := slices.Clone(s.AllocatedPercent)
			for i := range stacked {
				stacked[i] = min(100, stacked[i]+s.FreeWhileQueuedPercent[i])
			}
			gpus.line(steps(stacked), draw.LineStyle{}, orange)
			gpus.key("■", orange, "stranded, at most")
			gpus.Caption = "Orange is all that was free while pods waited, including cards that those pods do not match."
		}
		gpus.line(steps(s.AllocatedPercent), draw.LineStyle{Color: blue, Width: 1}, paleBlue)
		gpus.plot.Y.Tick.Marker = percentTicks
		gpus.markFaults(r, 100)
	}
	queue := newFigure("The queue", "time", "")
	queue.key("■", grey, "pending pods")
	queue.Caption = "The longest that the queue was in each " + report.Seconds(s.StepSeconds) + "."
	if slices.Max(s.Pending) == 0 {
		queue.Caption = "No pod waited, so nothing was stranded."
	}
	queue.line(steps(s.Pending), draw.LineStyle{Color: grey, Width: 1}, midGrey)
	queue.plot.Y.Tick.Marker = countTicks
	queue.markFaults(r, countTicks.top(slices.Max(s.Pending)))
	return []*figure{gpus, queue}
}

// markFaults also sets the axes. Many faults get short marks, which leave the curve in view.
func (f *figure) markFaults(r *result.Result, top float64) {
	const columns, few = 250, 12
	marked := map[float64]bool{}
	for _, fault := range r.Faults {
		if column := math.Round(columns * fault.AtSeconds / r.SimulatedSeconds); !marked[column] && column >= 0 && column <= columns {
			marked[column] = true
			from, style := 0.0, dashed(red)
			if len(r.Faults) > few {
				from, style.Dashes = 0.96*top, nil
			}
			f.line(plotter.XYs{{X: fault.AtSeconds, Y: from}, {X: fault.AtSeconds, Y: top}}, style, nil)
		}
	}
	if len(marked) > 0 {
		f.key("¦", red, report.Plural(len(r.Faults), "fault"))
	}
	f.plot.X.Tick.Marker = timeTicks
	f.span(0, r.SimulatedSeconds, 0, top)
}

// quantileFigure stretches the tail, where targets are set: P90, P99 and P99.9 are about equally far apart.
func quantileFigure(title string, curve result.Curve, ticks roundTicks) *figure {
	if len(curve.Values) == 0 || len(curve.Values) != len(curve.Percentiles) {
		return nil
	}
	place := func(percentile float64) float64 { return 2 - math.Log10(100.05-min(percentile, 100)) }
	var points plotter.XYs
	for i, value := range curve.Values {
		points = append(points, plotter.XY{X: place(curve.Percentiles[i]), Y: value})
	}
	f := newFigure(title, "percentile", "")
	f.line(points, solid(blue), nil)
	marks := plot.ConstantTicks{{Value: place(100), Label: "max"}}
	for _, percentile := range []float64{0, 50, 90, 99, 99.9} {
		marks = append(marks, plot.Tick{Value: place(percentile), Label: strconv.FormatFloat(percentile, 'f', -1, 64)})
	}
	f.plot.X.Tick.Marker, f.plot.Y.Tick.Marker = marks, ticks
	top := ticks.top(slices.Max(curve.Values))
	f.span(place(0), place(100), -top/50, top)
	return f
}

func waitFigure(r *result.Result) *figure {
	f := quantileFigure("Wait for a node", cmp.Or(r.Charts, &result.Charts{}).WaitSeconds, timeTicks)
	if f != nil && r.Wait.Unfinished > 0 {
		f.Caption = fmt.Sprintf("The curve stops short because %s of %s never got a node.", report.Number(float64(r.Wait.Unfinished)), report.Plural(r.Wait.Count, "pod"))
	}
	return f
}

func admissionFigure(r *result.Result) *figure {
	return quantileFigure("Admission time per pod create", cmp.Or(r.Charts, &result.Charts{}).AdmissionMs, roundTicks{format: report.Milliseconds})
}

// workloadTable lists first the workloads with the most pods left waiting.
func workloadTable(r *result.Result) *table {
	t := report.Table{Header: []string{"Workload", "Pods", "Pending", "Evicted", "Median wait", "P99 wait", "Longest wait"}}
	for _, name := range slices.SortedFunc(maps.Keys(r.Workloads), func(a, b string) int {
		return cmp.Or(cmp.Compare(r.Workloads[b].Pods.Pending, r.Workloads[a].Pods.Pending), cmp.Compare(a, b))
	}) {
		w := r.Workloads[name]
		t.Rows = append(t.Rows, []string{
			name, report.Number(float64(w.Pods.Submitted)), report.Number(float64(w.Pods.Pending)), report.Number(float64(w.Pods.Evicted)),
			report.WaitOf(&w.Wait, 50), report.WaitOf(&w.Wait, 99), report.WaitOf(&w.Wait, 100),
		})
	}
	return newTable(t)
}

func largestFirst(bars []bar) []bar {
	slices.SortFunc(bars, func(a, b bar) int { return cmp.Or(cmp.Compare(b.value, a.value), cmp.Compare(a.name, b.name)) })
	return bars
}

func policyFigure(r *result.Result) *figure {
	var bars []bar
	for name, policy := range r.Admission.Policies {
		if policy.P99Ms != nil {
			bars = append(bars, bar{name, *policy.P99Ms, report.Milliseconds(*policy.P99Ms), blue})
		}
	}
	return barFigure("P99 time per pod create", largestFirst(bars))
}

// causeFigure is left out for a single group, which its table says as well.
func causeFigure(groups []result.Pending) *figure {
	if len(groups) < 2 {
		return nil
	}
	pods := map[string]int{}
	for _, g := range groups {
		pods[g.Cause] += g.Count
	}
	var bars []bar
	for cause, n := range pods {
		bars = append(bars, bar{cause, float64(n), report.Plural(n, "pod"), orange})
	}
	return barFigure("Pending pods by cause", largestFirst(bars))
}
