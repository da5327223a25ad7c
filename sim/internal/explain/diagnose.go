package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

// inquiry is about one shape of pod.
type inquiry struct {
	*explainer
	pod      *corev1.Pod
	requests map[corev1.ResourceName]float64
	// limits are the requests that stand for devices.
	limits map[corev1.ResourceName]int64
	demand *demand
	held   []*resourcev1.ResourceClaim
	survey
	balances map[*option]*balance
}

// diagnose asks its questions in the order of precedence that docs/pending.md gives.
func (e *explainer) diagnose(ctx context.Context, pod *corev1.Pod, asked podClaims, members gang) reason {
	if e.fleet == nil {
		e.fleet = newFleet(e.State)
	}
	q := &inquiry{explainer: e, pod: pod, requests: requestsOf(pod, false), held: asked.allocated, balances: map[*option]*balance{}}
	q.limits = e.deviceLimits(q.requests)
	q.demand = e.demandOf(ctx, asked.wanted, q.limits)
	if why, found := q.malformed(); found {
		return why
	}
	if len(e.fleet.sites) == 0 {
		return reason{causeNodeSelection, "the cluster has no nodes"}
	}
	if err := q.surveyNodes(ctx); err != nil {
		return reason{causeOther, "the scheduler's filters fail on it: " + anonymous(err.Error(), pod)}
	}
	if why, found := q.unmatched(ctx); found {
		return why
	}
	if q.firstFit(ctx, q.demand, q.open, asIs) == nil {
		q.strand()
		return q.misfit(ctx)
	}
	if members.needed > 1 {
		q.strand()
		return q.gangMisfit(ctx, members)
	}
	return q.unplaced()
}

func (q *inquiry) malformed() (reason, bool) {
	for _, r := range q.demand.requests {
		for _, o := range r.options {
			if o.class == nil && o.DeviceClassName != "" {
				existing := "no class exists"
				if len(q.classes) > 0 {
					existing = "the classes are " + list(q.classes.names(), "and")
				}
				return reason{causeMissingClass, fmt.Sprintf("%s names the DeviceClass %s, which does not exist; %s", r.title, o.DeviceClassName, existing)}, true
			}
		}
	}
	return reason{}, false
}

// misfit explains a pod that no node can take as things are.
func (q *inquiry) misfit(ctx context.Context) reason {
	d := q.demand
	suitable := slices.DeleteFunc(slices.Clone(q.allowed), func(s *site) bool { return !d.matchesOn(s) })
	if len(suitable) == 0 {
		if len(q.allowed) > 0 && !slices.ContainsFunc(q.fleet.sites, d.matchesOn) {
			return q.scattered()
		}
		return q.excluded()
	}
	if !slices.ContainsFunc(suitable, q.largeEnough) {
		return q.tooLarge(suitable)
	}
	if q.firstFit(ctx, d, q.full, asIs) != nil {
		return q.crowdedOut()
	}
	if why, found := q.searchFailed(ctx); found {
		return why
	}
	if s := q.firstFit(ctx, d, q.allowed, withoutTaints); s != nil {
		return q.alsoFull(q.tainted(), s)
	}
	if len(d.constraints()) > 0 {
		if s := q.firstFit(ctx, d, q.allowed, withoutConstraints); s != nil {
			return q.alsoFull(q.constrained(), s)
		}
	}
	if q.enoughIsFree() {
		return q.fragmented()
	}
	if q.firstFit(ctx, d, q.barred, asIs) != nil {
		return q.barredFromRoom()
	}
	return q.exhausted()
}

func (q *inquiry) searchFailed(ctx context.Context) (reason, bool) {
	for _, s := range q.open {
		switch err := q.try(ctx, q.demand, s, asIs).err; {
		case errors.Is(err, errTooLong):
			return reason{causeTimeout, fmt.Sprintf("needs %s, and %d steps of search on %s found no combination; ask for fewer devices, or narrow the selectors",
				q.needs(), searchSteps, s.node.Name)}, true
		case err != nil:
			return reason{causeOther, fmt.Sprintf("the allocator fails on %s: %v", s.node.Name, err)}, true
		}
	}
	return reason{}, false
}

// unplaced explains a pod that would fit.
func (q *inquiry) unplaced() reason {
	for _, claim := range q.held {
		for _, result := range claim.Status.Allocation.Devices.Results {
			if p := q.fleet.pools[poolName{result.Driver, result.Pool}]; p != nil && p.device(result.Device) != nil {
				if taint := p.device(result.Device).repels(result.Tolerations); taint != nil {
					return reason{causeDeviceTaint, fmt.Sprintf("its claim %s already holds the device %s of %s, which has the taint %s; remove the taint, or tolerate it",
						claim.Name, result.Device, result.Pool, taintText(taint))}
				}
			}
		}
	}
	for _, c := range q.pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonSchedulerError {
			why := causeOther
			if strings.Contains(c.Message, "timed out") || strings.Contains(c.Message, context.DeadlineExceeded.Error()) {
				why = causeTimeout
			}
			return reason{why, "fits, but its last attempt ended in an error: " + anonymous(c.Message, q.pod)}
		}
	}
	return reason{causeOther, "fits, but had not been placed at this moment: it was still in the scheduler's queue, or the room is kept for a pod that has preempted others"}
}

// strand counts the cards that the pod matches, on the nodes that it asks for.
func (q *inquiry) strand() {
	for o := range q.demand.options {
		for _, s := range slices.Concat(q.allowed, q.barred) {
			for _, d := range o.matching[s.index] {
				if !d.plugin || o.resource == gpu.ResourceName {
					q.stranded.Insert(d.measure().cards...)
				}
			}
		}
	}
}
