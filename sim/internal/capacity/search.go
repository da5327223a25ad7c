package capacity

import (
	"slices"
	"sort"
)

// verdict is what a run says about a fleet.
type verdict int

const (
	passed verdict = iota
	// tooSmall is any failure but the next, and counts against every smaller fleet too.
	tooSmall
	// tooLarge fails only a ceiling, such as a budget, and counts against every larger fleet too.
	tooLarge
)

// question asks for a run. Unless it is to be full, the run may stop once it cannot pass.
type question struct {
	fleet counts
	full  bool
}

type observation struct {
	question
	verdict verdict
}

// search is the state after some observations. It never changes: after returns the next state.
type search struct {
	*space
	// proves makes it end with the full runs that prove its answer.
	proves bool
	// given are failures known beforehand, and seen the answers to its own questions.
	given, seen []observation

	// best is the cheapest fleet seen to pass, or nil.
	best counts
	// next is nil once the search is over.
	next     *question
	children [tooLarge + 1]*search
}

func newSearch(s *space, given []observation, proves bool) *search {
	first := &search{space: s, proves: proves, given: given}
	first.next = first.choose()
	return first
}

// after returns the state once next has that verdict.
func (s *search) after(v verdict) *search {
	if s.children[v] == nil {
		child := &search{space: s.space, proves: s.proves, given: s.given, best: s.best}
		child.seen = append(slices.Clip(s.seen), observation{*s.next, v})
		if v == passed && (s.best == nil || s.compare(s.next.fleet, s.best) < 0) {
			child.best = s.next.fleet
		}
		child.next = child.choose()
		s.children[v] = child
	}
	return s.children[v]
}

func (s *search) saw(match func(observation) bool) bool { return slices.ContainsFunc(s.seen, match) }

func (s *search) tried(fleet counts) bool {
	return s.saw(func(o observation) bool { return slices.Equal(o.fleet, fleet) })
}

// ranInFull is true of a pass too, since only failures are stopped.
func (s *search) ranInFull(fleet counts) bool {
	return s.saw(func(o observation) bool { return (o.full || o.verdict != tooSmall) && slices.Equal(o.fleet, fleet) })
}

// surelyEnough is true if the fleet has all the nodes of one that was large enough.
func (s *search) surelyEnough(fleet counts) bool {
	return s.saw(func(o observation) bool { return o.verdict != tooSmall && o.fleet.within(fleet) })
}

func (s *search) choose() *question {
	if fleet := s.explore(); fleet != nil {
		// A failure here would have to be run again in full, as part of the proof.
		return &question{fleet, s.proves && slices.ContainsFunc(s.proofs(), func(c counts) bool { return slices.Equal(c, fleet) })}
	}
	if s.proves {
		for _, fleet := range s.proofs() {
			if !s.ranInFull(fleet) {
				return &question{fleet, true}
			}
		}
	}
	return nil
}

// proofs lists the fleets to run in full before the answer stands: those with one node fewer, and
// one with a node more, which shows what it would buy and tests that it does no harm.
// Without an answer it is the largest fleet, unless a ceiling has ruled that out.
func (s *search) proofs() []counts {
	if s.best == nil {
		if s.saw(func(o observation) bool { return o.verdict == tooLarge }) {
			return nil
		}
		return []counts{s.max}
	}
	fleets := s.oneFewer()
	var more counts
	for pool, count := range s.best {
		if c := s.best.with(pool, count+1); count < s.max[pool] && (more == nil || s.compare(c, more) < 0) {
			more = c
		}
	}
	if more != nil {
		fleets = append(fleets, more)
	}
	return fleets
}

func (s *search) oneFewer() (fleets []counts) {
	for pool, count := range s.best {
		if count > s.min[pool] {
			fleets = append(fleets, s.best.with(pool, count-1))
		}
	}
	return fleets
}

// span is a run of open fleets that differ only in the widest pool. A fleet is open if it would be
// better than the best, and nothing rules it out.
type span struct{ low, high counts }

// explore picks the next fleet to try, or nil if none is open.
func (s *search) explore() counts {
	open := s.open(s.trusted())
	if len(open) == 0 {
		return nil
	}
	// Verdicts that contradict each other can lead back to a fleet. An open one is always new.
	if fleet := s.pick(open); !s.tried(fleet) {
		return fleet
	}
	return s.cheapest(open).low
}

