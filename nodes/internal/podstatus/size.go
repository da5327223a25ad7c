package podstatus

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Size is a pod's resources as its node has them, which during a resize is not as its spec has them.
type Size struct {
	// Allocated is the pod with what the kubelet has set aside, and Actual with what its containers have.
	Allocated, Actual   *corev1.Pod
	Pending, InProgress *corev1.PodCondition
	// Restarts counts, by container, those that resizes have caused.
	Restarts map[string]int32
}

// AsReported is the pod with the resources that its status shows. That is the pod itself unless its spec has since changed.
func AsReported(pod *corev1.Pod) *corev1.Pod {
	reported := pod
	edit := func(now, want *corev1.ResourceRequirements) bool {
		differs := now != nil && want != nil && !SameResources(now, want)
		if differs && reported == pod {
			reported = pod.DeepCopy()
		}
		return differs
	}
	if edit(pod.Spec.Resources, pod.Status.Resources) {
		reported.Spec.Resources = pod.Status.Resources
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c := Container(pod, status.Name); c != nil && edit(&c.Resources, status.Resources) {
			Container(reported, status.Name).Resources = *status.Resources
		}
	}
	return reported
}

// SameResources compares requests and limits.
func SameResources(a, b *corev1.ResourceRequirements) bool {
	if a == nil || b == nil {
		return a == b
	}
	return equality.Semantic.DeepEqual(a.Requests, b.Requests) && equality.Semantic.DeepEqual(a.Limits, b.Limits)
}

// Container finds a container or an init container, or gives nil.
func Container(pod *corev1.Pod, name string) *corev1.Container {
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			if containers[i].Name == name {
				return &containers[i]
			}
		}
	}
	return nil
}

// Apply lays the size over a status that Running or Starting made.
func (s Size) Apply(status *corev1.PodStatus, now time.Time) {
	if s.Allocated == nil {
		return
	}
	if s.Allocated.Spec.Resources != nil {
		status.Resources = s.Actual.Spec.Resources
		status.AllocatedResources = resourcehelper.PodRequests(s.Allocated, resourcehelper.PodResourcesOptions{})
	}
	for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range statuses {
			c := &statuses[i]
			c.AllocatedResources = Container(s.Allocated, c.Name).Resources.Requests
			c.Resources = &Container(s.Actual, c.Name).Resources
			if restarts := s.Restarts[c.Name]; restarts > c.RestartCount && c.State.Running != nil {
				stopped := *c
				terminate(&stopped, exitOnSIGTERM, wholeSeconds(now))
				c.RestartCount, c.LastTerminationState = restarts, stopped.State
				c.State.Running = &corev1.ContainerStateRunning{StartedAt: wholeSeconds(now)}
			}
		}
	}
	status.Conditions = slices.DeleteFunc(status.Conditions, isResizeCondition)
	for _, c := range []*corev1.PodCondition{s.Pending, s.InProgress} {
		if c != nil {
			stored := *c
			stored.LastTransitionTime = wholeSeconds(c.LastTransitionTime.Time)
			status.Conditions = append(status.Conditions, stored)
		}
	}
}

func isResizeCondition(c corev1.PodCondition) bool {
	return c.Type == corev1.PodResizePending || c.Type == corev1.PodResizeInProgress
}
