package models

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	resourcev1beta2 "k8s.io/api/resource/v1beta2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	resourcelisters "k8s.io/client-go/listers/resource/v1"
	"k8s.io/client-go/tools/cache"
	podapi "k8s.io/kubernetes/pkg/api/v1/pod"
	podutil "k8s.io/kubernetes/pkg/util/pod"

	"github.com/fleetsim/fleetsim/sim/internal/watch"
)

// Evictions models the countdowns of the two taint eviction controllers, for nodes and devices.
type Evictions struct {
	env     Env
	options EvictionOptions
	pods    corelisters.PodLister
	byNode  podsByNode
	nodes   corelisters.NodeLister
	claims  resourcelisters.ResourceClaimLister

	mu         sync.Mutex
	taints     deviceTaints
	stale      map[cache.ObjectName]bool
	staleAll   bool
	countdowns map[cache.ObjectName]*countdown
}

// EvictionOptions says which APIs are in use.
type EvictionOptions struct {
	DeviceTaints, DeviceTaintRules bool
	// Survived hears of a pod that got its device through an extended resource, which upstream
	// never evicts for a taint.
	Survived func(*corev1.Pod, resourcev1.DeviceTaint)
}

type countdown struct {
	uid types.UID
	// nodeSince is when the pod was first seen on a node whose taint it tolerates for a time.
	nodeSince time.Time
	due       eviction
	stop      func()
}

type eviction struct {
	at              time.Time
	reason, message string
}

// NewEvictions must be called before the informers start.
func NewEvictions(env Env, options EvictionOptions) (*Evictions, error) {
	core := env.Informers.Core().V1()
	byNode, err := indexPodsByNode(env.Informers)
	e := &Evictions{
		env: env, options: options, byNode: byNode,
		pods: core.Pods().Lister(), nodes: core.Nodes().Lister(),
		taints:     deviceTaints{inSlices: map[deviceID][]seenTaint{}, rules: map[string]seenRule{}},
		stale:      map[cache.ObjectName]bool{},
		countdowns: map[cache.ObjectName]*countdown{},
	}
	err = errors.Join(err, watch.Changes(core.Pods().Informer(), e.podChanged), watch.Changes(core.Nodes().Informer(), e.nodeChanged))
	if options.DeviceTaints {
		resource := env.Informers.Resource()
		e.claims = resource.V1().ResourceClaims().Lister()
		err = errors.Join(err, watch.Changes(resource.V1().ResourceSlices().Informer(), e.sliceChanged))
		if options.DeviceTaintRules {
			err = errors.Join(err, watch.Changes(resource.V1beta2().DeviceTaintRules().Informer(), e.ruleChanged))
		}
	}
	return e, err
}

func (e *Evictions) podChanged(before, after *corev1.Pod) {
	pod := after
	if pod == nil {
		pod = before
	}
	if pod.Spec.NodeName != "" {
		e.markStale(pod)
	}
}

func (e *Evictions) markStale(pods ...*corev1.Pod) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, pod := range pods {
		e.stale[cache.MetaObjectToName(pod)] = true
	}
}

func (e *Evictions) nodeChanged(before, after *corev1.Node) {
	for _, node := range []*corev1.Node{before, after} {
		if node != nil && len(noExecuteTaints(node)) > 0 {
			e.markStale(e.byNode.on(node.Name)...)
			return
		}
	}
}

func (e *Evictions) sliceChanged(before, after *resourcev1.ResourceSlice) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.taints.setSlice(before, after, e.env.Clock.Now()) {
		return
	}
	slice := after
	if slice == nil {
		slice = before
	}
	if node := slice.Spec.NodeName; node != nil {
		for _, pod := range e.byNode.on(*node) {
			e.stale[cache.MetaObjectToName(pod)] = true
		}
	} else {
		e.staleAll = true
	}
}

func (e *Evictions) ruleChanged(before, after *resourcev1beta2.DeviceTaintRule) {
	if before != nil && after != nil && before.Generation == after.Generation {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.taints.setRule(before, after, e.env.Clock.Now())
	e.staleAll = true
}

// React brings the countdowns up to date and, on the virtual clock, evicts the pods that are due.
// The cluster must be settled.
func (e *Evictions) React(ctx context.Context) (acted bool, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.staleAll {
		pods, _ := e.pods.List(labels.Everything())
		for _, pod := range pods {
			e.stale[cache.MetaObjectToName(pod)] = true
		}
	}
	stale := e.stale
	e.stale, e.staleAll = map[cache.ObjectName]bool{}, false
	for name := range stale {
		pod, due := e.count(name)
		if due != nil && e.env.Acting {
			acted = true
			if err := Evict(ctx, e.env.Client, pod, due.reason, due.message); err != nil && !apierrors.IsNotFound(err) {
				return acted, err
			}
		}
	}
	return acted, nil
}

// count sets the pod's timer, and returns its eviction if that is due.
func (e *Evictions) count(name cache.ObjectName) (*corev1.Pod, *eviction) {
	now := e.env.Clock.Now()
	nodeSince := now
	previous := e.countdowns[name]
	if previous != nil {
		previous.stop()
		delete(e.countdowns, name)
	}
	pod, err := e.pods.Pods(name.Namespace).Get(name.Name)
	if err != nil || pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil || podapi.IsPodTerminal(pod) {
		return nil, nil
	}
	if previous != nil && previous.uid == pod.UID && !previous.nodeSince.IsZero() {
		nodeSince = previous.nodeSince
	}
	current := &countdown{uid: pod.UID}
	evictions := e.deviceEvictions(pod)
	if due, ok := e.nodeEviction(pod, nodeSince); ok {
		current.nodeSince = nodeSince
		evictions = append(evictions, due)
	}
	if len(evictions) == 0 {
		return nil, nil
	}
	current.due = slices.MinFunc(evictions, func(a, b eviction) int { return a.at.Compare(b.at) })
	wait := current.due.at.Sub(now)
	if !e.env.Acting {
		wait += controllerSlack
	}
	if wait <= 0 {
		return pod, &current.due
	}
	current.stop = e.env.Clock.AfterFunc(wait, func() { e.markStale(pod) })
	e.countdowns[name] = current
	return nil, nil
}

// Evict marks a pod as disrupted and deletes it, without asking any disruption budget.
func Evict(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, reason, message string) error {
	status := pod.Status.DeepCopy()
	podapi.UpdatePodCondition(status, &corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: message})
	if _, _, _, err := podutil.PatchPodStatus(ctx, client, pod.Namespace, pod.Name, pod.UID, pod.Status, *status); err != nil {
		return err
	}
	return client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
}
