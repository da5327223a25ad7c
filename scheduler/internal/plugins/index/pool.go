package index

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/selector"
)

type poolID struct{ driver, name string }

func poolOf(slice *resourceapi.ResourceSlice) poolID {
	return poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
}

// comparePools is the order in which the allocator tries pools.
func comparePools(a, b *pool) int {
	return cmp.Or(cmp.Compare(a.id.driver, b.id.driver), cmp.Compare(a.id.name, b.id.name))
}

// pool is every slice of one resource pool, of any generation, and the allocations made from it.
type pool struct {
	id        poolID
	published map[string]*resourceapi.ResourceSlice
	holds     map[holdKey]hold
	version   uint64 // rises when holds change

	slices    []*resourceapi.ResourceSlice // by name, with taint rules applied
	devices   []device                     // in the order of slices
	cards     []cardLayout                 // nil unless the pool is plain
	nodeNames []string

	mutex    sync.Mutex
	outcomes map[*selector.Selector][]selector.Outcome // by device
}

// holdKey is the same at each stage of an allocation, so that no share is counted twice.
type holdKey struct {
	device string
	share  types.UID // empty if the device is held whole
}

type hold struct {
	holders  int
	consumed map[resourceapi.QualifiedName]resource.Quantity
}

func (x *Index) pool(id poolID) *pool {
	if x.pools[id] == nil {
		x.pools[id] = &pool{
			id:        id,
			published: map[string]*resourceapi.ResourceSlice{},
			holds:     map[holdKey]hold{},
			outcomes:  map[*selector.Selector][]selector.Outcome{},
		}
	}
	return x.pools[id]
}

func (x *Index) dropIfEmpty(p *pool) {
	if len(p.published) == 0 && len(p.holds) == 0 {
		delete(x.pools, p.id)
	}
}

// hold counts an allocation in or out, by the rules of foreachAllocatedDevice in dynamicresources/allocateddevices.go.
func (x *Index) hold(allocation *resourceapi.AllocationResult, change int) {
	for _, result := range allocation.Devices.Results {
		if ptr.Deref(result.AdminAccess, false) {
			continue
		}
		p, key := x.pool(poolID{result.Driver, result.Pool}), holdKey{device: result.Device}
		if x.features.ConsumableCapacity {
			key.share = ptr.Deref(result.ShareID, "")
		}
		before := p.holds[key].holders
		p.holds[key] = hold{holders: before + change, consumed: result.ConsumedCapacity}
		if before == 0 {
			p.version++
		} else if before+change == 0 {
			p.version++
			delete(p.holds, key)
			x.dropIfEmpty(p)
		}
	}
}

// rebuild derives everything from the pool's published slices.
func (x *Index) rebuild(p *pool) {
	for _, name := range p.nodeNames {
		n := x.nodes[name]
		n.named = slices.DeleteFunc(n.named, func(other *pool) bool { return other == p })
		x.reset(name)
	}
	wasRoaming := x.roaming.Has(p)
	x.roaming.Delete(p)
	x.tainted.Delete(p)
	x.doubtful.Delete(p)
	p.slices, p.nodeNames = nil, nil
	clear(p.outcomes)

	devices, hasCounters := 0, false
	for _, name := range slices.Sorted(maps.Keys(p.published)) {
		slice := x.rules.apply(p.published[name])
		p.slices = append(p.slices, slice)
		devices += len(slice.Spec.Devices)
		hasCounters = hasCounters || len(slice.Spec.SharedCounters) > 0
		if node := ptr.Deref(slice.Spec.NodeName, ""); node == "" {
			x.roaming.Insert(p)
		} else if !slices.Contains(p.nodeNames, node) {
			p.nodeNames = append(p.nodeNames, node)
			n := x.nodeNamed(node)
			n.named = append(n.named, p)
			x.reset(node)
		}
	}
	p.devices = make([]device, 0, devices)
	for _, slice := range p.slices {
		for i := range slice.Spec.Devices {
			d := &slice.Spec.Devices[i]
			p.devices = append(p.devices, device{Device: d, scalar: selector.Scalar(d)})
			if slices.ContainsFunc(d.Taints, bars) {
				x.tainted.Insert(p)
			}
		}
	}
	if p.cards = x.layOut(p); hasCounters && !p.plain() {
		x.doubtful.Insert(p)
	}
	if wasRoaming || x.roaming.Has(p) {
		x.roamingEpoch++
	}
	x.dropIfEmpty(p)
}

// plain means that the pool is one node's own, complete and valid, and that its cards describe it exactly.
func (p *pool) plain() bool { return p.cards != nil }

// device finds a device of the newest generation that has one of this name.
func (p *pool) device(name string) *resourceapi.Device {
	var found *resourceapi.Device
	var generation int64
	for _, slice := range p.slices {
		for i := range slice.Spec.Devices {
			if d := &slice.Spec.Devices[i]; d.Name == name && (found == nil || slice.Spec.Pool.Generation > generation) {
				found, generation = d, slice.Spec.Pool.Generation
			}
		}
	}
	return found
}

// reaches reports whether any slice or device of the pool is for the node, and whether a node selector is broken.
func (p *pool) reaches(features structured.Features, node *corev1.Node) (reaches, broken bool) {
	try := func(name *string, all *bool, selector *corev1.NodeSelector) {
		matches, err := structured.NodeMatches(features, node, ptr.Deref(name, ""), ptr.Deref(all, false), selector)
		reaches, broken = reaches || matches, broken || err != nil
	}
	for _, slice := range p.slices {
		if !ptr.Deref(slice.Spec.PerDeviceNodeSelection, false) {
			try(slice.Spec.NodeName, slice.Spec.AllNodes, slice.Spec.NodeSelector)
			continue
		}
		for i := range slice.Spec.Devices {
			d := &slice.Spec.Devices[i]
			try(d.NodeName, d.AllNodes, d.NodeSelector)
		}
	}
	return reaches, broken
}

// match returns an outcome for each device. As in the allocator, the first selector that does not match decides.
func (p *pool) match(selectors []*selector.Selector) []selector.Outcome {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	combined := make([]selector.Outcome, len(p.devices))
	for _, s := range selectors {
		outcomes, known := p.outcomes[s]
		if !known {
			outcomes = make([]selector.Outcome, len(p.devices))
			for i, d := range p.devices {
				outcomes[i] = s.Evaluate(p.id.driver, d.Device, d.scalar)
			}
			p.outcomes[s] = outcomes
		}
		for i, outcome := range outcomes {
			if combined[i] == selector.Match {
				combined[i] = outcome
			}
		}
	}
	return combined
}

// concerns reports whether any device matches, or fails the selectors of, any request.
func (p *pool) concerns(shape *Shape) bool {
	for _, request := range shape.requests {
		for _, a := range request {
			if slices.ContainsFunc(p.match(a.selectors), func(o selector.Outcome) bool { return o != selector.Mismatch }) {
				return true
			}
		}
	}
	return false
}

// addHolds adds the pool's allocations to state.
func (p *pool) addHolds(state *structured.AllocatedState) {
	for key, h := range p.holds {
		id := structured.MakeDeviceID(p.id.driver, p.id.name, key.device)
		if key.share == "" {
			state.AllocatedDevices.Insert(id)
			continue
		}
		state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, &key.share))
		if h.consumed != nil {
			state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, h.consumed))
		}
	}
}
