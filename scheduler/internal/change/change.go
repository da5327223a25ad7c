// Package change sorts the scheduler's cluster events by what they can do for a pod that has failed.
// Unlike upstream's queueing hints it reads nothing but the event, so the answer has no timing in it.
package change

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// Kind is what an event means to the pods that wait. Each kind wakes at least those that the one before does.
type Kind int

const (
	// Nothing helps no pod, except one that the event is about.
	Nothing Kind = iota
	// Placed is a pod that took a node or changed its labels. It can satisfy affinity and spreading.
	Placed
	// Freed is room that came free in a way that a failed binding also brings about.
	Freed
	// External is any other gain: a pod's departure, or a change to nodes, slices, classes or storage.
	External
)

// Of returns an event's kind, and the node that it is confined to, if it is.
func Of(event fwk.ClusterEvent, oldObj, newObj any) (kind Kind, node string) {
	subject := newObj
	if subject == nil {
		subject = oldObj
	}
	switch object := subject.(type) {
	case *corev1.Pod:
		return ofPod(event, object), object.Spec.NodeName
	case *corev1.Node:
		if event.ActionType == fwk.UpdateNodeCondition || event.ActionType == fwk.UpdateNodeAnnotation {
			return Nothing, ""
		}
		return External, object.Name
	case *resourcev1.ResourceClaim:
		if Released(oldObj, newObj) != nil {
			return Freed, ""
		}
		return Nothing, ""
	}
	if event.Resource == fwk.PodGroup {
		return Nothing, ""
	}
	return External, ""
}

func ofPod(event fwk.ClusterEvent, pod *corev1.Pod) Kind {
	switch {
	case event == framework.EventAssignedPodDelete && !wasBound(pod):
		return Freed
	case event == framework.EventAssignedPodDelete:
		return External
	case pod.Spec.NodeName == "":
		return Nothing
	case event.ActionType == fwk.UpdatePodScaleDown:
		return External
	case event.ActionType == fwk.Add || event.ActionType == fwk.UpdatePodLabel:
		return Placed
	}
	return Nothing
}

// wasBound tells a pod that has left from one that was only assumed or nominated, which
// pkg/scheduler/eventhandlers.go reports with the same event.
func wasBound(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

// Released returns the allocation that a claim's event gives up, or nil.
func Released(oldObj, newObj any) *resourcev1.AllocationResult {
	before, _ := oldObj.(*resourcev1.ResourceClaim)
	after, _ := newObj.(*resourcev1.ResourceClaim)
	if before == nil || after != nil && after.Status.Allocation != nil {
		return nil
	}
	return before.Status.Allocation
}
