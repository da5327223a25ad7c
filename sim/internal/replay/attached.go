package replay

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	podapi "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/fleetsim/fleetsim/sim/internal/cluster"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/explain"
	"github.com/fleetsim/fleetsim/sim/internal/remote"
)

func (r *run) startCluster(ctx context.Context) (*cluster.Cluster, error) {
	if r.Against != nil {
		r.stage("connecting to the control plane")
		return cluster.Attach(ctx, r.clusterConfig(), r.Against)
	}
	r.stage("starting the control plane")
	return cluster.Start(ctx, r.clusterConfig())
}

// foreign holds for the claims of another control plane's own pods, which its informer cannot leave out.
func (r *run) foreign(object any) bool {
	claim, ok := object.(*resourcev1.ResourceClaim)
	return ok && r.Against != nil && claim.Labels[remote.RunLabel] != r.Against.Run && claim.Status.Allocation == nil
}

// quoteScheduler groups pods by what their scheduler said, where the cause cannot be worked out.
func quoteScheduler(pods []explain.Pod) (groups []event.PendingGroup) {
	for _, pending := range pods {
		detail := "has not been tried by the scheduler"
		if _, verdict := podapi.GetPodCondition(&pending.Pod.Status, corev1.PodScheduled); pending.Pod.Spec.NodeName != "" {
			detail = "has a node, and has not started"
		} else if verdict != nil {
			detail = "the scheduler says: " + verdict.Message
		}
		if i := slices.IndexFunc(groups, func(g event.PendingGroup) bool { return g.Workload == pending.Workload && g.Detail == detail }); i >= 0 {
			groups[i].Count++
		} else {
			groups = append(groups, event.PendingGroup{Workload: pending.Workload, Count: 1, Cause: "other", Detail: detail})
		}
	}
	return groups
}
