package scheduler

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"
	upstream "k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	intree "k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodevolumelimits"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

// View is the cluster as the scheduler saw it at one moment. Its objects must not be changed.
type View struct {
	// Nodes are sorted by name.
	Nodes []*corev1.Node
	// Placed are the unfinished pods that have a node, or are being bound to one.
	Placed []*corev1.Pod
	// Slices carry the taints of DeviceTaintRules too.
	Slices []*resourcev1.ResourceSlice
	// Claims include the allocations that are being written.
	Claims   []*resourcev1.ResourceClaim
	Classes  []*resourcev1.DeviceClass
	Features structured.Features
	// ExtendedResources names the DeviceClass behind each extended resource that DRA can provide.
	ExtendedResources map[corev1.ResourceName]string
	// SchedulerNames are the values of spec.schedulerName that this scheduler serves, sorted.
	SchedulerNames []string

	inspector *inspector
	snapshot  *cache.Snapshot
}

// NodeVerdict is the first filter plugin to reject a node, and its reasons.
// It is an alias, so that a package which does not import Kubernetes can declare the same type.
type NodeVerdict = struct {
	Plugin  string
	Reasons []string
}

// inspector runs upstream's filters apart from the scheduling loop, in frameworks of its own.
type inspector struct {
	cache      cache.Cache
	dra        fwk.SharedDRAManager
	frameworks map[string]framework.Framework

	// mu is held while the frameworks read a view's snapshot through lister.
	mu     sync.Mutex
	lister struct{ fwk.SharedLister }
}

func newInspector(ctx context.Context, sched *upstream.Scheduler, profiles []config.KubeSchedulerProfile) (*inspector, error) {
	in := &inspector{cache: sched.Cache, frameworks: map[string]framework.Framework{}}
	in.lister.SharedLister = cache.NewEmptySnapshot()
	for i := range profiles {
		running := sched.Profiles[profiles[i].SchedulerName]
		in.dra = running.SharedDRAManager()
		informers := running.SharedInformerFactory()
		filters, err := frameworkruntime.NewFramework(ctx, withRegistered(intree.NewInTreeRegistry()), withoutDevices(&profiles[i]),
			frameworkruntime.WithClientSet(running.ClientSet()),
			frameworkruntime.WithInformerFactory(informers),
			frameworkruntime.WithSharedDRAManager(in.dra),
			frameworkruntime.WithSharedCSIManager(nodevolumelimits.NewCSIManager(informers.Storage().V1().CSINodes().Lister())),
			frameworkruntime.WithPodGroupManager(sched.Cache),
			frameworkruntime.WithSnapshotSharedLister(&in.lister),
		)
		if err != nil {
			return nil, fmt.Errorf("building the filters that explain pending pods: %w", err)
		}
		in.frameworks[profiles[i].SchedulerName] = filters
	}
	return in, nil
}

func withoutDevices(profile *config.KubeSchedulerProfile) *config.KubeSchedulerProfile {
	profile = profile.DeepCopy()
	for _, set := range pluginSets(profile.Plugins) {
		set.Enabled = slices.DeleteFunc(set.Enabled, func(p config.Plugin) bool { return p.Name == names.DynamicResources })
	}
	return profile
}

// Inspect copies the scheduler's view of the cluster. It is safe while scheduling goes on.
func (s *Scheduler) Inspect() (*View, error) {
	in := s.inspector
	view := &View{inspector: in, SchedulerNames: sets.List(sets.KeySet(in.frameworks))}
	nodes := in.cache.Dump().Nodes
	for _, name := range sets.List(sets.KeySet(nodes)) {
		// The cache keeps an entry for a deleted node until its last pod is gone.
		if node := nodes[name].Node(); node != nil {
			view.Nodes = append(view.Nodes, node)
			for _, pod := range nodes[name].GetPods() {
				view.Placed = append(view.Placed, pod.GetPod())
			}
		}
	}
	view.snapshot = cache.NewSnapshot(view.Placed, view.Nodes)
	if in.dra == nil {
		return view, nil
	}
	if err := view.readDevices(in.dra); err != nil {
		return nil, fmt.Errorf("reading the scheduler's devices: %w", err)
	}
	return view, nil
}

func (v *View) readDevices(dra fwk.SharedDRAManager) (err error) {
	gates := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	v.Features = dynamicresources.AllocatorFeatures(gates)
	if v.Slices, err = dra.ResourceSlices().ListWithDeviceTaintRules(); err != nil {
		return err
	}
	if v.Claims, err = dra.ResourceClaims().List(); err != nil {
		return err
	}
	for i, claim := range v.Claims {
		if pending := dra.ResourceClaims().GetPendingAllocation(claim.UID); pending != nil && claim.Status.Allocation == nil {
			v.Claims[i] = claim.DeepCopy()
			v.Claims[i].Status.Allocation = pending
		}
	}
	if v.Classes, err = dra.DeviceClasses().List(); err != nil || !gates.EnableDRAExtendedResource {
		return err
	}
	v.ExtendedResources = map[corev1.ResourceName]string{}
	for _, class := range v.Classes {
		v.ExtendedResources[corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix+class.Name)] = class.Name
		if name := class.Spec.ExtendedResourceName; name != nil {
			if winner := dra.DeviceClassResolver().GetDeviceClass(corev1.ResourceName(*name)); winner != nil {
				v.ExtendedResources[corev1.ResourceName(*name)] = winner.Name
			}
		}
	}
	return nil
}

// NodeVerdicts runs every filter of the pod's profile except device allocation, and returns the
// nodes that are rejected, by name. It takes no account of pods that are only nominated.
func (v *View) NodeVerdicts(ctx context.Context, pod *corev1.Pod) (map[string]NodeVerdict, error) {
	in := v.inspector
	filters, served := in.frameworks[pod.Spec.SchedulerName]
	if !served {
		return nil, fmt.Errorf("no scheduler is named %q", pod.Spec.SchedulerName)
	}
	nodes, err := v.snapshot.List()
	if err != nil {
		return nil, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.lister.SharedLister = v.snapshot
	defer func() { in.lister.SharedLister = cache.NewEmptySnapshot() }()

	state := framework.NewCycleState()
	narrowed, overall, narrowers := filters.RunPreFilterPlugins(ctx, state, pod)
	verdicts := map[string]NodeVerdict{}
	for _, node := range nodes {
		name, status := node.Node().Name, overall
		switch {
		case !narrowed.AllNodes() && !narrowed.NodeNames.Has(name):
			status = fwk.NewStatus(fwk.Unschedulable, "node(s) aren't among those that the pod or its volumes name").WithPlugin(sets.List(narrowers)[0])
		case overall.IsSuccess():
			status = filters.RunFilterPlugins(ctx, state, pod, node)
		}
		if status.IsRejected() {
			verdicts[name] = NodeVerdict{Plugin: status.Plugin(), Reasons: status.Reasons()}
		} else if !status.IsSuccess() {
			return nil, status.AsError()
		}
	}
	return verdicts, nil
}
