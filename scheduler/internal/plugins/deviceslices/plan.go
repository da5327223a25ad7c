package deviceslices

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	fwk "k8s.io/kube-scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/index"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/packing"
)

const planKey fwk.StateKey = Name

// Plan is how one scheduling cycle treats its pod.
type Plan struct {
	// Packed is set in the packed mode.
	Packed bool
	// Allocated is the pod's claims that already have devices.
	Allocated []*resourceapi.ResourceClaim

	index    *index.Index
	upstream bool        // upstream's plugin filters and scores
	searches bool        // and in doing so runs the allocator
	query    index.Query // has no Shape if the index has nothing to find

	// extended is a resource that a DeviceClass backs. On a node whose device plugin has it, withPlugin replaces query.
	extended   corev1.ResourceName
	withPlugin index.Query
	scalars    []corev1.ResourceName // the pod's other extended resources, if extended is set

	mix *packing.Mix[index.Ask]
	bid index.Bid

	committedTo string
}

// Clone implements fwk.StateData. Filtering does not change a plan.
func (p *Plan) Clone() fwk.StateData { return p }

// PlanOf returns the cycle's plan, or nil if the plugin has nothing to do for the pod.
func PlanOf(state fwk.CycleState) *Plan {
	data, _ := state.Read(planKey)
	plan, _ := data.(*Plan)
	return plan
}

// ShapeOn returns what the index must find on a node, or nil.
func (p *Plan) ShapeOn(node fwk.NodeInfo) *index.Shape { return p.queryOn(node).Shape }

func (p *Plan) queryOn(node fwk.NodeInfo) index.Query {
	if p.extended != "" && node.GetAllocatable().GetScalarResources()[p.extended] != 0 {
		return p.withPlugin
	}
	return p.query
}

// MayWantDevices reports whether a pod has claims or extended resources.
func MayWantDevices(pod *corev1.Pod) bool {
	extended := func(c corev1.Container) bool {
		for name := range c.Resources.Requests {
			if schedutil.IsDRAExtendedResourceName(name) {
				return true
			}
		}
		return false
	}
	return len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(pod.Spec.Containers, extended) || slices.ContainsFunc(pod.Spec.InitContainers, extended)
}

// PreFilter has upstream's plugin validate the pod, and then decides who searches for its devices.
func (pl *Plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	pl.started.Store(true)
	status := pl.show(ctx, state, pod, index.View{}, false)
	if !status.IsSuccess() && (!status.IsSkip() || !pl.packed) {
		return nil, status
	}
	pl.index.Sync()
	plan := &Plan{Packed: pl.packed, index: pl.index}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	if status.IsSuccess() {
		if reason, needed := pl.prepare(plan, pod, requests); reason != "" {
			pl.counters.delegate(pod.UID, reason)
			*plan = Plan{Packed: pl.packed, Allocated: plan.Allocated, index: pl.index, upstream: true, searches: true}
			status = pl.show(ctx, state, pod, index.View{Slices: pl.index.Slices(needed)}, true)
		}
	}
	if pl.packed {
		pl.learn(plan, pod, requests)
	}
	state.Write(planKey, plan)
	return nil, status
}

// prepare fills in the plan, or returns why upstream must search, and if possible the shape that it will search for.
func (pl *Plugin) prepare(plan *Plan, pod *corev1.Pod, requests corev1.ResourceList) (reason string, needed *index.Shape) {
	unallocated, pending, err := pl.sortClaims(plan, pod)
	if err != nil {
		return ReasonUnknownRequest, nil
	}
	extendedClaim, ok := pl.extendedClaim(plan, pod, requests)
	if !ok {
		return ReasonExtendedResource, nil
	}
	if extendedClaim == nil && len(unallocated) == 0 && !pending && !pl.features.EnableDRANodeAllocatableResources {
		plan.upstream = true
		return "", nil
	}
	if extendedClaim != nil {
		if len(unallocated) > 0 {
			if plan.withPlugin, err = pl.queryFor(unallocated); err != nil {
				return ReasonUnknownRequest, nil
			}
		}
		unallocated = append(slices.Clip(unallocated), extendedClaim)
	}
	plan.query, err = pl.queryFor(unallocated)
	switch shape := plan.query.Shape; {
	case err != nil:
		return ReasonUnknownRequest, nil
	case pl.features.EnableDRANodeAllocatableResources:
		return ReasonNodeAllocatable, nil
	case pending:
		return ReasonPendingClaim, shape
	case len(plan.Allocated) > 0:
		return ReasonAllocatedClaim, shape
	case shape.WantsAll && pl.index.HasDoubtfulCounters():
		return ReasonAllDevices, shape
	}
	return "", nil
}

