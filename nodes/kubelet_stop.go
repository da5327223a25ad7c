package nodes

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/nodes/internal/podstatus"
)

// stop writes the pod's terminal status, once its containers have exited and its devices are unprepared.
// Until then the pod keeps them. If it reports false, the pod will be brought back here.
func (k *Kubelet) stop(ctx context.Context, pod *corev1.Pod, run *podRun, ending podstatus.Ending) (stopped bool, err error) {
	now := k.clock.Now()
	if ending != podstatus.Completed {
		if run.signalledAt.IsZero() {
			run.signalledAt = now
		}
		takes, grace := k.shutdownTime(pod, run), gracePeriod(pod)
		if at := run.signalledAt.Add(min(takes, grace)); at.After(now) {
			run.alarm.set(k.clock, at, func() { k.queue.Add(cache.MetaObjectToName(pod)) })
			return false, nil
		}
		if takes > grace && ending == podstatus.Killed {
			ending = podstatus.OutOfGrace
		}
	}
	run.alarm.cancel()
	if run.followed && !k.engine.Unprepared(pod.UID) {
		k.askForDecision()
		return false, nil
	}
	return true, k.writeStatus(ctx, pod, run, podstatus.Ended(pod, ending, now))
}

func (k *Kubelet) shutdownTime(pod *corev1.Pod, run *podRun) time.Duration {
	text, ok := pod.Annotations[host.ShutdownAnnotation]
	if node, _ := k.nodes.Get(run.node); !ok || node == nil || pod.Status.Phase != corev1.PodRunning {
		return 0
	}
	takes, err := parseDuration(text)
	if err != nil {
		k.onError(fmt.Errorf("pod %s/%s: annotation %s: %w", pod.Namespace, pod.Name, host.ShutdownAnnotation, err))
	}
	return takes
}

func gracePeriod(pod *corev1.Pod) time.Duration {
	const longest = 100 * 365 * 24 * 3600
	seconds := ptr.Deref(pod.DeletionGracePeriodSeconds, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0))
	return time.Duration(min(seconds, longest)) * time.Second
}
