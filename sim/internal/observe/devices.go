package observe

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/audit"
	"github.com/fleetsim/fleetsim/sim/internal/event"
)

// claim is an allocated claim, and the pods that the log has credited with it.
type claim struct{ users []types.UID }

func (o *Observer) sliceChanged(before, after *resourcev1.ResourceSlice) {
	slice := cmp.Or(after, before)
	if after == nil {
		o.audit.DeleteSlice(before)
	} else {
		o.violated(o.audit.SetSlice(after))
	}
	pool, node := audit.PoolOf(slice), ""
	if slice.Spec.NodeName != nil {
		node = *slice.Spec.NodeName
	}
	o.setCards(pool, node, o.audit.Cards(pool))
}

func (o *Observer) setCards(source, node string, count int) {
	if o.cards[source] != count {
		o.cards[source] = count
		o.Emit(event.Record{Cards: &event.Cards{Source: source, Node: node, Count: count}})
	}
}

func (o *Observer) violated(violations []audit.Violation) {
	for _, violation := range violations {
		o.Emit(event.Record{Finding: &event.Finding{Kind: string(violation.Kind), Message: violation.Message, Violation: true}})
	}
}

func (o *Observer) claimChanged(before, after *resourcev1.ResourceClaim) {
	if after != nil && after.Status.Allocation != nil {
		o.claimInUse(after)
		return
	}
	if before != nil && o.claims[before.UID] != nil {
		o.audit.DeleteClaim(before)
		delete(o.claims, before.UID)
		o.Emit(event.Record{ClaimReleased: &event.ClaimReleased{Claim: string(before.UID)}})
	}
}

func (o *Observer) claimInUse(object *resourcev1.ResourceClaim) {
	state, known := o.claims[object.UID]
	if !known {
		state = &claim{}
		o.claims[object.UID] = state
	}
	record := &event.ClaimAllocated{Claim: string(object.UID), Namespace: object.Namespace, Restored: o.restoring}
	name := ""
	for _, user := range object.Status.ReservedFor {
		p := o.podByUID(object.Namespace, user.Name, user.UID)
		if p == nil || slices.Contains(state.users, user.UID) {
			continue
		}
		if !p.submitted {
			o.submitted(p, o.vacancy(p.Workload), o.config.Clock.Elapsed())
		}
		state.users = append(state.users, user.UID)
		record.Pods = append(record.Pods, p.ID)
		p.devices = append(p.devices, object.Status.Allocation.Devices.Results...)
		if object.GenerateName != "" {
			name = fmt.Sprintf("%s/%s (%s)", p.Namespace, p.Name, cmp.Or(object.Annotations[resourcev1.PodResourceClaimAnnotation], "extended resources"))
		}
	}
	if !known {
		o.violated(o.audit.SetClaim(object, name))
		for _, use := range o.audit.Usage(object) {
			record.Devices = append(record.Devices, event.Device{Source: use.Pool, Name: use.Device, Card: use.Card, Parts: use.Parts})
		}
	}
	if !known || len(record.Pods) > 0 {
		o.Emit(event.Record{ClaimAllocated: record})
	}
}

// PluginSource names a node's device plugin as a source of cards.
func PluginSource(node string) string { return "device-plugin/" + node }

func pluginCards(node *corev1.Node) int64 {
	allocatable := node.Status.Allocatable[gpu.ResourceName]
	return allocatable.Value()
}

// takePluginCards counts a pod's limit on a node that has a device plugin. Elsewhere the same
// limit is met by a claim.
func (o *Observer) takePluginCards(p *pod, object *corev1.Pod) {
	node, err := o.nodes.Get(object.Spec.NodeName)
	if err != nil || pluginCards(node) == 0 {
		return
	}
	requested := resourcehelper.PodRequests(object, resourcehelper.PodResourcesOptions{})[gpu.ResourceName]
	if p.pluginCards = requested.Value(); p.pluginCards <= 0 {
		return
	}
	if o.pluginUse[node.Name] += p.pluginCards; o.pluginUse[node.Name] > pluginCards(node) {
		o.violated([]audit.Violation{{Kind: audit.CapacityOvercommit, Message: fmt.Sprintf("pod %s/%s brings the use of %s on node %s to %d of %d",
			p.Namespace, p.Name, gpu.ResourceName, node.Name, o.pluginUse[node.Name], pluginCards(node))}})
	}
	o.Emit(event.Record{ClaimAllocated: &event.ClaimAllocated{
		Claim: string(object.UID), Namespace: object.Namespace, Pods: []event.PodID{p.ID}, Plugin: true,
		Devices: []event.Device{{Source: PluginSource(node.Name), Name: gpu.ResourceName, Parts: p.pluginCards * gpu.PartsPerCard}},
	}})
}

func (o *Observer) freePluginCards(p *pod, object *corev1.Pod) {
	if p.pluginCards > 0 {
		o.pluginUse[object.Spec.NodeName] -= p.pluginCards
		p.pluginCards = 0
		o.Emit(event.Record{ClaimReleased: &event.ClaimReleased{Claim: string(object.UID)}})
	}
}
