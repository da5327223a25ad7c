package gpu

import (
	"fmt"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	cardClass = Driver
	migClass  = "mig.nvidia.com"

	// The lower of the API's two limits, so that any device can be tainted later.
	devicesPerSlice = resourcev1.ResourceSliceMaxDevicesWithAdvancedFeatures
)

// Classes returns the DeviceClasses that NVIDIA's driver installs.
func Classes() []*resourcev1.DeviceClass {
	class := func(name, deviceType string) *resourcev1.DeviceClass {
		return &resourcev1.DeviceClass{
			TypeMeta:   metav1.TypeMeta{APIVersion: resourcev1.SchemeGroupVersion.String(), Kind: "DeviceClass"},
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: resourcev1.DeviceClassSpec{Selectors: selectors(
				fmt.Sprintf("device.driver == '%[1]s' && device.attributes['%[1]s'].type == '%s'", Driver, deviceType))},
		}
	}
	cards := class(cardClass, "gpu")
	cards.Spec.ExtendedResourceName = new(ResourceName)
	return []*resourcev1.DeviceClass{cards, class(migClass, "mig"), class("vfio.gpu.nvidia.com", "vfio")}
}

// Devices is the number of devices that one node publishes.
func (s Spec) Devices() int {
	perCard := len(s.placements())
	if s.publishesCard() {
		perCard++
	}
	return s.Count * perCard
}

// Slices returns the node's ResourceSlices: counters first, then devices in card order.
// Their names sort in that order, which is the order in which the allocator tries them.
// Devices share their equal maps, so copy a map before changing it.
func (s Spec) Slices(node string) []*resourcev1.ResourceSlice {
	if s.Mode == Plugin || s.Count < 1 {
		return nil
	}
	var specs []resourcev1.ResourceSliceSpec
	if s.dynamicMIG() {
		for sets := range slices.Chunk(s.counterSets(), resourcev1.ResourceSliceMaxCounterSets) {
			specs = append(specs, resourcev1.ResourceSliceSpec{SharedCounters: sets})
		}
	}
	devices := s.devices(node)
	for i := 0; s.Attached && i < len(devices); i++ {
		// The API wants a failure condition beside any other.
		devices[i].BindingConditions, devices[i].BindingFailureConditions = []string{AttachedCondition}, []string{"fleetsim.io/attach-failed"}
	}
	perCard := max(1, len(devices)/s.Count)
	perSlice := devicesPerSlice / perCard * perCard
	if s.dynamicMIG() {
		perSlice = perCard
	}
	for chunk := range slices.Chunk(devices, perSlice) {
		specs = append(specs, resourcev1.ResourceSliceSpec{Devices: chunk})
	}

	result := make([]*resourcev1.ResourceSlice, len(specs))
	for i, spec := range specs {
		spec.Driver, spec.NodeName = Driver, &node
		spec.Pool = resourcev1.ResourcePool{Name: node, Generation: 1, ResourceSliceCount: int64(len(specs))}
		result[i] = &resourcev1.ResourceSlice{
			TypeMeta:   metav1.TypeMeta{APIVersion: resourcev1.SchemeGroupVersion.String(), Kind: "ResourceSlice"},
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%s-%02d", node, Driver, i)},
			Spec:       spec,
		}
	}
	return result
}

func (s Spec) counterSets() []resourcev1.CounterSet {
	counters := placement{Profile: s.model().largest()}.counters()
	sets := make([]resourcev1.CounterSet, s.Count)
	for card := range sets {
		sets[card] = resourcev1.CounterSet{Name: counterSetName(card), Counters: counters}
	}
	return sets
}
