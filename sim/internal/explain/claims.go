package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
)

// podClaims are a pod's claims, renamed after their entries in the pod so that no name is generated.
type podClaims struct {
	wanted, allocated []*resourcev1.ResourceClaim
}

func (p podClaims) key() string {
	var key strings.Builder
	for _, claim := range p.wanted {
		encoded, err := claim.Spec.Marshal()
		fmt.Fprintf(&key, "%s %d:%s %v ", claim.Name, len(encoded), encoded, err)
	}
	for _, claim := range p.allocated {
		fmt.Fprintf(&key, "%s %s ", claim.Name, claim.UID)
	}
	return key.String()
}

func (e *explainer) claimsOf(pod *corev1.Pod) (found podClaims, why reason, ok bool) {
	for i := range pod.Spec.ResourceClaims {
		entry := &pod.Spec.ResourceClaims[i]
		name, generated, err := resourceclaim.Name(pod, entry)
		if err != nil {
			return found, e.ungenerated(pod, entry), false
		}
		if name == nil {
			continue
		}
		claim, title := e.claims[types.NamespacedName{Namespace: pod.Namespace, Name: *name}], "the ResourceClaim "+*name
		if generated {
			title = "the ResourceClaim made for its entry " + entry.Name
		}
		switch {
		case claim == nil:
			return found, reason{causeMissingClaim, fmt.Sprintf("needs %s, which does not exist in the namespace %s", title, pod.Namespace)}, false
		case claim.DeletionTimestamp != nil:
			return found, reason{causeMissingClaim, fmt.Sprintf("needs %s, which is being deleted", title)}, false
		case len(claim.Status.ReservedFor) >= resourcev1.ResourceClaimReservedForMaxSize && !resourceclaim.IsReservedForPod(pod, claim, true):
			return found, reason{causeOther, fmt.Sprintf("needs %s, which already has the %d consumers that a claim can have", title, len(claim.Status.ReservedFor))}, false
		}
		renamed := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: entry.Name, UID: claim.UID}, Spec: claim.Spec, Status: claim.Status}
		if claim.Status.Allocation != nil {
			found.allocated = append(found.allocated, renamed)
		} else {
			found.wanted = append(found.wanted, renamed)
		}
	}
	return found, why, true
}

func (e *explainer) ungenerated(pod *corev1.Pod, entry *corev1.PodResourceClaim) reason {
	template := ""
	if entry.ResourceClaimTemplateName != nil {
		template = *entry.ResourceClaimTemplateName
	}
	if e.templates[types.NamespacedName{Namespace: pod.Namespace, Name: template}] == nil {
		return reason{causeMissingClaim, fmt.Sprintf("needs the ResourceClaimTemplate %s, which does not exist in the namespace %s", template, pod.Namespace)}
	}
	return reason{causeMissingClaim, fmt.Sprintf("has no claim for its entry %s: the claim controller had not reached it at this moment, or a quota or policy refuses the claim", entry.Name)}
}

// classLister serves upstream's allocator.
type classLister map[types.NamespacedName]*resourcev1.DeviceClass

func (l classLister) List() ([]*resourcev1.DeviceClass, error) {
	return slices.Collect(maps.Values(l)), nil
}

func (l classLister) Get(name string) (*resourcev1.DeviceClass, error) {
	if class := l[types.NamespacedName{Name: name}]; class != nil {
		return class, nil
	}
	return nil, fmt.Errorf("the DeviceClass %s does not exist", name)
}

func (l classLister) names() []string {
	var names []string
	for key := range l {
		names = append(names, key.Name)
	}
	slices.Sort(names)
	return names
}
