package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podapi "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/models"
	"github.com/fleetsim/fleetsim/sim/internal/observe"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// The reasons on a pod's DisruptionTarget condition after a drain, and after its node was removed.
const (
	reasonDrained = "EvictionByEvictionAPI"
	reasonRemoved = "DeletionByPodGC"
)

// Blame returns the fault behind an eviction, or zero.
func (f *Fleet) Blame(eviction observe.Eviction) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch eviction.Reason {
	case models.ReasonNodeTaint:
		return f.failed[eviction.Node]
	case models.ReasonDeviceTaint:
		return f.blameTaint(eviction)
	case reasonDrained:
		return f.drained[eviction.Node]
	case reasonRemoved:
		return f.removed[eviction.Node]
	}
	return 0
}

// mark sets the fault behind a node's state, or clears it with zero.
func (f *Fleet) mark(states map[string]int, node string, fault int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if states[node] = fault; fault == 0 {
		delete(states, node)
	}
}

func (f *Fleet) node(name string) *corev1.Node {
	node, _ := f.cluster.Informers.Core().V1().Nodes().Lister().Get(name)
	return node
}

func (f *Fleet) poolNodes(name string) []string {
	names := make([]string, f.sizes[name])
	for i := range names {
		names[i] = f.scenario.Pool(name).NodeName(i)
	}
	return names
}

// choose picks the nodes of the set that exist and that the action would change.
func (f *Fleet) choose(set *scenario.NodeSet, changes func(node string) bool) []string {
	names := slices.Clone(set.Names)
	if len(names) == 0 {
		names = f.poolNodes(set.Pool)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return f.node(name) == nil || !changes(name) })
	if set.Count > 0 && set.Count < len(names) {
		names = names[:set.Count]
	}
	return names
}

func listNames(names []string) string {
	const shown = 4
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

func cardID(node string, card int) string { return fmt.Sprintf("%s/%d", node, card) }

func (f *Fleet) cardCount(name string) int {
	count := gpu.CountCards(f.slicesOf(name))
	if node := f.node(name); node != nil {
		plugin := node.Status.Allocatable[gpu.ResourceName]
		count += int(plugin.Value())
	}
	return count
}

func (f *Fleet) nodeOutage(kind, node string) event.Outage {
	outage := event.Outage{Name: kind + " " + node}
	for card := range f.cardCount(node) {
		outage.Cards = append(outage.Cards, cardID(node, card))
	}
	return outage
}

func (f *Fleet) fail(ctx context.Context, set *scenario.NodeSet, action *event.Action) error {
	names := f.choose(set, func(node string) bool { return f.failed[node] == 0 })
	action.Detail = listNames(names)
	for _, name := range names {
		f.mark(f.failed, name, f.fault(action))
		outage := f.nodeOutage("failed", name)
		outage.FailedNode = name
		action.Outages = append(action.Outages, outage)
		if err := f.cluster.FailNode(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) recover(ctx context.Context, set *scenario.NodeSet, action *event.Action) error {
	names := f.choose(set, func(node string) bool { return f.failed[node]+f.drained[node] > 0 })
	action.Detail = listNames(names)
	for _, name := range names {
		if err := f.restore(ctx, name, action); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) restore(ctx context.Context, node string, action *event.Action) error {
	if f.drained[node] > 0 {
		f.mark(f.drained, node, 0)
		f.drains.cancel(node)
		action.Restored = append(action.Restored, "drained "+node)
		if err := f.cordon(ctx, node, false); err != nil {
			return err
		}
	}
	if f.failed[node] == 0 {
		return nil
	}
	f.mark(f.failed, node, 0)
	action.Restored = append(action.Restored, "failed "+node)
	return f.cluster.RecoverNode(ctx, node)
}

// scale leaves the pool with its first Count nodes, so it also brings back one that a manifest deleted.
func (f *Fleet) scale(ctx context.Context, scale *scenario.Scale, action *event.Action) error {
	pool, names := f.scenario.Pool(scale.Pool), f.poolNodes(scale.Pool)
	absent := func(name string) bool { return f.gaps[name] && f.node(name) == nil }
	var added []scenario.Node
	for i := range scale.Count {
		if i >= len(names) || absent(names[i]) {
			added = append(added, pool.Node(i))
		}
	}
	surplus := slices.DeleteFunc(names[min(scale.Count, len(names)):], absent)
	f.sizes[pool.Name] = scale.Count
	if len(added)+len(surplus) == 0 {
		return nil
	}
	action.Detail = fmt.Sprintf("%s from %d to %d nodes", pool.Name, scale.Count-len(added)+len(surplus), scale.Count)
	if len(added) > 0 {
		for _, node := range added {
			delete(f.gaps, node.Name)
		}
		if err := Create(ctx, f.cluster.Admin, added); err != nil {
			return err
		}
		f.cluster.FleetChanged()
	}
	if len(surplus) == 0 {
		return nil
	}
	return f.Remove(ctx, surplus, action)
}

// Remove deletes nodes, and their pods as the pod garbage collector would but without its delay.
func (f *Fleet) Remove(ctx context.Context, names []string, action *event.Action) error {
	client := f.cluster.Admin
	for _, name := range names {
		f.gaps[name] = true
		f.mark(f.removed, name, f.fault(action))
		action.Restored = append(action.Restored, f.forgetTaints(name, func(cardTaint) bool { return true })...)
		if err := f.restore(ctx, name, action); err != nil {
			return err
		}
		if err := client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
			return err
		}
		if err := f.syncRules(ctx, name); err != nil {
			return err
		}
	}
	f.cluster.FleetChanged()
	// The garbage collector takes the slices meanwhile, and the scheduler stops using the nodes.
	if err := f.settle(ctx); err != nil {
		return err
	}
	for _, name := range names {
		for _, pod := range f.podsOn(name) {
			if !podapi.IsPodTerminal(pod) {
				if err := models.Evict(ctx, client, pod, reasonRemoved, "PodGC: node no longer exists"); ignoreNotFound(err) != nil {
					return err
				}
			}
			if err := client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)); ignoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
