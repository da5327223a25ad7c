package stepping

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/fleetsim/fleetsim/scheduler/internal/change"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins"
)

// nodeLocal lists the plugins whose rejection of a node stands until that node, or a device that
// it can reach, gains room.
var nodeLocal = sets.New(
	names.NodeUnschedulable, names.NodeName, names.TaintToleration, names.NodeAffinity, names.NodePorts,
	names.NodeResourcesFit, names.NodeDeclaredFeatures, names.DynamicResources,
	plugins.DeviceSlicesName, plugins.DeviceTaintsName,
)

// turn is one scheduling cycle.
type turn struct {
	unit  *unit
	infos []*framework.QueuedPodInfo
	// nodes, if not nil, are the only ones worth filtering.
	nodes sets.Set[string]
	// nominated are the members' nominations before the cycle.
	nominated []string
	failures  map[types.UID]*fwk.Status
}

func (t *turn) info(pod types.UID) *framework.QueuedPodInfo {
	for _, info := range t.infos {
		if info.Pod.UID == pod {
			return info
		}
	}
	return nil
}

// next returns the turn of the first unit that is due, or nil.
func (q *podQueue) next() *turn {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ready.Len() == 0 {
		return nil
	}
	c := (*q.ready)[0]
	t := &turn{unit: c.units[0], nodes: c.nodes, failures: map[types.UID]*fwk.Status{}}
	for i, member := range t.unit.members {
		t.nominated = append(t.nominated, member.nominated)
		t.infos = append(t.infos, &framework.QueuedPodInfo{
			PodInfo: podInfo(member.pod), Attempts: 1, UnschedulablePlugins: sets.New[string](),
			// podGroupInfoForPod in pkg/scheduler/schedule_one_podgroup.go orders a gang by this.
			InitialAttemptTimestamp: new(time.Unix(int64(i), 0)),
		})
	}
	return t
}

// finish files the unit by how its turn went.
func (q *podQueue) finish(t *turn) {
	q.mu.Lock()
	defer q.mu.Unlock()
	u := t.unit
	for i, member := range u.members {
		if before := t.nominated[i]; before != "" && before != member.nominated {
			q.gains.add(change.Freed, before)
		}
	}
	if len(t.failures) < len(u.members) || u.class == nil {
		q.dissolve(u)
		for _, member := range u.members {
			if t.failures[member.pod.UID] == nil {
				member.binding = true
				q.stale.Delete(member)
			}
		}
		return
	}

	needs, local := t.outlook()
	// The failure speaks for the class only if the unit still has its shape. A nomination, or
	// labels that turn out to matter, set it apart, and the next unit is then tried too.
	c := u.class
	if q.shaper.ofUnit(u.members).key != c.key {
		stale := q.stale.Intersection(sets.New(u.members...))
		q.dissolve(u)
		q.stale.Delete(u.members...)
		q.markStale(stale)
		c = q.enlist(u.members)
	}
	var nodes sets.Set[string]
	if local {
		nodes = sets.New[string]()
	}
	q.sleep(c, needs, nodes)
}

// outlook says what change could reverse a failure, and whether only on the nodes that it touches.
func (t *turn) outlook() (needs change.Kind, local bool) {
	needs, local = change.Freed, t.unit.members[0].pod.Spec.SchedulingGroup == nil
	if t.unit.shape.related {
		needs, local = change.Placed, false
	}
	for _, member := range t.unit.members {
		status := t.failures[member.pod.UID]
		var misfit *framework.FitError
		switch {
		case !status.IsRejected():
			// A selector's error goes away when the device that it stumbles on is taken.
			needs, local = change.Placed, false
		case errors.As(status.AsError(), &misfit):
			rejectors := misfit.Diagnosis.UnschedulablePlugins
			if rejectors.Has(names.InterPodAffinity) || rejectors.Has(names.PodTopologySpread) {
				needs, member.labelsMatter = change.Placed, true
			}
			local = local && nodeLocal.IsSuperset(rejectors) && misfit.Diagnosis.PreFilterMsg == ""
		default:
			local = false
		}
		local = local && member.nominated == ""
	}
	return needs, local
}
