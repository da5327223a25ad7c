package plugins_test

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

const (
	migClass  = "mig.nvidia.com"
	anyClass  = "any"
	rackLabel = "rack"
	taintKey  = "example.com/tier"
)

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }

func (d dice) spec() gpu.Spec {
	return pick(d,
		gpu.Spec{Model: "H100-80GB", Count: 1 + d.IntN(4)},
		gpu.Spec{Model: "A30", Count: 1 + d.IntN(2), Mode: gpu.MIG},
		gpu.Spec{Model: "H100-80GB", Count: 1 + d.IntN(2), Mode: gpu.MIG},
		gpu.Spec{Model: "H100-80GB", Count: 1, Mode: gpu.MIG, Layout: []string{"3g.40gb", "2g.20gb", "1g.10gb"}},
		gpu.Spec{Model: "L4", Count: 1 + d.IntN(3), Mode: gpu.Shared},
		gpu.Spec{Model: "L4", Count: 2, Mode: gpu.Shared, Shares: 3},
		gpu.Spec{Model: "T4", Count: 1 + d.IntN(3), Mode: gpu.Fractional},
		gpu.Spec{Model: "T4", Count: 2, Mode: gpu.Plugin},
	)
}

func (d dice) taint() resourceapi.DeviceTaint {
	return resourceapi.DeviceTaint{Key: taintKey, Value: pick(d, "a", "b"),
		Effect: pick(d, resourceapi.DeviceTaintEffectNoSchedule, resourceapi.DeviceTaintEffectNoExecute, resourceapi.DeviceTaintEffectNone)}
}

func inRack(rack string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: rackLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{rack}}},
	}}}
}

// customPool is a pool that no NVIDIA node publishes: it may span nodes, and its devices
// may draw on two counter sets, or be shared and draw on counters too.
func (d dice) customPool(name string, nodes []*corev1.Node) []*resourceapi.ResourceSlice {
	amount := func() resource.Quantity { return resource.MustParse(pick(d, "1", "2", "500m", "1500m", "0")) }
	counters, devices := resourceapi.ResourceSliceSpec{}, resourceapi.ResourceSliceSpec{}
	sets := []string{"left", "right", "spare"}
	for _, set := range sets {
		counters.SharedCounters = append(counters.SharedCounters, resourceapi.CounterSet{Name: set, Counters: map[string]resourceapi.Counter{
			"a": {Value: resource.MustParse("3")}, "b": {Value: resource.MustParse("2500m")},
		}})
	}
	perDevice, sharing := d.oneIn(6), d.oneIn(3)
	for i := range 3 + d.IntN(4) {
		device := resourceapi.Device{
			Name: fmt.Sprint("part-", i),
			Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{
				pick[resourceapi.QualifiedName](d, "type", gpu.Driver+"/type"): {StringValue: new(pick(d, "gpu", "mig"))},
				"resource.kubernetes.io/numaNode":                              {IntValue: new(d.Int64N(2))},
			},
			Capacity: map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{"memory": {Value: resource.MustParse(pick(d, "16Gi", "40Gi"))}},
		}
		for _, set := range d.Perm(len(sets))[:d.IntN(3)] {
			device.ConsumesCounters = append(device.ConsumesCounters, resourceapi.DeviceCounterConsumption{
				CounterSet: sets[set], Counters: map[string]resourceapi.Counter{"a": {Value: amount()}, "b": {Value: amount()}},
			})
		}
		if sharing && d.oneIn(2) {
			device.AllowMultipleAllocations = new(true)
		}
		if perDevice {
			device.NodeName = &pick(d, nodes...).Name
		}
		devices.Devices = append(devices.Devices, device)
	}
	home := &pick(d, nodes...).Name
	counters.NodeName = home
	switch {
	case perDevice:
		devices.PerDeviceNodeSelection = new(true)
	case d.oneIn(4):
		devices.NodeSelector = inRack(pick(d, "a", "b"))
	case d.oneIn(12):
		devices.AllNodes = new(true)
	case d.oneIn(8):
		devices.NodeName = &pick(d, nodes...).Name
	default:
		devices.NodeName = home
	}
	var published []*resourceapi.ResourceSlice
	for i, spec := range []resourceapi.ResourceSliceSpec{counters, devices} {
		spec.Driver, spec.Pool = gpu.Driver, resourceapi.ResourcePool{Name: name, Generation: 1, ResourceSliceCount: 2}
		published = append(published, &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(name, "-", i)}, Spec: spec})
	}
	return published
}