func (s *search) pick(open []span) counts {
	if len(s.seen) == 0 {
		if likely := s.open(func(c counts) bool { return s.possible(c) && s.likely(c) }); len(likely) > 0 {
			open = likely
		}
		return s.cheapest(open).low
	}
	cheapest := s.cheapest(open)
	if s.best == nil && !s.saw(func(o observation) bool { return o.verdict == tooLarge }) {
		return s.climb(cheapest.low)
	}
	if s.best == nil {
		return halfway(cheapest.low, cheapest.high)
	}
	// Trimming the best comes first, since each saving closes fleets everywhere else.
	below := slices.DeleteFunc(slices.Clone(open), func(o span) bool { return !o.low.within(s.best) })
	if len(below) > 0 {
		return s.descend(s.cheapest(below).low)
	}
	if cover := s.cover(open); cover != nil {
		return cover
	}
	// A failure of the largest open fleet around the cheapest closes the most.
	largest := cheapest.high
	for _, o := range open {
		if largest.within(o.high) {
			largest = o.high
		}
	}
	return largest
}

// trusted returns the arithmetic bound, unless a run has proved it wrong.
func (s *search) trusted() func(counts) bool {
	if s.saw(func(o observation) bool { return o.verdict == passed && !s.possible(o.fleet) }) {
		return func(counts) bool { return true }
	}
	return s.possible
}

func (s *search) open(admits func(counts) bool) (spans []span) {
	// A failure above a pass shows that more nodes can do worse, and says nothing of the fleets below the pass.
	failures := slices.DeleteFunc(slices.Concat(s.given, s.seen), func(f observation) bool {
		return f.verdict == passed || f.verdict == tooSmall && s.best != nil && s.best.within(f.fleet)
	})
	axis := s.widest()
	s.eachLine(func(c counts) {
		if s.best != nil && s.compare(c, s.best) >= 0 {
			return
		}
		low, high := s.min[axis], s.max[axis]
		for _, f := range failures {
			if f.verdict == tooSmall && c.withinExcept(f.fleet, axis) {
				low = max(low, f.fleet[axis]+1)
			} else if f.verdict == tooLarge && f.fleet.withinExcept(c, axis) {
				high = min(high, f.fleet[axis]-1)
			}
		}
		first := func(holds func(counts) bool) int {
			return low + sort.Search(high-low+1, func(i int) bool { c[axis] = low + i; return holds(c) })
		}
		if s.best != nil && low <= high {
			high = first(func(c counts) bool { return s.compare(c, s.best) >= 0 }) - 1
		}
		if low <= high {
			low = first(admits)
		}
		if low <= high {
			spans = append(spans, span{c.with(axis, low), c.with(axis, high)})
		}
	})
	return spans
}

func (s *search) cheapest(spans []span) span {
	return slices.MinFunc(spans, func(a, b span) int { return s.compare(a.low, b.low) })
}

// stride doubles with each step in one direction, from about a sixteenth of the pool.
func (s *search) stride(count int) int { return max(1, count/16) << min(len(s.seen)-1, 20) }

// climb looks for a first pass. It grows every pool, not knowing which is short.
func (s *search) climb(from counts) counts {
	fleet := slices.Clone(s.seen[len(s.seen)-1].fleet)
	for pool := range fleet {
		fleet[pool] = min(s.max[pool], max(from[pool], fleet[pool]+s.stride(s.seen[0].fleet[pool])))
	}
	return fleet
}

// descend picks a fleet from low up to, but short of, the best. Until one has failed, it stays near the best.
func (s *search) descend(low counts) counts {
	fleet := halfway(low, s.best)
	if !s.saw(func(o observation) bool { return o.verdict != passed }) {
		for pool := range fleet {
			fleet[pool] = max(fleet[pool], s.best[pool]-s.stride(s.best[pool]))
		}
	}
	return fleet
}

func halfway(low, high counts) counts {
	middle := slices.Clone(low)
	for pool := range middle {
		middle[pool] += (high[pool] - low[pool]) / 2
	}
	return middle
}

// cover returns a fleet that holds all open fleets with fewer nodes than the best in some pool. It
// may cost more than the best, but where other pools cannot stand in for that one, it closes them in one run.
func (s *search) cover(open []span) counts {
	const worthwhile = 3
	for pool := range s.best {
		cover, covered := slices.Clone(s.min), 0
		for _, o := range open {
			if o.low[pool] < s.best[pool] {
				covered++
				for i := range cover {
					cover[i] = max(cover[i], o.high[i])
				}
			}
		}
		cover[pool] = min(cover[pool], s.best[pool]-1)
		if covered >= worthwhile && !s.surelyEnough(cover) && !s.tried(cover) {
			return cover
		}
	}
	return nil
}
