// Package freerun runs upstream's scheduling loop on the real clock, and knows when it has no more to do.
package freerun

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/fleetsim/fleetsim/scheduler/internal/binding"
)

// Runner is a scheduler on the real clock.
type Runner struct {
	sched       *scheduler.Scheduler
	queue       *parkingQueue
	bindings    *binding.Ledger
	preemptions *preemptions
	// finished is the queue's count of popped pods when the loop last came back for more.
	finished atomic.Int64
}

// New takes over a scheduler whose informers have not started. With narrowHints, a change to a
// claim is offered only to the waiting pods that it can concern.
func New(sched *scheduler.Scheduler, bindings *binding.Ledger, onChange func(), narrowHints bool) *Runner {
	r := &Runner{sched: sched, bindings: bindings, queue: newParkingQueue(sched.SchedulingQueue), preemptions: newPreemptions(onChange)}
	r.queue.narrowHints = narrowHints
	sched.SchedulingQueue = r.queue
	for name, profile := range sched.Profiles {
		profile.SetPodNominator(r.queue)
		sched.Profiles[name] = r.preemptions.follow(profile, r.queue)
	}
	sched.NextPod = func(logger klog.Logger) (*framework.QueuedPodInfo, error) {
		r.finished.Store(r.queue.SchedulingCycle())
		onChange()
		return r.queue.Pop(logger)
	}
	handle := sched.FailureHandler
	sched.FailureHandler = func(ctx context.Context, f framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, nominating *fwk.NominatingInfo, start time.Time) {
		r.queue.noteFailure(info.Pod, status)
		handle(ctx, f, info, status, nominating, start)
	}
	bindings.Follow(sched)
	return r
}

// Run schedules until ctx ends.
func (r *Runner) Run(ctx context.Context) { r.sched.Run(ctx) }

// Busy looks at each place where a pod can be, in the order that a pod passes through them, and
// then makes sure that none was popped meanwhile. The queues are listed only while the loop waits
// for a pod, when they are all but empty.
func (r *Runner) Busy() string {
	const cycling = "the scheduler is placing a pod"
	finished := r.finished.Load()
	if r.queue.SchedulingCycle() != finished {
		return cycling
	}
	if doing := r.preemptions.busy(); doing != "" {
		return doing
	}
	if doing := r.bindings.Busy(); doing != "" {
		return doing
	}
	if len(r.queue.PodsInBackoffQ()) > 0 {
		return "the scheduler has pods in backoff"
	}
	// This takes the lock under which pods move from backoff to the active queue.
	r.queue.GetPod("", "")
	if len(r.queue.PodsInActiveQ()) > 0 {
		return "the scheduler has pods in its queue"
	}
	if r.queue.SchedulingCycle() != finished {
		return cycling
	}
	return ""
}
