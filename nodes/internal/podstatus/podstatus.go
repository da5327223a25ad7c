// Package podstatus writes a pod's status as a kubelet would. It keeps no state and reads no clock.
package podstatus

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	kubeletstatus "k8s.io/kubernetes/pkg/kubelet/status"
)

// Sandbox is what a node gave a pod.
type Sandbox struct {
	// AdmittedAt is when the kubelet took the pod on, and StartedAt when its last container started.
	AdmittedAt time.Time
	StartedAt  time.Time
	HostIP     string
	PodIP      string
}

// Ending is the reason why a pod stops.
type Ending int

// The endings. Only Completed leaves the pod Succeeded.
const (
	Completed Ending = iota
	DeadlineExceeded
	Killed
	// OutOfGrace is a pod that had not exited by the end of its grace period.
	OutOfGrace
)

// Exit codes of a process that ends on a signal.
const (
	exitOnSIGKILL = 137
	exitOnSIGTERM = 143
)

// Running is the status of a pod whose init containers are done and whose other containers run.
// For a pod that already has that status it returns an equal one, whatever now is.
func Running(pod *corev1.Pod, sandbox Sandbox, now time.Time) corev1.PodStatus {
	return withConditions(pod, started(pod, sandbox), true, now)
}

func started(pod *corev1.Pod, sandbox Sandbox) corev1.PodStatus {
	at := wholeSeconds(sandbox.StartedAt)
	status := pod.Status
	status.Phase, status.StartTime = corev1.PodRunning, new(wholeSeconds(sandbox.AdmittedAt))
	if sandbox.HostIP != "" {
		status.HostIP, status.HostIPs = sandbox.HostIP, []corev1.HostIP{{IP: sandbox.HostIP}}
	}
	if sandbox.PodIP != "" {
		status.PodIP, status.PodIPs = sandbox.PodIP, []corev1.PodIP{{IP: sandbox.PodIP}}
	}
	if pod.Spec.Resources != nil {
		status.Resources = pod.Spec.Resources
		status.AllocatedResources = resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	}
	status.InitContainerStatuses = runningContainers(pod, pod.Spec.InitContainers, pod.Status.InitContainerStatuses, at)
	for i := range pod.Spec.InitContainers {
		if !podutil.IsRestartableInitContainer(&pod.Spec.InitContainers[i]) {
			done := &status.InitContainerStatuses[i]
			terminate(done, 0, done.State.Running.StartedAt)
			done.Ready = true
		}
	}
	status.ContainerStatuses = runningContainers(pod, pod.Spec.Containers, pod.Status.ContainerStatuses, at)
	return status
}

// Ended is the status of a pod once all its containers have stopped.
func Ended(pod *corev1.Pod, ending Ending, now time.Time) corev1.PodStatus {
	status := pod.Status
	status.Phase = corev1.PodFailed
	exitCode := int32(exitOnSIGTERM)
	switch ending {
	case Completed:
		status.Phase, exitCode = corev1.PodSucceeded, 0
	case OutOfGrace:
		exitCode = exitOnSIGKILL
	case DeadlineExceeded:
		status.Reason, status.Message = "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"
	}
	finished := wholeSeconds(now)
	if status.StartTime == nil {
		status.StartTime = &finished
	}
	status.InitContainerStatuses = stoppedContainers(pod.Spec.InitContainers, status.InitContainerStatuses, exitCode, finished)
	status.ContainerStatuses = stoppedContainers(pod.Spec.Containers, status.ContainerStatuses, exitCode, finished)
	status = withConditions(pod, status, false, now)
	status.Conditions = slices.DeleteFunc(status.Conditions, isResizeCondition)
	return status
}

// Rejected is the status of a pod that the kubelet did not admit (rejectPod in pkg/kubelet/kubelet.go).
func Rejected(pod *corev1.Pod, reason, message string, now time.Time) corev1.PodStatus {
	status := pod.Status
	status.Phase, status.Reason, status.Message, status.StartTime = corev1.PodFailed, reason, "Pod was rejected: "+message, new(wholeSeconds(now))
	status.ObservedGeneration = podutil.CalculatePodStatusObservedGeneration(pod)
	return status
}

