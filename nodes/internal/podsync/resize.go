package podsync

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"
	"k8s.io/kubernetes/pkg/kubelet/events"
	"k8s.io/kubernetes/pkg/kubelet/lifecycle"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/nodes/internal/podstatus"
)

func sameSize(a, b *corev1.Pod) bool {
	same := func(a, b corev1.Container) bool { return podstatus.SameResources(&a.Resources, &b.Resources) }
	return a == b || podstatus.SameResources(a.Spec.Resources, b.Spec.Resources) &&
		slices.EqualFunc(a.Spec.Containers, b.Spec.Containers, same) && slices.EqualFunc(a.Spec.InitContainers, b.Spec.InitContainers, same)
}

func wasResized(pod *corev1.Pod) bool {
	return pod.Generation != pod.Status.ObservedGeneration && podstatus.AsReported(pod) != pod
}

func (r *resident) wantsResize() bool { return !sameSize(r.pod, r.view.Size.Allocated) }

// announced says that the pod's status shows the resize that is about to be carried out.
func (r *resident) announced(pod *corev1.Pod) bool {
	ours := r.view.Size.InProgress
	_, shown := podutil.GetPodCondition(&pod.Status, corev1.PodResizeInProgress)
	return ours != nil && ours.Reason == "" && shown != nil && shown.Reason == "" &&
		(shown.ObservedGeneration == ours.ObservedGeneration || shown.ObservedGeneration == 0) // zero where generations are not tracked
}

// retryResizes follows retryPendingResizes (pkg/kubelet/allocation/allocation_manager.go).
func (e *Engine) retryResizes(m *machine) {
	for progress := !m.failed; progress; {
		var waiting []*resident
		for _, r := range m.residents {
			if r.view.Rejection == nil && r.wantsResize() {
				waiting = append(waiting, r)
			} else if r.view.Size.Pending != nil { // It was taken back.
				r.view.Size.Pending = nil
				e.config.PodChanged(r.pod)
			}
		}
		slices.SortFunc(waiting, e.resizeOrder)
		progress = false
		for _, r := range waiting {
			progress = e.allocate(r) || progress
		}
	}
}

// resizeOrder follows sortPendingResizes.
func (e *Engine) resizeOrder(a, b *resident) int {
	last := func(holds bool) int {
		if holds {
			return 1
		}
		return 0
	}
	since := func(r *resident) int64 {
		if pending := r.view.Size.Pending; pending != nil {
			return pending.LastTransitionTime.UnixNano()
		}
		return e.now.UnixNano() + 1
	}
	return cmp.Or(
		last(a.grows())-last(b.grows()),
		cmp.Compare(ptr.Deref(b.pod.Spec.Priority, 0), ptr.Deref(a.pod.Spec.Priority, 0)),
		last(qos.GetPodQOS(a.pod) != corev1.PodQOSGuaranteed)-last(qos.GetPodQOS(b.pod) != corev1.PodQOSGuaranteed),
		cmp.Compare(since(a), since(b)),
		e.config.Compare(a.pod, b.pod),
	)
}

func (r *resident) grows() bool {
	from := resourcehelper.PodRequests(r.view.Size.Allocated, resourcehelper.PodResourcesOptions{})
	to := resourcehelper.PodRequests(r.pod, resourcehelper.PodResourcesOptions{})
	return to.Cpu().Cmp(*from.Cpu()) > 0 || to.Memory().Cmp(*from.Memory()) > 0
}

func (e *Engine) condition(r *resident, kind corev1.PodConditionType, reason, message string) *corev1.PodCondition {
	return &corev1.PodCondition{
		Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message,
		ObservedGeneration: r.pod.Generation, LastTransitionTime: metav1.NewTime(e.now),
	}
}

