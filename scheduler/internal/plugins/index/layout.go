package index

import (
	"encoding/binary"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/packing"
)

// device is a published device. Its card and part are set only in a plain pool.
type device struct {
	*resourceapi.Device
	card   int32
	part   int8
	scalar bool
}

// cardLayout is the fixed half of a packing.Card.
type cardLayout struct {
	total []int64
	parts [][]int64

	// Of a shared device: the names of the amounts in total, and a key that covers their policies too.
	capacities  []resourceapi.QualifiedName
	capacityKey string
}

// counterSet says where a set's counters are among the amounts of a card.
type counterSet struct {
	counters map[string]resourceapi.Counter
	joined   *counterSet // some device draws on both
	card     int32       // -1 until a device draws on it
	position map[string]int
}

func (s *counterSet) root() *counterSet {
	for s.joined != nil {
		s = s.joined
	}
	return s
}

var wholeDevice = cardLayout{total: []int64{1}, parts: [][]int64{{1}}}

// layOut groups a pool's devices into cards. It returns nil for any pool that the allocator treats in
// a way that cards do not capture; the allocator itself then answers for the nodes that the pool reaches.
func (x *Index) layOut(p *pool) []cardLayout {
	if len(p.nodeNames) != 1 || x.roaming.Has(p) || !x.complete(p) {
		return nil
	}
	byName, ordered, ok := counterSetsOf(p)
	if !ok {
		return nil
	}
	cards := []cardLayout{}
	names := make(sets.Set[string], len(p.devices))
	var take []int64
	for i := range p.devices {
		d := &p.devices[i]
		if names.Insert(d.Name).Len() != i+1 || d.BindingConditions != nil {
			return nil
		}
		shared := ptr.Deref(d.AllowMultipleAllocations, false)
		if shared && (len(d.ConsumesCounters) > 0 || !x.features.ConsumableCapacity) {
			return nil
		}
		if len(d.ConsumesCounters) == 0 {
			card := wholeDevice
			d.card, d.part = int32(len(cards)), 0
			if shared {
				d.part = packing.Shared
				if card, ok = x.sharedCard(d.Device); !ok {
					return nil
				}
			}
			cards = append(cards, card)
			continue
		}
		root := byName[d.ConsumesCounters[0].CounterSet].root()
		if root.card < 0 {
			root.card = int32(len(cards))
			total, ok := placeCounters(root, ordered)
			if !ok {
				return nil
			}
			cards = append(cards, cardLayout{total: x.intern(total)})
		}
		card := &cards[root.card]
		take = append(take[:0], make([]int64, len(card.total))...)
		if len(card.parts) == packing.MaxParts || !addConsumption(take, d.Device, byName) {
			return nil
		}
		d.card, d.part = root.card, int8(len(card.parts))
		card.parts = append(card.parts, x.intern(take))
	}
	return cards
}

func (x *Index) complete(p *pool) bool {
	return !slices.ContainsFunc(p.slices, func(s *resourceapi.ResourceSlice) bool {
		return s.Spec.Pool.Generation != p.slices[0].Spec.Pool.Generation ||
			s.Spec.Pool.ResourceSliceCount != int64(len(p.slices)) ||
			s.Spec.PerDeviceNodeSelection != nil ||
			len(s.Spec.SharedCounters) > 0 && (len(s.Spec.Devices) > 0 || !x.features.PartitionableDevices)
	})
}

// counterSetsOf returns the pool's counter sets, joined wherever a device draws on two.
func counterSetsOf(p *pool) (byName map[string]*counterSet, ordered []*counterSet, ok bool) {
	byName = map[string]*counterSet{}
	for _, slice := range p.slices {
		for _, published := range slice.Spec.SharedCounters {
			set := &counterSet{counters: published.Counters, card: -1}
			if byName[published.Name] != nil {
				return nil, nil, false
			}
			byName[published.Name], ordered = set, append(ordered, set)
		}
	}
	for _, d := range p.devices {
		for _, consumption := range d.ConsumesCounters {
			set := byName[consumption.CounterSet]
			if set == nil {
				return nil, nil, false
			}
			if first := byName[d.ConsumesCounters[0].CounterSet].root(); set.root() != first {
				set.root().joined = first
			}
		}
	}
	// One negative counter, even an unused one, makes the allocator refuse the whole pool.
	for _, set := range ordered {
		for _, counter := range set.counters {
			if counter.Value.Sign() < 0 {
				return nil, nil, false
			}
		}
	}
	return byName, ordered, true
}

func placeCounters(root *counterSet, all []*counterSet) (total []int64, ok bool) {
	for _, set := range all {
		if set.root() != root {
			continue
		}
		set.position = make(map[string]int, len(set.counters))
		for _, name := range slices.Sorted(maps.Keys(set.counters)) {
			amount, ok := thousandths(set.counters[name].Value)
			if !ok {
				return nil, false
			}
			set.position[name], total = len(total), append(total, amount)
		}
	}
	return total, true
}

func addConsumption(take []int64, d *resourceapi.Device, byName map[string]*counterSet) bool {
	for _, consumption := range d.ConsumesCounters {
		positions := byName[consumption.CounterSet].position
		for name, counter := range consumption.Counters {
			position, known := positions[name]
			amount, exact := thousandths(counter.Value)
			if !known || !exact {
				return false
			}
			take[position] += amount
		}
	}
	return true
}

func (x *Index) sharedCard(d *resourceapi.Device) (cardLayout, bool) {
	card := cardLayout{capacities: slices.Sorted(maps.Keys(d.Capacity)), capacityKey: capacityKey(d)}
	for _, name := range card.capacities {
		amount, ok := thousandths(d.Capacity[name].Value)
		if !ok {
			return cardLayout{}, false
		}
		card.total = append(card.total, amount)
	}
	return card, true
}

// capacityKey is equal for devices that treat every capacity request alike.
func capacityKey(d *resourceapi.Device) string {
	// Marshalling sorts map keys, and cannot fail on a value that was unmarshalled.
	key, _ := (&resourceapi.Device{Capacity: d.Capacity, AllowMultipleAllocations: d.AllowMultipleAllocations}).Marshal()
	return string(key)
}

// thousandths converts a quantity, unless it is negative, finer than that, or so large that sums could overflow.
func thousandths(q resource.Quantity) (amount int64, exact bool) {
	const limit = 1 << 46
	if whole, ok := q.AsInt64(); ok {
		return whole * 1000, whole >= 0 && whole < limit
	}
	if q.Sign() < 0 || q.CmpInt64(limit) >= 0 {
		return 0, false
	}
	amount = q.MilliValue()
	return amount, resource.NewMilliQuantity(amount, q.Format).Cmp(q) == 0
}

func (x *Index) intern(amounts []int64) []int64 {
	key := make([]byte, 0, 256)
	for _, amount := range amounts {
		key = binary.LittleEndian.AppendUint64(key, uint64(amount))
	}
	interned, known := x.amounts[string(key)]
	if !known {
		interned = slices.Clone(amounts)
		x.amounts[string(key)] = interned
	}
	return interned
}
