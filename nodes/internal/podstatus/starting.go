package podstatus

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// Progress is how far a pod has got that has yet to start all its containers.
type Progress struct {
	HasSandbox bool
	// Blocked is why it has none, if that is more than a matter of time.
	Blocked string
	Started sets.Set[string]
	// Waiting holds the containers that were tried and could not start.
	Waiting map[string]corev1.ContainerStateWaiting
}

// Starting is the status of such a pod. For a pod that already has it, it returns an equal one.
func Starting(pod *corev1.Pod, sandbox Sandbox, progress *Progress, now time.Time) corev1.PodStatus {
	if sandbox.StartedAt = now; !progress.HasSandbox {
		sandbox.PodIP = ""
	}
	status := started(pod, sandbox)
	status.Phase = corev1.PodPending
	// The default state of convertToAPIContainerStatuses (pkg/kubelet/kubelet_pods.go).
	untried := corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	if len(pod.Spec.InitContainers) > 0 {
		untried.Reason = "PodInitializing"
	}
	for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i, c := range statuses {
			if progress.Started.Has(c.Name) {
				continue
			}
			waiting, tried := progress.Waiting[c.Name]
			if !tried {
				waiting = untried
			}
			statuses[i] = corev1.ContainerStatus{
				Name: c.Name, Image: c.Image, Started: new(false), VolumeMounts: c.VolumeMounts, State: corev1.ContainerState{Waiting: &waiting},
			}
		}
	}
	status = withConditions(pod, status, progress.HasSandbox, now)
	// A kubelet says this only in an event, and most runs store none.
	i, _ := podutil.GetPodCondition(&status, corev1.PodReadyToStartContainers)
	status.Conditions[i].Message = progress.Blocked
	return status
}
