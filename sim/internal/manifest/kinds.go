package manifest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// checkObject checks all of a built-in kind. Of any other it checks the metadata, and leaves the rest to the server.
func checkObject(v *source.Value, kind schema.GroupVersionKind, problems *source.Problems) {
	if goType, ok := scheme.Scheme.AllKnownTypes()[kind]; ok {
		(&checker{owner: kind.Kind, problems: problems}).check(v, goType, "")
		return
	}
	if scheme.Scheme.IsGroupRegistered(kind.Group) {
		unknownKind(v, kind, problems)
	} else if metadata := v.Get("metadata"); metadata != nil {
		(&checker{owner: kind.Kind, problems: problems}).check(metadata, reflect.TypeFor[metav1.ObjectMeta](), "metadata")
	}
}

func unknownKind(v *source.Value, kind schema.GroupVersionKind, problems *source.Problems) {
	var homes []schema.GroupVersion
	var kinds []string
	for known := range scheme.Scheme.AllKnownTypes() {
		if known.Kind == kind.Kind && known.Version != runtime.APIVersionInternal {
			homes = append(homes, known.GroupVersion())
		}
		if known.Group == kind.Group && !strings.HasSuffix(known.Kind, "List") && !strings.HasSuffix(known.Kind, "Options") {
			kinds = append(kinds, known.Kind)
		}
	}
	cause := fmt.Sprintf("%s has no kind %s", source.Quote(v.Get("apiVersion").Text), source.Quote(kind.Kind))
	if len(homes) == 0 {
		slices.Sort(kinds)
		problems.Add(v.Get("kind").Position, cause, source.Suggest(kind.Kind, kinds))
		return
	}
	slices.SortFunc(homes, func(a, b schema.GroupVersion) int { return strings.Compare(a.Group, b.Group) })
	best := slices.MaxFunc(homes, func(a, b schema.GroupVersion) int {
		return version.CompareKubeAwareVersionStrings(a.Version, b.Version)
	})
	problems.Add(v.Get("apiVersion").Position, cause, "use apiVersion: "+best.String())
}

// Typed returns the object as its Go type, without defaults, or nil if its kind is not built in.
func (o Object) Typed() runtime.Object {
	typed, err := scheme.Scheme.New(o.GroupVersionKind())
	if err != nil || json.Unmarshal(o.JSON, typed) != nil {
		return nil
	}
	return typed
}

// PodTemplate returns the pod that a typed object is or makes, or nil, and the prefix of that pod's field paths.
func PodTemplate(object runtime.Object) (template *corev1.PodTemplateSpec, pathPrefix string) {
	const usual = "spec.template."
	switch o := object.(type) {
	case *corev1.Pod:
		return &corev1.PodTemplateSpec{ObjectMeta: o.ObjectMeta, Spec: o.Spec}, ""
	case *appsv1.Deployment:
		return &o.Spec.Template, usual
	case *appsv1.ReplicaSet:
		return &o.Spec.Template, usual
	case *appsv1.StatefulSet:
		return &o.Spec.Template, usual
	case *appsv1.DaemonSet:
		return &o.Spec.Template, usual
	case *batchv1.Job:
		return &o.Spec.Template, usual
	case *batchv1.CronJob:
		return &o.Spec.JobTemplate.Spec.Template, "spec.jobTemplate." + usual
	}
	return nil, ""
}
