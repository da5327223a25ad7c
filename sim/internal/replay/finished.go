package replay

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	podapi "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/fleetsim/fleetsim/sim/internal/cluster"
	"github.com/fleetsim/fleetsim/sim/internal/watch"
)

// finishedKept is kube-controller-manager's default --terminated-pod-gc-threshold.
const finishedKept = 12_500

// finishedPods deletes the oldest finished pods past that many, as the pod garbage collector does
// on its wall-clock timer, so that a long replay does not hold them all in memory.
type finishedPods struct {
	mu    sync.Mutex
	names []cache.ObjectName
}

func (f *finishedPods) watch(c *cluster.Cluster) error {
	return watch.Changes(c.Informers.Core().V1().Pods().Informer(), func(before, after *corev1.Pod) {
		if before == nil || after == nil || podapi.IsPodTerminal(before) || !podapi.IsPodTerminal(after) || after.DeletionTimestamp != nil {
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.names = append(f.names, cache.MetaObjectToName(after))
	})
}

func (r *run) collectFinished(ctx context.Context) (acted bool, err error) {
	f := &r.finished
	f.mu.Lock()
	excess := f.names[:max(0, len(f.names)-finishedKept)]
	f.names = f.names[len(excess):]
	f.mu.Unlock()
	lister := r.cluster.Informers.Core().V1().Pods().Lister()
	for _, name := range excess {
		r.restarts.take(name)
		// The name may have passed to a new pod since.
		if pod, err := lister.Pods(name.Namespace).Get(name.Name); err == nil && podapi.IsPodTerminal(pod) {
			err := r.cluster.Admin.CoreV1().Pods(name.Namespace).Delete(ctx, name.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
				return true, err
			}
		}
	}
	return len(excess) > 0, nil
}
