package nodes

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/fleetsim/fleetsim/nodes/internal/podstatus"
	"github.com/fleetsim/fleetsim/nodes/internal/podsync"
)

// podRun is what the kubelet knows of a bound pod beyond its object.
// Only the worker that holds the pod's key touches it.
type podRun struct {
	uid  types.UID
	node string
	// These are exact, whereas the API keeps whole seconds.
	admittedAt, startedAt, signalledAt time.Time
	followed                           bool // by the engine
	ip                                 string
	alarm                              alarm
	// outdated is the version that our last write replaced. The informer may still hold it.
	outdated         string
	reportedDuration bool
	removed          bool // our deletion went through
}

// sync takes a pod one step on. The watch event of that step brings it back for the next.
func (k *Kubelet) sync(ctx context.Context, key cache.ObjectName) error {
	pod, _ := k.pods.Pods(key.Namespace).Get(key.Name) // a lister fails only for what is absent
	if pod == nil || pod.Spec.NodeName == "" {
		k.forget(key)
		return nil
	}
	run := k.runOf(key, pod)
	if run.removed || pod.ResourceVersion == run.outdated {
		return nil
	}
	node, _ := k.nodes.Get(pod.Spec.NodeName)
	switch {
	case k.Failed(pod.Spec.NodeName):
	case node != nil && k.leavesAlone != nil && k.leavesAlone(node):
	// Without a node, this stands in for the pod garbage collector.
	case pod.DeletionTimestamp != nil:
		return k.remove(ctx, pod, run)
	case hasEnded(pod):
		k.leave(run)
	case node != nil:
		return k.advance(ctx, key, pod, node, run)
	}
	run.alarm.cancel()
	return nil
}

// advance ends the pod if that is due. Otherwise it starts it, or repairs its status, as after a node failure.
func (k *Kubelet) advance(ctx context.Context, key cache.ObjectName, pod *corev1.Pod, node *corev1.Node, run *podRun) error {
	now := k.clock.Now()
	view := podsync.View{AdmittedAt: now}
	if run.followed = run.followed || k.engine.Concerns(pod); run.followed {
		var decided bool
		if view, decided = k.engine.View(pod); !decided {
			k.askForDecision()
			return nil
		}
	}
	if verdict := view.Rejection; verdict != nil {
		return k.writeStatus(ctx, pod, run, podstatus.Rejected(pod, verdict.Reason, verdict.Message, now))
	}
	running := pod.Status.Phase == corev1.PodRunning
	if run.admittedAt.IsZero() {
		run.admittedAt = view.AdmittedAt
		if running && pod.Status.StartTime != nil { // it was running before this kubelet was
			run.admittedAt = pod.Status.StartTime.Time
		}
		run.startedAt = run.admittedAt
	}
	if !running && view.Progress == nil {
		run.startedAt = now
		return k.writeStatus(ctx, pod, run, k.currentStatus(pod, node, run, view, now))
	}
	switch ending, at, ends := k.nextEnding(pod, run); {
	case !ends:
		run.alarm.cancel()
	case at.After(now):
		run.alarm.set(k.clock, at, func() { k.queue.Add(key) })
	default:
		_, err := k.stop(ctx, pod, run, ending)
		return err
	}
	status := k.currentStatus(pod, node, run, view, now)
	if equality.Semantic.DeepEqual(&status, &pod.Status) {
		return nil
	}
	return k.writeStatus(ctx, pod, run, status)
}

func (k *Kubelet) currentStatus(pod *corev1.Pod, node *corev1.Node, run *podRun, view podsync.View, now time.Time) (status corev1.PodStatus) {
	if sandbox := k.sandbox(pod, node, run); view.Progress != nil {
		status = podstatus.Starting(pod, sandbox, view.Progress, now)
	} else {
		status = podstatus.Running(pod, sandbox, now)
	}
	view.Size.Apply(&status, now)
	return status
}

