package controllers

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
)

// claimStatusClient sends the claim controller's one server-side apply, which records a pod's
// claim names (syncPod in pkg/controller/resourceclaim/controller.go), as a status update.
// An apply would switch on field tracking for the rest of that pod's life.
type claimStatusClient struct {
	kubernetes.Interface
	pods corelisters.PodLister
}

type claimStatusCore struct {
	coreclient.CoreV1Interface
	pods corelisters.PodLister
}

type claimStatusPods struct {
	coreclient.PodInterface
	cached corelisters.PodNamespaceLister
}

func (c claimStatusClient) CoreV1() coreclient.CoreV1Interface {
	return claimStatusCore{c.Interface.CoreV1(), c.pods}
}

func (c claimStatusCore) Pods(namespace string) coreclient.PodInterface {
	return claimStatusPods{c.CoreV1Interface.Pods(namespace), c.pods.Pods(namespace)}
}

func (c claimStatusPods) ApplyStatus(ctx context.Context, applied *coreapply.PodApplyConfiguration, options metav1.ApplyOptions) (*corev1.Pod, error) {
	if cached, err := c.cached.Get(*applied.Name); err == nil {
		pod := *cached
		pod.Status.ResourceClaimStatuses = slices.Clone(cached.Status.ResourceClaimStatuses)
		for _, status := range applied.Status.ResourceClaimStatuses {
			others := slices.DeleteFunc(pod.Status.ResourceClaimStatuses, func(old corev1.PodResourceClaimStatus) bool { return old.Name == *status.Name })
			pod.Status.ResourceClaimStatuses = append(others, corev1.PodResourceClaimStatus{Name: *status.Name, ResourceClaimName: status.ResourceClaimName})
		}
		if stored, err := c.UpdateStatus(ctx, &pod, metav1.UpdateOptions{}); err == nil {
			return stored, nil
		}
	}
	// The cached pod was out of date, which an apply does not mind.
	return c.PodInterface.ApplyStatus(ctx, applied, options)
}
