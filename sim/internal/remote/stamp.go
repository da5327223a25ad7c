package remote

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/fleetsim/fleetsim/sim/internal/apply"
)

var (
	protobufCodec = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

	specTemplate = []string{"spec", "template"}
	// podTemplates says where each kind keeps the metadata and spec of its pods.
	podTemplates = map[schema.GroupKind][]string{
		apply.Pod:                            nil,
		{Kind: "ReplicationController"}:      specTemplate,
		{Group: "apps", Kind: "Deployment"}:  specTemplate,
		{Group: "apps", Kind: "ReplicaSet"}:  specTemplate,
		{Group: "apps", Kind: "StatefulSet"}: specTemplate,
		{Group: "apps", Kind: "DaemonSet"}:   specTemplate,
		{Group: "batch", Kind: "Job"}:        specTemplate,
		{Group: "batch", Kind: "CronJob"}:    {"spec", "jobTemplate", "spec", "template"},
	}
	claimTemplate = schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaimTemplate"}
	statefulSet   = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
)

// stamp labels an encoded object. Protobuf stays protobuf where it can, since that is cheaper for the server.
func (t *Target) stamp(body []byte, contentType string) (stamped []byte, stampedType string, err error) {
	var object unstructured.Unstructured
	if contentType == runtime.ContentTypeProtobuf {
		typed, kind, err := protobufCodec.Decode(body, nil, nil)
		if err != nil {
			return nil, "", err
		}
		typed.GetObjectKind().SetGroupVersionKind(*kind)
		if metadata, ok := typed.(metav1.Object); ok && t.needsOnlyLabel(kind.GroupKind()) {
			metadata.SetLabels(labels.Merge(metadata.GetLabels(), labels.Set{RunLabel: t.Run}))
			stamped, err = runtime.Encode(protobufCodec, typed)
			return stamped, contentType, err
		}
		if object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed); err != nil {
			return nil, "", err
		}
		contentType = runtime.ContentTypeJSON
	} else if err := object.UnmarshalJSON(body); err != nil {
		return nil, "", err
	}
	if err := t.stampObject(object.GroupVersionKind().GroupKind(), object.Object); err != nil {
		return nil, "", err
	}
	stamped, err = object.MarshalJSON()
	return stamped, contentType, err
}

func (t *Target) needsOnlyLabel(kind schema.GroupKind) bool {
	if kind == apply.Pod || kind == apply.Node {
		return !t.Shared
	}
	return podTemplates[kind] == nil && kind != claimTemplate
}

// stampObject also labels the templates from which controllers make objects. On a shared cluster
// it keeps the run's pods on the run's nodes, and other pods off them.
func (t *Target) stampObject(kind schema.GroupKind, object map[string]any) error {
	label := func(in map[string]any) { child(in, "metadata", "labels")[RunLabel] = t.Run }
	isolate := func(spec map[string]any, list string) error {
		items, ok := spec[list].([]any)
		if !ok && spec[list] != nil {
			return errors.New(list + " is not a list")
		}
		spec[list] = append(slices.Clone(items), map[string]any{"key": RunLabel, "value": t.Run, "effect": string(corev1.TaintEffectNoSchedule)})
		return nil
	}
	label(object)
	switch kind {
	case claimTemplate:
		label(child(object, "spec"))
	case statefulSet:
		volumes, _ := child(object, "spec")["volumeClaimTemplates"].([]any)
		for _, volume := range volumes {
			if fields, ok := volume.(map[string]any); ok {
				label(fields)
			}
		}
	case apply.Node:
		if t.Shared {
			return isolate(child(object, "spec"), "taints")
		}
	}
	path, makesPods := podTemplates[kind]
	if !makesPods {
		return nil
	}
	pod := child(object, path...)
	label(pod)
	if !t.Shared {
		return nil
	}
	child(pod, "spec", "nodeSelector")[RunLabel] = t.Run
	return isolate(child(pod, "spec"), "tolerations")
}

// child returns the mapping at a path, and makes it if it is absent or null.
func child(fields map[string]any, path ...string) map[string]any {
	for _, key := range path {
		next, ok := fields[key].(map[string]any)
		if !ok {
			next = map[string]any{}
			fields[key] = next
		}
		fields = next
	}
	return fields
}
