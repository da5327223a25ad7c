package observe

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetsim/fleetsim/nodes"
	"github.com/fleetsim/fleetsim/sim/internal/event"
)

func (o *Observer) nodeChanged(before, after *corev1.Node) {
	if after == nil {
		delete(o.starting, before.Name)
		o.setCards(PluginSource(before.Name), before.Name, 0)
		o.Emit(event.Record{NodeRemoved: &event.Named{Name: before.Name}})
		return
	}
	if before == nil {
		pool := after.Labels[nodes.PoolLabel]
		o.starting[after.Name] = true
		o.Emit(event.Record{Node: &event.Node{Name: after.Name, Pool: pool, HourlyCost: o.config.HourlyCost(after.Name, pool)}})
	}
	o.setCards(PluginSource(after.Name), after.Name, int(pluginCards(after)))
	if slices.ContainsFunc(after.Status.Conditions, isReady) {
		delete(o.starting, after.Name)
	}
}

func isReady(condition corev1.NodeCondition) bool {
	return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
}

// StartingNode is a ledger probe for KWOK, whose own queue cannot be seen: it names a node that
// has not yet been Ready, or gives "".
func (o *Observer) StartingNode() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name := range o.starting {
		return "node " + name + " is not Ready yet"
	}
	return ""
}
