package explain

import (
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

// dimension is one thing that cards have an amount of.
type dimension struct{ kind, name string }

var (
	cardParts = dimension{kind: "parts"}
	// looseDevices counts devices that are on no card.
	looseDevices = dimension{kind: "devices"}
)

// counterDimension pools counters that differ only by a number, such as memory-slice-0 to -7.
// Which of those are free is a matter of place, not of amount.
func counterDimension(name string) dimension {
	return dimension{"counter", strings.TrimRight(name, "-0123456789")}
}

type amounts map[dimension]float64

// shortOf returns a dimension in which there is less than is needed.
func (have amounts) shortOf(need amounts) (dimension, bool) {
	for _, dim := range slices.SortedFunc(maps.Keys(need), func(a, b dimension) int { return strings.Compare(b.kind+b.name, a.kind+a.name) }) {
		if have[dim]+slack < need[dim] {
			return dim, true
		}
	}
	return dimension{}, false
}

// supply is what is free on the cards that some devices are on.
type supply struct {
	free    amounts
	cards   sets.Set[*card]
	devices sets.Set[*device]
	sets    map[*pool]sets.Set[string]
}

func newSupply() *supply {
	return &supply{free: amounts{}, cards: sets.New[*card](), devices: sets.New[*device](), sets: map[*pool]sets.Set[string]{}}
}

func (s *supply) add(devices []*device) *supply {
	for _, d := range devices {
		if s.devices.Has(d) {
			continue
		}
		s.devices.Insert(d)
		for _, c := range d.measure().cards {
			if !s.cards.Has(c) {
				s.cards.Insert(c)
				s.free[cardParts] += float64(c.free())
			}
		}
		if len(d.cards) == 0 && !d.taken {
			s.free[looseDevices]++
		}
		if d.shareable() && !d.taken {
			for name := range d.Capacity {
				s.free[dimension{"capacity", string(name)}] += d.left(name)
			}
		}
		s.addCounters(d)
	}
	return s
}

func (s *supply) addCounters(d *device) {
	for _, consumption := range d.ConsumesCounters {
		if s.sets[d.pool] == nil {
			s.sets[d.pool] = sets.New[string]()
		}
		if !s.sets[d.pool].Has(consumption.CounterSet) {
			s.sets[d.pool].Insert(consumption.CounterSet)
			for name, left := range d.pool.left[consumption.CounterSet] {
				s.free[counterDimension(name)] += max(0, left)
			}
		}
	}
}

// cost is what the option takes of one device.
func (o *option) cost(d *device) amounts {
	cost := amounts{cardParts: float64(d.measure().parts)}
	if len(d.cards) == 0 {
		cost[looseDevices] = 1
	}
	if d.shareable() {
		share := resourcev1.DeviceRequestAllocationResult{Driver: d.pool.driver, ShareID: new(types.UID), ConsumedCapacity: d.share(o.Capacity)}
		cost[cardParts] = float64(gpu.Parts(d.Device, &share, d.pool.sets...))
		for name, amount := range share.ConsumedCapacity {
			cost[dimension{"capacity", string(name)}] = number(amount)
		}
		return cost
	}
	for _, consumption := range d.ConsumesCounters {
		for name, counter := range consumption.Counters {
			cost[counterDimension(name)] += number(counter.Value)
		}
	}
	return cost
}

// need is the least that the option could take of those devices, in each dimension.
func (o *option) need(devices []*device, sites []*site) amounts {
	// Devices of one name and size cost the same on every node.
	type twin struct {
		driver, name string
		parts        int64
		size         float64
	}
	var least amounts
	seen := sets.New[twin]()
	for _, d := range devices {
		key := twin{d.pool.driver, d.Name, d.measure().parts, 0}
		for _, capacity := range d.Capacity {
			key.size += number(capacity.Value)
		}
		if seen.Has(key) {
			continue
		}
		seen.Insert(key)
		cost := o.cost(d)
		if least == nil {
			least = cost
		}
		for dim := range least {
			least[dim] = min(least[dim], cost[dim])
		}
	}
	for dim := range least {
		least[dim] *= float64(o.fewest(sites))
	}
	return least
}

// fewest is the least number of devices that the option needs on any of the nodes.
func (o *option) fewest(sites []*site) int {
	n := 0
	for _, s := range sites {
		if len(o.matching[s.index]) > 0 && (n == 0 || o.count(s) < n) {
			n = o.count(s)
		}
	}
	return n
}

// affordable returns the first option for which enough is free, and what it needs.
func (q *inquiry) affordable(r *request) (*option, amounts) {
	for _, o := range r.options {
		if b := q.balance(o); len(b.devices) > 0 && !b.short {
			return o, b.need
		}
	}
	return nil, nil
}

// balance sets what an option needs against what is free for it on the nodes that the pod may use.
type balance struct {
	// devices match, and have no taint that the option does not tolerate.
	devices []*device
	have    *supply
	need    amounts
	short   bool
	lacking dimension
}

func (q *inquiry) balance(o *option) *balance {
	if q.balances[o] == nil {
		b := &balance{devices: slices.DeleteFunc(o.on(q.allowed), func(d *device) bool { return d.repels(o.Tolerations) != nil })}
		b.have, b.need = newSupply().add(b.devices), o.need(b.devices, q.allowed)
		b.lacking, b.short = b.have.free.shortOf(b.need)
		q.balances[o] = b
	}
	return q.balances[o]
}

// enoughIsFree reports whether the demand could be met if what is free on matching cards were in one place.
func (q *inquiry) enoughIsFree() bool {
	total, pooled := amounts{}, newSupply()
	for _, r := range q.demand.requests {
		o, need := q.affordable(r)
		if o == nil || len(q.demand.requests) == 1 {
			return o != nil
		}
		pooled.add(q.balance(o).devices)
		for dim, amount := range need {
			total[dim] += amount
		}
	}
	_, short := pooled.free.shortOf(total)
	return !short
}
