package replay

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	"k8s.io/client-go/tools/cache"

	"github.com/fleetsim/fleetsim/sim/internal/observe"
)

// restarts knows which pods to replace when they are evicted.
type restarts struct {
	mu      sync.Mutex
	origins map[cache.ObjectName]origin
	// evicted are the evictions that have not been followed up.
	evicted []observe.Eviction
}

// origin is the arrival that a pod stands for, and how many pods have stood for it before.
type origin struct {
	arrival
	restarts int
}

func (s *restarts) remember(pod *corev1.Pod, a arrival, restarts int) {
	if !a.track.Workload.Restart {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.origins == nil {
		s.origins = map[cache.ObjectName]origin{}
	}
	s.origins[cache.MetaObjectToName(pod)] = origin{a, restarts}
}

func (s *restarts) take(name cache.ObjectName) (origin, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	from, ok := s.origins[name]
	delete(s.origins, name)
	return from, ok
}

// evicted runs inside the observer, so it leaves the work to followUpEvictions.
func (r *run) evicted(eviction observe.Eviction) (fault int) {
	r.restarts.mu.Lock()
	r.restarts.evicted = append(r.restarts.evicted, eviction)
	r.restarts.mu.Unlock()
	r.followUpSoon()
	return r.fleet.Blame(eviction)
}

// followUpEvictions replaces evicted pods in their original order. A replacement starts afresh,
// at the back of the queue and with its whole duration ahead of it.
func (r *run) followUpEvictions(ctx context.Context) (acted bool, err error) {
	r.restarts.mu.Lock()
	evicted := r.restarts.evicted
	r.restarts.evicted = nil
	r.restarts.mu.Unlock()
	slices.SortFunc(evicted, func(a, b observe.Eviction) int { return a.Compare(b.Identity) })
	var replacements []replacement
	for _, eviction := range evicted {
		r.cluster.ExplainEviction(eviction)
		from, ok := r.restarts.take(cache.NewObjectName(eviction.Namespace, eviction.Name))
		if !ok {
			r.restored.vacate(eviction.Identity)
			continue
		}
		pod := from.track.Pod(from.index)
		pod.Name = fmt.Sprintf("%s-r%d", pod.Name, from.restarts+1)
		r.restarts.remember(pod, from.arrival, from.restarts+1)
		replacements = append(replacements, replacement{pod, from.arrival, eviction.Identity})
	}
	for _, group := range regroup(replacements) {
		if err := r.createGroup(ctx, group); err != nil {
			return true, err
		}
	}
	for _, next := range replacements {
		r.cluster.Observer.Submit(next.pod, next.replaces.Workload, next.replaces.ID, r.cluster.Clock.Elapsed())
		if err := r.create(ctx, next.pod); err != nil {
			return true, err
		}
	}
	replaced, err := r.replaceRestored(ctx)
	return len(replacements) > 0 || replaced, err
}

type replacement struct {
	pod *corev1.Pod
	arrival
	replaces observe.Identity
}

// regroup makes a new gang of the members that one gang lost together. In their old PodGroup they
// could never start once the others had finished, since it would no longer reach its minCount.
func regroup(replacements []replacement) (groups []*schedulingv1alpha2.PodGroup) {
	byGang := map[arrival]*schedulingv1alpha2.PodGroup{}
	for _, next := range replacements {
		size := next.track.Workload.Gang
		if size == 0 {
			continue
		}
		first := arrival{track: next.track, index: next.index - next.index%size}
		group := byGang[first]
		if group == nil {
			group = first.track.PodGroup(first.index)
			group.Name, group.Spec.SchedulingPolicy.Gang.MinCount = next.pod.Name, 0
			byGang[first], groups = group, append(groups, group)
		}
		group.Spec.SchedulingPolicy.Gang.MinCount++
		next.pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &group.Name}
	}
	return groups
}
