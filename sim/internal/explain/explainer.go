package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// explainer holds what one call of Explain has looked up and worked out.
type explainer struct {
	State
	nodes     map[types.NamespacedName]*corev1.Node
	claims    map[types.NamespacedName]*resourcev1.ResourceClaim
	templates map[types.NamespacedName]*resourcev1.ResourceClaimTemplate
	groups    map[types.NamespacedName]*schedulingv1alpha2.PodGroup
	classes   classLister
	placed    sets.Set[types.UID]
	gangs     map[types.NamespacedName]gang

	// fleet is nil until a pod needs it.
	fleet    *fleet
	demands  map[string]*demand
	reasons  map[string]reason
	stranded sets.Set[*card]
}

func newExplainer(state State) *explainer {
	e := &explainer{
		State: state, nodes: byName(state.Nodes), claims: byName(state.Claims), templates: byName(state.Templates),
		groups: byName(state.PodGroups), classes: byName(state.Classes), placed: sets.New[types.UID](),
		demands: map[string]*demand{}, reasons: map[string]reason{}, stranded: sets.New[*card](),
	}
	for _, pod := range state.Placed {
		e.placed.Insert(pod.UID)
	}
	e.countGangs()
	return e
}

func byName[T metav1.Object](objects []T) map[types.NamespacedName]T {
	index := make(map[types.NamespacedName]T, len(objects))
	for _, object := range objects {
		index[types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}] = object
	}
	return index
}

// explain first asks what holds for this pod alone, which is cheap, and then what holds for all of its shape.
func (e *explainer) explain(ctx context.Context, pod *corev1.Pod) reason {
	if pod.Spec.NodeName != "" {
		return e.notStarted(pod)
	}
	if why, held := e.heldBack(pod); held {
		return why
	}
	asked, why, ok := e.claimsOf(pod)
	if !ok {
		return why
	}
	if e.placed.Has(pod.UID) {
		return e.beingBound(pod, asked)
	}
	members, why, ok := e.gangOf(pod)
	if !ok {
		return why
	}
	key := fmt.Sprint(members, asked.key(), shapeOf(pod))
	why, known := e.reasons[key]
	if !known {
		if ctx.Err() == nil {
			why = e.diagnose(ctx, pod, asked, members)
		}
		if ctx.Err() != nil {
			why = reason{causeTimeout, "the run was stopped before the cause could be worked out"}
		}
		e.reasons[key] = why
	}
	return why
}

func (e *explainer) heldBack(pod *corev1.Pod) (reason, bool) {
	switch {
	case pod.DeletionTimestamp != nil:
		return reason{causeOther, "is being deleted, so it will not be scheduled; a finalizer keeps it: " + list(pod.Finalizers, "and")}, true
	case !slices.Contains(e.SchedulerNames, pod.Spec.SchedulerName):
		return reason{causeOther, fmt.Sprintf("asks for the scheduler %q, which does not run here; set schedulerName to %s",
			pod.Spec.SchedulerName, list(e.SchedulerNames, "or"))}, true
	case len(pod.Spec.SchedulingGates) > 0:
		var gates []string
		for _, gate := range pod.Spec.SchedulingGates {
			gates = append(gates, gate.Name)
		}
		return reason{causeOther, fmt.Sprintf("is held by %s (%s); it will not be tried until something removes them from the pod",
			count(len(gates), "scheduling gate"), list(gates, "and"))}, true
	}
	return reason{}, false
}

// ordinalLabels differ between the pods of one StatefulSet or Job.
var ordinalLabels = []string{"statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index"}

// shapeOf is equal for pods that the node filters cannot tell apart.
func shapeOf(pod *corev1.Pod) string {
	spec := pod.Spec
	spec.Hostname, spec.Subdomain, spec.SchedulingGroup, spec.ResourceClaims = "", "", nil, nil
	spec.Volumes = slices.DeleteFunc(slices.Clone(spec.Volumes), func(v corev1.Volume) bool { return v.Projected != nil })
	for _, containers := range []*[]corev1.Container{&spec.InitContainers, &spec.Containers} {
		*containers = slices.Clone(*containers)
		for i := range *containers {
			c := &(*containers)[i]
			c.Command, c.Args, c.Env, c.VolumeMounts = nil, nil, nil, nil
		}
	}
	labels := maps.Clone(pod.Labels)
	for _, name := range ordinalLabels {
		delete(labels, name)
	}
	encoded, err := spec.Marshal()
	if err != nil {
		return string(pod.UID)
	}
	return fmt.Sprintf("%q %q %q %s", pod.Namespace, pod.Status.NominatedNodeName, labels, encoded)
}

// anonymous takes out of upstream's text the names that differ between pods, or between runs.
func anonymous(text string, pod *corev1.Pod) string {
	var pairs []string
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.ResourceClaimName != nil {
			pairs = append(pairs, *status.ResourceClaimName, status.Name)
		}
	}
	if pod.UID != "" {
		pairs = append(pairs, string(pod.UID), "<uid>")
	}
	pairs = append(pairs, pod.Name+"_"+pod.Namespace, "<pod>") // as a kubelet names it
	if pod.GenerateName != "" {
		pairs = append(pairs, pod.Name, "<pod>")
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
