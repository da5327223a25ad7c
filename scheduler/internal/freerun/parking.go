package freerun

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/fleetsim/fleetsim/scheduler/internal/change"
)

// errorAttempts is how often in a row an attempt may end in an error before the error counts as lasting.
const errorAttempts = 3

// parkingQueue is upstream's queue, but for the pods that it would retry for ever in a cluster that
// does not change: those whose attempts end in errors, and members of pod groups
// (determineSchedulingHintForInFlightPod in pkg/scheduler/backend/queue/scheduling_queue.go).
// These are parked outside it until something happens that could help them.
type parkingQueue struct {
	queue.SchedulingQueue
	narrowHints bool

	// mu is taken before any lock of upstream's queue.
	mu sync.Mutex
	// seen counts the events of at least each kind.
	seen     [change.External + 1]uint64
	attempts map[types.UID]*attempt
	parked   map[types.UID]*attempt
}

// attempt is the state of a pod that has been popped and is not yet known to be bound.
type attempt struct {
	// seen is the queue's count at the pop, and touched is set if the pod itself has changed since.
	seen    [change.External + 1]uint64
	touched bool
	errors  int
	// needs is the least change that could alter the outcome.
	needs change.Kind
	info  *framework.QueuedPodInfo
}

func newParkingQueue(inner queue.SchedulingQueue) *parkingQueue {
	return &parkingQueue{SchedulingQueue: inner, attempts: map[types.UID]*attempt{}, parked: map[types.UID]*attempt{}}
}

func (q *parkingQueue) Pop(logger klog.Logger) (*framework.QueuedPodInfo, error) {
	info, err := q.SchedulingQueue.Pop(logger)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.begin(info)
	return info, err
}

func (q *parkingQueue) PopSpecificPod(logger klog.Logger, pod *corev1.Pod) *framework.QueuedPodInfo {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unpark(logger, pod.UID)
	info := q.SchedulingQueue.PopSpecificPod(logger, pod)
	q.begin(info)
	return info
}

// begin needs q.mu.
func (q *parkingQueue) begin(info *framework.QueuedPodInfo) {
	if info == nil {
		return
	}
	a := q.attempts[info.Pod.UID]
	if a == nil {
		a = &attempt{}
		q.attempts[info.Pod.UID] = a
	}
	a.seen, a.touched = q.seen, false
	// An update that lands while a binding is being undone has upstream queue the pod anew.
	delete(q.parked, info.Pod.UID)
}

// noteFailure precedes AddUnschedulableIfNotPresent, which is not told how the attempt ended.
func (q *parkingQueue) noteFailure(pod *corev1.Pod, status *fwk.Status) {
	q.mu.Lock()
	defer q.mu.Unlock()
	a := q.attempts[pod.UID]
	switch {
	case a == nil:
	case status.IsRejected():
		a.errors, a.needs = 0, change.Placed
		if pod.Spec.Affinity == nil && len(pod.Spec.TopologySpreadConstraints) == 0 {
			a.needs = change.Freed
		}
	case pod.Spec.NodeName != "":
		// Undoing a binding frees room, which must not count as a reason to try it again.
		a.errors, a.needs = a.errors+1, change.External
	default:
		a.errors, a.needs = a.errors+1, change.Placed
	}
}

func (q *parkingQueue) AddUnschedulableIfNotPresent(logger klog.Logger, info *framework.QueuedPodInfo, cycle int64) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	a := q.attempts[info.Pod.UID]
	if a == nil || a.touched || a.seen[a.needs] != q.seen[a.needs] || !a.retriedForEver(info) {
		return q.SchedulingQueue.AddUnschedulableIfNotPresent(logger, info, cycle)
	}
	a.info = info
	q.parked[info.Pod.UID] = a
	q.Done(info.Pod.UID)
	return nil
}

func (a *attempt) retriedForEver(info *framework.QueuedPodInfo) bool {
	if a.errors > 0 {
		return a.errors >= errorAttempts
	}
	return info.Pod.Spec.SchedulingGroup != nil || len(info.UnschedulablePlugins)+len(info.PendingPlugins) == 0
}

