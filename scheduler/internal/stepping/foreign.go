package stepping

import (
	"slices"

	"k8s.io/kubernetes/pkg/scheduler"
	intree "k8s.io/kubernetes/pkg/scheduler/framework/plugins"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins"
)

// hasForeignFilter says whether a plugin of the user's can reject pods. It may read anything of a pod and
// of the cluster, so no two pods are known to be equal, and no node is known to reject a pod again.
func hasForeignFilter(sched *scheduler.Scheduler) bool {
	upstream, ours := intree.NewInTreeRegistry(), plugins.Registry(nil)
	for _, profile := range sched.Profiles {
		enabled := profile.ListPlugins()
		for _, plugin := range slices.Concat(enabled.PreFilter.Enabled, enabled.Filter.Enabled) {
			if upstream[plugin.Name] == nil && ours[plugin.Name] == nil {
				return true
			}
		}
	}
	return false
}