// allocate follows handlePodResourcesResize, and says whether the pod got its new size.
func (e *Engine) allocate(r *resident) bool {
	defer e.config.PodChanged(r.pod)
	size, generation := &r.view.Size, r.pod.Generation
	verdict := e.fits(r, lifecycle.ResizeOperation)
	if verdict.Admit {
		if size.InProgress != nil && size.InProgress.Reason == "" {
			e.actuate(r) // The last one was overtaken before its status was seen.
		}
		size.Allocated, size.Pending, size.InProgress = r.pod, nil, e.condition(r, corev1.PodResizeInProgress, "", "")
		e.event(r, corev1.EventTypeNormal, events.ResizeStarted, "%s", events.PodResizeStartedMsg(klog.Background(), r.pod, generation))
		return true
	}
	earlier := size.Pending
	size.Pending = e.condition(r, corev1.PodResizePending, corev1.PodReasonDeferred, verdict.Message)
	if earlier != nil {
		size.Pending.LastTransitionTime = earlier.LastTransitionTime
	}
	if earlier == nil || earlier.ObservedGeneration != generation {
		e.report(r, host.Report{Resize: host.Deferred})
		e.event(r, corev1.EventTypeWarning, events.ResizeDeferred, "%s",
			events.PodResizePendingMsg(klog.Background(), r.pod, corev1.PodReasonDeferred, verdict.Message, generation))
	}
	return false
}

// actuate gives the containers what is allocated (doPodResizeAction in pkg/kubelet/kuberuntime/kuberuntime_manager.go).
func (e *Engine) actuate(r *resident) {
	size := &r.view.Size
	generation := size.InProgress.ObservedGeneration
	if problem := r.memoryProblem(); problem != "" {
		failed := *size.InProgress
		failed.Reason, failed.Message = corev1.PodReasonError, problem
		size.InProgress = &failed
		e.report(r, host.Report{Resize: host.Failed})
		e.event(r, corev1.EventTypeWarning, events.ResizeError, "%s", events.PodResizeErrorMsg(klog.Background(), size.Allocated, generation, problem))
		return
	}
	restarts := map[string]int32{}
	maps.Copy(restarts, size.Restarts)
	for _, c := range slices.Concat(size.Allocated.Spec.InitContainers, size.Allocated.Spec.Containers) {
		if r.runs(c.Name) && restartsOn(&c, podstatus.Container(size.Actual, c.Name)) {
			restarts[c.Name]++
			e.event(r, corev1.EventTypeNormal, events.KillingContainer, "Container %s resize requires restart", c.Name)
		}
	}
	size.Actual, size.InProgress, size.Restarts = size.Allocated, nil, restarts
	e.report(r, host.Report{Resize: host.Applied})
	e.event(r, corev1.EventTypeNormal, events.ResizeCompleted, "%s", events.PodResizeCompletedMsg(klog.Background(), size.Allocated, generation))
}

func (r *resident) runs(container string) bool {
	return r.view.Progress == nil || r.view.Progress.Started.Has(container)
}

func restartsOn(to, from *corev1.Container) bool {
	return slices.ContainsFunc(to.ResizePolicy, func(policy corev1.ContainerResizePolicy) bool {
		name := policy.ResourceName
		return policy.RestartPolicy == corev1.RestartContainer &&
			(!to.Resources.Requests[name].Equal(from.Resources.Requests[name]) || !to.Resources.Limits[name].Equal(from.Resources.Limits[name]))
	})
}

// memoryProblem follows validateMemoryResizeAction. The annotated use is that of the first container.
func (r *resident) memoryProblem() string {
	use := Amount(r.pod.Annotations[host.MemoryUseAnnotation])
	to, from := r.view.Size.Allocated, r.view.Size.Actual
	first := &to.Spec.Containers[0]
	if use == 0 || !r.runs(first.Name) || restartsOn(first, &from.Spec.Containers[0]) {
		return ""
	}
	tooLow := func(to, from *corev1.ResourceRequirements) bool {
		return to != nil && !to.Limits.Memory().IsZero() && to.Limits.Memory().Value() <= use && (from == nil || !to.Limits.Memory().Equal(*from.Limits.Memory()))
	}
	const prefix = "cannot decrease memory limits: attempting to set "
	switch {
	case tooLow(to.Spec.Resources, from.Spec.Resources):
		return fmt.Sprintf(prefix+"pod memory limit (%d) below current usage (%d)", to.Spec.Resources.Limits.Memory().Value(), use)
	case tooLow(&first.Resources, &from.Spec.Containers[0].Resources):
		return fmt.Sprintf(prefix+"container %q memory limit (%d) below current usage (%d)", first.Name, first.Resources.Limits.Memory().Value(), use)
	}
	return ""
}
