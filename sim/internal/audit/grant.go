package audit

import (
	"fmt"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
)

// grant is one device, or one share of it, given to one claim.
type grant struct {
	owner  *allocation
	result *resourcev1.DeviceRequestAllocationResult
	pool   *pool

	// These are set by weigh, and stay as they were whatever is published later.
	device   *resourcev1.Device
	sets     []resourcev1.CounterSet
	capacity amounts

	reportedDouble bool
}

// holding is all that is granted of one device.
type holding struct {
	grants    sets.Set[*grant]
	exclusive int // how many of the grants are not shares
	capacity  amounts
	// consumer is the definition by which counters were drawn: once, however many share the device.
	consumer *resourcev1.Device
}

// drawing is all that is consumed of one counter set.
type drawing struct {
	counters amounts
	holdings sets.Set[*holding]
}

type amounts map[string]resource.Quantity

func (a amounts) add(name string, q resource.Quantity) {
	sum := a[name].DeepCopy()
	sum.Add(q)
	a[name] = sum
}

func (a amounts) subtract(name string, q resource.Quantity) {
	rest := a[name].DeepCopy()
	rest.Sub(q)
	a[name] = rest
}

// excess describes an amount that is over its limit.
func (a amounts) excess(name string, limit resource.Quantity) (string, bool) {
	used := a[name]
	if used.Cmp(limit) <= 0 {
		return "", false
	}
	return fmt.Sprintf("%s %s of %s", name, used.String(), limit.String()), true
}

func (g *grant) deviceName() string { return g.pool.name + "/" + g.result.Device }
func (g *grant) isShare() bool      { return g.result.ShareID != nil }

// hold enters the grant in the books, and makes the check that needs no slice.
func (g *grant) hold() []Violation {
	h := g.pool.held[g.result.Device]
	if h == nil {
		h = &holding{grants: sets.New[*grant](), capacity: amounts{}}
		g.pool.held[g.result.Device] = h
	}
	h.grants.Insert(g)
	if !g.isShare() {
		h.exclusive++
	}
	if h.exclusive > 0 {
		return g.checkAlone(h)
	}
	return nil
}

func (g *grant) checkAlone(h *holding) []Violation {
	if h.grants.Len() == 1 || g.reportedDouble {
		return nil
	}
	g.reportedDouble = true
	return []Violation{{DoubleAllocation, fmt.Sprintf("claim %s was given device %s, which is already held by %s",
		g.owner.name, g.deviceName(), g.others(h))}}
}

// weigh charges the grant to its device and counter sets, or waits until those are published.
func (g *grant) weigh() []Violation {
	if g.device, g.sets = g.pool.lookUp(g.result.Device); g.device == nil {
		g.pool.waiting = append(g.pool.waiting, g)
		return nil
	}
	h := g.pool.held[g.result.Device]
	first := h.consumer == nil
	var violations []Violation
	if first {
		violations = g.drawCounters(h)
	}
	switch shareable := g.device.AllowMultipleAllocations; {
	case !g.isShare():
	case shareable != nil && *shareable:
		violations = append(violations, g.drawCapacity(h)...)
	case !first && h.exclusive == 0: // shares of a device that has none to give
		violations = append(violations, g.checkAlone(h)...)
	}
	return violations
}

func (g *grant) drawCounters(h *holding) []Violation {
	h.consumer = g.device
	var violations []Violation
	for i, consumption := range g.device.ConsumesCounters {
		d := g.pool.drawn[consumption.CounterSet]
		if d == nil {
			d = &drawing{counters: amounts{}, holdings: sets.New[*holding]()}
			g.pool.drawn[consumption.CounterSet] = d
		}
		d.holdings.Insert(h)
		var over []string
		for name, counter := range consumption.Counters {
			d.counters.add(name, counter.Value)
			if excess, is := d.counters.excess(name, g.sets[i].Counters[name].Value); is && counter.Value.Sign() > 0 {
				over = append(over, excess)
			}
		}
		if len(over) > 0 {
			slices.Sort(over)
			violations = append(violations, Violation{CounterOvercommit, fmt.Sprintf(
				"claim %s was given device %s, which overdraws counter set %s (%s), also used by %s",
				g.owner.name, g.deviceName(), consumption.CounterSet, strings.Join(over, ", "), g.others(d.holdings.UnsortedList()...))})
		}
	}
	return violations
}

