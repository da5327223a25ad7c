package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// checkObjects goes through what the scenario applies and deletes, in order.
func (p *parser) checkObjects() {
	live := map[string]runtime.Object{}
	apply := func(objects []manifest.Object) {
		for _, object := range objects {
			typed := object.Typed()
			p.checkNameIsFree(object)
			template, prefix := manifest.PodTemplate(typed)
			if template == nil {
				continue
			}
			p.annotatedDuration(template, func(path string) source.Position { return object.LineOf(prefix + path) })
			if p.s.Clock == VirtualClock {
				p.refuseWallTime(object, typed)
				p.refuseShrinking(object, live[identity(object)], typed)
			}
			if object.Name != "" {
				live[identity(object)] = typed
			}
		}
	}
	apply(p.s.Import.Objects)
	apply(p.s.Manifests)
	for _, i := range p.s.eventOrder() {
		apply(p.s.Events[i].Apply)
		for _, object := range p.s.Events[i].Delete {
			if delete(live, identity(object)); object.Name == "" {
				p.Add(object.Position, "an object with a generated name cannot be deleted by name", "give it a name")
			}
		}
	}
}

func identity(object manifest.Object) string {
	return strings.Join([]string{object.Kind, cmp.Or(object.Namespace, metav1.NamespaceDefault), object.Name}, "/")
}

// annotatedDuration reads a pod's duration annotation, and reports whether it has a sound one.
func (p *parser) annotatedDuration(pod *corev1.PodTemplateSpec, lineOf func(path string) source.Position) (time.Duration, bool) {
	for key := range pod.Annotations {
		if meant := source.Closest(key, podAnnotations); meant != "" && strings.HasPrefix(key, "fleetsim") && !slices.Contains(podAnnotations, key) {
			p.Add(lineOf("metadata.annotations["+key+"]"), "unknown annotation "+source.Quote(key), "did you mean "+meant+"?")
		}
	}
	text, ok := pod.Annotations[DurationAnnotation]
	if !ok {
		return 0, false
	}
	d, err := source.ParseDuration(text)
	p.Merge(lineOf("metadata.annotations["+DurationAnnotation+"]"), err)
	return d, err == nil
}

// checkNameIsFree refuses an object that would take the name of a pool's node or a workload's pod.
func (p *parser) checkNameIsFree(object manifest.Object) {
	namespace, at := cmp.Or(object.Namespace, metav1.NamespaceDefault), object.LineOf("metadata.name")
	prefix, index, numbered := splitOrdinal(object.Name)
	switch kind := object.APIVersion + " " + object.Kind; {
	case kind == "v1 Node" && numbered:
		if pool := p.s.Pool(prefix); pool != nil && index < p.s.PeakCount(pool) {
			p.Add(at, fmt.Sprintf("the pool %s makes a node named %s too", prefix, object.Name), "rename the node or the pool")
		}
	case kind == "v1 Pod" && numbered:
		if w := p.s.Workload(prefix); w != nil && w.Namespace == namespace && (index < w.Count || w.Trace != nil && w.Trace.InflateTo > 0) {
			p.Add(at, fmt.Sprintf("the workload %s makes a pod named %s too", prefix, object.Name), "rename the pod or the workload")
		}
	case kind == "apps/v1 StatefulSet":
		if w := p.s.Workload(object.Name); w != nil && w.Namespace == namespace {
			p.Add(at, fmt.Sprintf("this StatefulSet and the workload %s would both make a pod named %[1]s-0", w.Name), "rename one of them")
		}
	}
}

// refuseWallTime refuses what upstream's controllers time by the wall clock, which a virtual run outpaces.
func (p *parser) refuseWallTime(object manifest.Object, typed runtime.Object) {
	refuseIf := func(used bool, field string) {
		if used {
			p.Add(object.LineOf("spec."+field), fmt.Sprintf("the %s controller counts %s in wall time, which the virtual clock does not model", object.Kind, field),
				"remove it, or use clock: real")
		}
	}
	switch o := typed.(type) {
	case *batchv1.CronJob:
		p.Add(object.LineOf("kind"), "a CronJob follows wall time, which the virtual clock does not model", "use a workload with an arrival rate, or apply Jobs from events")
	case *batchv1.Job:
		refuseIf(o.Spec.ActiveDeadlineSeconds != nil, "activeDeadlineSeconds")
		refuseIf(o.Spec.TTLSecondsAfterFinished != nil, "ttlSecondsAfterFinished")
		refuseIf(o.Spec.BackoffLimitPerIndex != nil, "backoffLimitPerIndex")
	case *appsv1.Deployment:
		refuseIf(o.Spec.MinReadySeconds > 0, "minReadySeconds")
	case *appsv1.ReplicaSet:
		refuseIf(o.Spec.MinReadySeconds > 0, "minReadySeconds")
	case *appsv1.StatefulSet:
		refuseIf(o.Spec.MinReadySeconds > 0, "minReadySeconds")
	case *appsv1.DaemonSet:
		refuseIf(o.Spec.MinReadySeconds > 0, "minReadySeconds")
	}
}

// refuseShrinking refuses a change that makes a controller choose pods to remove. It goes by their
// age in wall time and by UID (k8s.io/kubernetes/pkg/controller/controller_utils.go), so runs would differ.
func (p *parser) refuseShrinking(object manifest.Object, earlier, typed runtime.Object) {
	const (
		because = ", and its controller picks the pods to remove by wall time and UID, which the virtual clock cannot repeat"
		fix     = "delete it and apply the new one in a later event, or use clock: real"
	)
	if earlier == nil || object.Kind == "Pod" || object.Kind == "StatefulSet" || object.Kind == "CronJob" {
		return
	}
	was, _ := podsAtOnce(earlier)
	if now, path := podsAtOnce(typed); now < was {
		p.Add(object.LineOf(path), fmt.Sprintf("this lowers %s from %d to %d pods%s", object.ID(), was, now, because), fix)
	}
	oldTemplate, _ := manifest.PodTemplate(earlier)
	if template, _ := manifest.PodTemplate(typed); !equality.Semantic.DeepEqual(oldTemplate, template) {
		p.Add(object.LineOf("spec.template"), "this changes the pod template of "+object.ID()+because, fix)
	}
}

// podsAtOnce is how many pods an object keeps going, and the field that says so.
func podsAtOnce(object runtime.Object) (count int, path string) {
	switch o := object.(type) {
	case *corev1.Pod:
		return 1, ""
	case *appsv1.Deployment:
		return int(ptr.Deref(o.Spec.Replicas, 1)), "spec.replicas"
	case *appsv1.ReplicaSet:
		return int(ptr.Deref(o.Spec.Replicas, 1)), "spec.replicas"
	case *appsv1.StatefulSet:
		return int(ptr.Deref(o.Spec.Replicas, 1)), "spec.replicas"
	case *batchv1.Job:
		return int(ptr.Deref(o.Spec.Parallelism, 1)), "spec.parallelism"
	}
	return 0, ""
}

// podsMade is how many pods an object makes if none fails, and the field that says so.
func podsMade(object runtime.Object) (count int, path string) {
	if job, ok := object.(*batchv1.Job); ok && job.Spec.Completions != nil {
		return int(*job.Spec.Completions), "spec.completions"
	}
	return podsAtOnce(object)
}
