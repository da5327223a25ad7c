package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/nodes"
	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/importer/snapshot"
)

// notReadyTaint keeps new pods off a node that was down, since every simulated node becomes Ready.
const notReadyTaint = "fleetsim.io/not-ready"

func (c *cluster) repairNodes() {
	for _, node := range all[*corev1.Node](c) {
		if slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
			return condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue
		}) {
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
				return slices.Contains([]string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, notReadyTaint}, taint.Key)
			})
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: notReadyTaint, Effect: corev1.TaintEffectNoSchedule})
			node.Status.Conditions = nil
			c.note(changed, "nodes that were not Ready keep their pods, and take no more through the taint "+notReadyTaint, node.Name)
		}
	}
	for _, slice := range all[*resourcev1.ResourceSlice](c) {
		c.needNode(ptr.Deref(slice.Spec.NodeName, ""))
		for _, device := range slice.Spec.Devices {
			c.needNode(ptr.Deref(device.NodeName, ""))
		}
	}
	for _, pod := range all[*corev1.Pod](c) {
		c.needNode(pod.Spec.NodeName)
	}
}

func (c *cluster) needNode(name string) {
	if name == "" || find[*corev1.Node](c, "", name) != nil {
		return
	}
	node := nodes.Pool{}.Node(name)
	delete(node.Labels, nodes.PoolLabel)
	if len(name) > 63 { // too long for a label
		delete(node.Labels, corev1.LabelHostname)
	}
	has := node.Status.Allocatable
	c.assume(node, fmt.Sprintf("as default nodes, with %s CPUs, %s of memory and none of their own labels or taints", has.Cpu(), has.Memory()))
}

// repairDevices gives the drivers of a dump without classes the class that drivers usually install,
// and looks for allocations of devices that no slice has.
func (c *cluster) repairDevices() {
	type device struct{ driver, pool, name string }
	published := map[device]bool{}
	hasClasses := len(c.objects["DeviceClass"]) > 0
	for _, slice := range all[*resourcev1.ResourceSlice](c) {
		driver := slice.Spec.Driver
		for _, d := range slice.Spec.Devices {
			published[device{driver, slice.Spec.Pool.Name, d.Name}] = true
		}
		// Every run has NVIDIA's classes.
		if name := strings.ToLower(driver); !hasClasses && driver != gpu.Driver && find[*resourcev1.DeviceClass](c, "", name) == nil {
			c.assume(&resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourcev1.DeviceClassSpec{
				Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", driver)}}},
			}}, "to select all the devices of a driver")
		}
	}
	for _, claim := range all[*resourcev1.ResourceClaim](c) {
		if allocation := claim.Status.Allocation; allocation != nil && slices.ContainsFunc(allocation.Devices.Results, func(r resourcev1.DeviceRequestAllocationResult) bool {
			return !published[device{r.Driver, r.Pool, r.Device}]
		}) {
			c.note(changed, "ResourceClaim objects hold devices that no ResourceSlice of the dump has, so those count in no GPU figure", id(claim))
		}
	}
}

// cards works out how the cluster offers NVIDIA's cards.
func (c *cluster) cards() []snapshot.Cards {
	found := map[string]snapshot.Cards{}
	add := func(cards snapshot.Cards) { found[fmt.Sprint(cards)] = cards }
	for _, node := range all[*corev1.Node](c) {
		if count := node.Status.Allocatable[gpu.ResourceName]; count.Sign() > 0 {
			add(snapshot.Cards{Model: modelOf(node.Labels[gpu.ProductLabel]), Mode: gpu.Plugin})
		}
	}
	type card struct{ pool, parent, model string }
	layouts := map[card][]string{}
	for _, slice := range all[*resourcev1.ResourceSlice](c) {
		if slice.Spec.Driver != gpu.Driver {
			continue
		}
		for _, device := range slice.Spec.Devices {
			text := func(name resourcev1.QualifiedName) string { return ptr.Deref(device.Attributes[name].StringValue, "") }
			model := modelOf(text("productName"))
			switch deviceType := text("type"); {
			case len(device.ConsumesCounters) > 0:
				add(snapshot.Cards{Model: model, Mode: gpu.MIG})
			case deviceType == "mig":
				on := card{slice.Spec.Pool.Name, text("parentUUID"), model}
				layouts[on] = append(layouts[on], text("profile"))
			case deviceType == "gpu":
				add(wholeCard(model, device))
			}
		}
	}
	for on, layout := range layouts {
		slices.Sort(layout)
		fixed := snapshot.Cards{Model: on.model, Mode: gpu.MIG, Layout: layout}
		if len(fixed.Spec().Validate()) == 0 {
			add(fixed)
		}
	}
	cards := []snapshot.Cards{}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		cards = append(cards, found[key])
	}
	return cards
}

func wholeCard(model string, device resourcev1.Device) snapshot.Cards {
	shares, hasShares := device.Capacity["shares"]
	switch _, hasMemory := device.Capacity["memory"]; {
	case !ptr.Deref(device.AllowMultipleAllocations, false):
		return snapshot.Cards{Model: model, Mode: gpu.Whole}
	case hasShares && !hasMemory:
		return snapshot.Cards{Model: model, Mode: gpu.Fractional}
	}
	return snapshot.Cards{Model: model, Mode: gpu.Shared, Shares: int(shares.Value.Value())}
}

// modelOf takes a product as the driver or a node label spells it. One that is not in the catalogue
// stands for itself.
func modelOf(product string) string {
	dashed := strings.ReplaceAll(product, " ", "-")
	for _, name := range gpu.Models() {
		if model, _ := gpu.Lookup(name); strings.ReplaceAll(model.ProductName, " ", "-") == dashed {
			return name
		}
	}
	return cmp.Or(product, "unknown")
}