// unpark gives a pod back to upstream, with the shortest backoff. It needs q.mu.
func (q *parkingQueue) unpark(logger klog.Logger, pod types.UID) {
	a := q.parked[pod]
	if a == nil {
		return
	}
	delete(q.parked, pod)
	a.info.ConsecutiveErrorsCount, a.info.UnschedulableCount = 0, 0
	if err := q.SchedulingQueue.AddUnschedulableIfNotPresent(logger, a.info, q.SchedulingCycle()); err != nil {
		utilruntime.HandleErrorWithLogger(logger, err, "Requeueing a parked pod")
	}
}

// touch has a pod tried again, whether it is parked or in flight. It needs q.mu.
func (q *parkingQueue) touch(logger klog.Logger, pod types.UID) {
	if a := q.attempts[pod]; a != nil {
		a.touched = true
		q.unpark(logger, pod)
	}
}

func (q *parkingQueue) MoveAllToActiveOrBackoffQueue(logger klog.Logger, event fwk.ClusterEvent, oldObj, newObj any, check queue.PreEnqueueCheck) {
	claim, _ := newObj.(*resourcev1.ResourceClaim)
	before, _ := oldObj.(*resourcev1.ResourceClaim)
	// Unless it frees devices, upstream's hint wakes only a claim's own pods (isSchedulableAfterClaimChange
	// in dynamicresources.go), but takes a tenth of all CPU to find that out for each pod of a backlog.
	if q.narrowHints && check == nil && claim != nil && (before == nil || before.Status.Allocation == nil || claim.Status.Allocation != nil) {
		check = func(pod *corev1.Pod) bool { return metav1.IsControlledBy(claim, pod) || usesClaim(pod, claim) }
	}
	q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, oldObj, newObj, check)
	kind, _ := change.Of(event, oldObj, newObj)
	if kind == change.Nothing && claim == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for k := change.Placed; k <= kind; k++ {
		q.seen[k]++
	}
	for uid, a := range q.parked {
		if kind >= a.needs || claim != nil && a.needs != change.External && namesClaim(a.info.Pod, claim) {
			q.unpark(logger, uid)
		}
	}
}

func usesClaim(pod *corev1.Pod, claim *resourcev1.ResourceClaim) bool {
	return namesClaim(pod, claim) || slices.ContainsFunc(pod.Status.ResourceClaimStatuses, func(status corev1.PodResourceClaimStatus) bool {
		return status.ResourceClaimName != nil && *status.ResourceClaimName == claim.Name
	})
}

func namesClaim(pod *corev1.Pod, claim *resourcev1.ResourceClaim) bool {
	for _, entry := range pod.Spec.ResourceClaims {
		if entry.ResourceClaimName != nil && *entry.ResourceClaimName == claim.Name && pod.Namespace == claim.Namespace {
			return true
		}
	}
	return false
}

func (q *parkingQueue) Update(ctx context.Context, oldPod, newPod *corev1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if newPod.Generation != oldPod.Generation || !maps.Equal(newPod.Labels, oldPod.Labels) ||
		!resourceclaim.PodStatusEqual(newPod.Status.ResourceClaimStatuses, oldPod.Status.ResourceClaimStatuses) {
		q.touch(klog.FromContext(ctx), newPod.UID)
	}
	a := q.parked[newPod.UID]
	if a == nil {
		q.SchedulingQueue.Update(ctx, oldPod, newPod)
		return
	}
	// The scheduling goroutine may still be reading the old one.
	a.info = a.info.DeepCopy()
	if err := a.info.Update(newPod); err != nil {
		utilruntime.HandleErrorWithContext(ctx, err, "Updating a parked pod")
	}
	q.UpdateNominatedPod(klog.FromContext(ctx), oldPod, a.info.PodInfo)
}

func (q *parkingQueue) Activate(logger klog.Logger, pods map[string]*corev1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, pod := range pods {
		q.unpark(logger, pod.UID)
	}
	q.SchedulingQueue.Activate(logger, pods)
}

func (q *parkingQueue) Delete(pod *corev1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.attempts, pod.UID)
	delete(q.parked, pod.UID)
	q.SchedulingQueue.Delete(pod)
}

// NominatedPodsForNode fills in parked pods, of which upstream's queue knows only the names.
func (q *parkingQueue) NominatedPodsForNode(node string) []fwk.PodInfo {
	nominated := q.SchedulingQueue.NominatedPodsForNode(node)
	if len(nominated) == 0 {
		return nominated
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, info := range nominated {
		if a := q.parked[info.GetPod().UID]; a != nil {
			nominated[i] = a.info.PodInfo.DeepCopy()
		}
	}
	return nominated
}
