// Package stepping drives upstream's scheduling cycle one decision at a time, so that a run repeats exactly.
//
// Decisions are made in batches. A batch begins when the cluster has settled, and its bindings are
// held back until it ends. Each decision therefore sees the settled state and the decisions before
// it, and nothing whose timing could vary. The bindings then run together.
package stepping

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/fleetsim/fleetsim/scheduler/internal/binding"
)

const (
	// batchPods bounds the goroutines and the unwritten allocations of a batch.
	batchPods = 256
	// concurrentBindings keeps the API server busy without queueing in it.
	concurrentBindings = 16
)

// Config holds what takes the place of chance and of the wall clock.
type Config struct {
	Seed      int64
	AfterFunc func(d time.Duration, f func()) (stop func())
	Identify  func(*corev1.Pod) (name string, order int64)
}

// Stepper is a scheduler that decides only when told to.
type Stepper struct {
	config   Config
	sched    *scheduler.Scheduler
	queue    *podQueue
	bindings *binding.Ledger

	// The rest belongs to the goroutine that calls Step.
	turn *turn
	// held counts the pods of the open batch.
	held int
}

// New takes over a scheduler whose informers have not started.
func New(sched *scheduler.Scheduler, bindings *binding.Ledger, shared informers.SharedInformerFactory, config Config) (*Stepper, error) {
	s := &Stepper{config: config, sched: sched, bindings: bindings}
	s.queue = newPodQueue(sched.SchedulingQueue, newShaper(sched), config.Identify)
	if err := s.queue.watchDevices(shared); err != nil {
		return nil, err
	}
	sched.SchedulingQueue = s.queue
	sched.NextPod = func(klog.Logger) (*framework.QueuedPodInfo, error) { return s.turn.infos[0], nil }
	s.queue.popMember = func(pod *corev1.Pod) *framework.QueuedPodInfo { return s.turn.info(pod.UID) }
	for name, profile := range sched.Profiles {
		profile.SetPodNominator(s.queue)
		profile.SetPodActivator(s.queue)
		if plugin := binding.Preemption(profile); plugin != nil {
			makeRepeatable(plugin, config)
		}
		sched.Profiles[name] = &repeatable{Framework: profile, stepper: s}
	}
	sched.FailureHandler = s.failureHandler(sched.FailureHandler)
	bindings.Follow(sched)
	return s, nil
}

// Run waits for ctx to end.
func (s *Stepper) Run(ctx context.Context) {
	<-ctx.Done()
	if err := s.sched.Profiles.Close(); err != nil {
		utilruntime.HandleErrorWithContext(ctx, err, "Closing the scheduler's plugins")
	}
}

// Busy describes the bindings under way.
func (s *Stepper) Busy() string { return s.bindings.Busy() }

// Runnable reports whether a pod is due for an attempt, or a change has yet to be looked at.
func (s *Stepper) Runnable() bool { return s.queue.runnable() }

// Step runs one scheduling cycle, and reports whether it ended the batch.
func (s *Stepper) Step(ctx context.Context) (mustSettle bool) {
	if s.held == 0 {
		s.queue.absorb(ctx)
		s.bindings.Hold()
	}
	atOnce := concurrentBindings
	if s.turn = s.queue.next(); s.turn != nil {
		s.sched.ScheduleOne(ctx)
		s.queue.finish(s.turn)
		s.held += len(s.turn.infos)
		switch {
		case s.turn.unit.shape.shares:
			// Its claim or volume is of no use to another pod until it is written, and writers would conflict.
			atOnce = 1
		case len(s.turn.failures) > 0:
			// A failure may have written: a status, an eviction, a deallocation.
		case s.held < batchPods && s.queue.hasReady():
			return false
		}
	}
	s.held = 0
	s.bindings.Release(atOnce)
	return true
}

// failureHandler tells the queue how an attempt ended. Upstream's handler, which writes the
// pod's status, is called only when it has something new to say.
func (s *Stepper) failureHandler(report scheduler.FailureHandlerFn) scheduler.FailureHandlerFn {
	return func(ctx context.Context, f framework.Framework, info *framework.QueuedPodInfo, status *fwk.Status, nominating *fwk.NominatingInfo, start time.Time) {
		pod := info.Pod
		if s.bindings.Has(pod.UID) {
			s.queue.bindingFailed(pod.UID)
			report(ctx, f, info, status, nominating, start)
			return
		}
		s.turn.failures[pod.UID] = status
		renominated := nominating.Mode() == fwk.ModeOverride && nominating.NominatedNodeName != pod.Status.NominatedNodeName
		// A narrowed search has no reasons to give for the nodes that it passed over.
		if renominated || s.turn.nodes == nil && !alreadyReported(pod, status) {
			report(ctx, f, info, status, nominating, start)
		}
	}
}

func alreadyReported(pod *corev1.Pod, status *fwk.Status) bool {
	reason := corev1.PodReasonSchedulerError
	if status.IsRejected() {
		reason = corev1.PodReasonUnschedulable
	}
	_, condition := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
	return condition != nil && condition.Reason == reason
}
