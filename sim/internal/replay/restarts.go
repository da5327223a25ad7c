package replay

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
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
		r.cluster.Observer.Submit(pod, eviction.Workload, eviction.ID, r.cluster.Clock.Elapsed())
		if acted, err = true, r.create(ctx, pod); err != nil {
			return acted, err
		}
	}
	replaced, err := r.replaceRestored(ctx)
	return acted || replaced, err
}
