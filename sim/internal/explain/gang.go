package explain

import (
	"context"
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
)

// gang counts a pod group's members. It is zero for a pod that can start alone.
type gang struct {
	// needed must start together, and waiting have no node.
	needed, waiting int
	// stuck are waiting members that the scheduler will not try.
	stuck int
}

func groupName(pod *corev1.Pod) (name types.NamespacedName, member bool) {
	if group := pod.Spec.SchedulingGroup; group != nil && group.PodGroupName != nil {
		return types.NamespacedName{Namespace: pod.Namespace, Name: *group.PodGroupName}, true
	}
	return name, false
}

func (e *explainer) countGangs() {
	e.gangs = map[types.NamespacedName]gang{}
	for name, group := range e.groups {
		if policy := group.Spec.SchedulingPolicy.Gang; policy != nil {
			e.gangs[name] = gang{needed: int(policy.MinCount)}
		}
	}
	tally := func(pod *corev1.Pod, add func(*gang)) {
		name, _ := groupName(pod)
		if members, isGang := e.gangs[name]; isGang {
			add(&members)
			e.gangs[name] = members
		}
	}
	for _, pod := range e.Placed {
		tally(pod, func(g *gang) { g.needed-- })
	}
	for _, pending := range e.Pending {
		if pod := pending.Pod; pod.Spec.NodeName == "" && !e.placed.Has(pod.UID) {
			tally(pod, func(g *gang) {
				g.waiting++
				_, held := e.heldBack(pod)
				if _, _, hasClaims := e.claimsOf(pod); held || !hasClaims {
					g.stuck++
				}
			})
		}
	}
}

// gangOf leaves the group's name out of its sentences, so that equal gangs share a line.
func (e *explainer) gangOf(pod *corev1.Pod) (members gang, why reason, ok bool) {
	name, member := groupName(pod)
	members = e.gangs[name]
	switch {
	case member && e.groups[name] == nil:
		return members, reason{causeGang, fmt.Sprintf("belongs to the PodGroup %s, which does not exist in the namespace %s", name.Name, name.Namespace)}, false
	case members.waiting < members.needed:
		return members, reason{causeGang, fmt.Sprintf("its gang needs %d pods to start together, and only %d %s",
			members.needed, members.waiting, verb(members.waiting, "exists", "exist"))}, false
	case members.waiting-members.stuck < members.needed:
		return members, reason{causeGang, fmt.Sprintf("its gang needs %d pods to start together, and %d of the %d cannot be tried, for reasons of their own",
			members.needed, members.stuck, members.waiting)}, false
	}
	return members, why, true
}

// gangMisfit explains a member that would fit alone, by counting how many like it would.
func (q *inquiry) gangMisfit(ctx context.Context, members gang) reason {
	room := 0
	var taken []resourcev1.DeviceRequestAllocationResult
	for _, s := range q.open {
		if !q.try(ctx, q.demand, s, asIs).fits {
			continue
		}
		for range min(q.copiesByRequests(s), members.needed-room) {
			result := q.allocate(ctx, q.demand.claimsOn(s, asIs), s, taken)
			if !result.fits {
				break
			}
			room, taken = room+1, append(taken, result.results...)
		}
		if room >= members.needed {
			return reason{causeGang, fmt.Sprintf("its gang needs %d pods to start together; there is room for that many like this one, so either another member does not fit, "+
				"the gang's affinity or topology rules keep them apart, or it had not been tried at this moment", members.needed)}
		}
	}
	each := ""
	if len(q.demand.requests) > 0 {
		each = ", each with " + q.needs()
	}
	return reason{causeGang, fmt.Sprintf("its gang needs %d pods to start together%s; there is room for only %d", members.needed, each, room)}
}

// copiesByRequests is how many such pods an open node has the CPU, memory and device-plugin cards for.
func (q *inquiry) copiesByRequests(s *site) int {
	copies := float64(math.MaxInt32)
	for name, amount := range q.requests {
		if s.allocatable(name) > 0 {
			copies = min(copies, s.free(name)/amount+slack)
		}
	}
	return int(copies)
}
