package index

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/packing"
)

// View is a part of the cluster to show the allocator. The zero value shows nothing.
type View struct {
	Slices []*resourceapi.ResourceSlice
	pools  []*pool
}

// Allocated returns the allocations from the view's pools.
func (v View) Allocated() *structured.AllocatedState {
	state := &structured.AllocatedState{
		AllocatedDevices:         sets.New[structured.DeviceID](),
		AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity:       structured.NewConsumedCapacityCollection(),
	}
	for _, p := range v.pools {
		p.addHolds(state)
	}
	return state
}

// View shows every pool that reaches the node, as published.
func (n *Node) View(object *corev1.Node) View {
	n.lock(object)
	defer n.mutex.Unlock()
	return n.view()
}

func (n *Node) view() View {
	view := View{pools: n.pools}
	for _, p := range n.pools {
		view.Slices = append(view.Slices, p.slices...)
	}
	return view
}

// FirstFit shows just the devices that the allocator would choose from the whole node, which saves it
// the search. It reports false unless Check has calculated that the shape fits.
func (n *Node) FirstFit(object *corev1.Node, shape *Shape) (View, bool) {
	n.lock(object)
	defer n.mutex.Unlock()
	verdict := n.verdicts[shape]
	if verdict == nil || verdict.chosen == nil {
		return View{}, false
	}
	options := n.cards.FirstFit(n.offer(verdict.chosen).Offer, verdict.chosen.count)
	return n.narrowed(options), options != nil
}

// narrowed shows the options, and the allocated devices from which the allocator works out free counters.
func (n *Node) narrowed(options []packing.Option) View {
	var view View
	first := 0
	for _, p := range n.pools {
		var shown []int
		for _, o := range options {
			if i := int(o.Device) - first; i >= 0 && i < len(p.devices) {
				shown = append(shown, i)
			}
		}
		if first += len(p.devices); shown == nil {
			continue
		}
		for i, d := range p.devices {
			if len(d.ConsumesCounters) > 0 && p.holds[holdKey{device: d.Name}].holders > 0 && !slices.Contains(shown, i) {
				shown = append(shown, i)
			}
		}
		view.pools, view.Slices = append(view.pools, p), append(view.Slices, p.showing(shown)...)
	}
	return view
}

// showing republishes a plain pool with the given devices, in that order, in one slice.
// An allocation names the pool and the device, never the slice.
func (p *pool) showing(positions []int) []*resourceapi.ResourceSlice {
	spec := resourceapi.ResourceSliceSpec{
		Driver: p.id.driver, NodeName: &p.nodeNames[0], Pool: resourceapi.ResourcePool{Name: p.id.name, ResourceSliceCount: 1},
	}
	var counters []resourceapi.CounterSet
	for _, slice := range p.slices {
		counters = append(counters, slice.Spec.SharedCounters...)
	}
	var shown []*resourceapi.ResourceSlice
	if len(counters) > 0 {
		spec.Pool.ResourceSliceCount++
		shown = append(shown, &resourceapi.ResourceSlice{Spec: spec})
		shown[0].Name, shown[0].Spec.SharedCounters = "counters", counters
	}
	spec.Devices = make([]resourceapi.Device, len(positions))
	for i, position := range positions {
		spec.Devices[i] = *p.devices[position].Device
	}
	return append(shown, &resourceapi.ResourceSlice{Spec: spec})
}
