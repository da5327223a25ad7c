package index

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/packing"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/selector"
)

// Shape is all that decides where a pod's unallocated claims fit: their requests and constraints,
// and the selectors of their classes. Pods of one shape share their answers.
type Shape struct {
	// WantsAll is set if a request asks for all matching devices.
	WantsAll bool
	// HasAlternatives is set if a request has a prioritized list.
	HasAlternatives bool

	requests [][]*alternative // of all the claims
	classes  classList        // as they were when the shape was made
	simple   bool             // one request and nothing special, so arithmetic can answer
	risky    bool             // the allocator may raise an error that has nothing to do with selectors
}

// alternative is a request, or one entry of a prioritized list.
type alternative struct {
	claim       int
	name        string // as in an allocation result
	preference  int64  // upstream's score for getting this one
	selectors   []*selector.Selector
	count       int
	admin       bool // it may have devices that are in use
	tolerations []resourceapi.DeviceToleration
	capacity    *resourceapi.CapacityRequirements

	mutex sync.Mutex
	takes map[string]capacityTake // by capacityKey
}

type classList map[string]*resourceapi.DeviceClass

func (l classList) Get(name string) (*resourceapi.DeviceClass, error) {
	if class := l[name]; class != nil {
		return class, nil
	}
	return nil, fmt.Errorf("device class %s is not among those of the claims", name)
}

func (l classList) List() ([]*resourceapi.DeviceClass, error) {
	classes := make([]*resourceapi.DeviceClass, 0, len(l))
	for _, class := range l {
		classes = append(classes, class)
	}
	return classes, nil
}

// Shape returns the shape of some unallocated claims. Only the scheduling goroutine may call it.
func (x *Index) Shape(claims []*resourceapi.ResourceClaim, lister structured.DeviceClassLister) (*Shape, error) {
	var key []byte
	classes := classList{}
	for _, claim := range claims {
		wanted := resourceapi.DeviceClaim{Requests: claim.Spec.Devices.Requests, Constraints: claim.Spec.Devices.Constraints}
		encoded, err := wanted.Marshal()
		if err != nil {
			return nil, err
		}
		key = append(fmt.Appendf(key, "claim %d:", len(encoded)), encoded...)
		for _, request := range wanted.Requests {
			for _, option := range subRequests(request) {
				class, err := lister.Get(option.DeviceClassName)
				if err != nil {
					return nil, err
				}
				classes[class.Name] = class
				if encoded, err = (&resourceapi.DeviceClassSpec{Selectors: class.Spec.Selectors}).Marshal(); err != nil {
					return nil, err
				}
				key = append(fmt.Appendf(key, "class %d:", len(encoded)), encoded...)
			}
		}
	}
	if shape := x.shapes[string(key)]; shape != nil {
		return shape, nil
	}
	shape, err := x.newShape(claims, classes)
	if err == nil {
		x.shapes[string(key)] = shape
	}
	return shape, err
}

func (x *Index) newShape(claims []*resourceapi.ResourceClaim, classes classList) (*Shape, error) {
	shape := &Shape{classes: classes}
	special := false
	for i, claim := range claims {
		mostDevices := int64(0)
		for _, constraint := range claim.Spec.Devices.Constraints {
			special = true
			shape.risky = shape.risky || constraint.MatchAttribute == nil && constraint.DistinctAttribute == nil
		}
		for _, request := range claim.Spec.Devices.Requests {
			if request.Exactly != nil && request.Exactly.AdminAccess != nil {
				special = special || *request.Exactly.AdminAccess
				shape.risky = shape.risky || !x.features.AdminAccess
			}
			var alternatives []*alternative
			most := int64(0)
			for rank, option := range subRequests(request) {
				a, err := x.newAlternative(option, classes[option.DeviceClassName])
				if err != nil {
					return nil, err
				}
				a.claim, a.name = i, request.Name
				a.admin = request.Exactly != nil && ptr.Deref(request.Exactly.AdminAccess, false)
				if request.Exactly == nil {
					shape.HasAlternatives = true
					a.name = resourceclaim.CreateSubRequestRef(request.Name, option.Name)
					a.preference = int64(resourceapi.FirstAvailableDeviceRequestMaxSize - rank)
				}
				alternatives = append(alternatives, a)
				most = max(most, int64(a.count))
				shape.WantsAll = shape.WantsAll || option.AllocationMode == resourceapi.DeviceAllocationModeAll
				shape.risky = shape.risky || option.AllocationMode != resourceapi.DeviceAllocationModeExactCount ||
					option.Count < 1 || option.Capacity != nil && !x.features.ConsumableCapacity
			}
			mostDevices += most
			shape.requests = append(shape.requests, alternatives)
		}
		shape.risky = shape.risky || mostDevices > resourceapi.AllocationResultsMaxSize
	}
	shape.simple = len(shape.requests) == 1 && !special && !shape.risky
	return shape, nil
}

