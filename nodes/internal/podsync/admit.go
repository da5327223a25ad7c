package podsync

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/kubelet/lifecycle"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/fleetsim/fleetsim/nodes/internal/podstatus"
)

// fits asks the kubelet's own predicate handler whether the pod fits beside what others are allocated.
func (e *Engine) fits(r *resident, operation lifecycle.Operation) lifecycle.PodAdmitResult {
	node, pods := e.config.Node(r.machine.name)
	getNode := func(context.Context, bool) (*corev1.Node, error) {
		if node == nil {
			return nil, fmt.Errorf("node %s is gone", r.machine.name)
		}
		return node, nil
	}
	var others []*corev1.Pod
	for _, pod := range pods {
		switch other := e.residents[pod.UID]; {
		case other == r || podutil.IsPodTerminal(pod):
		case other != nil:
			others = append(others, withoutStatus(other.view.Size.Allocated))
		default:
			others = append(others, withoutStatus(podstatus.AsReported(pod)))
		}
	}
	noPlugins := func(*framework.NodeInfo, *lifecycle.PodAdmitAttributes) error { return nil }
	handler := lifecycle.NewPredicateAdmitHandler(getNode, lifecycle.NewAdmissionFailureHandlerStub(), noPlugins)
	return handler.Admit(&lifecycle.PodAdmitAttributes{Pod: r.pod, OtherPods: others, Operation: operation})
}

// withoutStatus keeps upstream from counting the larger of the spec and a status that is behind.
func withoutStatus(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
}