func (pl *Plugin) queryFor(claims []*resourceapi.ResourceClaim) (index.Query, error) {
	shape, err := pl.index.Shape(claims, pl.handle.SharedDRAManager().DeviceClasses())
	return index.Query{Shape: shape, Claims: claims, Timeout: pl.filterTimeout}, err
}

// sortClaims puts the pod's allocated claims in the plan, and returns those that nobody is allocating.
func (pl *Plugin) sortClaims(plan *Plan, pod *corev1.Pod) (unallocated []*resourceapi.ResourceClaim, pending bool, err error) {
	tracker := pl.handle.SharedDRAManager().ResourceClaims()
	for i := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err != nil {
			return nil, false, err
		}
		if name == nil {
			continue
		}
		claim, err := tracker.Get(pod.Namespace, *name)
		switch {
		case err != nil:
			return nil, false, err
		case claim.Status.Allocation != nil:
			plan.Allocated = append(plan.Allocated, claim)
		case tracker.GetPendingAllocation(claim.UID) != nil:
			pending = true
		default:
			unallocated = append(unallocated, claim)
		}
	}
	return unallocated, pending, nil
}

// extendedClaim predicts the claim that upstream makes for a pod's extended resources (createRequestsAndMappings
// in extendeddynamicresources.go). It handles one such resource in ordinary containers, and otherwise reports false.
func (pl *Plugin) extendedClaim(plan *Plan, pod *corev1.Pod, requests corev1.ResourceList) (*resourceapi.ResourceClaim, bool) {
	if !pl.features.EnableDRAExtendedResource {
		return nil, true
	}
	var class *resourceapi.DeviceClass
	var others []corev1.ResourceName
	for _, name := range extendedResources(requests) {
		backing := pl.handle.SharedDRAManager().DeviceClassResolver().GetDeviceClass(name)
		switch {
		case backing == nil:
			others = append(others, name)
		case class != nil:
			return nil, false
		default:
			class, plan.extended = backing, name
		}
	}
	if class == nil {
		return nil, true
	}
	plan.scalars = others
	if earlier, err := pl.index.ExtendedClaims(pod.UID); err != nil || len(earlier) > 0 {
		return nil, false
	}
	for _, container := range pod.Spec.InitContainers {
		if _, asks := container.Resources.Requests[plan.extended]; asks {
			return nil, false
		}
	}
	claim := &resourceapi.ResourceClaim{}
	claim.Namespace, claim.Name = pod.Namespace, "<extended-resources>"
	wanted := &claim.Spec.Devices.Requests
	for i, container := range pod.Spec.Containers {
		amount := container.Resources.Requests[plan.extended]
		if count, ok := amount.AsInt64(); ok && count != 0 {
			*wanted = append(*wanted, resourceapi.DeviceRequest{
				Name: fmt.Sprintf("container-%d-request-%d", len(pod.Spec.InitContainers)+i,
					slices.Index(slices.Sorted(maps.Keys(container.Resources.Requests)), plan.extended)),
				Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: class.Name, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: count},
			})
		}
	}
	slices.SortFunc(*wanted, func(a, b resourceapi.DeviceRequest) int { return cmp.Compare(a.Name, b.Name) })
	return claim, true
}

func extendedResources(requests corev1.ResourceList) []corev1.ResourceName {
	var names []corev1.ResourceName
	for name, amount := range requests {
		if !amount.IsZero() && schedutil.IsDRAExtendedResourceName(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
