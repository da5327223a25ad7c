package importer

import (
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	resourcev1beta2 "k8s.io/api/resource/v1beta2"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/sim/internal/importer/snapshot"
)

// keptAnnotations are those that a run reads. The list is of what to keep, because kubectl is only
// one of many tools that put a copy of the manifest, environment and all, into an annotation.
var keptAnnotations = []string{
	host.DurationAnnotation, snapshot.OwnerAnnotation, snapshot.TerminatingAnnotation,
	corev1.MirrorPodAnnotationKey, resourcev1.PodResourceClaimAnnotation, resourcev1.ExtendedResourceClaimAnnotation,
}

func (c *cluster) scrubAnnotations(annotations map[string]string) {
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		if slices.Contains(keptAnnotations, key) {
			return false
		}
		c.annotations[key]++
		return true
	})
}

// scrub takes from an object, as soon as it is read, what may be secret and what a run has no use for.
func (c *cluster) scrub(o object) {
	c.scrubAnnotations(o.GetAnnotations())
	o.SetManagedFields(nil)
	switch o := o.(type) {
	case *corev1.Pod:
		c.scrubPod(o)
	case *corev1.Node:
		scrubNode(o)
	case *corev1.Namespace:
		o.Spec, o.Status = corev1.NamespaceSpec{}, corev1.NamespaceStatus{}
	case *corev1.ServiceAccount:
		o.Secrets, o.ImagePullSecrets = nil, nil
	case *corev1.ResourceQuota:
		o.Status = corev1.ResourceQuotaStatus{}
	case *resourcev1.ResourceClaim:
		if len(o.Status.Devices) > 0 {
			c.note(changed, "ResourceClaim objects lose what drivers reported in status.devices", id(o))
		}
		o.Status.Devices = nil
	case *resourcev1.ResourceClaimTemplate:
		c.scrubAnnotations(o.Spec.Annotations)
	case *resourcev1.ResourceSlice:
		// A toleration's seconds count from timeAdded, so the outcome would depend on the dump's age.
		for _, device := range o.Spec.Devices {
			for i := range device.Taints {
				device.Taints[i].TimeAdded = nil
			}
		}
	case *resourcev1beta2.DeviceTaintRule:
		o.Spec.Taint.TimeAdded, o.Status = nil, resourcev1beta2.DeviceTaintRuleStatus{}
	case *admissionv1.ValidatingAdmissionPolicy:
		o.Status = admissionv1.ValidatingAdmissionPolicyStatus{}
	case *schedulingv1alpha2.PodGroup:
		o.Status = schedulingv1alpha2.PodGroupStatus{}
	}
}

func scrubNode(node *corev1.Node) {
	was, info := node.Status, node.Status.NodeInfo
	node.Spec = corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints}
	node.Status = corev1.NodeStatus{
		Capacity: was.Capacity, Allocatable: was.Allocatable, DeclaredFeatures: was.DeclaredFeatures, Images: was.Images,
		NodeInfo: corev1.NodeSystemInfo{OperatingSystem: info.OperatingSystem, Architecture: info.Architecture, KubeletVersion: info.KubeletVersion},
	}
	for _, condition := range was.Conditions {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: condition.Type, Status: condition.Status})
	}
	for i := range node.Spec.Taints {
		node.Spec.Taints[i].TimeAdded = nil
	}
}

func (c *cluster) scrubPod(pod *corev1.Pod) {
	lost := map[string]bool{}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			scrubContainer(&containers[i], lost)
		}
	}
	if len(pod.Spec.EphemeralContainers) > 0 {
		lost["their ephemeral containers, which hold no resources"] = true
	}
	pod.Spec.EphemeralContainers = nil
	for i := range pod.Spec.Volumes {
		if volume := &pod.Spec.Volumes[i]; !needsNoStorage(volume.VolumeSource) {
			volume.VolumeSource = corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
			lost["their storage volumes, so no volume keeps them pending or ties them to a node"] = true
		}
	}
	pod.Status = corev1.PodStatus{
		Phase: pod.Status.Phase, ResourceClaimStatuses: pod.Status.ResourceClaimStatuses, ExtendedResourceClaimStatus: pod.Status.ExtendedResourceClaimStatus,
	}
	for what := range lost {
		c.note(changed, "pods lose "+what, id(pod))
	}
}

func needsNoStorage(v corev1.VolumeSource) bool {
	return v.EmptyDir != nil || v.HostPath != nil || v.Image != nil || v.Projected != nil || v.DownwardAPI != nil || v.ConfigMap != nil || v.Secret != nil
}

// scrubContainer copies the fields that scheduling and policies read, and no others.
func scrubContainer(container *corev1.Container, lost map[string]bool) {
	was := *container
	*container = corev1.Container{
		Name: was.Name, Image: was.Image, ImagePullPolicy: was.ImagePullPolicy, Ports: was.Ports, VolumeMounts: was.VolumeMounts,
		Resources: was.Resources, ResizePolicy: was.ResizePolicy, RestartPolicy: was.RestartPolicy, RestartPolicyRules: was.RestartPolicyRules,
		SecurityContext: was.SecurityContext,
	}
	for _, variable := range was.Env {
		container.Env = append(container.Env, corev1.EnvVar{Name: variable.Name})
	}
	if len(was.Env)+len(was.EnvFrom) > 0 {
		lost["the values of their environment variables, which are never copied"] = true
	}
	if len(was.Command)+len(was.Args) > 0 || was.Lifecycle != nil || was.LivenessProbe != nil || was.ReadinessProbe != nil || was.StartupProbe != nil {
		lost["their commands, arguments, probes and hooks, which can hold secrets"] = true
	}
}

// forgetIdentity clears what the old API server gave the object. The owners that are left are
// named without a UID, for a run to fill in.
func forgetIdentity(o object) {
	o.SetUID("")
	o.SetResourceVersion("")
	o.SetSelfLink("")
	o.SetGeneration(0)
	o.SetGenerateName("")
	o.SetCreationTimestamp(metav1.Time{})
	o.SetDeletionTimestamp(nil)
	o.SetDeletionGracePeriodSeconds(nil)
	// No other finalizer's controller runs here.
	o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), func(name string) bool { return name != resourcev1.Finalizer }))
	owners := o.GetOwnerReferences()
	for i := range owners {
		owners[i].UID = ""
	}
}

// keepOwners drops every owner but the imported ones of the kind that may own this object.
func (c *cluster) keepOwners(o object) {
	ownerKind := map[string]string{"ResourceSlice": "Node", "Pod": "Node", "ResourceClaim": "Pod"}[kindOf(o)]
	o.SetOwnerReferences(slices.DeleteFunc(o.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		switch {
		case owner.Kind != ownerKind || strings.Contains(owner.APIVersion, "/"):
			return true
		case ownerKind == "Node":
			return find[*corev1.Node](c, "", owner.Name) == nil
		}
		return find[*corev1.Pod](c, o.GetNamespace(), owner.Name) == nil
	}))
}
