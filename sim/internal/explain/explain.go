// Package explain says why pods are pending, by asking of the cluster's state what would have to
// change for each to fit. docs/pending.md defines the causes.
package explain

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/fleetsim/fleetsim/sim/internal/event"
)

// State is the cluster at one moment. Explain changes none of it.
// The fields from Nodes on are those of the same names in a scheduler.View.
type State struct {
	// Pending are the pods that have not started, bound or not, in a repeatable order.
	Pending   []Pod
	Templates []*resourcev1.ResourceClaimTemplate
	PodGroups []*schedulingv1alpha2.PodGroup

	// Nodes are sorted by name.
	Nodes []*corev1.Node
	// Placed are the unfinished pods that have a node.
	Placed []*corev1.Pod
	// Slices carry the taints of DeviceTaintRules too.
	Slices   []*resourcev1.ResourceSlice
	Claims   []*resourcev1.ResourceClaim
	Classes  []*resourcev1.DeviceClass
	Features structured.Features
	// ExtendedResources names the class behind each extended resource that DRA can provide.
	ExtendedResources map[corev1.ResourceName]string
	SchedulerNames    []string
	// NodeVerdicts returns, by name, the nodes that a filter other than device allocation rejects.
	NodeVerdicts func(context.Context, *corev1.Pod) (map[string]NodeVerdict, error)
}

// Pod is a pending pod and the workload that it is reported under.
type Pod struct {
	Pod      *corev1.Pod
	Workload string
}

// NodeVerdict is the first filter plugin to reject a node, and its reasons.
type NodeVerdict = struct {
	Plugin  string
	Reasons []string
}

type cause string

const (
	causeExhausted     cause = "exhausted"
	causeFragmentation cause = "fragmentation"
	causeSelector      cause = "selector"
	causeSelectorError cause = "selectorError"
	causeConstraint    cause = "constraint"
	causeDeviceTaint   cause = "deviceTaint"
	causeMissingClass  cause = "missingClass"
	causeMissingClaim  cause = "missingClaim"
	causeNodeResources cause = "nodeResources"
	causeNodeSelection cause = "nodeSelection"
	causeGang          cause = "gang"
	causeTimeout       cause = "timeout"
	causeStartup       cause = "startup"
	causeOther         cause = "other"
)

type reason struct {
	cause  cause
	detail string
}

// Explain gives every pending pod a cause. Groups come in the order of their first pods.
// If ctx ends, the pods not yet explained get the cause timeout.
func Explain(ctx context.Context, state State) event.Backlog {
	backlog := event.Backlog{Groups: []event.PendingGroup{}}
	if len(state.Pending) == 0 {
		return backlog
	}
	e := newExplainer(state)
	lines := map[event.PendingGroup]int{}
	for _, pending := range state.Pending {
		why := e.explain(ctx, pending.Pod)
		line := event.PendingGroup{Workload: pending.Workload, Cause: string(why.cause), Detail: why.detail}
		at, seen := lines[line]
		if !seen {
			at, lines[line] = len(backlog.Groups), len(backlog.Groups)
			backlog.Groups = append(backlog.Groups, line)
		}
		backlog.Groups[at].Count++
	}
	for c := range e.stranded {
		backlog.StrandedParts += c.free()
	}
	return backlog
}