func (d dice) expression() string {
	const attributes = "device.attributes['gpu.nvidia.com']"
	return pick(d,
		attributes+".?profile.orValue('') in ['1g.10gb', '1g.6gb']",
		attributes+".?profile.orValue('') in ['3g.40gb', '2g.12gb']",
		"has("+attributes+".profile) && "+attributes+".profile.startsWith('2g')",
		attributes+".profile == '1g.10gb'", // an error on a device with no profile
		"'productName' in "+attributes+" && "+attributes+"['productName'].contains('H100')",
		"cel.bind(c, device.capacity['gpu.nvidia.com'], has(c.memory) && c.memory.compareTo(quantity('20Gi')) >= 0)",
		"device.attributes['resource.kubernetes.io'].numaNode == 0",
		attributes+".exists(name, name == 'uuid')",
		"device.allowMultipleAllocations",
	)
}

func (d dice) subRequest(name string) resourceapi.DeviceSubRequest {
	r := resourceapi.DeviceSubRequest{Name: name, DeviceClassName: pick(d, gpu.Driver, gpu.Driver, migClass, migClass, anyClass), Count: pick[int64](d, 1, 1, 1, 2, 2, 3)}
	if d.oneIn(25) {
		r.Count, r.AllocationMode = 0, resourceapi.DeviceAllocationModeAll
	}
	if d.oneIn(2) {
		r.Selectors = selectors(d.expression())
	}
	if d.oneIn(3) {
		r.Capacity = &resourceapi.CapacityRequirements{Requests: pick(d,
			map[resourceapi.QualifiedName]resource.Quantity{"memory": resource.MustParse(pick(d, "7Gi", "10000000001", "30Gi"))},
			map[resourceapi.QualifiedName]resource.Quantity{"shares": resource.MustParse(pick(d, "2", "300", "650"))},
		)}
	}
	if d.oneIn(2) {
		r.Tolerations = []resourceapi.DeviceToleration{pick(d,
			resourceapi.DeviceToleration{Key: taintKey, Operator: resourceapi.DeviceTolerationOpExists},
			resourceapi.DeviceToleration{Key: taintKey, Value: "a", Effect: resourceapi.DeviceTaintEffectNoSchedule},
			resourceapi.DeviceToleration{Operator: resourceapi.DeviceTolerationOpExists, Effect: resourceapi.DeviceTaintEffectNoExecute},
		)}
	}
	return r
}

func exactly(r resourceapi.DeviceSubRequest) resourceapi.DeviceRequest {
	return resourceapi.DeviceRequest{Name: r.Name, Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: r.DeviceClassName, Selectors: r.Selectors, AllocationMode: r.AllocationMode,
		Count: r.Count, Tolerations: r.Tolerations, Capacity: r.Capacity,
	}}
}

func (d dice) claim() resourceapi.DeviceClaim {
	var claim resourceapi.DeviceClaim
	requests := pick(d, 1, 1, 1, 1, 2)
	for i := range requests {
		request := exactly(d.subRequest(fmt.Sprint("r", i)))
		if requests > 1 {
			request.Exactly.Count = min(request.Exactly.Count, 1) // keeps upstream's search short
		}
		if d.oneIn(4) {
			request.Exactly, request.FirstAvailable = nil, []resourceapi.DeviceSubRequest{d.subRequest("x"), d.subRequest("y")}
		} else if d.oneIn(20) {
			request.Exactly.AdminAccess = new(true)
		}
		claim.Requests = append(claim.Requests, request)
	}
	if d.oneIn(5) {
		attribute := new(pick[resourceapi.FullyQualifiedName](d, gpu.Driver+"/parentUUID", "resource.kubernetes.io/numaNode"))
		claim.Constraints = []resourceapi.DeviceConstraint{pick(d,
			resourceapi.DeviceConstraint{MatchAttribute: attribute}, resourceapi.DeviceConstraint{DistinctAttribute: attribute})}
	}
	return claim
}
