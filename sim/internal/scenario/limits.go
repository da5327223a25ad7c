package scenario

import (
	"fmt"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// The limits of a scenario. Nodes and devices count each pool at its largest.
const (
	MaxFileSize = 8 << 20 // bytes of the scenario file itself
	MaxNodes    = 20_000
	MaxDevices  = 1_000_000
	MaxPods     = 1_000_000
	MaxFailures = 200_000 // the expected number of random card failures
	MaxTime     = source.MaxDuration
)

// tally adds up one kind of thing, and blames the place that takes it past its limit.
type tally struct {
	things, fix  string
	total, limit int
}

func (p *parser) add(t *tally, at source.Position, more int) {
	if t.total <= t.limit && t.total+more > t.limit {
		p.Add(at, fmt.Sprintf("this makes %d %s, past the limit of %d", t.total+more, t.things, t.limit), t.fix)
	}
	t.total += more
}

// checkLimits works from counts alone, before anything is built.
func (p *parser) checkLimits() {
	nodes := &tally{things: "nodes", limit: MaxNodes, fix: "simulate a part of the fleet, with the same part of the demand"}
	devices := &tally{things: "devices", limit: MaxDevices, fix: "use fewer nodes, or give MIG pools a fixed layout"}
	failures := &tally{things: "card failures on average", limit: MaxFailures, fix: "raise meanTimeBetween or lower until"}
	for i := range p.s.Fleet {
		pool := &p.s.Fleet[i]
		count, at := p.largest(i)
		p.add(nodes, at, count)
		p.add(devices, at, pool.sum(count, gpu.Spec.Devices))
		if f := pool.Failures; f != nil {
			perCard := float64(*p.s.Until) / float64(f.MeanTimeBetween+f.Repair.Typical)
			p.add(failures, f.Position, int(min(perCard*float64(count*pool.GPU.Count), 1e15)))
		}
	}
	pods := &tally{things: "pods", limit: MaxPods, fix: "simulate a shorter period, or a part of the demand on the same part of the fleet"}
	for i := range p.s.Workloads {
		p.add(pods, p.s.Workloads[i].LineOf("count"), p.s.Workloads[i].Count)
	}
	made := map[string]int{}
	for _, object := range p.s.Applied() {
		count, path := podsMade(object.Typed())
		if earlier := made[object.ID()]; count > earlier {
			p.add(pods, object.LineOf(path), count-earlier)
			made[object.ID()] = count
		}
	}
}

// largest is the most nodes that pool i reaches by its count or by scaling, and where that is written.
func (p *parser) largest(i int) (count int, at source.Position) {
	pool := &p.s.Fleet[i]
	count, at = pool.Count, pool.Position
	if written := p.poolValues[i].Get("count"); written != nil {
		at = written.Position
	}
	for _, event := range p.s.Events {
		if scale := event.ScaleFleet; scale != nil && scale.Pool == pool.Name && scale.Count > count {
			count, at = scale.Count, event.Position
		}
	}
	return count, at
}
