// Package census describes the nodes of a cluster, their cards, and who holds them. It is pure.
package census

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/nodes"
	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/audit"
	"github.com/fleetsim/fleetsim/sim/result"
)

// Cluster is the objects to describe.
type Cluster struct {
	Nodes []*corev1.Node
	// Placed are the unfinished pods that have a node.
	Placed []*corev1.Pod
	// Slices carry the taints of DeviceTaintRules too.
	Slices []*resourcev1.ResourceSlice
	Claims []*resourcev1.ResourceClaim
}

type deviceID struct{ pool, name string }

type published struct {
	node    *tally
	profile string
}

// tally counts in whole parts, so that seven sevenths make one card.
type tally struct {
	result.NodeStatus
	plugin  bool
	parts   int64
	slices  []*resourcev1.ResourceSlice
	tainted map[string]sets.Set[string]
}

type census struct {
	nodes   map[string]*tally
	devices map[deviceID]published
	// books weighs allocations as a result's figures do.
	books *audit.Audit
}

// Take returns the nodes in the order of result.Status.
func Take(cluster Cluster) []result.NodeStatus {
	c := census{nodes: map[string]*tally{}, devices: map[deviceID]published{}, books: audit.New()}
	for _, node := range cluster.Nodes {
		c.addNode(node)
	}
	newest := map[string]int64{}
	for _, slice := range cluster.Slices {
		newest[audit.PoolOf(slice)] = max(newest[audit.PoolOf(slice)], slice.Spec.Pool.Generation)
	}
	for _, slice := range cluster.Slices {
		if slice.Spec.Pool.Generation == newest[audit.PoolOf(slice)] {
			c.addSlice(slice)
		}
	}
	for _, claim := range cluster.Claims {
		c.addClaim(claim)
	}
	for _, pod := range cluster.Placed {
		c.addPod(pod)
	}
	all := []result.NodeStatus{}
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		all = append(all, c.nodes[name].total())
	}
	if c.nodes[""] != nil {
		all = append(all[1:], all[0])
	}
	return all
}

func (c *census) node(name string) *tally {
	if c.nodes[name] == nil {
		c.nodes[name] = &tally{
			NodeStatus: result.NodeStatus{Name: name, Taints: []string{}, DeviceTaints: []result.DeviceTaint{}, InUse: []result.DeviceUse{}},
			tainted:    map[string]sets.Set[string]{},
		}
	}
	return c.nodes[name]
}

func (c *census) addNode(node *corev1.Node) {
	t, cards := c.node(node.Name), node.Status.Allocatable[gpu.ResourceName]
	t.Pool, t.Model, t.Cordoned = node.Labels[nodes.PoolLabel], node.Labels[gpu.ProductLabel], node.Spec.Unschedulable
	t.Cards, t.plugin = int(cards.Value()), cards.Value() > 0
	t.Ready = slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	for _, taint := range node.Spec.Taints {
		t.Taints = append(t.Taints, taint.ToString())
	}
}

func (c *census) addSlice(slice *resourcev1.ResourceSlice) {
	c.books.SetSlice(slice)
	t := c.node(ptr.Deref(slice.Spec.NodeName, ""))
	t.slices = append(t.slices, slice)
	for i := range slice.Spec.Devices {
		device := &slice.Spec.Devices[i]
		c.devices[deviceID{audit.PoolOf(slice), device.Name}] = published{t, ptr.Deref(device.Attributes["profile"].StringValue, "")}
		for _, taint := range device.Taints {
			text := (&corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)}).ToString()
			for _, use := range gpu.Uses(device, &resourcev1.DeviceRequestAllocationResult{Driver: slice.Spec.Driver}) {
				if t.tainted[text] == nil {
					t.tainted[text] = sets.New[string]()
				}
				t.tainted[text].Insert(use.Card)
			}
		}
	}
}

func (c *census) addClaim(claim *resourcev1.ResourceClaim) {
	if claim.Status.Allocation == nil {
		return
	}
	pods := []string{}
	for _, user := range claim.Status.ReservedFor {
		if user.Resource == "pods" {
			pods = append(pods, claim.Namespace+"/"+user.Name)
		}
	}
	c.books.SetClaim(claim, "")
	for _, use := range c.books.Usage(claim) {
		device, known := c.devices[deviceID{use.Pool, use.Device}]
		if !known {
			device.node = c.node("")
		}
		device.node.use(use.Parts, result.DeviceUse{Device: use.Device, Profile: device.profile, Claim: claim.Namespace + "/" + claim.Name, Pods: pods})
	}
}

func (c *census) addPod(pod *corev1.Pod) {
	t := c.node(pod.Spec.NodeName)
	if t.Pods++; !t.plugin {
		return
	}
	if cards := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})[gpu.ResourceName]; cards.Value() > 0 {
		t.use(cards.Value()*gpu.PartsPerCard, result.DeviceUse{Device: gpu.ResourceName, Pods: []string{pod.Namespace + "/" + pod.Name}})
	}
}

func (t *tally) use(parts int64, use result.DeviceUse) {
	use.Cards = float64(parts) / gpu.PartsPerCard
	t.parts, t.InUse = t.parts+parts, append(t.InUse, use)
}

func (t *tally) total() result.NodeStatus {
	t.Cards += gpu.CountCards(t.slices)
	t.CardsInUse = float64(t.parts) / gpu.PartsPerCard
	for _, taint := range slices.Sorted(maps.Keys(t.tainted)) {
		t.DeviceTaints = append(t.DeviceTaints, result.DeviceTaint{Taint: taint, Cards: sets.List(t.tainted[taint])})
	}
	slices.SortFunc(t.InUse, func(a, b result.DeviceUse) int {
		return cmp.Or(cmp.Compare(a.Device, b.Device), cmp.Compare(a.Claim, b.Claim), slices.Compare(a.Pods, b.Pods))
	})
	return t.NodeStatus
}
