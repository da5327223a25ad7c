package importer

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// repairPolicies keeps the ConfigMaps that are a policy's parameters and no others, since the rest
// feed containers. A policy without its parameters would deny every pod, so it loses its binding.
func (c *cluster) repairPolicies() {
	configMaps, used := all[*corev1.ConfigMap](c), map[*corev1.ConfigMap]bool{}
	bind := func(binding object, kind *admissionv1.ParamKind, ref *admissionv1.ParamRef) {
		if kind == nil {
			return
		}
		var params []*corev1.ConfigMap
		if *kind == (admissionv1.ParamKind{APIVersion: "v1", Kind: "ConfigMap"}) {
			if ref == nil {
				return
			}
			params = slices.DeleteFunc(slices.Clone(configMaps), func(m *corev1.ConfigMap) bool { return !refersTo(ref, m) })
		}
		if len(params) == 0 {
			c.leaveOut(binding, "their parameters are not ConfigMaps of the dump")
		}
		for _, m := range params {
			used[m] = true
		}
	}
	for _, binding := range all[*admissionv1.ValidatingAdmissionPolicyBinding](c) {
		if policy := find[*admissionv1.ValidatingAdmissionPolicy](c, "", binding.Spec.PolicyName); policy != nil {
			bind(binding, policy.Spec.ParamKind, binding.Spec.ParamRef)
		}
	}
	for _, binding := range all[*admissionv1.MutatingAdmissionPolicyBinding](c) {
		if policy := find[*admissionv1.MutatingAdmissionPolicy](c, "", binding.Spec.PolicyName); policy != nil {
			bind(binding, policy.Spec.ParamKind, binding.Spec.ParamRef)
		}
	}
	for _, m := range configMaps {
		if !used[m] {
			c.leaveOut(m, "only the parameters of policies are copied")
		}
	}
}

func refersTo(ref *admissionv1.ParamRef, m *corev1.ConfigMap) bool {
	if ref.Namespace != "" && ref.Namespace != m.Namespace {
		return false
	}
	if ref.Name != "" {
		return ref.Name == m.Name
	}
	// An empty selector would take every ConfigMap, those that hold an environment among them.
	selector, err := metav1.LabelSelectorAsSelector(ref.Selector)
	return err == nil && !selector.Empty() && selector.Matches(labels.Set(m.Labels))
}

// repairBudgets states each budget as a number of pods, the one form that needs no controller's scale.
func (c *cluster) repairBudgets() {
	for _, budget := range all[*policyv1.PodDisruptionBudget](c) {
		spec, status := &budget.Spec, budget.Status
		budget.Status = policyv1.PodDisruptionBudgetStatus{}
		switch {
		case spec.MaxUnavailable == nil && (spec.MinAvailable == nil || spec.MinAvailable.Type == intstr.Int):
		case status.ExpectedPods == 0:
			c.leaveOut(budget, "they are relative to a number of pods that their status does not give")
		default:
			spec.MinAvailable, spec.MaxUnavailable = new(intstr.FromInt32(status.DesiredHealthy)), nil
			c.note(changed, "PodDisruptionBudget objects get the minAvailable that they came to in the dump", id(budget))
		}
	}
}
