package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

// world builds a State. Its node verdicts are given by each case; the scheduler's tests cover the real ones.
type world struct {
	State
	specs    []gpu.Spec
	verdicts map[string]NodeVerdict
}

func newWorld() *world {
	w := &world{verdicts: map[string]NodeVerdict{}}
	w.State = State{
		Classes:           gpu.Classes(),
		Features:          structured.Features{AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true, ConsumableCapacity: true, DeviceBindingAndStatus: true},
		ExtendedResources: map[corev1.ResourceName]string{gpu.ResourceName: gpu.Driver},
		SchedulerNames:    []string{corev1.DefaultSchedulerName},
		NodeVerdicts:      func(context.Context, *corev1.Pod) (map[string]NodeVerdict, error) { return w.verdicts, nil },
	}
	return w
}

func cards(model string, count int, mode gpu.Mode) gpu.Spec {
	return gpu.Spec{Model: model, Count: count, Mode: mode}
}

func (w *world) nodes(pool string, count int, spec gpu.Spec) {
	w.specs = append(w.specs, spec)
	for i := range count {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%d", pool, i), Labels: map[string]string{"pool": pool}}}
		node.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("16"), "pods": resource.MustParse("110")}
		if spec.Mode == gpu.Plugin {
			node.Status.Allocatable[gpu.ResourceName] = *resource.NewQuantity(int64(spec.Count), resource.DecimalSI)
		}
		w.Nodes, w.Slices = append(w.Nodes, node), append(w.Slices, spec.Slices(node.Name)...)
	}
}

func (w *world) devices(node string) (devices []*resourcev1.Device) {
	for _, slice := range w.Slices {
		for i := range slice.Spec.Devices {
			if slice.Spec.Pool.Name == node {
				devices = append(devices, &slice.Spec.Devices[i])
			}
		}
	}
	return devices
}

func (w *world) allocate(results ...resourcev1.DeviceRequestAllocationResult) *resourcev1.ResourceClaim {
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("held-", len(w.Claims))}}
	claim.Status.Allocation = &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{Results: results}}
	w.Claims = append(w.Claims, claim)
	return claim
}

func (w *world) take(node string, devices ...string) {
	for _, device := range devices {
		w.allocate(resourcev1.DeviceRequestAllocationResult{Driver: gpu.Driver, Pool: node, Device: device})
	}
}

// takeInstances takes a profile, such as 1g5gb, at each of the slots of a card.
func (w *world) takeInstances(node string, card int, profile string, slots ...int) {
	devices := w.devices(node)
	for _, slot := range slots {
		at := slices.IndexFunc(devices, func(d *resourcev1.Device) bool {
			return strings.HasPrefix(d.Name, fmt.Sprintf("gpu-%d-mig-%s-", card, profile)) && !strings.Contains(d.Name, "-me-") && strings.HasSuffix(d.Name, fmt.Sprint("-", slot))
		})
		w.take(node, devices[at].Name)
	}
}

func (w *world) takeShare(node, device string, name resourcev1.QualifiedName, amount string) {
	w.allocate(resourcev1.DeviceRequestAllocationResult{
		Driver: gpu.Driver, Pool: node, Device: device, ShareID: new(types.UID(fmt.Sprint(len(w.Claims)))),
		ConsumedCapacity: map[resourcev1.QualifiedName]resource.Quantity{name: resource.MustParse(amount)},
	})
}

func (w *world) taint(node string, card int) {
	for _, d := range w.devices(node) {
		if on, _ := gpu.CardOf(d.Name); on == card {
			d.Taints = []resourcev1.DeviceTaint{{Key: "example.com/xid", Effect: resourcev1.DeviceTaintEffectNoExecute}}
		}
	}
}

func (w *world) newPod(requests corev1.ResourceList) *corev1.Pod {
	name := fmt.Sprint("pod-", len(w.Pending)+len(w.Placed))
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "ml", UID: types.UID("uid-" + name)},
		Spec:       corev1.PodSpec{SchedulerName: corev1.DefaultSchedulerName, Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: requests}}}},
	}
}

func (w *world) run(node string, name corev1.ResourceName, amount string) {
	pod := w.newPod(corev1.ResourceList{name: resource.MustParse(amount)})
	pod.Spec.NodeName = node
	w.Placed = append(w.Placed, pod)
}

func (w *world) pod(name corev1.ResourceName, amount string) *corev1.Pod {
	pod := w.newPod(corev1.ResourceList{name: resource.MustParse(amount)})
	w.Pending = append(w.Pending, Pod{pod, "job"})
	return pod
}

// claim adds a pending pod with a generated claim.
func (w *world) claim(spec resourcev1.ResourceClaimSpec) *corev1.Pod {
	pod := w.pod("cpu", "4")
	name := pod.Name + "-gpu-x7k2p"
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("template")}}
	pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "gpu", ResourceClaimName: &name}}
	w.Claims = append(w.Claims, &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "ml"}, Spec: spec})
	return pod
}

func (w *world) ask(request gpu.Request) *corev1.Pod { return w.claim(*request.Demand(w.specs).Claim) }

func (w *world) gang(size, present int, request gpu.Request) {
	group := &schedulingv1alpha2.PodGroup{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("gang-", len(w.PodGroups)), Namespace: "ml"}}
	group.Spec.SchedulingPolicy.Gang = &schedulingv1alpha2.GangSchedulingPolicy{MinCount: int32(size)}
	w.PodGroups = append(w.PodGroups, group)
	for range present {
		w.ask(request).Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &group.Name}
	}
}

func exactly(class string, count int64, expressions ...string) resourcev1.ResourceClaimSpec {
	request := &resourcev1.ExactDeviceRequest{DeviceClassName: class, Count: count, AllocationMode: resourcev1.DeviceAllocationModeExactCount}
	for _, expression := range expressions {
		request.Selectors = append(request.Selectors, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: expression}})
	}
	return resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "gpu", Exactly: request}}}}
}

func matching(spec resourcev1.ResourceClaimSpec, attribute resourcev1.FullyQualifiedName) resourcev1.ResourceClaimSpec {
	spec.Devices.Constraints = []resourcev1.DeviceConstraint{{MatchAttribute: &attribute}}
	return spec
}
