package capacity

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Shard is part Index of Count, where 0 and Count are the same part. The zero value is the whole plan.
type Shard struct{ Index, Count int }

func (s Shard) holds(unit int) bool { return s.Count == 0 || (unit+1)%s.Count == s.Index%s.Count }

// Planner searches each alternative under each seed, and then for the fleet that passes with all seeds.
type Planner struct {
	designs []*design
	seeds   []int64
	shard   Shard
	build   string
	// solo holds each design's search under each seed, and joint its search under all, once that can begin.
	solo  [][]*search
	joint []*search

	probes map[string]*probe
	store  Store
	// reused counts the probes by the folder that they came from.
	reused   map[string]int
	warnings []string
}

// probe is what is known of one run. It has no outcome until the run has been made.
type probe struct {
	key    string
	design *design
	fleet  counts
	seed   int // an index

	outcome *Outcome
	verdict verdict
	// err is a failure to make the run. It matters only if the search turns out to need it.
	err error
}

func (p *probe) answers(q question) bool {
	return p.outcome != nil && (!q.full || p.outcome.Result != nil)
}

// request is a run to make.
type request struct {
	*probe
	full bool
}

// NewPlanner takes the scenario as read for each of its alternatives. build identifies the simulator's code.
// Mistakes come as source.Problems.
func NewPlanner(alternatives []*scenario.Scenario, seeds []int64, shard Shard, build string) (*Planner, error) {
	p := &Planner{seeds: seeds, shard: shard, build: build, probes: map[string]*probe{}, reused: map[string]int{}}
	var problems source.Problems
	for i, s := range alternatives {
		d, err := newDesign(s, i, seeds)
		if problems.Merge(s.Plan.Position, err); err != nil {
			continue
		}
		if len(p.designs) > 0 && d.priced != p.designs[0].priced {
			problems.Add(s.Plan.Alternatives[i].Position, fmt.Sprintf("only one of %s and %s has prices, so neither can be called cheaper",
				source.Quote(p.designs[0].name), source.Quote(d.name)), "give every varied pool an hourlyCost, or none")
		}
		solo := make([]*search, len(seeds))
		for seed := range seeds {
			if shard.holds(i*len(seeds) + seed) {
				solo[seed] = newSearch(d.bySeed[seed].space, nil, len(seeds) == 1)
			}
		}
		p.designs, p.solo, p.joint = append(p.designs, d), append(p.solo, solo), append(p.joint, nil)
	}
	return p, problems.Err()
}

// Name is the same for any two plans that would make the same runs of the same fleets.
func (p *Planner) Name() string {
	digest := sha256.New()
	for _, d := range p.designs {
		fmt.Fprintln(digest, d.identity)
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:8])
}

// probe finds what is known of a run, here or in the store.
func (p *Planner) probe(d *design, fleet counts, seed int) *probe {
	key := d.identity.key(p.build, d.at(fleet, p.seeds[seed]))
	// Two alternatives can describe the same run, and then share it through the store.
	name := d.name + "/" + key
	if known := p.probes[name]; known != nil {
		return known
	}
	found := &probe{key: key, design: d, fleet: fleet, seed: seed}
	p.probes[name] = found
	outcome, from, skipped := p.store.load(key)
	if skipped != nil {
		p.warnings = append(p.warnings, fmt.Sprintf("A saved probe was not used. %v.", skipped))
	}
	if outcome != nil {
		p.reused[from]++
		if found.settle(outcome); from != p.store.Dir {
			found.err = p.store.save(key, outcome)
		}
	}
	return found
}

func (p *probe) settle(outcome *Outcome) {
	if p.outcome, p.verdict = outcome, tooSmall; outcome.Result != nil {
		p.verdict = p.design.goals.judge(outcome.Result)
	}
}

// front is a search followed as far as the known runs allow.
type front struct {
	*search
	design *design
	// seeds are those that must all pass, the likeliest to fail first.
	seeds []int
	// used are the probes whose verdicts it took, in order.
	used []*probe
}

// ask judges a fleet on every seed, up to the first that finds it too small. It has no verdict while runs are missing.
func (p *Planner) ask(f front, q question) (v verdict, used []*probe, missing []request) {
	for _, seed := range f.seeds {
		switch probe := p.probe(f.design, q.fleet, seed); {
		case !probe.answers(q):
			missing = append(missing, request{probe, q.full})
		case probe.verdict == tooSmall:
			return tooSmall, append(used, probe), missing
		default:
			v, used = max(v, probe.verdict), append(used, probe)
		}
	}
	return v, used, missing
}

// follow goes on until the search ends, or needs the runs that it returns. Only the first is sure to matter.
func (p *Planner) follow(f front) (front, []request) {
	for f.next != nil {
		v, used, missing := p.ask(f, *f.next)
		if len(missing) > 0 {
			return f, missing
		}
		f.search, f.used = f.after(v), slices.Concat(f.used, used)
	}
	return f, nil
}

// fronts returns a design's searches. Unless this is a shard, once all are over the last has the answer.
func (p *Planner) fronts(index int) (fronts []front) {
	d := p.designs[index]
	over := true
	for seed, start := range p.solo[index] {
		if start != nil {
			f, missing := p.follow(front{search: start, design: d, seeds: []int{seed}})
			fronts, over = append(fronts, f), over && len(missing) == 0
		}
	}
	if !over || len(p.seeds) == 1 || len(fronts) < len(p.seeds) {
		return fronts
	}
	hardestFirst := slices.SortedStableFunc(slices.Values(fronts), func(a, b front) int {
		if a.best == nil || b.best == nil {
			return cmp.Compare(len(a.best), len(b.best))
		}
		return d.together.compare(b.best, a.best)
	})
	var seeds []int
	var failures []observation
	for _, f := range hardestFirst {
		seeds = append(seeds, f.seeds[0])
		failures = append(failures, slices.DeleteFunc(slices.Clone(f.seen), func(o observation) bool { return o.verdict == passed })...)
	}
	if p.joint[index] == nil {
		p.joint[index] = newSearch(d.together, failures, true)
	}
	joint, _ := p.follow(front{search: p.joint[index], design: d, seeds: seeds})
	return append(fronts, joint)
}

// wanted lists the runs that the searches wait for and, for cores that would be idle, those that they may come to need.
func (p *Planner) wanted(cores int) (needed, ahead []request) {
	const maxDepth = 4
	var level []front
	for i := range p.designs {
		level = append(level, p.fronts(i)...)
	}
	for depth := 0; len(level) > 0 && depth <= maxDepth && len(needed)+len(ahead) < cores; depth++ {
		var deeper []front
		for _, f := range level {
			if depth > 0 && len(needed)+len(ahead) >= cores {
				break
			}
			f, missing := p.follow(f)
			if len(missing) == 0 {
				continue
			}
			if depth == 0 {
				needed, missing = append(needed, missing[0]), missing[1:]
			}
			for _, r := range missing {
				if !slices.ContainsFunc(slices.Concat(needed, ahead), func(other request) bool { return other.probe == r.probe }) {
					ahead = append(ahead, r)
				}
			}
			for _, guess := range []verdict{passed, tooSmall} {
				if guess == passed && !f.possible(f.next.fleet) {
					continue
				}
				deeper = append(deeper, front{search: f.after(guess), design: f.design, seeds: f.seeds})
			}
		}
		level = deeper
	}
	return needed, ahead
}