func (g *grant) drawCapacity(h *holding) []Violation {
	g.capacity = amounts{}
	var over []string
	for name, capacity := range g.device.Capacity {
		taken := g.takes(name, capacity)
		g.capacity[string(name)] = taken
		h.capacity.add(string(name), taken)
		if excess, is := h.capacity.excess(string(name), capacity.Value); is && taken.Sign() > 0 {
			over = append(over, excess)
		}
	}
	if len(over) == 0 {
		return nil
	}
	slices.Sort(over)
	return []Violation{{CapacityOvercommit, fmt.Sprintf("claim %s was given a share that overdraws device %s (%s), also used by %s",
		g.owner.name, g.deviceName(), strings.Join(over, ", "), g.others(h))}}
}

// takes does not rely on the scheduler's record alone: a share uses at least what its claim asked for.
func (g *grant) takes(name resourcev1.QualifiedName, capacity resourcev1.DeviceCapacity) resource.Quantity {
	recorded, isRecorded := g.result.ConsumedCapacity[name]
	asked, isAsked := g.requestedCapacity()[name]
	switch policy := capacity.RequestPolicy; {
	case isAsked && asked.Cmp(recorded) > 0:
		return asked
	case isAsked || isRecorded:
		return recorded
	case policy != nil && policy.Default != nil:
		return *policy.Default
	}
	return capacity.Value
}

func (g *grant) requestedCapacity() map[resourcev1.QualifiedName]resource.Quantity {
	name, subName, _ := strings.Cut(g.result.Request, "/")
	for _, request := range g.owner.claim.Spec.Devices.Requests {
		if request.Name != name {
			continue
		}
		if request.Exactly != nil && request.Exactly.Capacity != nil {
			return request.Exactly.Capacity.Requests
		}
		for _, sub := range request.FirstAvailable {
			if sub.Name == subName && sub.Capacity != nil {
				return sub.Capacity.Requests
			}
		}
	}
	return nil
}

func (g *grant) release() {
	p := g.pool
	if g.device == nil {
		p.waiting = slices.DeleteFunc(p.waiting, func(other *grant) bool { return other == g })
	}
	h := p.held[g.result.Device]
	h.grants.Delete(g)
	if !g.isShare() {
		h.exclusive--
	}
	for name, taken := range g.capacity {
		h.capacity.subtract(name, taken)
	}
	if h.grants.Len() > 0 {
		return
	}
	delete(p.held, g.result.Device)
	if h.consumer == nil {
		return
	}
	for _, consumption := range h.consumer.ConsumesCounters {
		d := p.drawn[consumption.CounterSet]
		d.holdings.Delete(h)
		for name, counter := range consumption.Counters {
			d.counters.subtract(name, counter.Value)
		}
	}
}

// others names, in a fixed order, the claims behind the holdings' other grants.
func (g *grant) others(holdings ...*holding) string {
	const shown = 8
	found := sets.New[string]()
	for _, h := range holdings {
		for other := range h.grants {
			switch {
			case other == g:
			case other.result.Device == g.result.Device:
				found.Insert(other.owner.name)
			default:
				found.Insert(fmt.Sprintf("%s (%s)", other.owner.name, other.result.Device))
			}
		}
	}
	switch names := sets.List(found); {
	case len(names) == 0:
		return "no other claim"
	case len(names) > shown:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	default:
		return strings.Join(names, ", ")
	}
}