func (x *Index) newAlternative(option resourceapi.DeviceSubRequest, class *resourceapi.DeviceClass) (*alternative, error) {
	a := &alternative{
		count:       int(min(option.Count, resourceapi.AllocationResultsMaxSize+1)),
		tolerations: option.Tolerations,
		capacity:    option.Capacity,
		takes:       map[string]capacityTake{},
	}
	for _, s := range slices.Concat(class.Spec.Selectors, option.Selectors) {
		if s.CEL == nil {
			return nil, fmt.Errorf("request %s has a selector of an unknown kind", option.Name)
		}
		if x.selectors[s.CEL.Expression] == nil {
			x.selectors[s.CEL.Expression] = selector.New(x.cel.GetOrCompile(s.CEL.Expression))
		}
		a.selectors = append(a.selectors, x.selectors[s.CEL.Expression])
	}
	return a, nil
}

// subRequests gives both kinds of request one form.
func subRequests(request resourceapi.DeviceRequest) []resourceapi.DeviceSubRequest {
	e := request.Exactly
	if e == nil {
		return request.FirstAvailable
	}
	return []resourceapi.DeviceSubRequest{{
		Name: request.Name, DeviceClassName: e.DeviceClassName, Selectors: e.Selectors,
		AllocationMode: e.AllocationMode, Count: e.Count, Tolerations: e.Tolerations, Capacity: e.Capacity,
	}}
}

// alternativeFor returns what an allocation result was made for.
func (s *Shape) alternativeFor(claim int, request string) *alternative {
	for _, alternatives := range s.requests {
		for _, a := range alternatives {
			if a.claim == claim && a.name == request {
				return a
			}
		}
	}
	return nil
}

// capacityTake is what a capacity request takes from an unused device.
type capacityTake struct {
	allowed bool
	amounts []int64 // of a shared device, in the order of its card's capacities
	inexact bool
}

// take asks the allocator, on a copy of the device alone, how it defaults and rounds the request.
func (x *Index) take(a *alternative, d *resourceapi.Device, card *cardLayout) capacityTake {
	key := card.capacityKey
	if !ptr.Deref(d.AllowMultipleAllocations, false) {
		key = capacityKey(d)
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if take, known := a.takes[key]; known {
		return take
	}
	const name = "probe"
	slice := &resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{
		Driver: name, AllNodes: new(true), Pool: resourceapi.ResourcePool{Name: name, ResourceSliceCount: 1},
		Devices: []resourceapi.Device{{Name: name, Capacity: d.Capacity, AllowMultipleAllocations: d.AllowMultipleAllocations}},
	}}
	claim := &resourceapi.ResourceClaim{}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: name, Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: name, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1, Capacity: a.capacity,
	}}}
	view := View{Slices: []*resourceapi.ResourceSlice{slice}}
	results, err := x.allocate(context.Background(), view, classList{name: {}}, &corev1.Node{}, []*resourceapi.ResourceClaim{claim})
	take := capacityTake{allowed: len(results) == 1, inexact: err != nil}
	if take.allowed {
		for _, capacity := range card.capacities {
			amount, exact := thousandths(results[0].Devices.Results[0].ConsumedCapacity[capacity])
			take.amounts, take.inexact = append(take.amounts, amount), take.inexact || !exact
		}
	}
	a.takes[key] = take
	return take
}

func bars(taint resourceapi.DeviceTaint) bool {
	return taint.Effect == resourceapi.DeviceTaintEffectNoSchedule || taint.Effect == resourceapi.DeviceTaintEffectNoExecute
}

// Untolerated returns a taint that bars a request with these tolerations, or nil.
func Untolerated(taints []resourceapi.DeviceTaint, tolerations []resourceapi.DeviceToleration) *resourceapi.DeviceTaint {
	for i, taint := range taints {
		if bars(taint) && !slices.ContainsFunc(tolerations, func(t resourceapi.DeviceToleration) bool { return resourceclaim.ToleratesTaint(t, taint) }) {
			return &taints[i]
		}
	}
	return nil
}

// tier ranks a device by its taints. Only a toleration that names NoExecute and has no time limit
// keeps a pod from being evicted (pkg/controller/devicetainteviction).
func tier(taints []resourceapi.DeviceTaint, tolerations []resourceapi.DeviceToleration) packing.Tier {
	result := packing.Ordinary
	for _, taint := range taints {
		if taint.Effect == resourceapi.DeviceTaintEffectNoExecute && !slices.ContainsFunc(tolerations, func(t resourceapi.DeviceToleration) bool {
			return t.Effect == taint.Effect && t.TolerationSeconds == nil && resourceclaim.ToleratesTaint(t, taint)
		}) {
			return packing.LastResort
		}
		if bars(taint) {
			result = packing.Reserved
		}
	}
	return result
}
