package binding

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"
	"k8s.io/kubernetes/pkg/scheduler/profile"
)

// Follow hooks the ledger into a scheduler. A cycle ends only after the failure handler that is
// installed by now has returned, so call it last.
func (l *Ledger) Follow(sched *scheduler.Scheduler) {
	for name, inner := range sched.Profiles {
		sched.Profiles[name] = followed{inner, l}
		if plugin := Preemption(inner); plugin != nil {
			l.followVictims(plugin.Executor)
		}
	}
	handle := sched.FailureHandler
	sched.FailureHandler = func(ctx context.Context, f framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, nominating *fwk.NominatingInfo, start time.Time) {
		pod := info.Pod
		c := l.find(pod.UID)
		handle(ctx, f, info, status, nominating, start)
		if c == nil || pod.Spec.NodeName == "" {
			return
		}
		if status.IsRejected() {
			// handleBindingCycleError defers this until after the handler, when the ledger would be idle.
			others := func(other *corev1.Pod) bool { return other.UID != pod.UID }
			sched.SchedulingQueue.MoveAllToActiveOrBackoffQueue(klog.FromContext(ctx), framework.EventAssignedPodDelete, pod, nil, others)
		}
		l.end(pod.UID, c)
	}
}

// Preemption returns the profile's DefaultPreemption plugin, or nil.
func Preemption(f framework.Framework) *defaultpreemption.DefaultPreemption {
	for _, plugin := range f.EnqueueExtensions() {
		if found, ok := plugin.(*defaultpreemption.DefaultPreemption); ok {
			return found
		}
	}
	return nil
}

func (l *Ledger) followVictims(executor *preemption.Executor) {
	preempt := executor.PreemptPod
	executor.PreemptPod = func(ctx context.Context, c preemption.Candidate, preemptor preemption.ExecutorPreemptor, victim *corev1.Pod, plugin string) error {
		l.Interrupt(victim.UID)
		return preempt(ctx, c, preemptor, victim, plugin)
	}
}

type followed struct {
	framework.Framework
	ledger *Ledger
}

// RunPermitPlugins is the last call before a binding goroutine starts, except in a gang's dry run.
func (f followed) RunPermitPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) (map[string]time.Duration, *fwk.Status) {
	waits, status := f.Framework.RunPermitPlugins(ctx, state, pod, node)
	if !state.IsPodGroupSchedulingCycle() && (status.IsSuccess() || status.IsWait()) {
		f.ledger.begin(pod.UID)
	}
	f.ledger.resumeAllowed()
	return waits, status
}

func (f followed) WaitOnPermit(ctx context.Context, pod *corev1.Pod) *fwk.Status {
	l := f.ledger
	c := l.find(pod.UID)
	if c.batch != nil {
		select {
		case <-c.batch.released:
		case <-ctx.Done():
			return fwk.AsStatus(context.Cause(ctx))
		}
	}
	if waiting := f.GetWaitingPod(pod.UID); waiting != nil {
		defer context.AfterFunc(ctx, func() { waiting.Reject("", "the scheduler has stopped") })()
		l.change(func() {
			if !c.rejected && len(waiting.GetPendingPlugins()) > 0 {
				l.atPermit[c] = waiting
				l.rest(c)
			}
		})
	}
	status := f.Framework.WaitOnPermit(ctx, pod)
	l.change(func() { l.resume(c) })
	if c.batch != nil {
		c.batch.slots <- struct{}{}
		l.change(func() { c.hasSlot = true })
	}
	return status
}

func (f followed) RejectWaitingPod(pod types.UID) bool {
	if f.GetWaitingPod(pod) != nil {
		f.ledger.Interrupt(pod)
	}
	return f.Framework.RejectWaitingPod(pod)
}

func (f followed) RunPreBindPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	c := f.ledger.find(pod.UID)
	defer f.ledger.change(func() { f.ledger.resume(c) })
	return f.Framework.RunPreBindPlugins(ctx, state, pod, node)
}

func (f followed) RunPostBindPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) {
	f.Framework.RunPostBindPlugins(ctx, state, pod, node)
	f.ledger.end(pod.UID, f.ledger.find(pod.UID))
}

// Recorders wraps the scheduler's event recorders. An event is the only sign that PreBind in
// pkg/scheduler/framework/plugins/dynamicresources/dynamicresources.go has begun to poll for a driver.
func (l *Ledger) Recorders(inner profile.RecorderFactory) profile.RecorderFactory {
	return func(name string) events.EventRecorderLogger { return recorder{inner(name), l} }
}

type recorder struct {
	inner  events.EventRecorderLogger
	ledger *Ledger
}

func (r recorder) WithLogger(logger klog.Logger) events.EventRecorderLogger {
	return recorder{r.inner.WithLogger(logger), r.ledger}
}

func (r recorder) Eventf(regarding, related runtime.Object, kind, reason, action, note string, args ...any) {
	r.inner.Eventf(regarding, related, kind, reason, action, note, args...)
	if pod, ok := regarding.(*corev1.Pod); ok && reason == "BindingConditionsPending" {
		if c := r.ledger.find(pod.UID); c != nil {
			r.ledger.change(func() { r.ledger.rest(c) })
		}
	}
}
