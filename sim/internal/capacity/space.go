// Package capacity finds the cheapest fleet that meets a scenario's expectations.
//
// The search is a pure function of the verdicts that it has been given, and asks for one run at a
// time. Runs made ahead of need, saved earlier or made by another shard only spare it a wait, so
// the answer depends on neither the number of cores nor the way the work was split.
package capacity

import (
	"cmp"
	"slices"
)

// MaxLines limits the combinations of counts in all varied pools but the widest, which each step visits.
const MaxLines = 250_000

// counts holds the number of nodes in each varied pool.
type counts []int

// within is true if c has no more nodes than other in any pool.
func (c counts) within(other counts) bool { return c.withinExcept(other, -1) }

func (c counts) withinExcept(other counts, pool int) bool {
	for i := range c {
		if i != pool && c[i] > other[i] {
			return false
		}
	}
	return true
}

func (c counts) with(pool, count int) counts {
	changed := slices.Clone(c)
	changed[pool] = count
	return changed
}

// space is the fleets to choose from.
type space struct {
	min, max counts
	// prices are whole numbers per node, in any one unit. Among fleets of equal price the fewest nodes win.
	prices []float64
	// possible is false only for a fleet that arithmetic proves too small. likely is where to start,
	// and may be wrong. Both stay true as nodes are added.
	possible, likely func(counts) bool
}

// compare orders fleets from best to worst. Adding a node always makes a fleet worse.
func (s *space) compare(a, b counts) int {
	var price, nodes float64
	for i := range a {
		price += float64(a[i]-b[i]) * s.prices[i]
		nodes += float64(a[i] - b[i])
	}
	return cmp.Or(cmp.Compare(price, 0), cmp.Compare(nodes, 0), slices.Compare(b, a))
}

// widest is the pool with the most counts to choose from.
func (s *space) widest() int {
	widest := 0
	for i := range s.min {
		if s.max[i]-s.min[i] > s.max[widest]-s.min[widest] {
			widest = i
		}
	}
	return widest
}

// lines counts the combinations of all pools but the widest, up to just past MaxLines.
func (s *space) lines() int {
	lines := 1
	for i := range s.min {
		if i != s.widest() {
			lines = min(lines*(s.max[i]-s.min[i]+1), MaxLines+1)
		}
	}
	return lines
}

// eachLine visits those combinations, with the widest pool at its minimum. visit may change that pool's count.
func (s *space) eachLine(visit func(counts)) {
	axis, c := s.widest(), slices.Clone(s.min)
	for {
		c[axis] = s.min[axis]
		visit(c)
		pool := 0
		for ; pool < len(c) && (pool == axis || c[pool] == s.max[pool]); pool++ {
			c[pool] = s.min[pool]
		}
		if pool == len(c) {
			return
		}
		c[pool]++
	}
}
