package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

// notStarted explains a pod that has a node. It leaves out the node's name, so that equal pods share a line.
func (e *explainer) notStarted(pod *corev1.Pod) reason {
	node := e.nodes[types.NamespacedName{Name: pod.Spec.NodeName}]
	if node == nil {
		return reason{causeStartup, fmt.Sprintf("is bound to the node %s, which does not exist", pod.Spec.NodeName)}
	}
	if slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	}) {
		return reason{causeStartup, "is bound to a node that is not Ready, and will start only if that node recovers"}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil {
			detail := fmt.Sprintf("is bound, but its container %s is waiting: %s", status.Name, waiting.Reason)
			if waiting.Message != "" {
				detail += ": " + anonymous(waiting.Message, pod)
			}
			return reason{causeStartup, detail + sandboxNote(pod)}
		}
	}
	return reason{causeStartup, "is bound, but its node's kubelet has not started it" + sandboxNote(pod)}
}

func sandboxNote(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionFalse && c.Message != "" {
			return "; " + anonymous(c.Message, pod)
		}
	}
	return ""
}

// beingBound explains a pod for which the scheduler holds a node.
func (e *explainer) beingBound(pod *corev1.Pod, asked podClaims) reason {
	for _, claim := range asked.allocated {
		for _, result := range claim.Status.Allocation.Devices.Results {
			if slices.Contains(result.BindingConditions, gpu.AttachedCondition) {
				return reason{causeStartup, "has its devices, and waits for them to be attached to its node"}
			}
			if len(result.BindingConditions) > 0 {
				return reason{causeTimeout, fmt.Sprintf("has its devices, and waits for the driver %s to report %s; no driver runs here, so remove bindingConditions from the slice",
					result.Driver, list(result.BindingConditions, "and"))}
			}
		}
	}
	if name, member := groupName(pod); member && e.gangs[name].needed > 0 {
		return reason{causeGang, fmt.Sprintf("has a node, and waits for %s of its gang to get one", count(e.gangs[name].needed, "more pod"))}
	}
	return reason{causeOther, "had been given a node, and was still being bound at this moment"}
}
