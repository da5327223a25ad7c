package scenario

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// The limits of a plan.
const (
	MaxSeeds        = 100
	MaxAlternatives = 50
)

// Alternative is a design that a plan compares with others: the scenario with some keys changed.
type Alternative struct {
	source.Position
	Name string
	// Set holds PATH=VALUE overrides, applied after those of Options.
	Set []string
}

// Seeds returns n seeds in a row.
func Seeds(first int64, n int) []int64 {
	seeds := make([]int64, n)
	for i := range seeds {
		seeds[i] = first + int64(i)
	}
	return seeds
}

// chosenAlternative returns the alternative that the scenario is being read for, or nil.
func (p *parser) chosenAlternative(plan *source.Value) *source.Value {
	list := plan.Get("alternatives")
	if index := p.options.Alternative; index != nil && list != nil && list.Kind == source.List && *index < len(list.Items) {
		return list.Items[*index]
	}
	return nil
}

// applyAlternative makes that alternative's changes to the document.
func (p *parser) applyAlternative(root *source.Value) {
	for _, item := range source.OneOrMore(p.chosenAlternative(root.Get("plan")).Get("set")) {
		if item.Scalar() != "" && !setsPlan(item.Text) {
			p.Merge(item.Position, source.OverrideAt(root, item.Text, item.Position))
		}
	}
}

func setsPlan(assignment string) bool {
	key := strings.TrimSpace(assignment)
	key = key[:strings.IndexAny(key+"=", ".[= ")]
	return key == "plan" || key == "seed"
}

func (p *parser) plan(v *source.Value) {
	if !p.Mapping(v, "plan", keysIn[planForm]()...) {
		return
	}
	plan := &Plan{Position: v.Position, Seeds: p.seeds(v.Get("seeds")), Alternatives: p.alternatives(v)}
	p.s.Plan = plan
	// An alternative's pools need not be the scenario's, so only its own reading can judge its ranges.
	if len(plan.Alternatives) == 0 {
		plan.Vary = p.ranges(p.Require(v, "plan", "vary", "{POOL: {min: 1, max: 100}}"))
	} else if chosen := p.chosenAlternative(v); chosen != nil {
		plan.Vary = p.ranges(cmp.Or(chosen.Get("vary"), v.Get("vary")))
	}
	for _, span := range plan.Vary {
		if pool := p.s.Pool(span.Pool); pool != nil && p.options.Alternative != nil && (pool.Machines == nil || span.Max <= len(pool.Machines)) {
			pool.Count = span.Max
		}
	}
	for _, w := range p.s.Workloads {
		if w.Trace != nil && w.Trace.InflateTo > 0 {
			p.Add(w.LineOf("trace.inflateTo"), "inflateTo makes demand grow with the fleet, so a plan would chase it", "remove inflateTo or plan")
		}
	}
}

func (p *parser) ranges(vary *source.Value) (ranges []Range) {
	if vary != nil && vary.Kind == source.Map && len(vary.Items) == 0 {
		p.Add(vary.Position, "vary names no pool", "add one, as in {h100: {min: 1, max: 100}}")
	}
	for _, entry := range p.Entries(vary) {
		if !p.Mapping(entry, "a range", keysIn[rangeForm]()...) {
			continue
		}
		span := Range{Position: entry.Position, Pool: entry.Key, Min: p.count(entry.Get("min"), 0, MaxNodes)}
		span.Max = int(p.Int(p.Require(entry, "the range", "max", "100"), int64(span.Min), int64(span.Min), MaxNodes))
		if pool := p.pool(entry.Position, entry.Key); pool != nil {
			p.checkRows(entry.Position, pool, span.Max)
		}
		ranges = append(ranges, span)
	}
	return ranges
}

// seeds reads a number of seeds from the scenario's on, or a list. A list gives way to Options.Seed.
func (p *parser) seeds(v *source.Value) []int64 {
	if v == nil || v.Kind != source.List {
		return Seeds(p.s.Seed, p.count(v, 1, MaxSeeds))
	}
	if len(v.Items) == 0 || len(v.Items) > MaxSeeds {
		p.Add(v.Position, fmt.Sprintf("seeds lists %d seeds", len(v.Items)), fmt.Sprintf("list 1 to %d, or give their number, as in seeds: 5", MaxSeeds))
		return nil
	}
	var seeds []int64
	for _, item := range v.Items {
		seed := p.Int(item, 0, math.MinInt64, math.MaxInt64)
		if slices.Contains(seeds, seed) {
			p.Add(item.Position, fmt.Sprintf("the seed %d is listed twice", seed), "list each once")
		}
		seeds = append(seeds, seed)
	}
	if p.options.Seed != nil {
		return []int64{p.s.Seed}
	}
	return seeds
}

func (p *parser) alternatives(plan *source.Value) (alternatives []Alternative) {
	const what, longest = "an alternative", 60
	items := p.List(plan.Get("alternatives"))
	if len(items) > MaxAlternatives {
		p.Add(items[MaxAlternatives].Position, fmt.Sprintf("a plan can have at most %d alternatives", MaxAlternatives), "split it into several scenarios")
		items = items[:MaxAlternatives]
	}
	for _, item := range items {
		if !p.Mapping(item, what, keysIn[alternativeForm]()...) {
			continue
		}
		name := p.Require(item, what, "name", "sliced")
		a := Alternative{Position: item.Position, Name: strings.TrimSpace(p.String(name))}
		if name != nil && (a.Name == "" || len([]rune(a.Name)) > longest) {
			p.Add(name.Position, "the alternative's name is empty or too long", fmt.Sprintf("use 1 to %d characters", longest))
		} else if i := slices.IndexFunc(alternatives, func(other Alternative) bool { return other.Name == a.Name }); name != nil && i >= 0 {
			p.Add(name.Position, fmt.Sprintf("the name %s is already used at %s", source.Quote(a.Name), alternatives[i].Position), "give each its own name")
		}
		if plan.Get("vary") == nil {
			p.Require(item, what, "vary", "{POOL: {min: 1, max: 100}}")
		}
		for _, assignment := range source.OneOrMore(item.Get("set")) {
			if assignment.Scalar() == "" {
				p.Add(assignment.Position, "set must list PATH=VALUE, but this is "+assignment.Describe(),
					"write each as for --set, such as fleet.h100.gpu.mode=mig, in quotes if it holds a colon or a comma")
			} else if setsPlan(assignment.Text) {
				p.Add(assignment.Position, "an alternative cannot change the seed or the plan, which all of them share", "use plan.seeds, or give the alternative its own vary")
			}
			a.Set = append(a.Set, assignment.Scalar())
		}
		alternatives = append(alternatives, a)
	}
	return alternatives
}

// LeastCount is the fewest nodes with which a pool can start, if every node that events name or count is to exist.
func (s *Scenario) LeastCount(pool *Pool) (least int) {
	names := func(node string) {
		if owner, index := s.PoolOf(node); owner != nil && owner.Name == pool.Name {
			least = max(least, index+1)
		}
	}
	for _, i := range s.eventOrder() {
		switch event := &s.Events[i]; {
		case event.ScaleFleet != nil && event.ScaleFleet.Pool == pool.Name:
			return least
		case event.Taint() != nil:
			names(event.Taint().Node)
		case event.Nodes() != nil:
			for _, node := range event.Nodes().Names {
				names(node)
			}
			if event.Nodes().Pool == pool.Name {
				least = max(least, event.Nodes().Count)
			}
		}
	}
	return least
}
