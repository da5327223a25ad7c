package stepping

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/fleetsim/fleetsim/scheduler/internal/change"
)

// podQueue takes the place of upstream's queue, whose order depends on wall time and on which events
// arrive while a pod is in flight, and which looks at every waiting pod for every event.
// Events only leave notes here. They are acted on all together, once the cluster has settled.
type podQueue struct {
	// Upstream's queue stays empty. It answers the calls that only serve debugging and metrics.
	queue.SchedulingQueue
	shaper   shaper
	identify func(*corev1.Pod) (string, int64)
	// popMember hands over another member of the gang whose turn it is.
	popMember func(*corev1.Pod) *framework.QueuedPodInfo
	// nominations lets the filters, which ask about every node, skip the lock.
	nominations atomic.Int64

	mu      sync.Mutex
	entries map[types.UID]*entry
	byGroup index[types.NamespacedName]
	byClaim index[types.NamespacedName]
	byNode  index[string]
	// stale entries have changed since they were last given a unit, or were last refused one.
	stale sets.Set[*entry]
	gains gains
	// poolNodes gives the one node that can reach a device pool, or "" if there is no such node.
	poolNodes map[poolName]string
	classes   map[string]*class
	// ready holds the classes that are due for an attempt, and asleep the others.
	ready  *orderedHeap[*class]
	asleep sets.Set[*class]
}

// entry is a pod without a node.
type entry struct {
	pod *corev1.Pod
	// unit is nil while the pod is held by a PreEnqueue plugin, or is being bound.
	unit      *unit
	binding   bool
	nominated string
	// failedBindings also counts timeouts at Permit.
	failedBindings int
	// labelsMatter is set once other pods' anti-affinity has had a part in a failure.
	labelsMatter bool
}

type index[K comparable] map[K]sets.Set[*entry]

func (x index[K]) add(key K, e *entry) {
	if x[key] == nil {
		x[key] = sets.New[*entry]()
	}
	x[key].Insert(e)
}

func (x index[K]) remove(key K, e *entry) {
	if len(x[key].Delete(e)) == 0 {
		delete(x, key)
	}
}

func newPodQueue(unused queue.SchedulingQueue, shaper shaper, identify func(*corev1.Pod) (string, int64)) *podQueue {
	return &podQueue{
		SchedulingQueue: unused, shaper: shaper, identify: identify,
		entries: map[types.UID]*entry{}, stale: sets.New[*entry](), poolNodes: map[poolName]string{},
		byGroup: index[types.NamespacedName]{}, byClaim: index[types.NamespacedName]{}, byNode: index[string]{},
		classes: map[string]*class{}, ready: &orderedHeap[*class]{}, asleep: sets.New[*class](),
	}
}

func (q *podQueue) Add(_ context.Context, pod *corev1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := &entry{pod: pod}
	q.entries[pod.UID] = e
	if group, member := groupOf(pod); member {
		q.byGroup.add(group, e)
	}
	q.setPod(e, pod)
	q.nominate(e, pod.Status.NominatedNodeName)
	q.stale.Insert(e)
}

func (q *podQueue) Update(_ context.Context, oldPod, newPod *corev1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[newPod.UID]
	if e == nil {
		return
	}
	// Updates are withheld while a pod is assumed, so oldPod may be newer than the entry's.
	known := e.pod
	q.setPod(e, newPod)
	if oldPod.Status.NominatedNodeName != newPod.Status.NominatedNodeName {
		q.nominate(e, newPod.Status.NominatedNodeName)
	}
	if known.Generation != newPod.Generation || !maps.Equal(known.Labels, newPod.Labels) ||
		!resourceclaim.PodStatusEqual(known.Status.ResourceClaimStatuses, newPod.Status.ResourceClaimStatuses) {
		q.stale.Insert(e)
	}
}

// Delete is also how the queue learns that a pod is bound.
func (q *podQueue) Delete(pod *corev1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[pod.UID]
	if e == nil {
		return
	}
	delete(q.entries, pod.UID)
	if group, member := groupOf(pod); member {
		q.byGroup.remove(group, e)
	}
	for _, claim := range claimsOf(e.pod) {
		q.byClaim.remove(claim, e)
	}
	q.nominate(e, "")
	q.dissolve(e.unit)
	q.stale.Delete(e)
}

// setPod needs q.mu.
func (q *podQueue) setPod(e *entry, pod *corev1.Pod) {
	for _, claim := range claimsOf(e.pod) {
		q.byClaim.remove(claim, e)
	}
	e.pod = pod
	for _, claim := range claimsOf(pod) {
		q.byClaim.add(claim, e)
	}
}

// A pod's entry outlasts its attempts, so there is nothing to put back or to forget.
func (*podQueue) AddUnschedulableIfNotPresent(klog.Logger, *framework.QueuedPodInfo, int64) error {
	return nil
}
func (*podQueue) Done(types.UID) {}

// Activate has no work: a gang's members take their turn together, and no event can slip past a
// pod that is only tried in a settled cluster.
func (*podQueue) Activate(klog.Logger, map[string]*corev1.Pod) {}

func (q *podQueue) PopSpecificPod(_ klog.Logger, pod *corev1.Pod) *framework.QueuedPodInfo {
	return q.popMember(pod)
}

func (q *podQueue) bindingFailed(pod types.UID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e := q.entries[pod]; e != nil {
		e.binding = false
		e.failedBindings++
		q.stale.Insert(e)
		q.gains.add(change.Freed, "")
	}
}

// nominate needs q.mu.
func (q *podQueue) nominate(e *entry, node string) {
	if e.nominated == node {
		return
	}
	if e.nominated != "" {
		q.byNode.remove(e.nominated, e)
		q.nominations.Add(-1)
		q.gains.add(change.Freed, e.nominated)
	}
	if e.nominated = node; node != "" {
		q.byNode.add(node, e)
		q.nominations.Add(1)
	}
}

func (q *podQueue) AddNominatedPod(_ klog.Logger, info fwk.PodInfo, nominating *fwk.NominatingInfo) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e := q.entries[info.GetPod().UID]; e != nil && nominating.Mode() == fwk.ModeOverride {
		q.nominate(e, nominating.NominatedNodeName)
	}
}

// DeleteNominatedPodIfExists is called as a pod is assumed. A gang's dry run then restores the
// nomination, so whether room was freed is left for the end of the turn.
func (q *podQueue) DeleteNominatedPodIfExists(pod *corev1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[pod.UID]
	if e == nil || e.nominated == "" {
		return
	}
	q.byNode.remove(e.nominated, e)
	q.nominations.Add(-1)
	e.nominated = ""
}

func (q *podQueue) NominatedPodsForNode(node string) []fwk.PodInfo {
	if q.nominations.Load() == 0 {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	var infos []fwk.PodInfo
	for _, e := range q.inOrder(slices.Collect(maps.Keys(q.byNode[node]))) {
		infos = append(infos, podInfo(e.pod))
	}
	return infos
}

// podInfo drops the error, as upstream's queue does: the API server has validated the affinity terms.
func podInfo(pod *corev1.Pod) *framework.PodInfo {
	info, _ := framework.NewPodInfo(pod)
	return info
}
