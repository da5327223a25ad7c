package observe

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/fvbommel/sortorder"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	daemonutil "k8s.io/kubernetes/pkg/controller/daemon/util"

	"github.com/fleetsim/fleetsim/sim/internal/event"
)

// Identity is how the log knows a pod. It holds nothing that differs from run to run but the ID.
type Identity struct {
	ID                        event.PodID
	Namespace, Name, Workload string
	Order                     int64
}

// Compare orders pods by their place in the timeline, the same way in every run.
func (i Identity) Compare(other Identity) int {
	return cmp.Or(cmp.Compare(i.Order, other.Order), cmp.Compare(i.Namespace, other.Namespace), sortorder.NaturalCompare(i.Name, other.Name))
}

// Step moves the timeline on, so that pods seen from now on sort after all earlier ones.
func (o *Observer) Step() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.order++
}

// Submit logs a workload's pod that is about to be created, as of the given time.
func (o *Observer) Submit(object *corev1.Pod, workload string, replaces event.PodID, at time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.order++
	p := o.newPod(object.Namespace, object.Name, workload)
	o.expected[cache.MetaObjectToName(object)] = p
	o.submitted(p, replaces, at)
}

// Alive counts the pods that are pending or running.
func (o *Observer) Alive() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.alive
}

// Objects counts the pods and the sources of cards that there have been.
func (o *Observer) Objects() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return int64(o.lastID) + int64(len(o.cards))
}

// Succeeded counts the pods that have.
func (o *Observer) Succeeded() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.succeeded
}

// Latest names the pod that was submitted last.
func (o *Observer) Latest() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.latest.Namespace + "/" + o.latest.Name
}

// Identify names a pod. Any goroutine may ask, even before the observer's own handler has run.
func (o *Observer) Identify(object *corev1.Pod) Identity {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.lookUp(object).Identity
}

func (o *Observer) newPod(namespace, name, workload string) *pod {
	o.lastID++
	return &pod{Identity: Identity{ID: o.lastID, Namespace: namespace, Name: name, Workload: workload, Order: o.order}}
}

func (o *Observer) submitted(p *pod, replaces event.PodID, at time.Duration) {
	p.submitted = true
	o.alive, o.latest = o.alive+1, p.Identity
	o.config.Emit(event.Record{At: at, PodSubmitted: &event.PodSubmitted{
		Pod: p.ID, Namespace: p.Namespace, Name: p.Name, Workload: p.Workload, Order: p.Order, Replaces: replaces,
	}})
}

func (o *Observer) lookUp(object *corev1.Pod) *pod {
	p := o.known[object.UID]
	if p != nil {
		return p
	}
	key := cache.MetaObjectToName(object)
	if p = o.expected[key]; p != nil {
		delete(o.expected, key)
	} else {
		kind, owner := ownerOf(object)
		p = o.newPod(object.Namespace, o.stableName(object, kind, owner), workloadName(kind, object.Namespace, owner))
	}
	o.known[object.UID] = p
	return p
}

func workloadName(kind, namespace, name string) string { return kind + "/" + namespace + "/" + name }

// ownerOf looks through a Deployment's ReplicaSets. A pod with no controller is its own owner.
func ownerOf(object *corev1.Pod) (kind, name string) {
	owner := metav1.GetControllerOf(object)
	switch {
	case owner == nil && object.GenerateName != "":
		return "Pod", strings.TrimSuffix(object.GenerateName, "-")
	case owner == nil:
		return "Pod", object.Name
	}
	if hash := object.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; owner.Kind == "ReplicaSet" && hash != "" {
		return "Deployment", strings.TrimSuffix(owner.Name, "-"+hash)
	}
	return owner.Kind, owner.Name
}

// stableName replaces a generated name. Replicas are interchangeable, so they are numbered as they
// come; a DaemonSet's pods and an indexed Job's are not, and carry their node or index.
func (o *Observer) stableName(object *corev1.Pod, kind, owner string) string {
	if object.GenerateName == "" || kind == "StatefulSet" {
		return object.Name
	}
	if index, ok := object.Annotations[batchv1.JobCompletionIndexAnnotation]; ok {
		owner += "[" + index + "]"
	} else if node, err := daemonutil.GetTargetNodeName(object); kind == "DaemonSet" && err == nil {
		owner += "[" + node + "]"
	}
	counter := workloadName(kind, object.Namespace, owner)
	o.ordinals[counter]++
	return fmt.Sprintf("%s#%d", owner, o.ordinals[counter]-1)
}
