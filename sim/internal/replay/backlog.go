package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/kubernetes/pkg/features"

	"github.com/fleetsim/fleetsim/sim/internal/cluster"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/explain"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// explain logs why each pending pod is pending.
func (r *run) explain(ctx context.Context, at time.Duration) error {
	backlog, err := r.backlog(ctx)
	if err == nil {
		r.emit(event.Record{At: at, Backlog: &backlog})
	}
	return err
}

func (r *run) backlog(ctx context.Context) (event.Backlog, error) {
	var state explain.State
	var unsent []event.PendingGroup
	for _, waiting := range r.cluster.Observer.Pending() {
		if waiting.Pod != nil {
			state.Pending = append(state.Pending, explain.Pod{Pod: waiting.Pod, Workload: waiting.Workload})
		} else if i := slices.IndexFunc(unsent, func(g event.PendingGroup) bool { return g.Workload == waiting.Workload }); i >= 0 {
			unsent[i].Count++
		} else {
			unsent = append(unsent, event.PendingGroup{Workload: waiting.Workload, Count: 1, Cause: "other", Detail: "had only just been submitted"})
		}
	}
	var backlog event.Backlog
	if len(state.Pending) > 0 {
		if err := r.describeCluster(ctx, &state); errors.Is(err, cluster.ErrUnseen) {
			r.cluster.Observer.Find("externalCluster", "pending pods have no cause: "+err.Error())
			return event.Backlog{Groups: append(quoteScheduler(state.Pending), unsent...), Unexplained: true}, nil
		} else if err != nil {
			return backlog, fmt.Errorf("explaining the pending pods: %w", err)
		}
		backlog = explain.Explain(ctx, state)
		r.noteUpstreamHabits(backlog, state)
	}
	backlog.Groups = append(backlog.Groups, unsent...)
	return backlog, nil
}

func (r *run) describeCluster(ctx context.Context, state *explain.State) error {
	view, err := r.cluster.Inspect(ctx)
	if err != nil {
		return err
	}
	state.Nodes, state.Placed, state.Slices, state.Claims, state.Classes = view.Nodes, view.Placed, view.Slices, view.Claims, view.Classes
	state.Features, state.ExtendedResources = view.Features, view.ExtendedResources
	state.SchedulerNames, state.NodeVerdicts = view.SchedulerNames, view.NodeVerdicts
	if r.cluster.DRA {
		if state.Templates, err = r.cluster.Informers.Resource().V1().ResourceClaimTemplates().Lister().List(labels.Everything()); err != nil {
			return err
		}
	}
	if utilfeature.DefaultFeatureGate.Enabled(features.GenericWorkload) {
		state.PodGroups, err = r.cluster.Informers.Scheduling().V1alpha2().PodGroups().Lister().List(labels.Everything())
	}
	return err
}

// noteUpstreamHabits says when a pod waits because of something that Kubernetes does, and that a
// reader might take for a fault of the simulator.
func (r *run) noteUpstreamHabits(backlog event.Backlog, state explain.State) {
	priorities := map[string]int32{}
	for _, pending := range state.Pending {
		priorities[pending.Workload] = corehelpers.PodPriority(pending.Pod)
	}
	for _, group := range backlog.Groups {
		find := func(kind, why string) { r.cluster.Observer.Find(kind, "pods of "+group.Workload+" "+why) }
		outranked := func(holder *corev1.Pod) bool {
			hasDevices := len(holder.Spec.ResourceClaims) > 0 || holder.Status.ExtendedResourceClaimStatus != nil
			return hasDevices && corehelpers.PodPriority(holder) < priorities[group.Workload]
		}
		if (group.Cause == "exhausted" || group.Cause == "fragmentation") && slices.ContainsFunc(state.Placed, outranked) {
			find("noDevicePreemption", "wait while pods of lower priority hold devices, because Kubernetes v1.36 never preempts for a DRA device")
		}
		if group.Cause == "fragmentation" && !explain.Oversized(group) && r.Scenario.Scheduler.Profile != scenario.Packed && r.Against == nil {
			find("firstFit", "wait beside free capacity; Kubernetes spreads pods over nodes and takes the first device that fits, which `scheduler.profile: packed` avoids")
		}
		if group.Cause == "selectorError" {
			find("selectorError", "have a selector that fails on some device; Kubernetes retries that for ever as a scheduling error, even if other devices match")
		}
	}
}