// nextEnding picks the earlier of the pod's duration, which counts once it runs, and its deadline, which counts from admission.
func (k *Kubelet) nextEnding(pod *corev1.Pod, run *podRun) (ending podstatus.Ending, at time.Time, ends bool) {
	after, ends, err := RunTime(pod)
	if err != nil && !run.reportedDuration {
		run.reportedDuration = true
		k.onError(err)
	}
	ending, at, ends = podstatus.Completed, run.startedAt.Add(after), ends && pod.Status.Phase == corev1.PodRunning
	if seconds := pod.Spec.ActiveDeadlineSeconds; seconds != nil {
		if deadline := run.admittedAt.Add(time.Duration(*seconds) * time.Second); !ends || deadline.Before(at) {
			return podstatus.DeadlineExceeded, deadline, true
		}
	}
	return ending, at, ends
}

// leave gives back what the pod held of its node.
func (k *Kubelet) leave(run *podRun) {
	if k.engine.Leave(run.node, run.uid) {
		k.askForDecision()
	}
}

// remove stops a deleted pod, and confirms the deletion.
func (k *Kubelet) remove(ctx context.Context, pod *corev1.Pod, run *podRun) error {
	if !hasEnded(pod) {
		if stopped, err := k.stop(ctx, pod, run, podstatus.Killed); !stopped || err != nil {
			return err
		}
	}
	run.alarm.cancel()
	k.leave(run)
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
		return nil // only finalizers hold it now
	}
	err := k.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	})
	run.removed = err == nil
	return err
}

func (k *Kubelet) writeStatus(ctx context.Context, pod *corev1.Pod, run *podRun, status corev1.PodStatus) error {
	update := *pod
	update.Status = status
	update.ManagedFields = nil // the server keeps the stored ones
	written, err := k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, &update, metav1.UpdateOptions{})
	if err == nil && written.ResourceVersion != pod.ResourceVersion {
		run.outdated = pod.ResourceVersion
	}
	return err
}

func (k *Kubelet) sandbox(pod *corev1.Pod, node *corev1.Node, run *podRun) podstatus.Sandbox {
	sandbox := podstatus.Sandbox{AdmittedAt: run.admittedAt, StartedAt: run.startedAt, HostIP: hostIP(node)}
	if pod.Spec.HostNetwork {
		sandbox.PodIP = sandbox.HostIP
		return sandbox
	}
	if run.ip == "" {
		run.ip = k.ips.take()
	}
	sandbox.PodIP = run.ip
	return sandbox
}

func (k *Kubelet) runOf(key cache.ObjectName, pod *corev1.Pod) *podRun {
	k.mu.Lock()
	run := k.runs[key]
	k.mu.Unlock()
	if run != nil && run.uid == pod.UID {
		return run
	}
	k.forget(key) // an earlier pod of the same name
	run = &podRun{uid: pod.UID, node: pod.Spec.NodeName}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.runs[key] = run
	return run
}

func (k *Kubelet) forget(key cache.ObjectName) {
	k.mu.Lock()
	run := k.runs[key]
	delete(k.runs, key)
	k.mu.Unlock()
	if run != nil {
		run.alarm.cancel()
		k.ips.release(run.ip)
		k.leave(run)
	}
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// alarm is a pod's one timer.
type alarm struct {
	at   time.Time
	stop func()
	rang *atomic.Bool
}

func (a *alarm) set(clock Clock, at time.Time, wake func()) {
	if a.stop != nil && a.at.Equal(at) && !a.rang.Load() {
		return
	}
	// The new timer comes first, so that the pod never seems to have nothing ahead of it.
	rang := new(atomic.Bool)
	stop := clock.AfterFunc(max(0, at.Sub(clock.Now())), func() {
		rang.Store(true)
		wake()
	})
	a.cancel()
	*a = alarm{at: at, stop: stop, rang: rang}
}

func (a *alarm) cancel() {
	if a.stop != nil && !a.rang.Load() {
		a.stop()
	}
	*a = alarm{}
}
