package htmlreport

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/result"
)

const hoursPerMonth = 730

// Plan writes the report of a plan.
func Plan(w io.Writer, plan *result.Plan) error {
	tables := report.TablesOfPlan(plan)
	p := &page{Kind: "Capacity plan", Name: plan.Scenario, Description: plan.Description, Answer: report.PlanAnswer(plan), Warnings: plan.Warnings}
	shown, evidence := "the nearest miss", "What was tried"
	switch {
	case plan.Shard != "":
		p.Good, p.Status = true, "Shard done"
	case plan.Found:
		p.Good, p.Status, shown, evidence = true, "A fleet fits", "the chosen fleet", "Why this size"
		p.headline(plan)
	default:
		p.Status = "No fleet fits"
	}
	if plan.Shard == "" {
		p.add(section{Title: "What to order", Tables: []*table{newTable(tables.Order)}})
		p.add(section{Title: report.PendingTitle(plan), Tables: []*table{newTable(tables.Pending)}})
		p.add(section{Title: "The alternatives", Figures: alternativeFigures(plan), Tables: []*table{newTable(tables.Alternatives)}})
		p.add(section{Title: evidence, Lead: proofLead(plan), Figures: []*figure{tradeOffFigure(plan)}, Tables: []*table{newTable(tables.Proof)}})
	}
	if r := plan.Run; r != nil {
		run := report.TablesOfRun(r)
		p.add(section{Title: "What was asked of " + shown, Tables: []*table{newTable(run.Expectations)}})
		p.add(section{Title: "The run of " + shown, Figures: overTime(r), Tables: []*table{workloadTable(r), newTable(run.Faults), newTable(run.Findings)}})
		p.Footer = madeBy(r.Environment)
	}
	p.add(section{Title: "Assumptions", Points: plan.Assumptions})
	p.add(section{Title: "How the designs differ", Tables: []*table{designTable(plan)}})
	p.add(section{Title: "Every run", Tables: []*table{newTable(tables.Probes)}})
	return p.write(w)
}

func (p *page) headline(plan *result.Plan) {
	best := plan.Best
	var savings []string
	for _, a := range report.Ranked(plan) {
		if a.Best != nil && plan.Priced && report.Size(a.Best) > report.Size(best) {
			saving := report.Size(a.Best) - report.Size(best)
			savings = append(savings, fmt.Sprintf("%s an hour (%.0f%%) less than “%s”", report.Money(saving), 100*saving/report.Size(a.Best), a.Name))
		}
	}
	if len(savings) > 2 {
		savings = []string{savings[0], savings[len(savings)-1]}
	}
	if len(savings) > 0 {
		p.Details = append(p.Details, "That is "+strings.Join(savings, ", and ")+".")
	}
	if note := report.SchedulerNote(plan); plan.AlternativeOf(best).NeedsScheduler {
		p.Warnings = append([]string{note}, p.Warnings...)
	} else {
		p.Details = append(p.Details, note)
	}
	if plan.Run != nil && len(plan.Run.Faults) > 0 {
		first := plan.Run.Faults[0]
		p.Details = append(p.Details, fmt.Sprintf("It was tested with %s, from %s into the run (%s: %s).",
			report.Plural(len(plan.Run.Faults), "fault"), report.Seconds(first.AtSeconds), first.Kind, first.Detail))
	}
	p.Details = []string{strings.Join(p.Details, " ")}
	p.Tiles = append(p.Tiles, tile{report.Number(float64(best.GPUs)), "GPUs on " + report.Plural(best.Nodes, "node")})
	p.tile(best.HourlyCost, report.Money, "an hour")
	p.tile(best.HourlyCost, func(v float64) string { return report.Number(math.Round(v * hoursPerMonth)) }, fmt.Sprintf("a month (%d hours)", hoursPerMonth))
	p.tile(best.CostPerUsedGPUHour, report.Money, "per used GPU-hour")
	p.tile(best.MeanAllocatedPercent, report.Percentage, "of GPUs in use")
	wait := tile{report.WaitOf(best.Wait, plan.WaitPercentile()), report.WaitName(plan.WaitPercentile())}
	if plan.WaitTarget != nil {
		wait.Label += ", limit " + report.Seconds(plan.WaitTarget.Seconds)
	}
	p.Tiles = append(p.Tiles, wait)
}

