package gpu_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

func TestUsesOfOtherDriversDevices(t *testing.T) {
	type counters = map[string]resourcev1.Counter
	type consumed = map[resourcev1.QualifiedName]resource.Quantity
	total := counters{"memory": {Value: *quantity("80Gi")}, "cores": {Value: *quantity("4")}}
	sets := []resourcev1.CounterSet{{Name: "a", Counters: total}, {Name: "b", Counters: total}}
	drawing := func(c counters, from ...string) resourcev1.Device {
		d := resourcev1.Device{Name: "d"}
		for _, set := range from {
			d.ConsumesCounters = append(d.ConsumesCounters, resourcev1.DeviceCounterConsumption{CounterSet: set, Counters: c})
		}
		return d
	}
	shareable := resourcev1.Device{Name: "d", Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"cores": {Value: *quantity("2")}}}
	const whole = gpu.PartsPerCard
	for name, tc := range map[string]struct {
		device resourcev1.Device
		result resourcev1.DeviceRequestAllocationResult
		want   []gpu.Use
	}{
		"a plain device is a card": {device: resourcev1.Device{Name: "d"}, want: []gpu.Use{{Card: "d", Parts: whole}}},
		"a partition takes the mean of its counters": {
			device: drawing(counters{"memory": {Value: *quantity("40Gi")}, "cores": {Value: *quantity("1")}}, "a"), want: []gpu.Use{{Card: "a", Parts: whole * 3 / 8}}},
		"a device may span two cards": {device: drawing(total, "a", "b"), want: []gpu.Use{{Card: "a", Parts: whole}, {Card: "b", Parts: whole}}},
		"a share takes its part of the capacity": {device: shareable,
			result: resourcev1.DeviceRequestAllocationResult{ConsumedCapacity: consumed{"cores": *quantity("500m")}}, want: []gpu.Use{{Card: "d", Parts: whole / 4}}},
		"admin access takes nothing":            {device: shareable, result: resourcev1.DeviceRequestAllocationResult{AdminAccess: new(true)}},
		"a compute domain's channel is no card": {device: shareable, result: resourcev1.DeviceRequestAllocationResult{Driver: "compute-domain.nvidia.com"}},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, tc.want, gpu.Uses(&tc.device, &tc.result, sets...)) })
	}
}

func TestOnlyThePoolsNewestGenerationIsCounted(t *testing.T) {
	before, after := gpu.Spec{Model: "L4", Count: 4}.Slices("a")[0], gpu.Spec{Model: "L4", Count: 3}.Slices("a")[0]
	after.Spec.Pool.Generation++
	other := gpu.Spec{Model: "L4", Count: 2}.Slices("b")[0]
	assert.Equal(t, 3+2, gpu.CountCards([]*resourcev1.ResourceSlice{before, after, other}))
}

func TestCardOf(t *testing.T) {
	for name, want := range map[string]int{"gpu-0": 0, "gpu-12-mig-1g5gb-19-3": 12, "gpu-vfio-2": 2, "gpu-": -1, "gpu-1x": -1, "card-1": -1} {
		index, ok := gpu.CardOf(name)
		assert.Equal(t, want >= 0, ok, name)
		assert.Equal(t, max(want, 0), index, name)
	}
}
