package freerun

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"

	"github.com/fleetsim/fleetsim/scheduler/internal/binding"
)

// preemptions follows the goroutines of prepareCandidateAsync in
// pkg/scheduler/framework/preemption/executor.go, which signal neither their start nor their end.
// One ends by evicting its last victim or, after an error, by activating its preemptor.
type preemptions struct {
	onChange func()

	mu      sync.Mutex
	running sets.Set[types.UID]
}

func newPreemptions(onChange func()) *preemptions {
	return &preemptions{onChange: onChange, running: sets.New[types.UID]()}
}

func (p *preemptions) busy() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.running) == 0 {
		return ""
	}
	return "the scheduler is preempting pods"
}

func (p *preemptions) begin(preemptor types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running.Insert(preemptor)
}

func (p *preemptions) end(preemptor types.UID) {
	p.mu.Lock()
	delete(p.running, preemptor)
	p.mu.Unlock()
	p.onChange()
}

func (p *preemptions) follow(profile framework.Framework, queue fwk.PodActivator) framework.Framework {
	profile.SetPodActivator(activator{queue, p})
	plugin := binding.Preemption(profile)
	if plugin == nil {
		return profile
	}
	evict := plugin.Executor.PreemptPod
	plugin.Executor.PreemptPod = func(ctx context.Context, c preemption.Candidate, preemptor preemption.ExecutorPreemptor, victim *corev1.Pod, name string) error {
		err := evict(ctx, c, preemptor, victim, name)
		if err == nil && victim == lastVictim(c) {
			p.end(preemptor.UID())
		}
		return err
	}
	return preempting{profile, p, plugin.Executor}
}

func lastVictim(c preemption.Candidate) (last *corev1.Pod) {
	for _, victim := range c.Victims().Pods {
		if victim.DeletionTimestamp == nil {
			last = victim
		}
	}
	return last
}

type preempting struct {
	framework.Framework
	preemptions *preemptions
	executor    *preemption.Executor
}

// RunPostFilterPlugins counts the preemption before it can begin, since it may also end before the call returns.
func (f preempting) RunPostFilterPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader) (*fwk.PostFilterResult, *fwk.Status) {
	f.preemptions.begin(pod.UID)
	result, status := f.Framework.RunPostFilterPlugins(ctx, state, pod, statuses)
	if !status.IsSuccess() || !f.executor.IsPodRunningPreemption(pod.UID) {
		f.preemptions.end(pod.UID)
	}
	return result, status
}

type activator struct {
	queue       fwk.PodActivator
	preemptions *preemptions
}

func (a activator) Activate(logger klog.Logger, pods map[string]*corev1.Pod) {
	a.queue.Activate(logger, pods)
	for _, pod := range pods {
		a.preemptions.end(pod.UID)
	}
}
