package explain

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/event"
)

// fragmented describes the first request that no node can meet even alone.
func (q *inquiry) fragmented() reason {
	for _, r := range q.demand.requests {
		alone := &demand{requests: []*request{r}}
		if len(q.demand.requests) == 1 || !slices.ContainsFunc(q.allowed, func(s *site) bool { return alone.plausible(s, asIs) }) {
			o, _ := q.affordable(r)
			return reason{causeFragmentation, o.fragments(q.balance(o), q.allowed)}
		}
	}
	return reason{causeFragmentation, fmt.Sprintf("needs %s on one node; each is free somewhere, but none of the %s that it can use has room for all at once",
		q.needs(), count(len(q.allowed), "node"))}
}

const evenWhenEmpty = ", even when empty"

// Oversized tells pods that are larger than any node, which no packing helps, from others with the cause fragmentation.
func Oversized(group event.PendingGroup) bool { return strings.HasSuffix(group.Detail, evenWhenEmpty) }

func (o *option) fragments(b *balance, sites []*site) string {
	devices, have := b.devices, b.have
	needs, free := "needs "+o.describe(devices), o.countFree(devices)
	slice := sliceParts(devices)
	switch {
	case o.wantsAll():
		return fmt.Sprintf("%s; %d of %d are free, but every node has one that is taken or tainted", needs, free, len(devices))
	case free == 0 && slice > 0:
		return needs + blockedInstances(devices, have, slice)
	case o.Count == 1 && o.Capacity != nil && len(o.Capacity.Requests) > 0 && slices.ContainsFunc(devices, (*device).shareable):
		return needs + o.splitCapacity(devices)
	case free == 0:
		return fmt.Sprintf("%s; %s cards' worth is free across %s, but part of each is in use", needs, decimal(have.free[cardParts]/gpu.PartsPerCard), count(have.size(), noun(devices)))
	}
	nodes, most, largest := 0, 0, 0
	for _, s := range sites {
		if n := o.available(s, false); n > 0 {
			nodes, most = nodes+1, max(most, n)
		}
		largest = max(largest, len(o.matching[s.index]))
	}
	switch {
	case largest < int(o.Count):
		return fmt.Sprintf("%s on one node; %d are free across %s, but no node has more than %d", needs, free, count(nodes, "node"), largest) + evenWhenEmpty
	case most >= int(o.Count):
		return fmt.Sprintf("%s on one node; a node has up to %d free placements, but they overlap, so that no %d fit together", needs, most, o.Count)
	}
	return fmt.Sprintf("%s on one node; %d %s free across %s, but at most %d on any one", needs, free, verb(free, "is", "are"), count(nodes, "node"), most)
}

// sliceParts is the size of a compute slice, if the devices are MIG instances, and otherwise zero.
func sliceParts(devices []*device) float64 {
	if len(profilesOf(devices)) == 0 {
		return 0
	}
	profile, _ := devices[0].attribute("profile")
	digits, _, _ := strings.Cut(profile, "g.")
	compute, err := strconv.Atoi(digits)
	if err != nil || compute < 1 {
		return 0
	}
	return float64(devices[0].measure().parts) / float64(compute)
}

// blockedInstances goes on from "needs 4g.20gb", for MIG instances of which none is free.
func blockedInstances(devices []*device, have *supply, slice float64) string {
	perCard := decimal(gpu.PartsPerCard / slice)
	roomy := slices.DeleteFunc(slices.Clone(devices), func(d *device) bool { return len(d.cards) == 0 || d.cards[0].free() < d.parts })
	if len(roomy) == 0 {
		var most int64
		for c := range have.cards {
			most = max(most, c.free())
		}
		return fmt.Sprintf("; %s slices are free across %s, but at most %s of %s on any one",
			decimal(have.free[cardParts]/slice), count(have.size(), "card"), decimal(float64(most)/slice), perCard)
	}
	cards, least, most := sets.New[*card](), int64(gpu.PartsPerCard), int64(0)
	for _, d := range roomy {
		cards.Insert(d.cards[0])
		least, most = min(least, d.cards[0].free()), max(most, d.cards[0].free())
	}
	amount := decimal(float64(most) / slice)
	if least < most {
		amount = decimal(float64(least)/slice) + " to " + amount
	}
	room := fmt.Sprintf("%s of %s slices are free on %s", amount, perCard, count(len(cards), "card"))
	starts, blockers := slotsOf(roomy)
	if len(starts) == 0 {
		return "; " + room + ", but as instances of other profiles, which the fixed layout cannot merge"
	}
	obstacle := "other instances are in the way of every start"
	if len(blockers) > 0 {
		obstacle = fmt.Sprintf("%s %s %s taken", verb(len(blockers), "slot", "slots"), list(blockers, "and"), verb(len(blockers), "is", "are"))
	}
	return fmt.Sprintf(", which can start only at slot %s; %s, but %s on %s", list(starts, "or"), room, obstacle, verb(len(cards), "it", "each"))
}

// slotsOf returns where the instances start, and the slots taken on every card if those alone block them all.
func slotsOf(instances []*device) (starts, blockers []string) {
	first, covered := sets.New[int](), sets.New[int]()
	covers := make([][]int, len(instances))
	for i, d := range instances {
		if covers[i] = d.slots(); len(covers[i]) == 0 {
			return nil, nil
		}
		first.Insert(covers[i][0])
		covered.Insert(covers[i]...)
	}
	for _, d := range instances {
		for slot := range covered {
			if d.pool.left[d.ConsumesCounters[0].CounterSet][slotPrefix+strconv.Itoa(slot)] > 0 {
				covered.Delete(slot)
			}
		}
	}
	if slices.ContainsFunc(covers, func(slots []int) bool { return !covered.HasAny(slots...) }) {
		covered = nil
	}
	return numerals(sets.List(first)), numerals(sets.List(covered))
}

// splitCapacity goes on from "needs 30Gi memory on 1 card".
func (o *option) splitCapacity(devices []*device) string {
	var facts []string
	for _, name := range slices.Sorted(maps.Keys(o.Capacity.Requests)) {
		var total, most float64
		holders := 0
		for _, d := range devices {
			if left := d.left(name); left > slack && !d.taken {
				total, most, holders = total+left, max(most, left), holders+1
			}
		}
		facts = append(facts, fmt.Sprintf("%s %s is free across %s, but at most %s on any one",
			quantity(string(name), total), name, count(holders, noun(devices)), quantity(string(name), most)))
	}
	return "; " + strings.Join(facts, "; ")
}