// runningContainers leaves a container that has started before with its time and its restarts.
func runningContainers(pod *corev1.Pod, containers []corev1.Container, before []corev1.ContainerStatus, at metav1.Time) []corev1.ContainerStatus {
	var statuses []corev1.ContainerStatus
	for i := range containers {
		c, started := &containers[i], at
		old, _ := podutil.GetContainerStatus(before, c.Name)
		if old.State.Running != nil {
			started = old.State.Running.StartedAt
		} else if old.State.Terminated != nil {
			started = old.State.Terminated.StartedAt
		}
		statuses = append(statuses, corev1.ContainerStatus{
			Name:                 c.Name,
			State:                corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}},
			Ready:                true,
			RestartCount:         old.RestartCount,
			LastTerminationState: old.LastTerminationState,
			Started:              new(true),
			Image:                c.Image,
			ImageID:              c.Image,
			ContainerID:          fmt.Sprintf("fleetsim://%s-%s", pod.UID, c.Name),
			AllocatedResources:   c.Resources.Requests,
			Resources:            &c.Resources,
			VolumeMounts:         mounts(c),
		})
	}
	return statuses
}

func mounts(c *corev1.Container) []corev1.VolumeMountStatus {
	var statuses []corev1.VolumeMountStatus
	for _, m := range c.VolumeMounts {
		status := corev1.VolumeMountStatus{Name: m.Name, MountPath: m.MountPath, ReadOnly: m.ReadOnly}
		if m.ReadOnly {
			status.RecursiveReadOnly = new(corev1.RecursiveReadOnlyDisabled)
			if m.RecursiveReadOnly != nil && *m.RecursiveReadOnly != corev1.RecursiveReadOnlyDisabled {
				status.RecursiveReadOnly = new(corev1.RecursiveReadOnlyEnabled)
			}
		}
		statuses = append(statuses, status)
	}
	return statuses
}

func stoppedContainers(containers []corev1.Container, before []corev1.ContainerStatus, exitCode int32, finished metav1.Time) []corev1.ContainerStatus {
	var statuses []corev1.ContainerStatus
	for i := range containers {
		status, _ := podutil.GetContainerStatus(before, containers[i].Name)
		switch {
		case status.State.Running != nil:
			terminate(&status, exitCode, finished)
		case status.State.Terminated == nil: // it never started
			status = corev1.ContainerStatus{Name: containers[i].Name, Image: containers[i].Image, Started: new(false)}
			status.State.Terminated = &corev1.ContainerStateTerminated{
				ExitCode: exitOnSIGKILL,
				Reason:   "ContainerStatusUnknown",
				Message:  "The container could not be located when the pod was terminated",
			}
		}
		statuses = append(statuses, status)
	}
	return statuses
}

func terminate(running *corev1.ContainerStatus, exitCode int32, finished metav1.Time) {
	reason := "Completed"
	if exitCode != 0 {
		reason = "Error"
	}
	running.Ready, running.Started = false, new(false)
	running.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode:    exitCode,
		Reason:      reason,
		StartedAt:   running.State.Running.StartedAt,
		FinishedAt:  finished,
		ContainerID: running.ContainerID,
	}}
}

// withConditions sets the conditions that a kubelet owns, by upstream's rules, and keeps the others.
func withConditions(pod *corev1.Pod, status corev1.PodStatus, hasSandbox bool, now time.Time) corev1.PodStatus {
	old := &pod.Status
	containers := slices.Concat(status.InitContainerStatuses, status.ContainerStatuses)
	plain := func(kind corev1.PodConditionType, holds bool) corev1.PodCondition {
		c := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse}
		c.ObservedGeneration = podutil.CalculatePodConditionObservedGeneration(old, pod.Generation, kind)
		if holds {
			c.Status = corev1.ConditionTrue
		}
		return c
	}
	owned := []corev1.PodCondition{
		plain(corev1.PodReadyToStartContainers, hasSandbox),
		kubeletstatus.GeneratePodInitializedCondition(pod, old, containers, status.Phase),
		kubeletstatus.GeneratePodReadyCondition(pod, old, old.Conditions, containers, status.Phase),
		kubeletstatus.GenerateContainersReadyCondition(pod, old, containers, status.Phase),
		plain(corev1.PodScheduled, true),
	}
	status.Conditions = slices.Clone(old.Conditions)
	for _, c := range owned {
		c.LastTransitionTime = wholeSeconds(now)
		i, before := podutil.GetPodConditionFromList(status.Conditions, c.Type)
		if before == nil {
			status.Conditions = append(status.Conditions, c)
			continue
		}
		if before.Status == c.Status {
			c.LastTransitionTime = before.LastTransitionTime
		}
		status.Conditions[i] = c
	}
	status.ObservedGeneration = podutil.CalculatePodStatusObservedGeneration(pod)
	return status
}

// wholeSeconds is the time as the API stores it.
func wholeSeconds(t time.Time) metav1.Time { return metav1.Unix(t.Unix(), 0) }
