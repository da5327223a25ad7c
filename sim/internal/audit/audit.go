// Package audit checks every allocation against the slices and the claim that it came from.
// It keeps its own books, and shares no code with the scheduler or upstream's allocator.
package audit

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

// Kind is the rule that was broken, spelled as in a result's findings.
type Kind string

// The rules.
const (
	DoubleAllocation   Kind = "doubleAllocation"
	CounterOvercommit  Kind = "counterOvercommit"
	CapacityOvercommit Kind = "capacityOvercommit"
	ConstraintBroken   Kind = "constraintBroken"
)

// Violation is one broken rule, reported by the call that first shows it.
type Violation struct {
	Kind    Kind
	Message string
}

// CardUse is the share of one card that one allocated device takes.
type CardUse struct {
	Pool   string // as PoolOf gives it
	Device string
	Card   string // unique within the pool
	Parts  int64  // of gpu.PartsPerCard
}

// Audit follows slices and claims in watch order. It is not safe for concurrent use.
// It keeps the objects that it is given, and never changes them.
type Audit struct {
	pools       map[string]*pool
	poolOfSlice map[string]*pool
	allocations map[claimKey]*allocation
}

type claimKey struct {
	namespace, name string
	uid             types.UID
}

func keyOf(claim *resourcev1.ResourceClaim) claimKey {
	return claimKey{claim.Namespace, claim.Name, claim.UID}
}

// allocation is one claim's devices, from allocation to release.
type allocation struct {
	name   string
	claim  *resourcev1.ResourceClaim
	grants []*grant // without admin access, which takes nothing
}

// New returns an audit of an empty cluster.
func New() *Audit {
	return &Audit{pools: map[string]*pool{}, poolOfSlice: map[string]*pool{}, allocations: map[claimKey]*allocation{}}
}

// PoolOf names a slice's pool as driver/pool, since two drivers may use one pool name.
func PoolOf(slice *resourcev1.ResourceSlice) string {
	return poolName(slice.Spec.Driver, slice.Spec.Pool.Name)
}

func poolName(driver, pool string) string { return driver + "/" + pool }

func (a *Audit) pool(name string) *pool {
	if a.pools[name] == nil {
		a.pools[name] = newPool(name)
	}
	return a.pools[name]
}

// SetSlice records a new or changed slice. Slices and claims come on separate watches, so an
// allocation can be seen before its device: its violations are then returned here.
func (a *Audit) SetSlice(slice *resourcev1.ResourceSlice) []Violation {
	a.DeleteSlice(slice)
	p := a.pool(PoolOf(slice))
	p.publish(slice)
	a.poolOfSlice[slice.Name] = p

	var violations []Violation
	waiting := p.waiting
	p.waiting = nil
	for _, g := range waiting {
		violations = append(violations, g.weigh()...)
		if g.device != nil {
			violations = append(violations, g.owner.checkConstraints()...)
		}
	}
	return violations
}

// DeleteSlice records that a slice is gone. Its allocated devices go on consuming what they did.
func (a *Audit) DeleteSlice(slice *resourcev1.ResourceSlice) {
	if p := a.poolOfSlice[slice.Name]; p != nil {
		p.withdraw(slice.Name)
		delete(a.poolOfSlice, slice.Name)
	}
}

// SetClaim records a claim's state, and returns the rules that its allocation broke, if that is new.
// Messages call the claim name, or namespace/name if name is empty.
func (a *Audit) SetClaim(claim *resourcev1.ResourceClaim, name string) []Violation {
	allocated := claim.Status.Allocation
	if known := a.allocations[keyOf(claim)]; known != nil && allocated != nil &&
		equality.Semantic.DeepEqual(known.claim.Status.Allocation.Devices.Results, allocated.Devices.Results) {
		if name != "" {
			known.name = name
		}
		return nil
	}
	a.DeleteClaim(claim)
	if allocated == nil {
		return nil
	}
	if name == "" {
		name = claim.Namespace + "/" + claim.Name
	}
	owner := &allocation{name: name, claim: claim}
	a.allocations[keyOf(claim)] = owner

	var violations []Violation
	for i := range allocated.Devices.Results {
		result := &allocated.Devices.Results[i]
		if result.AdminAccess != nil && *result.AdminAccess {
			continue
		}
		g := &grant{owner: owner, result: result, pool: a.pool(poolName(result.Driver, result.Pool))}
		owner.grants = append(owner.grants, g)
		violations = slices.Concat(violations, g.hold(), g.weigh())
	}
	return append(violations, owner.checkConstraints()...)
}

// DeleteClaim frees the claim's devices.
func (a *Audit) DeleteClaim(claim *resourcev1.ResourceClaim) {
	if known := a.allocations[keyOf(claim)]; known != nil {
		for _, g := range known.grants {
			g.release()
		}
		delete(a.allocations, keyOf(claim))
	}
}

// Usage says what a claim given to SetClaim takes of each card, as of its allocation.
// A device that no slice has published counts as a whole card.
func (a *Audit) Usage(claim *resourcev1.ResourceClaim) []CardUse {
	known := a.allocations[keyOf(claim)]
	if known == nil {
		return nil
	}
	var all []CardUse
	for _, g := range known.grants {
		device := g.device
		if device == nil {
			device = &resourcev1.Device{Name: g.result.Device}
		}
		for _, use := range gpu.Uses(device, g.result, g.sets...) {
			all = append(all, CardUse{Pool: g.pool.name, Device: device.Name, Card: use.Card, Parts: use.Parts})
		}
	}
	return all
}

// Cards counts the cards that a pool, named as by PoolOf, publishes now.
func (a *Audit) Cards(pool string) int {
	p := a.pools[pool]
	if p == nil {
		return 0
	}
	return gpu.CountCards(p.currentSlices())
}