func proofLead(plan *result.Plan) string {
	if !plan.Found || len(plan.AlternativeOf(plan.Best).OneFewer) == 0 {
		return ""
	}
	return "The chosen fleet passed a full simulation. With one node fewer, it failed one."
}

func colourOf(plan *result.Plan, alternative string) colour {
	return series[slices.IndexFunc(report.Ranked(plan), func(a result.Alternative) bool { return a.Name == alternative })%len(series)]
}

func sizeName(plan *result.Plan) string {
	if plan.Priced {
		return "Cost per hour"
	}
	return "Nodes"
}

func alternativeFigures(plan *result.Plan) []*figure {
	if len(plan.Alternatives) < 2 {
		return nil
	}
	var sizes, unitCosts []bar
	for _, a := range report.Ranked(plan) {
		if a.Best == nil {
			continue
		}
		label := report.Plural(a.Best.Nodes, "node")
		if plan.Priced {
			label = report.Money(report.Size(a.Best))
		}
		sizes = append(sizes, bar{a.Name, report.Size(a.Best), label, colourOf(plan, a.Name)})
		if cost := a.Best.CostPerUsedGPUHour; cost != nil {
			unitCosts = append(unitCosts, bar{a.Name, *cost, report.Money(*cost), colourOf(plan, a.Name)})
		}
	}
	perUse := barFigure("Cost per used GPU-hour", unitCosts)
	if perUse != nil {
		perUse.Caption += "A whole card counts as used even if its pod needs only a part, so compare designs by their cost per hour."
	}
	return []*figure{barFigure(sizeName(plan), sizes), perUse}
}

// fleetPoint is one fleet over all its seeds. Its wait is the longest, and infinite if that is not known.
type fleetPoint struct {
	*result.Probe
	passes int
	failed bool
	wait   float64
}

// fleetPoints leaves out a fleet that passed with some seeds and was not tried with the others.
func fleetPoints(plan *result.Plan) (points []*fleetPoint) {
	byFleet := map[[2]string]*fleetPoint{}
	for i := range plan.Probes {
		probe := &plan.Probes[i]
		name := [2]string{probe.Alternative, report.Fleet(probe)}
		if byFleet[name] == nil {
			byFleet[name] = &fleetPoint{Probe: probe}
			points = append(points, byFleet[name])
		}
		point := byFleet[name]
		if point.failed = point.failed || !probe.Passed; probe.Passed {
			point.passes++
		}
		point.wait = max(point.wait, *cmp.Or(cmp.Or(probe.Wait, &result.Delay{}).Percentile(plan.WaitPercentile()), new(math.Inf(1))))
	}
	slices.SortStableFunc(points, func(a, b *fleetPoint) int { return cmp.Compare(report.Size(a.Probe), report.Size(b.Probe)) })
	return slices.DeleteFunc(points, func(p *fleetPoint) bool { return !p.failed && p.passes < len(plan.Seeds) })
}

