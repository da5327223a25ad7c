// Package nodes simulates a cluster's machines. Pool describes them, KWOK keeps their Node
// objects and leases alive, and Kubelet starts, finishes and removes their pods.
package nodes

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

// PoolLabel is the node label that names its pool.
const PoolLabel = "fleetsim.io/pool"

// What a node has of a resource that its pool or manifest leaves out.
const (
	defaultCPU    = "128"
	defaultMemory = "1Ti"
	defaultPods   = 110
)

// Pool is a set of equal nodes.
type Pool struct {
	Name        string
	CPU, Memory resource.Quantity // all allocatable; zero means 128 and 1Ti
	Pods        int               // zero means 110
	Labels      map[string]string // these win over the generated ones
	Taints      []corev1.Taint
	GPU         *gpu.Spec // nil for nodes without cards
}

// Node returns one of the pool's nodes as its kubelet would register it. KWOK makes it Ready.
func (p Pool) Node(name string) *corev1.Node {
	labels := map[string]string{
		corev1.LabelHostname:   name,
		corev1.LabelOSStable:   "linux",
		corev1.LabelArchStable: "amd64",
		PoolLabel:              p.Name,
	}
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    orDefault(p.CPU, defaultCPU),
		corev1.ResourceMemory: orDefault(p.Memory, defaultMemory),
		corev1.ResourcePods:   *resource.NewQuantity(int64(cmp.Or(p.Pods, defaultPods)), resource.DecimalSI),
		// The scheduler reads a missing resource as none, which would strand every pod that asks for scratch space.
		corev1.ResourceEphemeralStorage: resource.MustParse("10Ti"),
	}
	if p.GPU != nil {
		maps.Copy(labels, p.GPU.Labels())
		if p.GPU.Mode == gpu.Plugin {
			capacity[gpu.ResourceName] = *resource.NewQuantity(int64(p.GPU.Count), resource.DecimalSI)
		}
	}
	maps.Copy(labels, p.Labels)
	// Without these the node lifecycle controller patches every node to add them.
	labels["beta.kubernetes.io/os"] = labels[corev1.LabelOSStable]
	labels["beta.kubernetes.io/arch"] = labels[corev1.LabelArchStable]

	return &corev1.Node{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, Annotations: map[string]string{"kwok.x-k8s.io/node": "fake"}},
		Spec:       corev1.NodeSpec{Taints: slices.Clone(p.Taints)},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity.DeepCopy(),
			NodeInfo:    corev1.NodeSystemInfo{OperatingSystem: labels[corev1.LabelOSStable], Architecture: labels[corev1.LabelArchStable]},
			// What a Linux kubelet declares by default.
			DeclaredFeatures: []string{
				"ExtendWebSocketsToKubelet",
				"InPlacePodLevelResourcesVerticalScaling",
				"InPlacePodVerticalScalingInitContainers",
				"RestartAllContainersOnContainerExits",
			},
		},
	}
}

func orDefault(q resource.Quantity, fallback string) resource.Quantity {
	if q.IsZero() {
		return resource.MustParse(fallback)
	}
	return q.DeepCopy()
}
