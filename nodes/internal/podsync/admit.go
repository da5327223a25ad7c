package podsync

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-helpers/nodedeclaredfeatures"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/kubelet/lifecycle"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/fleetsim/fleetsim/nodes/host"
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
		case other != nil && other.view.Rejection != nil, other == nil && e.boundByHand(pod): // not admitted, or not yet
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

// boundByHand holds for a pod that was made with a node's name. Binding would have marked it scheduled.
func (e *Engine) boundByHand(pod *corev1.Pod) bool {
	_, scheduled := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
	return !e.config.TrustPlacements && scheduled == nil && pod.Status.Phase != corev1.PodRunning
}

// admit follows HandlePodAdditions (pkg/kubelet/kubelet.go).
func (e *Engine) admit(r *resident) bool {
	verdict := e.fits(r, lifecycle.AddOperation)
	if node, _ := e.config.Node(r.machine.name); verdict.Admit && node != nil && utilfeature.DefaultFeatureGate.Enabled(features.NodeDeclaredFeatures) {
		known := nodedeclaredfeatures.DefaultFramework
		handler := lifecycle.NewDeclaredFeaturesAdmitHandler(known, known.TryMap(node.Status.DeclaredFeatures), version.MajorMinor(1, 36))
		verdict = handler.Admit(&lifecycle.PodAdmitAttributes{Pod: r.pod})
	}
	if !verdict.Admit {
		r.view.Rejection = &verdict
		e.report(r, host.Report{Rejected: verdict.Reason})
		e.event(r, corev1.EventTypeWarning, verdict.Reason, "%s", verdict.Message)
	}
	return verdict.Admit
}
