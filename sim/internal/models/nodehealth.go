package models

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/retry"
	nodetopology "k8s.io/component-helpers/node/topology"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/kubernetes/pkg/controller/nodelifecycle"
	controllernode "k8s.io/kubernetes/pkg/controller/util/node"
	"k8s.io/kubernetes/pkg/util/taints"
)

// NodeHealth models the node lifecycle controller's timers: the grace period after which a silent
// node is Unknown, and the pace at which such nodes get their NoExecute taint.
type NodeHealth struct {
	env    Env
	timing NodeTiming
	nodes  corelisters.NodeLister
	pods   podsByNode

	mu     sync.Mutex
	silent map[string]*silence
	// recovered nodes may still carry the taint.
	recovered map[string]bool
	zones     map[string]*zonePace
	// wake is when React next has something to do, if stale is not set sooner.
	wake      time.Time
	stopTimer func()
	stale     bool
}

type silence struct {
	unknownAt        time.Time
	unknown, tainted bool
}

// zonePace is a token bucket that holds one token.
type zonePace struct {
	interval time.Duration
	nextAt   time.Time
}

// NewNodeHealth must be called before the informers start.
func NewNodeHealth(env Env, timing NodeTiming) (*NodeHealth, error) {
	pods, err := indexPodsByNode(env.Informers)
	return &NodeHealth{
		env: env, timing: timing, pods: pods,
		nodes:     env.Informers.Core().V1().Nodes().Lister(),
		silent:    map[string]*silence{},
		recovered: map[string]bool{},
		zones:     map[string]*zonePace{},
		stopTimer: func() {},
	}, err
}

// Silenced says that the node has stopped reporting.
func (h *NodeHealth) Silenced(node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.silent[node] == nil {
		h.silent[node] = &silence{unknownAt: h.env.Clock.Now().Add(h.timing.GracePeriod)}
	}
	delete(h.recovered, node)
	h.stale = true
}

// Recovered says that the node reports again.
func (h *NodeHealth) Recovered(node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.silent[node] != nil {
		delete(h.silent, node)
		h.recovered[node] = true
		h.stale = true
	}
}

// FleetChanged says that nodes have come or gone, which can change a zone's pace.
func (h *NodeHealth) FleetChanged() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stale = true
}

// Awaited says what the real controller has yet to do, or "".
func (h *NodeHealth) Awaited() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.env.Acting || len(h.silent)+len(h.recovered) == 0 {
		return ""
	}
	nodes, _ := h.nodes.List(labels.Everything())
	rules := h.timing.rules(nodes, isUnknown)
	for _, node := range nodes {
		tainted := taints.TaintExists(node.Spec.Taints, nodelifecycle.UnreachableTaintTemplate)
		switch silent := h.silent[node.Name] != nil; {
		case silent && !isUnknown(node):
			return "the grace period of node " + node.Name
		case silent && !tainted && rules.interval[nodetopology.GetZoneKey(node)] > 0:
			return "the tainting of node " + node.Name
		case tainted && (h.recovered[node.Name] || silent && rules.allDown):
			return "the untainting of node " + node.Name
		}
	}
	return ""
}

func isUnknown(node *corev1.Node) bool {
	_, ready := controllernode.GetNodeCondition(&node.Status, corev1.NodeReady)
	return ready != nil && ready.Status == corev1.ConditionUnknown
}

