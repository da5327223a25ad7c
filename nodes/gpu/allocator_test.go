package gpu_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

var celCache = cel.NewCache(1000, cel.Features{EnableConsumableCapacity: true})

type classes []*resourcev1.DeviceClass

func (c classes) List() ([]*resourcev1.DeviceClass, error) { return c, nil }

func (c classes) Get(name string) (*resourcev1.DeviceClass, error) {
	if i := slices.IndexFunc(c, func(class *resourcev1.DeviceClass) bool { return class.Name == name }); i >= 0 {
		return c[i], nil
	}
	return nil, fmt.Errorf("no class %s", name)
}

// node runs upstream's allocator over one node's slices.
type node struct {
	t      *testing.T
	slices []*resourcev1.ResourceSlice
	state  structured.AllocatedState
	parts  int64
}

func newNode(t *testing.T, spec gpu.Spec) *node {
	require.Empty(t, spec.Validate())
	return &node{t: t, slices: spec.Slices("n"), state: structured.AllocatedState{
		AllocatedDevices:         sets.New[structured.DeviceID](),
		AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity:       structured.NewConsumedCapacityCollection(),
	}}
}

// allocate takes the claim's devices and returns them, or nothing if the claim does not fit.
func (n *node) allocate(claim *resourcev1.ResourceClaimSpec) []resourcev1.Device {
	n.t.Helper()
	features := structured.Features{ConsumableCapacity: true, DeviceTaints: true, PartitionableDevices: true, PrioritizedList: true}
	allocator, err := structured.NewAllocator(n.t.Context(), features, n.state, classes(gpu.Classes()), n.slices, celCache)
	require.NoError(n.t, err)
	allocations, err := allocator.Allocate(n.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}, []*resourcev1.ResourceClaim{{Spec: *claim}})
	require.NoError(n.t, err)
	if len(allocations) == 0 {
		return nil
	}
	var devices []resourcev1.Device
	for _, result := range allocations[0].Devices.Results {
		id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
		if result.ShareID == nil {
			n.state.AllocatedDevices.Insert(id)
		} else {
			n.state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
			n.state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		}
		device := deviceNamed(n.t, n.slices, result.Device)
		n.parts += gpu.Parts(&device, &result)
		devices = append(devices, device)
	}
	return devices
}

// fill allocates the claim until it no longer fits, and says how often it did.
func (n *node) fill(claim *resourcev1.ResourceClaimSpec) (fits int) {
	for n.allocate(claim) != nil {
		fits++
	}
	return fits
}

func devicesOf(published []*resourcev1.ResourceSlice) (all []resourcev1.Device) {
	for _, s := range published {
		all = append(all, s.Spec.Devices...)
	}
	return all
}

func deviceNamed(t *testing.T, published []*resourcev1.ResourceSlice, name string) resourcev1.Device {
	all := devicesOf(published)
	i := slices.IndexFunc(all, func(d resourcev1.Device) bool { return d.Name == name })
	require.GreaterOrEqual(t, i, 0, "no device %s", name)
	return all[i]
}

func quantity(text string) *resource.Quantity { return new(resource.MustParse(text)) }

// profileOf is "card" for a device that is not a MIG instance.
func profileOf(d resourcev1.Device) string {
	if profile := d.Attributes["profile"].StringValue; profile != nil {
		return *profile
	}
	return "card"
}
