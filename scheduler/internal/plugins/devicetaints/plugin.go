// Package devicetaints is the DeviceTaints plugin. It rules out the nodes whose matching devices are all
// tainted against a claim, and in the packed mode steers tolerant claims to tainted devices.
// It works from the plan that DeviceSlices makes for the pod, and does nothing without it.
package devicetaints

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/deviceslices"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/index"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/packing"
)

// Name is the plugin's name in a scheduler configuration.
const Name = "DeviceTaints"

// Plugin is DeviceTaints.
type Plugin struct{ index *index.Index }

var (
	_ fwk.PreFilterPlugin   = &Plugin{}
	_ fwk.FilterPlugin      = &Plugin{}
	_ fwk.PreScorePlugin    = &Plugin{}
	_ fwk.ScorePlugin       = &Plugin{}
	_ fwk.EnqueueExtensions = &Plugin{}
	_ fwk.SignPlugin        = &Plugin{}
)

// New makes the plugin on the scheduler's device index.
func New(devices *index.Index) *Plugin { return &Plugin{index: devices} }

// Name implements fwk.Plugin.
func (pl *Plugin) Name() string { return Name }

// SignPod adds nothing to a signature: DeviceSlices already refuses to sign a pod with claims.
func (pl *Plugin) SignPod(context.Context, *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return nil, nil
}

// EventsToRegister lists what can give a pod an untainted device. A taint rule shows as a change to slices.
func (pl *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.Node, ActionType: fwk.Add | fwk.UpdateNodeLabel | fwk.UpdateNodeAllocatable}},
		{Event: fwk.ClusterEvent{Resource: fwk.ResourceSlice, ActionType: fwk.Add | fwk.Update}},
		{Event: fwk.ClusterEvent{Resource: fwk.DeviceClass, ActionType: fwk.Add | fwk.Update}},
		{Event: fwk.ClusterEvent{Resource: fwk.ResourceClaim, ActionType: fwk.Add | fwk.Update}, QueueingHintFn: isSchedulableAfterClaimChange},
		{Event: fwk.ClusterEvent{Resource: fwk.Pod, ActionType: fwk.UpdatePodGeneratedResourceClaim}, QueueingHintFn: isSchedulableAfterPodChange},
	}, nil
}

// isSchedulableAfterClaimChange wakes a pod when a claim of its own is made anew, allocated or freed.
func isSchedulableAfterClaimChange(_ klog.Logger, pod *corev1.Pod, oldObject, newObject any) (fwk.QueueingHint, error) {
	before, claim, err := schedutil.As[*resourceapi.ResourceClaim](oldObject, newObject)
	if err != nil {
		return fwk.Queue, err
	}
	if claim.Namespace != pod.Namespace || before != nil && before.UID == claim.UID && (before.Status.Allocation == nil) == (claim.Status.Allocation == nil) {
		return fwk.QueueSkip, nil
	}
	for i := range pod.Spec.ResourceClaims {
		if name, _, _ := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); name != nil && *name == claim.Name {
			return fwk.Queue, nil
		}
	}
	return fwk.QueueSkip, nil
}

func isSchedulableAfterPodChange(_ klog.Logger, pod *corev1.Pod, _, newObject any) (fwk.QueueingHint, error) {
	_, changed, err := schedutil.As[*corev1.Pod](nil, newObject)
	if err != nil || changed.UID == pod.UID {
		return fwk.Queue, err
	}
	return fwk.QueueSkip, nil
}

// PreFilter skips the plugin when there is no taint or no device to think about.
func (pl *Plugin) PreFilter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if deviceslices.MayWantDevices(pod) {
		// Once DeviceSlices has made its plan, the index must stay as it is for the cycle.
		if deviceslices.PlanOf(state) == nil {
			pl.index.Sync()
		}
		if pl.index.HasTaints() {
			return nil, nil
		}
	}
	return nil, fwk.NewStatus(fwk.Skip)
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (pl *Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Filter refuses a node that the allocator would refuse because of taints, and names a taint.
func (pl *Plugin) Filter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	plan := deviceslices.PlanOf(state)
	if plan == nil {
		return nil
	}
	if plan.Packed {
		if status := pl.refuseTaintedAllocation(pod, plan.Allocated); status != nil {
			return status
		}
	}
	if shape := plan.ShapeOn(node); shape != nil {
		if taint := pl.index.Node(node.Node()).BarredBy(node.Node(), shape); taint != nil {
			return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) had only matching devices with untolerated taint "+describe(taint))
		}
	}
	return nil
}

// refuseTaintedAllocation keeps a new pod off a shared claim whose device was tainted after it was
// allocated. Upstream's Filter does not look at the taints of an allocated claim.
func (pl *Plugin) refuseTaintedAllocation(pod *corev1.Pod, claims []*resourceapi.ResourceClaim) *fwk.Status {
	for _, claim := range claims {
		// Only upstream's PostFilter can free a claim that nobody else uses, so leave that claim to upstream.
		if users := claim.Status.ReservedFor; len(users) == 0 || resourceclaim.IsReservedForPod(pod, claim, false) {
			continue
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			if taint := index.Untolerated(pl.index.Taints(result), result.Tolerations); taint != nil {
				return fwk.NewStatus(fwk.UnschedulableAndUnresolvable,
					fmt.Sprintf("resourceclaim %s holds a device with untolerated taint %s", claim.Name, describe(taint)))
			}
		}
	}
	return nil
}

func describe(taint *resourceapi.DeviceTaint) string {
	return fmt.Sprintf("{%s: %s}", taint.Key, taint.Value)
}

// PreScore skips scoring unless the mode is packed and there are taints to steer by.
func (pl *Plugin) PreScore(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	if plan := deviceslices.PlanOf(state); plan != nil && plan.Packed && pl.index.HasTaints() {
		return nil
	}
	return fwk.NewStatus(fwk.Skip)
}

// A raw score is 0 where the pod would be evicted. Elsewhere it is 1, plus 1 on tainted devices, plus twice upstream's preference.
const (
	evicted = iota
	clean
	tainted
)

// Score prefers a node where the pod would get tainted devices, and shuns one where their taints would evict it.
func (pl *Plugin) Score(ctx context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	plan := deviceslices.PlanOf(state)
	if plan == nil || !plan.Packed {
		return clean, nil
	}
	switch plan.Placement(node).Tier {
	case packing.LastResort:
		return evicted, nil
	case packing.Reserved:
		return tainted + 2*plan.Preference(ctx, node), nil
	}
	return clean + 2*plan.Preference(ctx, node), nil
}

// ScoreExtensions implements fwk.ScorePlugin.
func (pl *Plugin) ScoreExtensions() fwk.ScoreExtensions { return pl }

// NormalizeScore steers only among the nodes that give the pod its best alternative.
func (pl *Plugin) NormalizeScore(_ context.Context, _ fwk.CycleState, _ *corev1.Pod, scores fwk.NodeScoreList) *fwk.Status {
	best := int64(0)
	for _, s := range scores {
		best = max(best, s.Score)
	}
	for i, s := range scores {
		switch {
		case s.Score == evicted:
			scores[i].Score = fwk.MinScore
		case s.Score == best && best%tainted == 0:
			scores[i].Score = fwk.MaxScore
		default:
			scores[i].Score = fwk.MaxScore / 2
		}
	}
	return nil
}