func tradeOffFigure(plan *result.Plan) *figure {
	const maxPoints = 2000
	points := fleetPoints(plan)
	if len(points) < 2 {
		return nil
	}
	waitName := report.WaitName(plan.WaitPercentile())
	f := newFigure(sizeName(plan)+" against the "+waitName, strings.ToLower(sizeName(plan)), waitName)
	f.height, f.Caption = 330, "Each mark is a fleet that was simulated."
	left, right := report.Size(points[0].Probe), report.Size(points[len(points)-1].Probe)
	margin := max((right-left)/12, right/50, 0.01)
	left, right = max(0, left-margin), right+margin

	var highest float64
	for _, point := range points {
		if !math.IsInf(point.wait, 1) {
			highest = max(highest, point.wait)
		}
	}
	if target := plan.WaitTarget; target != nil {
		highest = max(highest, target.Seconds)
		f.line(plotter.XYs{{X: left, Y: target.Seconds}, {X: right, Y: target.Seconds}}, dashed(red), nil)
	}
	ticks := waitTicks(highest)
	top := ticks[len(ticks)-1].Value
	if slices.ContainsFunc(points, func(p *fleetPoint) bool { return math.IsInf(p.wait, 1) }) {
		top *= 3
		ticks = append(ticks, plot.Tick{Value: top, Label: "no figure"})
		f.Caption += " On the top line, pods never got a node, or the run was stopped once it could not pass."
	}
	at := func(p *fleetPoint) plotter.XY { return plotter.XY{X: report.Size(p.Probe), Y: min(p.wait, top)} }

	// The best is drawn last, on top.
	for _, a := range slices.Backward(report.Ranked(plan)) {
		own := slices.DeleteFunc(slices.Clone(points), func(p *fleetPoint) bool { return p.Alternative != a.Name })
		own = own[:min(len(own), maxPoints/len(plan.Alternatives))]
		c := colourOf(plan, a.Name)
		var curve plotter.XYs
		for _, point := range own {
			// Mixes of several pools lie on no one curve.
			if len(point.Counts) == 1 && !math.IsInf(point.wait, 1) {
				curve = append(curve, at(point))
			}
		}
		if len(curve) > 1 {
			f.line(curve, draw.LineStyle{Color: c, Width: 1}, nil)
		}
		for _, point := range own {
			if point.failed {
				f.dot(at(point), c, 5, boldCross{})
			} else {
				f.dot(at(point), c, 5, draw.CircleGlyph{})
			}
			if plan.Found && a.Name == plan.Best.Alternative && report.Fleet(point.Probe) == report.Fleet(plan.Best) {
				f.dot(at(point), ink, 10, draw.RingGlyph{})
				f.label(at(point), vg.Point{Y: -20}, text.XCenter, "chosen")
			}
		}
		if a.Name != "" {
			f.Legend = slices.Insert(f.Legend, 0, key{"■", c, a.Name})
		}
	}
	f.key("●", ink, "met every expectation")
	f.key("✕", ink, "did not")
	if plan.WaitTarget != nil {
		f.key("╌", red, "the limit of "+report.Seconds(plan.WaitTarget.Seconds))
	}
	if !plan.Priced {
		f.plot.X.Tick.Marker = countTicks
	}
	f.plot.Y.Scale, f.plot.Y.Tick.Marker = waitScale{}, ticks
	// The chosen fleet's label needs room below zero.
	f.span(left, right, -10*math.Sinh(math.Asinh(top/10)/7), top*1.3)
	return f
}

// boldCross is draw.CrossGlyph with lines as visible as a dot.
type boldCross struct{}

// DrawGlyph implements draw.GlyphDrawer.
func (boldCross) DrawGlyph(c *draw.Canvas, style draw.GlyphStyle, at vg.Point) {
	line, r := draw.LineStyle{Color: style.Color, Width: 2}, style.Radius
	c.StrokeLine2(line, at.X-r, at.Y-r, at.X+r, at.Y+r)
	c.StrokeLine2(line, at.X-r, at.Y+r, at.X+r, at.Y-r)
}

func designTable(plan *result.Plan) *table {
	t := report.Table{Header: []string{"Design", "Nodes", "Changes to the scenario"}}
	for _, a := range report.Ranked(plan) {
		var pools []string
		for _, pool := range a.Pools {
			pools = append(pools, pool.Name+": "+pool.Cards)
		}
		if a.Name != "" {
			t.Rows = append(t.Rows, []string{a.Name, strings.Join(pools, "; "), cmp.Or(strings.Join(a.Set, "; "), "none")})
		}
	}
	return newTable(t)
}
