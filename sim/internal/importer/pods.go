package importer

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/sim/internal/importer/snapshot"
)

// isOver is true of a pod that holds nothing, and never will again.
func isOver(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed || pod.DeletionTimestamp != nil && pod.Spec.NodeName == ""
}

// repairPods gives each pod what admission will ask of it.
func (c *cluster) repairPods() {
	priorities := c.newPriorities()
	for _, pod := range all[*corev1.Pod](c) {
		switch {
		case isOver(pod):
			c.leaveOut(pod, "they have finished")
			continue
		case pod.DeletionTimestamp != nil:
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, snapshot.TerminatingAnnotation, "true")
			c.note(changed, "pods that were being deleted keep running, and keep their devices", id(pod))
		case pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending:
			c.note(changed, "pods that had a node but had not started count as running", id(pod))
		}
		pod.Status.Phase = ""
		nameOwner(pod)
		priorities.repair(pod)
		c.repairRuntimeClass(pod)
		c.linkClaims(pod)
		if name := pod.Spec.ServiceAccountName; name != "" && find[*corev1.ServiceAccount](c, pod.Namespace, name) == nil {
			// Only its name matters, so nothing is assumed.
			c.put(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}})
		}
		if group := pod.Spec.SchedulingGroup; group != nil && find[*schedulingv1alpha2.PodGroup](c, pod.Namespace, ptr.Deref(group.PodGroupName, "")) == nil {
			pod.Spec.SchedulingGroup = nil
			c.note(changed, "pods whose PodGroup is not in the dump are scheduled one by one", id(pod))
		}
	}
}

// nameOwner looks through a Deployment's ReplicaSet.
func nameOwner(pod *corev1.Pod) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return
	}
	if hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; owner.Kind == "ReplicaSet" && hash != "" {
		owner.Kind, owner.Name = "Deployment", strings.TrimSuffix(owner.Name, "-"+hash)
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, snapshot.OwnerAnnotation, owner.Kind+"/"+owner.Name)
}

// priorities makes classes agree with pods, since admission refuses a pod whose priority is not its
// class's (plugin/pkg/admission/priority/admission.go).
type priorities struct {
	*cluster
	system map[string]int32
	// fallback is the class of a pod that names none.
	fallback *schedulingv1.PriorityClass
}

func (c *cluster) newPriorities() priorities {
	p := priorities{cluster: c, fallback: &schedulingv1.PriorityClass{}, system: map[string]int32{
		scheduling.SystemClusterCritical: scheduling.SystemCriticalPriority, scheduling.SystemNodeCritical: scheduling.SystemCriticalPriority + 1000,
	}}
	for _, class := range all[*schedulingv1.PriorityClass](c) {
		if class.GlobalDefault && (!p.fallback.GlobalDefault || class.Value < p.fallback.Value) {
			p.fallback = class
		}
	}
	return p
}

func (p priorities) repair(pod *corev1.Pod) {
	spec, class := &pod.Spec, p.fallback
	own := &schedulingv1.PriorityClass{Value: ptr.Deref(spec.Priority, 0), PreemptionPolicy: spec.PreemptionPolicy}
	if own.Name = spec.PriorityClassName; own.Name != "" {
		class = find[*schedulingv1.PriorityClass](p.cluster, "", own.Name)
	}
	if value, builtIn := p.system[own.Name]; builtIn {
		class = &schedulingv1.PriorityClass{Value: value}
	}
	preempts := func(policy *corev1.PreemptionPolicy) bool { return ptr.Deref(policy, "") != corev1.PreemptNever }
	switch {
	case class == nil:
		p.assume(own, "from their pods")
	case spec.Priority != nil && own.Value != class.Value || spec.PreemptionPolicy != nil && preempts(own.PreemptionPolicy) != preempts(class.PreemptionPolicy):
		if own.Name = fmt.Sprintf("imported.p%d", own.Value); !preempts(own.PreemptionPolicy) {
			own.Name += ".never"
		}
		spec.PriorityClassName = own.Name
		p.put(own)
		p.note(changed, "pods whose priority is no longer their class's keep it, through a class named imported.pPRIORITY", id(pod))
	}
}

func (c *cluster) repairRuntimeClass(pod *corev1.Pod) {
	if pod.Spec.RuntimeClassName == nil {
		return
	}
	name := *pod.Spec.RuntimeClassName
	class := find[*nodev1.RuntimeClass](c, "", name)
	if class == nil {
		class = &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Handler: "imported"}
		if pod.Spec.Overhead != nil {
			class.Overhead = &nodev1.Overhead{PodFixed: pod.Spec.Overhead}
		}
		c.assume(class, "from their pods")
	}
	if overhead := ptr.Deref(class.Overhead, nodev1.Overhead{}).PodFixed; !equality.Semantic.DeepEqual(overhead, pod.Spec.Overhead) {
		pod.Spec.Overhead = overhead
		c.note(changed, "pods take the overhead that their RuntimeClass has now", id(pod))
	}
}
