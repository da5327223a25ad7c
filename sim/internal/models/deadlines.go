package models

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/klog/v2"
	corehelper "k8s.io/kubernetes/pkg/apis/core/v1/helper"
)

// The reasons that the two controllers give on a pod's DisruptionTarget condition.
const (
	ReasonNodeTaint   = "DeletionByTaintManager"
	ReasonDeviceTaint = "DeletionByDeviceTaintManager"
)

func noExecuteTaints(node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectNoExecute
	})
}

// nodeEviction follows processPodOnNode in pkg/controller/tainteviction/taint_eviction.go,
// whose countdown starts when it first sees the pod with the taint.
func (e *Evictions) nodeEviction(pod *corev1.Pod, since time.Time) (due eviction, ok bool) {
	node, err := e.nodes.Get(pod.Spec.NodeName)
	if err != nil {
		return due, false
	}
	due = eviction{at: since, reason: ReasonNodeTaint, message: "Taint manager: deleting due to NoExecute taint"}
	tolerated, used := corehelper.GetMatchingTolerations(klog.Background(), noExecuteTaints(node), pod.Spec.Tolerations)
	if !tolerated {
		return due, true
	}
	for _, toleration := range used {
		if toleration.TolerationSeconds == nil {
			continue
		}
		if at := since.Add(seconds(*toleration.TolerationSeconds)); !ok || at.Before(due.at) {
			due.at, ok = at, true
		}
	}
	return due, ok
}

// deviceEvictions lists the timed evictions. The real controller carries out the immediate ones.
func (e *Evictions) deviceEvictions(pod *corev1.Pod) (evictions []eviction) {
	if len(e.taints.inSlices)+len(e.taints.rules) == 0 {
		return nil
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		e.eachTaint(pod, extended.ResourceClaimName, func(seen seenTaint, _ deviceTolerance) {
			e.options.Survived(pod, seen.taint)
		})
	}
	e.eachClaimTaint(pod, func(seen seenTaint, t deviceTolerance) {
		if t.limited {
			evictions = append(evictions, eviction{seen.since.Add(t.limit), ReasonDeviceTaint, "Device Taint manager: deleting due to NoExecute taint"})
		}
	})
	return evictions
}

func (e *Evictions) eachClaimTaint(pod *corev1.Pod, visit func(seenTaint, deviceTolerance)) {
	for i := range pod.Spec.ResourceClaims {
		if name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); err == nil && name != nil {
			e.eachTaint(pod, *name, visit)
		}
	}
}

// eachTaint visits the NoExecute taints on a claim's devices that it does not tolerate for ever.
func (e *Evictions) eachTaint(pod *corev1.Pod, claimName string, visit func(seenTaint, deviceTolerance)) {
	claim, err := e.claims.ResourceClaims(pod.Namespace).Get(claimName)
	if err != nil || claim.Status.Allocation == nil {
		return
	}
	for _, result := range claim.Status.Allocation.Devices.Results {
		for _, seen := range e.taints.on(deviceOf(result)) {
			if t := tolerance(result.Tolerations, seen.taint); !t.forEver {
				visit(seen, t)
			}
		}
	}
}

// Disregarded finds a NoExecute taint on these devices that is matched only by a toleration with
// no effect named. The scheduler accepts such a toleration, and the eviction controller does not.
func (e *Evictions) Disregarded(results []resourcev1.DeviceRequestAllocationResult) (resourcev1.DeviceTaint, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, result := range results {
		for _, seen := range e.taints.on(deviceOf(result)) {
			matches := func(t resourcev1.DeviceToleration) bool { return resourceclaim.ToleratesTaint(t, seen.taint) }
			if tolerance(result.Tolerations, seen.taint) == (deviceTolerance{}) && slices.ContainsFunc(result.Tolerations, matches) {
				return seen.taint, true
			}
		}
	}
	return resourcev1.DeviceTaint{}, false
}
