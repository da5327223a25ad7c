package importer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// holder finds the pod that a claim refers to. A pod is gone if it has ended, or if another has its
// name. One that is neither found nor gone is outside the dump, and may well be running.
func (c *cluster) holder(claim *resourcev1.ResourceClaim, name string, uid types.UID) (pod *corev1.Pod, gone bool) {
	pod = find[*corev1.Pod](c, claim.Namespace, name)
	if pod != nil && (isOver(pod) || uid != "" && pod.UID != "" && uid != pod.UID) {
		return nil, true
	}
	return pod, false
}

// repairClaims does what the claim controller and the scheduler were about to do. It comes before
// repairPods, which leaves out the pods that have ended.
func (c *cluster) repairClaims() {
	for _, claim := range all[*resourcev1.ResourceClaim](c) {
		if owner := metav1.GetControllerOf(claim); owner != nil && owner.Kind == "Pod" {
			pod, gone := c.holder(claim, owner.Name, owner.UID)
			if gone {
				c.leaveOut(claim, "their pods have finished")
				continue
			}
			if pod != nil && pod.Spec.NodeName == "" && claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] != "" {
				c.leaveOut(claim, "the scheduler makes them anew for the extended resources of a pending pod")
				continue
			}
		}
		c.repairReservations(claim)
	}
}

func (c *cluster) repairReservations(claim *resourcev1.ResourceClaim) {
	var kept []resourcev1.ResourceClaimConsumerReference
	outside := false
	for _, user := range claim.Status.ReservedFor {
		pod, gone := c.holder(claim, user.Name, user.UID)
		switch {
		case user.APIGroup != "" || user.Resource != "pods" || pod == nil && !gone:
			outside = true
		case pod != nil:
			user.UID = ""
			kept = append(kept, user)
		}
	}
	switch {
	case outside:
		// The claim controller deallocates only a claim with this finalizer.
		claim.Finalizers = nil
		c.note(changed, "ResourceClaim objects reserved for something outside the dump stay allocated for the whole run", id(claim))
	case len(kept) == 0 && len(claim.Status.ReservedFor) > 0 && slices.Contains(claim.Finalizers, resourcev1.Finalizer):
		claim.Status.Allocation, claim.Finalizers = nil, nil
		c.note(changed, "ResourceClaim objects whose pods have all finished are deallocated", id(claim))
	}
	claim.Status.ReservedFor = kept
}

// linkClaims makes a pod's status name only claims that exist, so that none is made a second time.
func (c *cluster) linkClaims(pod *corev1.Pod) {
	bound, missing := pod.Spec.NodeName != "", false
	var statuses []corev1.PodResourceClaimStatus
	for _, entry := range pod.Spec.ResourceClaims {
		if entry.ResourceClaimTemplateName == nil {
			missing = missing || find[*resourcev1.ResourceClaim](c, pod.Namespace, ptr.Deref(entry.ResourceClaimName, "")) == nil
			continue
		}
		switch claim := c.generatedClaim(pod, entry.Name); {
		case claim != nil:
			// The claim controller replaces a claim that its pod does not own.
			claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, Controller: new(true)}}
			statuses = append(statuses, corev1.PodResourceClaimStatus{Name: entry.Name, ResourceClaimName: &claim.Name})
			c.needTemplate(*entry.ResourceClaimTemplateName, claim)
		case bound:
			// An entry without a name says that no claim is needed.
			statuses, missing = append(statuses, corev1.PodResourceClaimStatus{Name: entry.Name}), true
		}
	}
	pod.Status.ResourceClaimStatuses = statuses
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil && find[*resourcev1.ResourceClaim](c, pod.Namespace, extended.ResourceClaimName) == nil {
		pod.Status.ExtendedResourceClaimStatus, missing = nil, true
	}
	if bound && missing {
		c.note(changed, "running pods whose ResourceClaim is not in the dump hold no device, so theirs count as free", id(pod))
	}
}

func (c *cluster) generatedClaim(pod *corev1.Pod, entry string) *resourcev1.ResourceClaim {
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.Name == entry && status.ResourceClaimName != nil {
			return find[*resourcev1.ResourceClaim](c, pod.Namespace, *status.ResourceClaimName)
		}
	}
	return nil
}

// needTemplate provides for the pod that replaces an evicted one.
func (c *cluster) needTemplate(name string, claim *resourcev1.ResourceClaim) {
	if find[*resourcev1.ResourceClaimTemplate](c, claim.Namespace, name) == nil {
		c.assume(&resourcev1.ResourceClaimTemplate{
			ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: name},
			Spec:       resourcev1.ResourceClaimTemplateSpec{Spec: claim.Spec},
		}, "from their claims")
	}
}
