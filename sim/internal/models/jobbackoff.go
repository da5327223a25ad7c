package models

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	batchlisters "k8s.io/client-go/listers/batch/v1"
	jobutil "k8s.io/kubernetes/pkg/controller/job/util"

	"github.com/fleetsim/fleetsim/sim/internal/watch"
)

// BackoffGate is the scheduling gate of a Job's pod that, by the virtual clock, does not exist yet.
const BackoffGate = "fleetsim.io/job-backoff"

// JobBackoff models the Job controller's pause before it replaces a failed or evicted pod
// (pkg/controller/job/backoff_utils.go). On the virtual clock the controller runs with no pause of
// its own, and each pod that it creates is gated until the pause would have ended.
type JobBackoff struct {
	env            Env
	first, longest time.Duration
	jobs           batchlisters.JobLister

	mu     sync.Mutex
	paused map[types.UID]*pause
	gated  map[types.UID]*corev1.Pod
}

type pause struct {
	namespace, job     string
	failures           int
	lastSuccess, until time.Time
	timed              bool
	stop               func()
}

// NewJobBackoff must be called before the informers start. The pause doubles from first to longest.
func NewJobBackoff(env Env, first, longest time.Duration) (*JobBackoff, error) {
	b := &JobBackoff{
		env: env, first: first, longest: longest,
		jobs:   env.Informers.Batch().V1().Jobs().Lister(),
		paused: map[types.UID]*pause{}, gated: map[types.UID]*corev1.Pod{},
	}
	return b, watch.Changes(env.Informers.Core().V1().Pods().Informer(), b.podChanged)
}

// Gated says whether the pod is waiting out a back-off.
func Gated(pod *corev1.Pod) bool { return slices.ContainsFunc(pod.Spec.SchedulingGates, isBackoffGate) }

func isBackoffGate(gate corev1.PodSchedulingGate) bool { return gate.Name == BackoffGate }

func over(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

func (b *JobBackoff) podChanged(before, after *corev1.Pod) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if after == nil {
		delete(b.gated, before.UID)
		return
	}
	owner := metav1.GetControllerOf(after)
	if owner == nil || owner.Kind != "Job" {
		return
	}
	if Gated(after) && !over(after) {
		b.gated[after.UID] = after
	} else {
		delete(b.gated, after.UID)
	}
	if !over(after) || before == nil || over(before) {
		return
	}
	p := b.paused[owner.UID]
	if p == nil {
		p = &pause{namespace: after.Namespace, job: owner.Name, stop: func() {}}
		b.paused[owner.UID] = p
	}
	now := b.env.Clock.Now()
	p.stop()
	p.timed = false
	if after.Status.Phase == corev1.PodSucceeded || now.Equal(p.lastSuccess) {
		p.failures, p.lastSuccess, p.until = 0, now, time.Time{}
		return
	}
	p.failures++
	length := b.first
	for n := 1; n < p.failures && length < b.longest; n++ {
		length *= 2
	}
	p.until = now.Add(min(length, b.longest))
}

// React lets through the pods whose pause is over, and keeps a timer for the others.
// The cluster must be settled.
func (b *JobBackoff) React(ctx context.Context) (acted bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.env.Clock.Now()
	waiting := map[types.UID]bool{}
	for _, pod := range b.gated {
		job := metav1.GetControllerOf(pod).UID
		if p := b.paused[job]; p != nil && now.Before(p.until) {
			waiting[job] = true
			continue
		}
		acted = true
		const ungate = `{"spec":{"schedulingGates":[{"name":"` + BackoffGate + `","$patch":"delete"}]}}`
		_, err := b.env.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, []byte(ungate), metav1.PatchOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return acted, err
		}
	}
	for uid, p := range b.paused {
		job, err := b.jobs.Jobs(p.namespace).Get(p.job)
		switch {
		case err != nil || job.UID != uid || jobutil.IsJobFinished(job):
			p.stop()
			delete(b.paused, uid)
		case !p.timed && (waiting[uid] || !b.env.Acting && now.Before(p.until)):
			p.timed = true
			wait := p.until.Sub(now)
			if !b.env.Acting {
				wait += controllerSlack
			}
			p.stop = b.env.Clock.AfterFunc(wait, func() {})
		}
	}
	return acted, nil
}

// GatingClient returns a client whose pods are created behind BackoffGate.
func GatingClient(client kubernetes.Interface) kubernetes.Interface { return gatingClient{client} }

type (
	gatingClient struct{ kubernetes.Interface }
	gatingCore   struct{ coreclient.CoreV1Interface }
	gatingPods   struct{ coreclient.PodInterface }
)

func (c gatingClient) CoreV1() coreclient.CoreV1Interface { return gatingCore{c.Interface.CoreV1()} }

func (c gatingCore) Pods(namespace string) coreclient.PodInterface {
	return gatingPods{c.CoreV1Interface.Pods(namespace)}
}

func (c gatingPods) Create(ctx context.Context, pod *corev1.Pod, options metav1.CreateOptions) (*corev1.Pod, error) {
	// The server refuses a gate on a pod that already names its node.
	if pod.Spec.NodeName == "" {
		pod = pod.DeepCopy()
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: BackoffGate})
	}
	return c.PodInterface.Create(ctx, pod, options)
}
