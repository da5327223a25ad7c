package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/fleetsim/fleetsim/sim/internal/importer/snapshot"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/observe"
	"github.com/fleetsim/fleetsim/sim/internal/watch"
)

// restoreGate holds a pending pod back until time zero, on the real clock, whose scheduler never rests.
const restoreGate = "fleetsim.io/restoring"

// restoredPods stands in for the controllers of imported pods. The real ones would act on the
// difference between their templates and pods that have lost their environment.
type restoredPods struct {
	mu    sync.Mutex
	gated []manifest.Object
	// controlled are the pods that are replaced when they are evicted.
	controlled map[cache.ObjectName]lineage
	vacancies  []vacancy
}

// lineage is an imported pod, and how many have replaced it.
type lineage struct {
	original manifest.Object
	restarts int
	// keepsName is set for a StatefulSet's pod, whose successor has to wait until it is gone.
	keepsName bool
}

type vacancy struct {
	lineage
	evicted observe.Identity
}

// announceRestored fixes the pod's place in the queue, and names its workload after its controller.
func (s *restorer) announceRestored(object manifest.Object) {
	var pod metav1.PartialObjectMetadata
	// The scenario's reader has checked it, and creating the pod decodes it again.
	_ = json.Unmarshal(object.JSON, &pod)
	kind, owner := snapshot.Owner(&pod)
	workload := cmp.Or(kind, "Pod") + "/" + pod.Namespace + "/" + cmp.Or(owner, pod.Name)
	s.cluster.Observer.Submit(&corev1.Pod{ObjectMeta: pod.ObjectMeta}, workload, 0, 0)
	// A terminating pod's successor is in the dump already, and the others belong to their node.
	if kind != "" && kind != "DaemonSet" && kind != "Node" && pod.Annotations[snapshot.TerminatingAnnotation] == "" {
		s.restored.control(cache.MetaObjectToName(&pod), lineage{original: object, keepsName: kind == "StatefulSet"})
	}
}

func (s *restorer) pod(ctx context.Context, object manifest.Object) error {
	pod, err := decodeRestored[corev1.Pod](object)
	if err != nil {
		return err
	}
	s.repairOwners(&pod.ObjectMeta)
	if pod.Spec.NodeName == "" && !s.virtual() {
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: restoreGate})
		s.restored.mu.Lock()
		s.restored.gated = append(s.restored.gated, object)
		s.restored.mu.Unlock()
	}
	client := s.cluster.Admin.CoreV1().Pods(pod.Namespace)
	stored, err := client.Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	s.remember("Pod", stored)
	status := corev1.PodStatus{ResourceClaimStatuses: pod.Status.ResourceClaimStatuses, ExtendedResourceClaimStatus: pod.Status.ExtendedResourceClaimStatus}
	if pod.Spec.NodeName != "" {
		status.Phase = corev1.PodRunning
	} else if status.ResourceClaimStatuses == nil {
		return nil
	}
	// A patch, because a taint's controller may be writing the status too.
	patch, err := json.Marshal(map[string]corev1.PodStatus{"status": status})
	if err != nil {
		return err
	}
	_, err = client.Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return unlessGone(err)
}

func (s *restorer) watchRestored() error {
	return watch.Changes(s.cluster.Informers.Core().V1().Pods().Informer(), func(before, after *corev1.Pod) {
		if after == nil && before.Annotations[snapshot.OwnerAnnotation] != "" {
			s.followUpSoon()
		}
	})
}

// resumeImport lets the imported cluster go on from where it was dumped. It is called at time zero.
func (r *run) resumeImport(ctx context.Context) error {
	if len(r.Scenario.Import.Objects) == 0 {
		return nil
	}
	const ungate = `{"spec":{"schedulingGates":[{"name":"` + restoreGate + `","$patch":"delete"}]}}`
	gated := map[cache.ObjectName]manifest.Object{}
	for _, object := range r.restored.gated {
		gated[cache.NewObjectName(object.Namespace, object.Name)] = object
	}
	for _, waiting := range r.cluster.Observer.Pending() {
		object, ok := gated[cache.NewObjectName(waiting.Namespace, waiting.Name)]
		if !ok {
			continue
		}
		_, err := r.cluster.Admin.CoreV1().Pods(object.Namespace).Patch(ctx, object.Name, types.StrategicMergePatchType, []byte(ungate), metav1.PatchOptions{})
		if refused(unlessGone(err)) {
			r.cluster.Observer.Find("denied", fmt.Sprintf("the imported %s stays pending, because the update that hands it to the scheduler was refused "+
				"(clock: virtual needs none): %v", object.ID(), err))
		} else if unlessGone(err) != nil {
			return fmt.Errorf("resuming %s: %w", object.ID(), err)
		}
	}
	// A taint may have evicted pods while they were being restored.
	_, err := r.followUpEvictions(ctx)
	return err
}

func (p *restoredPods) control(name cache.ObjectName, from lineage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.controlled == nil {
		p.controlled = map[cache.ObjectName]lineage{}
	}
	p.controlled[name] = from
}

func (p *restoredPods) vacate(evicted observe.Identity) {
	p.mu.Lock()
	defer p.mu.Unlock()
	name := cache.NewObjectName(evicted.Namespace, evicted.Name)
	if from, ok := p.controlled[name]; ok {
		delete(p.controlled, name)
		p.vacancies = append(p.vacancies, vacancy{from, evicted})
	}
}

// takeDue removes the vacancies that can be filled now.
func (p *restoredPods) takeDue(exists func(observe.Identity) bool) (due []vacancy) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var later []vacancy
	for _, v := range p.vacancies {
		if v.keepsName && exists(v.evicted) {
			later = append(later, v)
		} else {
			due = append(due, v)
		}
	}
	p.vacancies = later
	return due
}

// replaceRestored submits a copy of each evicted pod that had a controller. The copy passes admission
// and gets new claims, like any new pod.
func (r *run) replaceRestored(ctx context.Context) (acted bool, err error) {
	pods := r.cluster.Informers.Core().V1().Pods().Lister()
	due := r.restored.takeDue(func(evicted observe.Identity) bool {
		_, err := pods.Pods(evicted.Namespace).Get(evicted.Name)
		return err == nil
	})
	for _, v := range due {
		pod, err := decodeRestored[corev1.Pod](v.original)
		if err != nil {
			return true, err
		}
		if v.restarts++; !v.keepsName {
			pod.Name = fmt.Sprintf("%s-r%d", pod.Name, v.restarts)
		}
		pod.Spec.NodeName, pod.OwnerReferences, pod.Status = "", nil, corev1.PodStatus{}
		r.restored.control(cache.MetaObjectToName(pod), v.lineage)
		r.cluster.Observer.Submit(pod, v.evicted.Workload, v.evicted.ID, r.cluster.Clock.Elapsed())
		if err := r.create(ctx, pod); err != nil {
			return true, err
		}
	}
	return len(due) > 0, nil
}
