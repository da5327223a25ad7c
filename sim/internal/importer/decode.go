package importer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	resourcev1beta1 "k8s.io/api/resource/v1beta1"
	resourcev1beta2 "k8s.io/api/resource/v1beta2"
	schedulingv1 "k8s.io/api/scheduling/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	resourceinstall "k8s.io/kubernetes/pkg/apis/resource/install"
	strictjson "sigs.k8s.io/json"
)

// kind is a kind of object that is imported.
type kind struct {
	// GroupVersionKind has the version that is written.
	schema.GroupVersionKind
	namespaced bool
	// older are the other versions that are read.
	older []string
}

var (
	olderDRA      = []string{"v1beta2", "v1beta1", "v1alpha3"}
	olderPolicies = []string{"v1beta1", "v1alpha1"}

	// kinds is in the order in which they are restored.
	kinds = []kind{
		{corev1.SchemeGroupVersion.WithKind("Namespace"), false, nil},
		{corev1.SchemeGroupVersion.WithKind("ServiceAccount"), true, nil},
		{schedulingv1.SchemeGroupVersion.WithKind("PriorityClass"), false, nil},
		{nodev1.SchemeGroupVersion.WithKind("RuntimeClass"), false, nil},
		{resourcev1.SchemeGroupVersion.WithKind("DeviceClass"), false, olderDRA},
		{resourcev1.SchemeGroupVersion.WithKind("ResourceClaimTemplate"), true, olderDRA},
		{schedulingv1alpha2.SchemeGroupVersion.WithKind("Workload"), true, nil},
		{schedulingv1alpha2.SchemeGroupVersion.WithKind("PodGroup"), true, nil},
		{corev1.SchemeGroupVersion.WithKind("Node"), false, nil},
		{resourcev1.SchemeGroupVersion.WithKind("ResourceSlice"), false, olderDRA},
		{corev1.SchemeGroupVersion.WithKind("Pod"), true, nil},
		{resourcev1.SchemeGroupVersion.WithKind("ResourceClaim"), true, olderDRA},
		{resourcev1beta2.SchemeGroupVersion.WithKind("DeviceTaintRule"), false, []string{"v1alpha3"}},
		{policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"), true, nil},
		{corev1.SchemeGroupVersion.WithKind("LimitRange"), true, nil},
		{corev1.SchemeGroupVersion.WithKind("ResourceQuota"), true, nil},
		{corev1.SchemeGroupVersion.WithKind("ConfigMap"), true, nil},
		{admissionv1.SchemeGroupVersion.WithKind("MutatingAdmissionPolicy"), false, olderPolicies},
		{admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy"), false, olderPolicies},
		{admissionv1.SchemeGroupVersion.WithKind("MutatingAdmissionPolicyBinding"), false, olderPolicies},
		{admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding"), false, olderPolicies},
	}
)

// whyLeftOut gives the reason for a kind that is not imported.
func whyLeftOut(name string) string {
	switch name {
	case "Secret":
		return "secrets are never copied"
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService":
		return "the simulator calls no address found in a dump"
	case "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob", "ReplicationController":
		return "their pods are imported as they are, and a controller would make them again"
	}
	return "that kind is not imported"
}

// add keeps an object, without what must not be copied, or notes why not.
func (c *cluster) add(p piece, h header) error {
	given := h.GroupVersionKind()
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.GroupKind() == given.GroupKind() })
	switch {
	case i < 0:
		c.note(skipped, fmt.Sprintf("%s objects left out, because %s", given.GroupKind(), whyLeftOut(h.Kind)), h.id())
		return nil
	case given.Version != kinds[i].Version && !slices.Contains(kinds[i].older, given.Version):
		c.note(skipped, fmt.Sprintf("%s objects left out, because %s cannot be converted to %s", h.Kind, h.APIVersion, kinds[i].Version), h.id())
		return nil
	case h.Metadata.Name == "":
		return problem(p.Position, "this "+h.Kind+" has no name", dumpAgain)
	}
	o, unknown, err := kinds[i].decode(p.json, given.Version)
	if err != nil {
		if goType, known := scheme.Scheme.AllKnownTypes()[given]; known {
			if wrong := p.wrongTypes(h.Kind+" "+h.id(), goType); len(wrong) > 0 {
				return wrong
			}
		}
		return problem(p.Position, fmt.Sprintf("cannot read the %s %s: %v", h.Kind, h.id(), err), dumpAgain)
	}
	if len(unknown) > 0 && h.Kind == "DeviceTaintRule" {
		c.note(skipped, "DeviceTaintRule objects left out, because they would taint more devices without the fields that v1.36 lacks", h.id())
		return nil
	}
	for _, field := range unknown {
		c.note(changed, fmt.Sprintf("%s objects lose %s, which v1.36 does not have", h.Kind, field), h.id())
	}
	if given.Version != kinds[i].Version {
		c.note(changed, fmt.Sprintf("%s objects converted from %s to %s", h.Kind, given.Version, kinds[i].Version), h.id())
	}
	if o.SetNamespace(""); kinds[i].namespaced {
		o.SetNamespace(cmp.Or(h.Metadata.Namespace, metav1.NamespaceDefault))
	}
	c.scrub(o)
	if c.put(o) {
		c.note(changed, h.Kind+" objects that were given more than once are taken as they were given last", h.id())
	}
	return nil
}

// object is any typed Kubernetes object.
type object interface {
	metav1.Object
	runtime.Object
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// decode also lists the fields that the kind does not have.
func (k kind) decode(data []byte, version string) (decoded object, unknown []string, err error) {
	// The versions of the admission policies differ in name alone.
	read := k.GroupVersionKind
	if k.Group == resourcev1.GroupName {
		read.Version = version
	}
	if version == "v1alpha3" && k.Kind != "DeviceTaintRule" {
		read.Version = resourcev1beta1.SchemeGroupVersion.Version
		if data, err = wrapCapacities(data); err != nil {
			return nil, nil, err
		}
	}
	typed, err := scheme.Scheme.New(read)
	if err != nil {
		return nil, nil, err
	}
	strictErrors, err := strictjson.UnmarshalStrict(data, typed, strictjson.DisallowUnknownFields, strictjson.DisallowDuplicateFields)
	if err != nil {
		return nil, nil, err
	}
	for _, strictError := range strictErrors {
		if strings.HasPrefix(strictError.Error(), "duplicate field") {
			return nil, nil, strictError
		}
		if field, ok := strictError.(strictjson.FieldError); ok { //nolint:errorlint // These are never wrapped.
			unknown = append(unknown, listIndex.ReplaceAllString(field.FieldPath(), "[]"))
		}
	}
	if read != k.GroupVersionKind {
		if typed, err = convert(typed, k.GroupVersion()); err != nil {
			return nil, nil, err
		}
	}
	typed.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	slices.Sort(unknown)
	return typed.(object), slices.Compact(unknown), nil
}

var draScheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	resourceinstall.Install(s)
	return s
}()

// convert goes through the internal version, as the API server does.
func convert(old runtime.Object, to schema.GroupVersion) (runtime.Object, error) {
	internal, err := draScheme.ConvertToVersion(old, schema.GroupVersion{Group: to.Group, Version: runtime.APIVersionInternal})
	if err != nil {
		return nil, err
	}
	return draScheme.ConvertToVersion(internal, to)
}

// wrapCapacities turns v1alpha3, whose types v1.36 no longer has, into v1beta1. The two differ in
// that a device's capacity was a bare quantity.
func wrapCapacities(data []byte) ([]byte, error) {
	var whole map[string]any
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(data, &whole); err != nil {
		return nil, err
	}
	field := func(parent any, key string) any {
		fields, _ := parent.(map[string]any)
		return fields[key]
	}
	devices, _ := field(whole["spec"], "devices").([]any)
	for _, device := range devices {
		capacities, _ := field(field(device, "basic"), "capacity").(map[string]any)
		for name, amount := range capacities {
			if field(amount, "value") == nil {
				capacities[name] = map[string]any{"value": amount}
			}
		}
	}
	return json.Marshal(whole)
}
