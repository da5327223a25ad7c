package stepping

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"

	"github.com/fleetsim/fleetsim/scheduler/internal/change"
)

// gains sums up events in a way that does not depend on their order.
type gains struct {
	kind change.Kind
	// nodes have gained room, unless everywhere is set.
	nodes      sets.Set[string]
	everywhere bool
}

// add takes "" for a gain that is not confined to one node.
func (g *gains) add(kind change.Kind, node string) {
	g.kind = max(g.kind, kind)
	switch {
	case kind < change.Freed:
	case node == "":
		g.everywhere = true
	case g.nodes == nil:
		g.nodes = sets.New(node)
	default:
		g.nodes.Insert(node)
	}
}

func (q *podQueue) MoveAllToActiveOrBackoffQueue(_ klog.Logger, event fwk.ClusterEvent, oldObj, newObj any, check queue.PreEnqueueCheck) {
	// Only dropped nominations and failed bindings come with a check, and the queue notes those itself.
	if check != nil {
		return
	}
	kind, node := change.Of(event, oldObj, newObj)
	subject := newObj
	if subject == nil {
		subject = oldObj
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch object := subject.(type) {
	case *resourcev1.ResourceClaim:
		q.markStale(q.byClaim[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}])
		if released := change.Released(oldObj, newObj); released != nil {
			for _, device := range released.Devices.Results {
				q.gains.add(kind, q.poolNodes[poolName{device.Driver, device.Pool}])
			}
		}
		return
	case *schedulingv1alpha2.PodGroup:
		q.markStale(q.byGroup[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}])
	case *corev1.Pod:
		if group, member := groupOf(object); member && kind != change.Nothing {
			q.markStale(q.byGroup[group])
		}
	}
	q.gains.add(kind, node)
}

// markStale needs q.mu.
func (q *podQueue) markStale(entries sets.Set[*entry]) {
	for e := range entries {
		q.stale.Insert(e)
	}
}

type poolName struct{ driver, pool string }

// watchDevices learns which pools are local to a node. It also reports deletions, which upstream's
// DRA plugin does not ask for, leaving them to the five-minute flush of its queue.
func (q *podQueue) watchDevices(shared informers.SharedInformerFactory) error {
	if !q.shaper.hasDevices() {
		return nil
	}
	deleted := func(resource fwk.EventResource) func(any) {
		return func(obj any) {
			q.MoveAllToActiveOrBackoffQueue(klog.Background(), fwk.ClusterEvent{Resource: resource, ActionType: fwk.Delete}, obj, nil, nil)
		}
	}
	_, err := shared.Resource().V1().ResourceSlices().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { q.notePool(obj.(*resourcev1.ResourceSlice)) },
		UpdateFunc: func(_, obj any) { q.notePool(obj.(*resourcev1.ResourceSlice)) },
		DeleteFunc: deleted(fwk.ResourceSlice),
	})
	if err != nil {
		return err
	}
	_, err = shared.Resource().V1().ResourceClaims().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: deleted(fwk.ResourceClaim)})
	return err
}

func (q *podQueue) notePool(slice *resourcev1.ResourceSlice) {
	node := ""
	if slice.Spec.NodeName != nil {
		node = *slice.Spec.NodeName
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	pool := poolName{slice.Spec.Driver, slice.Spec.Pool.Name}
	if known, seen := q.poolNodes[pool]; seen && known != node {
		node = ""
	}
	q.poolNodes[pool] = node
}