// React does what the controller would have done by now. The cluster must be settled.
func (h *NodeHealth) React(ctx context.Context) (acted bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := h.env.Clock.Now()
	if !h.env.Acting || !h.stale && (h.wake.IsZero() || now.Before(h.wake)) {
		return false, nil
	}
	h.stale, h.wake = false, time.Time{}
	h.stopTimer()

	nodes, _ := h.nodes.List(labels.Everything())
	down := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return h.silent[node.Name] == nil })
	slices.SortFunc(down, func(a, b *corev1.Node) int {
		return cmp.Or(h.silent[a.Name].unknownAt.Compare(h.silent[b.Name].unknownAt), cmp.Compare(a.Name, b.Name))
	})
	rules := h.timing.rules(nodes, func(node *corev1.Node) bool {
		return h.silent[node.Name] != nil && !now.Before(h.silent[node.Name].unknownAt)
	})
	h.setPaces(nodes, rules, now)
	for _, name := range slices.Sorted(maps.Keys(h.recovered)) {
		if _, err := h.nodes.Get(name); err == nil {
			if err := h.untaint(ctx, name); err != nil {
				return true, err
			}
		}
	}
	clear(h.recovered)
	for _, node := range down {
		if err := h.tend(ctx, node, rules, now); err != nil {
			return true, fmt.Errorf("acting on failed node %s: %w", node.Name, err)
		}
	}
	if !h.wake.IsZero() {
		h.stopTimer = h.env.Clock.AfterFunc(h.wake.Sub(now), func() {})
	}
	return true, nil
}

// setPaces follows SwapLimiter in nodelifecycle/scheduler/rate_limited_queue.go: a new bucket
// starts empty if the old one was.
func (h *NodeHealth) setPaces(nodes []*corev1.Node, rules zoneRules, now time.Time) {
	for _, node := range nodes {
		key := nodetopology.GetZoneKey(node)
		if h.zones[key] == nil {
			h.zones[key] = &zonePace{interval: h.timing.TaintInterval}
		}
		if pace, interval := h.zones[key], rules.interval[key]; pace.interval != interval {
			if pace.interval == 0 || now.Before(pace.nextAt) {
				pace.nextAt = now.Add(interval)
			}
			pace.interval = interval
		}
	}
}

func (h *NodeHealth) tend(ctx context.Context, node *corev1.Node, rules zoneRules, now time.Time) error {
	state, pace := h.silent[node.Name], h.zones[nodetopology.GetZoneKey(node)]
	if now.Before(state.unknownAt) {
		h.wakeBy(state.unknownAt)
		return nil
	}
	if !state.unknown {
		state.unknown = true
		if err := h.markUnknown(ctx, node.Name, now); err != nil {
			return err
		}
	}
	switch {
	case state.tainted && rules.allDown:
		state.tainted = false
		return h.untaint(ctx, node.Name)
	case state.tainted || pace.interval == 0:
	case now.Before(pace.nextAt):
		h.wakeBy(pace.nextAt)
	default:
		state.tainted, pace.nextAt = true, now.Add(pace.interval)
		taint := *nodelifecycle.UnreachableTaintTemplate
		taint.TimeAdded = &metav1.Time{Time: now}
		return controller.AddOrUpdateTaintOnNode(ctx, h.env.Client, node.Name, &taint)
	}
	return nil
}

func (h *NodeHealth) wakeBy(at time.Time) {
	if h.wake.IsZero() || at.Before(h.wake) {
		h.wake = at
	}
}

func (h *NodeHealth) untaint(ctx context.Context, node string) error {
	return controller.RemoveTaintOffNode(ctx, h.env.Client, node, nil, nodelifecycle.UnreachableTaintTemplate)
}

// markUnknown writes the conditions from which the real controller adds its NoSchedule taint.
func (h *NodeHealth) markUnknown(ctx context.Context, name string, now time.Time) error {
	nodes := h.env.Client.CoreV1().Nodes()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for i := range node.Status.Conditions {
			if condition := &node.Status.Conditions[i]; condition.Type != corev1.NodeNetworkUnavailable {
				condition.Status, condition.Reason = corev1.ConditionUnknown, "NodeStatusUnknown"
				condition.Message = "Kubelet stopped posting node status."
				condition.LastTransitionTime = metav1.NewTime(now)
			}
		}
		_, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return err
	}
	// A recorder without a channel drops its events.
	return controllernode.MarkPodsNotReady(ctx, h.env.Client, &record.FakeRecorder{}, h.pods.on(name), name)
}
