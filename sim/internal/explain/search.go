package explain

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
)

const (
	// searchSteps bounds the allocator's backtracking on one node. A count, unlike a deadline, repeats.
	searchSteps = 50_000
	// longSearches is how many nodes may reach that bound for one demand before the rest are assumed to.
	longSearches = 3
)

var errTooLong = errors.New("the search was too long")

// relaxation is what a search pretends is not there.
type relaxation int

const (
	asIs relaxation = iota
	withoutTaints
	withoutConstraints
)

func (how relaxation) applyTo(claim *resourcev1.ResourceClaim) *resourcev1.ResourceClaim {
	if how == asIs {
		return claim
	}
	claim = claim.DeepCopy()
	if how == withoutConstraints {
		claim.Spec.Devices.Constraints = nil
		return claim
	}
	everything := []resourcev1.DeviceToleration{{Operator: resourcev1.DeviceTolerationOpExists}}
	for _, asked := range claim.Spec.Devices.Requests {
		if asked.Exactly != nil {
			asked.Exactly.Tolerations = everything
		}
		for i := range asked.FirstAvailable {
			asked.FirstAvailable[i].Tolerations = everything
		}
	}
	return claim
}

type search struct {
	site *site
	how  relaxation
}

type outcome struct {
	fits    bool
	results []resourcev1.DeviceRequestAllocationResult
	err     error
}

// plausible rules out, by counting, most nodes that the allocator would take milliseconds to refuse.
func (d *demand) plausible(s *site, how relaxation) bool {
	for _, r := range d.requests {
		if !slices.ContainsFunc(r.options, func(o *option) bool { return o.available(s, how == withoutTaints) >= o.count(s) }) {
			return false
		}
	}
	return true
}

// try says whether the demand can be met on a node.
func (e *explainer) try(ctx context.Context, d *demand, s *site, how relaxation) outcome {
	result, known := d.outcomes[search{s, how}]
	if known {
		return result
	}
	if d.plausible(s, how) {
		looks := lookalike{d.fingerprint(s), how}
		switch result, known = d.misfits[looks]; {
		case known:
		case d.longSearches == longSearches:
			result.err = errTooLong
		default:
			if result = e.allocate(ctx, d.claimsOn(s, how), s, nil); !result.fits {
				d.misfits[looks] = result
			}
			if errors.Is(result.err, errTooLong) {
				d.longSearches++
			}
		}
	}
	d.outcomes[search{s, how}] = result
	return result
}

// firstFit returns the first of the nodes that can meet the demand, or nil.
func (e *explainer) firstFit(ctx context.Context, d *demand, sites []*site, how relaxation) *site {
	for _, s := range sites {
		if e.try(ctx, d, s, how).fits {
			return s
		}
	}
	return nil
}

// allocate asks upstream's allocator, showing it only this node's pools: given all slices, it
// converts every partitionable device in the fleet (GatherPools in structured/internal/incubating).
func (e *explainer) allocate(ctx context.Context, claims []*resourcev1.ResourceClaim, s *site, alsoTaken []resourcev1.DeviceRequestAllocationResult) outcome {
	if len(claims) == 0 {
		return outcome{fits: true}
	}
	var published []*resourcev1.ResourceSlice
	taken := slices.Clone(alsoTaken)
	for _, p := range s.pools {
		published, taken = append(published, p.slices...), append(taken, p.results...)
	}
	allocator, err := structured.NewAllocator(ctx, e.Features, allocatedState(taken), e.classes, published, e.fleet.selectors.cache)
	if err != nil {
		return outcome{err: err}
	}
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	allocations, err := allocator.Allocate(&stepCounter{Context: limited, cancel: cancel}, s.node, claims)
	result := outcome{fits: err == nil && len(allocations) == len(claims), err: err}
	for _, allocation := range allocations {
		result.results = append(result.results, allocation.Devices.Results...)
	}
	return result
}

func allocatedState(taken []resourcev1.DeviceRequestAllocationResult) structured.AllocatedState {
	state := structured.AllocatedState{
		AllocatedDevices:         sets.New[structured.DeviceID](),
		AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity:       structured.NewConsumedCapacityCollection(),
	}
	for _, result := range taken {
		switch id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device); {
		case result.AdminAccess != nil && *result.AdminAccess:
		case result.ShareID == nil:
			state.AllocatedDevices.Insert(id)
		default:
			state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
			state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		}
	}
	return state
}

// stepCounter ends a search after so many steps. The allocator checks its context once in each.
type stepCounter struct {
	context.Context
	cancel context.CancelCauseFunc
	steps  int
}

func (c *stepCounter) Err() error {
	if c.steps++; c.steps > searchSteps {
		c.cancel(errTooLong)
	}
	return c.Context.Err()
}

// lookalike is equal for nodes on which a search would go the same way.
type lookalike struct {
	fingerprint uint64
	how         relaxation
}

var fingerprintSeed = maphash.MakeSeed()

// fingerprint covers all that the allocator reads of the matching devices. Of a constraint's
// attribute, only which devices agree on it matters.
func (d *demand) fingerprint(s *site) uint64 {
	type amount struct {
		of, name     string
		needed, left float64
	}
	type traits struct {
		name                      string
		taken, shareable, tainted bool
		amounts                   uint64
	}
	var h maphash.Hash
	h.SetSeed(fingerprintSeed)
	ordinals := map[string]int{}
	ordinal := func(text string) int {
		if ordinals[text] == 0 {
			ordinals[text] = len(ordinals) + 1
		}
		return ordinals[text]
	}
	for o := range d.options {
		maphash.WriteComparable(&h, [2]int{len(o.matching[s.index]), len(o.failing[s.index])})
		for _, dev := range o.matching[s.index] {
			t := traits{name: dev.Name, taken: dev.taken, shareable: dev.shareable(), tainted: dev.repels(o.Tolerations) != nil}
			for _, consumption := range dev.ConsumesCounters {
				for name, counter := range consumption.Counters {
					t.amounts += maphash.Comparable(fingerprintSeed, amount{consumption.CounterSet, name, number(counter.Value), dev.pool.left[consumption.CounterSet][name]})
				}
			}
			for name := range dev.Capacity {
				t.amounts += maphash.Comparable(fingerprintSeed, amount{"", string(name), number(dev.amount(o.Capacity, name)), dev.left(name)})
			}
			maphash.WriteComparable(&h, t)
			maphash.WriteComparable(&h, ordinal("pool "+dev.pool.driver+"/"+dev.pool.name))
			for _, constraint := range d.constraints() {
				id := 0
				if value, found := dev.attribute(attributeOf(constraint)); found {
					id = ordinal("value " + value)
				}
				maphash.WriteComparable(&h, id)
			}
		}
	}
	return h.Sum64()
}

func (d *demand) constraints() []resourcev1.DeviceConstraint {
	var all []resourcev1.DeviceConstraint
	for _, claim := range d.claims {
		all = append(all, claim.Spec.Devices.Constraints...)
	}
	return all
}

func attributeOf(constraint resourcev1.DeviceConstraint) string {
	if constraint.MatchAttribute != nil {
		return string(*constraint.MatchAttribute)
	}
	if constraint.DistinctAttribute != nil {
		return string(*constraint.DistinctAttribute)
	}
	return ""
}
