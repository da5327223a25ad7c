package observe

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podapi "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/models"
)

// pod is what has been logged of one pod.
type pod struct {
	Identity
	submitted, bound, running, ended bool
	devices                          []resourcev1.DeviceRequestAllocationResult
	pluginCards                      int64
}

// goneKept is how many deleted pods stay known, for other handlers that are still behind.
const goneKept = 10_000

func (o *Observer) podChanged(before, after *corev1.Pod) {
	if after == nil {
		o.podGone(before)
		return
	}
	if models.Gated(after) {
		return
	}
	p := o.lookUp(after)
	if !p.submitted {
		o.submitted(p, o.vacancy(p.Workload), o.config.Clock.Elapsed())
	}
	if !p.bound && after.Spec.NodeName != "" {
		p.bound = true
		o.Emit(event.Record{PodBound: &event.PodBound{Pod: p.ID, Node: after.Spec.NodeName, Restored: o.restoring}})
		o.takePluginCards(p, after)
	}
	if phase := after.Status.Phase; !p.running && !p.ended && (phase == corev1.PodRunning || phase == corev1.PodSucceeded) {
		p.running = true
		o.Emit(event.Record{PodRunning: &event.PodRunning{Pod: p.ID}})
	}
	if outcome, reason := outcomeOf(after); outcome != "" {
		o.end(p, after, outcome, reason)
	}
	if podapi.IsPodTerminal(after) {
		o.freePluginCards(p, after)
	}
	if o.pending[p] = after; p.running || p.ended {
		delete(o.pending, p)
	}
}

// Waiting is a pod that the log counts as pending.
type Waiting struct {
	Identity
	// Pod is nil while its create request is still on its way.
	Pod *corev1.Pod
}

// Pending lists the pods that have neither started nor ended, in timeline order.
func (o *Observer) Pending() []Waiting {
	o.mu.Lock()
	defer o.mu.Unlock()
	waiting := make([]Waiting, 0, len(o.pending))
	for p, object := range o.pending {
		waiting = append(waiting, Waiting{p.Identity, object})
	}
	for _, p := range o.expected {
		waiting = append(waiting, Waiting{Identity: p.Identity})
	}
	slices.SortFunc(waiting, func(a, b Waiting) int { return a.Compare(b.Identity) })
	return waiting
}

func (o *Observer) podGone(object *corev1.Pod) {
	if p := o.known[object.UID]; p != nil && p.submitted {
		o.end(p, object, event.Deleted, "")
		o.freePluginCards(p, object)
	}
	if o.gone = append(o.gone, object.UID); len(o.gone) > goneKept {
		delete(o.known, o.gone[0])
		o.gone = o.gone[1:]
	}
}

// outcomeOf puts the cause before the phase, since a kubelet gives a deleted pod a phase too.
func outcomeOf(object *corev1.Pod) (event.Outcome, string) {
	_, disruption := podapi.GetPodCondition(&object.Status, corev1.DisruptionTarget)
	switch {
	case disruption != nil && disruption.Status == corev1.ConditionTrue:
		return event.Evicted, disruption.Reason
	case object.DeletionTimestamp != nil:
		return event.Deleted, ""
	case object.Status.Phase == corev1.PodSucceeded:
		return event.Succeeded, ""
	case object.Status.Phase == corev1.PodFailed:
		return event.Failed, object.Status.Reason
	}
	return "", ""
}

func (o *Observer) end(p *pod, object *corev1.Pod, outcome event.Outcome, reason string) {
	if p.ended {
		return
	}
	ended := &event.PodEnded{Pod: p.ID, Outcome: outcome, Reason: reason}
	if outcome == event.Evicted {
		ended.Fault = o.config.Evicted(Eviction{Identity: p.Identity, Node: object.Spec.NodeName, Reason: reason, Devices: p.devices})
		if metav1.GetControllerOf(object) != nil {
			o.vacancies[p.Workload] = append(o.vacancies[p.Workload], p.Identity)
		}
	}
	p.devices = nil
	o.ended(p, ended)
}

func (o *Observer) ended(p *pod, record *event.PodEnded) {
	p.ended = true
	o.alive--
	if record.Outcome == event.Succeeded {
		o.succeeded++
	}
	delete(o.pending, p)
	o.Emit(event.Record{PodEnded: record})
}

// vacancy pairs a controller's new pod with the earliest of its evicted ones that has no stand-in.
func (o *Observer) vacancy(workload string) event.PodID {
	open := o.vacancies[workload]
	if len(open) == 0 {
		return 0
	}
	o.vacancies[workload] = open[1:]
	return open[0].ID
}

// podByUID finds a pod that a claim is reserved for, which the pod handler may not have seen yet.
func (o *Observer) podByUID(namespace, name string, uid types.UID) *pod {
	if p := o.known[uid]; p != nil {
		return p
	}
	if object, err := o.pods.Pods(namespace).Get(name); err == nil && object.UID == uid {
		return o.lookUp(object)
	}
	return nil
}
