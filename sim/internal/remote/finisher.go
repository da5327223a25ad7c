package remote

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/fleetsim/fleetsim/nodes"
	"github.com/fleetsim/fleetsim/sim/internal/watch"
)

// finisher ends pods when their duration is up, which KWOK's stock stages never do.
// It needs no guard: it writes only to the run's own pods, and names each by its UID.
type finisher struct {
	ctx      context.Context
	client   kubernetes.Interface
	run      Run
	activity *activity
	pods     corelisters.PodLister
	// timers is touched only by the pod handler.
	timers map[types.UID]func()
}

func (f *finisher) watch(factory informers.SharedInformerFactory) error {
	pods := factory.Core().V1().Pods()
	f.pods, f.timers = pods.Lister(), map[types.UID]func(){}
	return watch.Changes(pods.Informer(), f.podChanged)
}

func isRunning(pod *corev1.Pod) bool {
	return pod != nil && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
}

func (f *finisher) podChanged(before, after *corev1.Pod) {
	uid := cmp.Or(after, before).UID
	switch {
	case isRunning(after) && !isRunning(before):
		if duration, finishes, err := nodes.RunTime(after); err != nil {
			f.run.OnError(err)
		} else if finishes {
			f.timers[uid] = f.run.Clock.AfterFunc(duration, func() { f.finish(after) })
		}
	case !isRunning(after) && f.timers[uid] != nil:
		f.timers[uid]()
		delete(f.timers, uid)
	}
}

func (f *finisher) finish(started *corev1.Pod) {
	defer f.activity.touch()
	client := f.client.CoreV1().Pods(started.Namespace)
	pod, err := f.pods.Pods(started.Namespace).Get(started.Name)
	if err == nil {
		err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
			if pod == nil {
				if pod, err = client.Get(f.ctx, started.Name, metav1.GetOptions{}); err != nil {
					return err
				}
			}
			if pod.UID == started.UID && isRunning(pod) {
				_, err = client.UpdateStatus(f.ctx, succeeded(pod), metav1.UpdateOptions{})
			}
			pod = nil
			return err
		})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		f.run.OnError(fmt.Errorf("finishing pod %s/%s: %w", started.Namespace, started.Name, err))
	}
}

func succeeded(running *corev1.Pod) *corev1.Pod {
	pod, now := running.DeepCopy(), metav1.Now()
	pod.Status.Phase = corev1.PodSucceeded
	for i := range pod.Status.ContainerStatuses {
		if c := &pod.Status.ContainerStatuses[i]; c.State.Running != nil {
			c.Ready, c.Started = false, new(false)
			c.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: c.State.Running.StartedAt, FinishedAt: now}}
		}
	}
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == corev1.PodReady || c.Type == corev1.ContainersReady {
			c.Status, c.Reason, c.LastTransitionTime = corev1.ConditionFalse, "PodCompleted", now
		}
	}
	return pod
}
