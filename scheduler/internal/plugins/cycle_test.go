package plugins_test

import (
	"cmp"
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	schedulercache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	intree "k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins"
)

// schedulers runs upstream's framework, with only the device plugins, once for each profile on the same caches.
type schedulers struct {
	fwk.SharedLister
	frameworks map[plugins.Profile]framework.Framework
	counters   plugins.Counters
	nodes      []*corev1.Node
	placed     []*corev1.Pod
	activated  chan map[string]*corev1.Pod
	group      fwk.PodGroupCycleState // set while the pods are one group
}

func (s *schedulers) Activate(_ klog.Logger, pods map[string]*corev1.Pod) {
	select {
	case s.activated <- pods:
	default:
	}
}

func newSchedulers(c *cluster) *schedulers {
	s := &schedulers{
		SharedLister: schedulercache.NewEmptySnapshot(),
		frameworks:   map[plugins.Profile]framework.Framework{},
		activated:    make(chan map[string]*corev1.Pod, 1),
	}
	registry := intree.NewInTreeRegistry()
	require.NoError(c.t, registry.Merge(plugins.Registry(&s.counters)))
	for _, p := range []plugins.Profile{plugins.Stock, plugins.Indexed, plugins.Packed} {
		defaults, err := latest.Default()
		require.NoError(c.t, err)
		profile := &defaults.Profiles[0]
		profile.Plugins.MultiPoint.Enabled = slices.DeleteFunc(profile.Plugins.MultiPoint.Enabled, func(p config.Plugin) bool {
			return p.Name != names.PrioritySort && p.Name != names.DefaultBinder && p.Name != names.DynamicResources
		})
		require.NoError(c.t, plugins.Configure(profile, p))
		s.frameworks[p], err = frameworkruntime.NewFramework(c.ctx, registry, profile,
			frameworkruntime.WithClientSet(client),
			frameworkruntime.WithInformerFactory(c.informers),
			frameworkruntime.WithSharedDRAManager(c.manager),
			frameworkruntime.WithSnapshotSharedLister(s),
			frameworkruntime.WithPodActivator(s),
			frameworkruntime.WithPodsInPreBind(frameworkruntime.NewPodsInPreBindMap()),
		)
		require.NoError(c.t, err)
	}
	return s
}

// cycle is one pod's scheduling cycle, as far as scoring.
type cycle struct {
	*cluster
	framework framework.Framework
	state     fwk.CycleState
	subject   *corev1.Pod
	statuses  map[string]*fwk.Status
	feasible  []string
	scores    map[string]int64
}

func (c *cluster) try(profile plugins.Profile, pod *corev1.Pod) *cycle {
	c.SharedLister = schedulercache.NewSnapshot(c.placed, c.nodes)
	y := &cycle{cluster: c, framework: c.frameworks[profile], state: framework.NewCycleState(), subject: pod,
		statuses: map[string]*fwk.Status{}, scores: map[string]int64{}}
	y.state.SetPodGroupSchedulingCycle(c.group)
	_, early, _ := y.framework.RunPreFilterPlugins(c.ctx, y.state, pod)
	var feasible []fwk.NodeInfo
	for _, node := range c.nodes {
		info, err := c.NodeInfos().Get(node.Name)
		require.NoError(c.t, err)
		status := early
		if early.IsSuccess() {
			status = y.framework.RunFilterPlugins(c.ctx, y.state, pod, info)
		}
		if y.statuses[node.Name] = status; status.IsSuccess() {
			y.feasible, feasible = append(y.feasible, node.Name), append(feasible, info)
		}
	}
	if len(feasible) > 0 {
		require.NoError(c.t, y.framework.RunPreScorePlugins(c.ctx, y.state, pod, feasible).AsError())
		scores, status := y.framework.RunScorePlugins(c.ctx, y.state, pod, feasible)
		require.NoError(c.t, status.AsError())
		for _, score := range scores {
			y.scores[score.Name] = score.TotalScore
		}
	}
	return y
}

// best is the first of the nodes with the highest score.
func (y *cycle) best() string {
	require.NotEmpty(y.t, y.feasible, "statuses: %v", y.statuses)
	return slices.MaxFunc(y.feasible, func(a, b string) int { return cmp.Compare(y.scores[a], y.scores[b]) })
}

// reserve returns the allocations, without their random share IDs.
func (y *cycle) reserve(node string) []*resourceapi.AllocationResult {
	y.manager.reserved = nil
	require.NoError(y.t, y.framework.RunReservePluginsReserve(y.ctx, y.state, y.subject, node).AsError())
	for _, allocation := range y.manager.reserved {
		for i := range allocation.Devices.Results {
			allocation.Devices.Results[i].ShareID = nil
		}
	}
	return y.manager.reserved
}

func (y *cycle) unreserve(node string) {
	y.framework.RunReservePluginsUnreserve(y.ctx, y.state, y.subject, node)
}

func (y *cycle) bind(node string) {
	if flight := y.framework.RunPreBindPreFlights(y.ctx, y.state, y.subject, node); flight.IsSkip() {
		return
	}
	require.NoError(y.t, y.framework.RunPreBindPlugins(y.ctx, y.state, y.subject, node).AsError())
}

// place schedules a pod on its best node, and returns that and the names of its devices.
func (c *cluster) place(profile plugins.Profile, pod *corev1.Pod) (node string, devices []string) {
	y := c.try(profile, pod)
	node = y.best()
	for _, allocation := range y.reserve(node) {
		for _, result := range allocation.Devices.Results {
			devices = append(devices, result.Device)
		}
	}
	y.bind(node)
	pod = pod.DeepCopy()
	pod.Spec.NodeName = node
	c.placed = append(c.placed, pod)
	return node, devices
}
