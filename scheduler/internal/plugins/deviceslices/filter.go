package deviceslices

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/index"
)

// Filter gives the status that upstream's Filter would, in its words.
func (pl *Plugin) Filter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	plan := PlanOf(state)
	if plan == nil || plan.upstream {
		if plan != nil && plan.searches {
			pl.counters.allocatorCalls.Add(1)
		}
		return pl.DynamicResources.Filter(ctx, state, pod, node)
	}
	for _, name := range plan.scalars {
		if _, has := node.GetAllocatable().GetScalarResources()[name]; !has {
			return refuse("cannot fit resource")
		}
	}
	query := plan.queryOn(node)
	if query.Shape == nil {
		return nil
	}
	verdict, source, err := pl.index.Node(node.Node()).Check(ctx, node.Node(), query)
	switch source {
	case index.Remembered:
		pl.counters.memoHits.Add(1)
	case index.Searched:
		pl.counters.allocatorCalls.Add(1)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fwk.AsStatus(fmt.Errorf("node %s: timed out trying to allocate devices", node.Node().Name))
	case err != nil && ctx.Err() != nil:
		return refuse(fmt.Sprintf("asked by caller to stop allocating devices: %v", context.Cause(ctx)))
	case err != nil:
		return fwk.AsStatus(err)
	case !verdict.Fits:
		return refuse(cmp.Or(verdict.Refusal, "cannot allocate all claims"))
	}
	return nil
}

func refuse(reason string) *fwk.Status {
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reason)
}

// Reserve has upstream's plugin allocate on the chosen node, and then reserve what it allocated.
func (pl *Plugin) Reserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodeName string) *fwk.Status {
	// A pod group reserves twice, and the second time takes the allocation of the first.
	if plan := PlanOf(state); plan != nil && plan.query.Shape != nil && plan.committedTo != nodeName {
		node, err := pl.handle.SnapshotSharedLister().NodeInfos().Get(nodeName)
		if err != nil {
			return fwk.AsStatus(err)
		}
		if status := pl.commit(ctx, state, plan, pod, node); !status.IsSuccess() {
			// A claim or class has changed since PreFilter. An error retries the pod without waiting for an event.
			return fwk.AsStatus(fmt.Errorf("allocate devices on node %s: %s", nodeName, status.Message()))
		}
		plan.committedTo = nodeName
	}
	return pl.DynamicResources.Reserve(ctx, state, pod, nodeName)
}

func (pl *Plugin) commit(ctx context.Context, state fwk.CycleState, plan *Plan, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	query := plan.queryOn(node)
	if query.Shape == nil {
		return nil // a device plugin serves the pod
	}
	allocateFrom := func(view index.View) *fwk.Status {
		if status := pl.show(ctx, state, pod, view, false); !status.IsSuccess() {
			return status
		}
		pl.counters.allocatorCalls.Add(1)
		return pl.DynamicResources.Filter(ctx, state, pod, node)
	}
	devices := pl.index.Node(node.Node())
	var view index.View
	var chosen, searched bool
	if pl.packed {
		if view, chosen, searched = devices.Cheapest(ctx, node.Node(), query, plan.marketOn(node), plan.bidOn(node)); searched {
			pl.counters.allocatorCalls.Add(1)
		}
	} else {
		view, chosen = devices.FirstFit(node.Node(), query.Shape)
	}
	if chosen {
		if allocateFrom(view).IsSuccess() {
			return nil
		}
		pl.counters.delegate(pod.UID, ReasonRefusedChoice)
	}
	return allocateFrom(devices.View(node.Node()))
}
