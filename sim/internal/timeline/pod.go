package timeline

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

const (
	defaultContainer = "main"
	defaultImage     = "registry.example.com/fleetsim/workload:1"
	gangTemplate     = "gang"
)

var (
	defaultCPU    = resource.MustParse("1")
	defaultMemory = resource.MustParse("1Gi")
)

// Pod builds pod i afresh: the template, with the workload's keys laid over it.
func (t *Track) Pod(i int) *corev1.Pod {
	w, arrival := t.Workload, &t.Arrivals[i]
	pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}}
	if w.Template != nil {
		w.Template.ObjectMeta.DeepCopyInto(&pod.ObjectMeta)
		w.Template.Spec.DeepCopyInto(&pod.Spec)
	}
	pod.Name, pod.Namespace = arrival.Name, w.Namespace
	metav1.SetMetaDataLabel(&pod.ObjectMeta, scenario.WorkloadLabel, w.Name)

	if len(pod.Spec.Containers) == 0 {
		pod.Spec.Containers = make([]corev1.Container, 1)
	}
	first := &pod.Spec.Containers[0]
	first.Name, first.Image = cmp.Or(first.Name, defaultContainer), cmp.Or(first.Image, defaultImage)

	cpu, memory := w.CPU, w.Memory
	if job := arrival.job; job != nil {
		if job.MilliCPU != nil {
			cpu = resource.NewMilliQuantity(*job.MilliCPU, resource.DecimalSI)
		}
		if job.Memory != nil {
			memory = resource.NewQuantity(*job.Memory, resource.BinarySI)
		}
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, scenario.TraceJobAnnotation, cmp.Or(job.Name, "line "+strconv.Itoa(job.Line)))
	}
	request(&pod.Spec, corev1.ResourceCPU, cpu, defaultCPU)
	request(&pod.Spec, corev1.ResourceMemory, memory, defaultMemory)

	if arrival.Duration != nil {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, scenario.DurationAnnotation, arrival.Duration.String())
		pod.Spec.RestartPolicy = cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyNever)
	}
	if arrival.demand != nil {
		arrival.demand.wire(&pod.Spec)
	}
	if t.priorityClass != "" {
		pod.Spec.PriorityClassName = t.priorityClass
	}
	if w.Gang > 0 {
		pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new(t.groupName(i))}
	}
	return pod
}

// request sets the first container's request. The fallback applies only if the template is silent on
// the resource: a limit alone stands for a request too.
func request(spec *corev1.PodSpec, name corev1.ResourceName, amount *resource.Quantity, fallback resource.Quantity) {
	if amount == nil {
		if mentions(spec.Resources, name) {
			return
		}
		for i := range spec.Containers {
			if mentions(&spec.Containers[i].Resources, name) {
				return
			}
		}
		amount = &fallback
	}
	resources := &spec.Containers[0].Resources
	if resources.Requests == nil {
		resources.Requests = corev1.ResourceList{}
	}
	resources.Requests[name] = amount.DeepCopy()
}

func mentions(resources *corev1.ResourceRequirements, name corev1.ResourceName) bool {
	if resources == nil {
		return false
	}
	_, requested := resources.Requests[name]
	_, limited := resources.Limits[name]
	return requested || limited
}

// demand is a GPU request as pods state it on this fleet.
type demand struct {
	gpu.Demand
	claimTemplate string
}

func (d *demand) wire(spec *corev1.PodSpec) {
	resources := &spec.Containers[0].Resources
	if d.Claim != nil {
		spec.ResourceClaims = append(spec.ResourceClaims, corev1.PodResourceClaim{Name: gpu.RequestName, ResourceClaimTemplateName: new(d.claimTemplate)})
		resources.Claims = append(resources.Claims, corev1.ResourceClaim{Name: gpu.RequestName})
		return
	}
	if resources.Limits == nil {
		resources.Limits = corev1.ResourceList{}
	}
	resources.Limits[gpu.ResourceName] = *resource.NewQuantity(d.Limit, resource.DecimalSI)
	if d.NodeAffinity != nil {
		requireOfNode(spec, d.NodeAffinity)
	}
}

// requireOfNode adds the requirement to every term, because terms are alternatives.
func requireOfNode(spec *corev1.PodSpec, requirement *corev1.NodeSelectorRequirement) {
	spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
	spec.Affinity.NodeAffinity = cmp.Or(spec.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	required := &spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if *required == nil {
		*required = &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)}
	}
	for i := range (*required).NodeSelectorTerms {
		term := &(*required).NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions, *requirement.DeepCopy())
	}
}

// PodGroup returns the PodGroup to create before pod i, or nil if that pod does not open a gang.
func (t *Track) PodGroup(i int) *schedulingv1alpha2.PodGroup {
	w := t.Workload
	if w.Gang == 0 || i%w.Gang != 0 {
		return nil
	}
	return &schedulingv1alpha2.PodGroup{
		TypeMeta:   metav1.TypeMeta{APIVersion: schedulingv1alpha2.SchemeGroupVersion.String(), Kind: "PodGroup"},
		ObjectMeta: metav1.ObjectMeta{Name: t.groupName(i), Namespace: w.Namespace, Labels: map[string]string{scenario.WorkloadLabel: w.Name}},
		Spec: schedulingv1alpha2.PodGroupSpec{
			PodGroupTemplateRef: &schedulingv1alpha2.PodGroupTemplateReference{
				Workload: &schedulingv1alpha2.WorkloadPodGroupTemplateReference{WorkloadName: gangWorkloadName(w), PodGroupTemplateName: gangTemplate},
			},
			SchedulingPolicy: gangPolicy(w),
		},
	}
}

func (t *Track) groupName(pod int) string {
	return t.Workload.Name + "-gang-" + strconv.Itoa(pod/t.Workload.Gang)
}

func gangWorkloadName(w *scenario.Workload) string { return "fleetsim-" + w.Name }

func gangPolicy(w *scenario.Workload) schedulingv1alpha2.PodGroupSchedulingPolicy {
	return schedulingv1alpha2.PodGroupSchedulingPolicy{Gang: &schedulingv1alpha2.GangSchedulingPolicy{MinCount: int32(w.Gang)}}
}
