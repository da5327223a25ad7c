package podsync

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/kubernetes/pkg/kubelet/events"

	"github.com/fleetsim/fleetsim/nodes/host"
)

// syncFrequency is when a pod is looked at again after a failure to prepare, which SyncPod does not return as an error.
const syncFrequency = time.Minute

// preparedClaim is a claim that a node's driver has prepared, or is preparing.
type preparedClaim struct {
	readyAt time.Time
	users   int
}

func hasClaims(pod *corev1.Pod) bool {
	return len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil
}

// claimsOf names the pod's claims. The scheduler has seen to it that a pod may use them, unless it was bound by hand.
func (e *Engine) claimsOf(r *resident) (keys []string, problem string) {
	pod := r.pod
	for i := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err != nil {
			return nil, err.Error()
		}
		if name == nil {
			continue
		}
		if r.byHand {
			switch claim := e.config.Claim(pod.Namespace, *name); {
			case claim == nil:
				return nil, fmt.Sprintf("fetch ResourceClaim %s: not found", *name)
			case !resourceclaim.IsReservedForPod(pod, claim, true):
				return nil, fmt.Sprintf("pod %s is not allowed to use ResourceClaim %s, which is not allocated and reserved for it", pod.Name, *name)
			}
		}
		keys = append(keys, pod.Namespace+"/"+*name)
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		keys = append(keys, pod.Namespace+"/"+extended.ResourceClaimName)
	}
	return keys, ""
}

// prepare follows PrepareResources (pkg/kubelet/cm/dra/manager.go): one call for the claims that the node has yet to prepare.
func (e *Engine) prepare(r *resident) {
	const failure = "Failed to prepare dynamic resources: prepare dynamic resources: "
	m, s := r.machine, &r.startup
	keys, problem := e.claimsOf(r)
	if problem != "" {
		e.awaitingClaims[r.pod.UID] = r
		e.block(r, events.FailedPrepareDynamicResources, failure+problem)
		return
	}
	driver, readyAt := m.settings.Driver, e.now
	if s.failedPrepares < driver.PrepareFailures && slices.ContainsFunc(keys, func(key string) bool { return m.claims[key] == nil }) {
		e.after(r, driver.Prepare, func() {
			s.failedPrepares++
			e.report(r, host.Report{FailedPrepare: true})
			e.block(r, events.FailedPrepareDynamicResources, failure+"NodePrepareResources: the driver returned an error")
			e.after(r, syncFrequency, func() { e.prepare(r) })
		})
		return
	}
	for _, key := range keys {
		if m.claims[key] == nil {
			m.claims[key] = &preparedClaim{readyAt: e.now.Add(driver.Prepare)}
		}
		m.claims[key].users++
		readyAt = later(readyAt, m.claims[key].readyAt)
	}
	r.claims, s.blocked = keys, ""
	e.after(r, readyAt.Sub(e.now), func() { e.createSandbox(r) })
}

// after takes the pod's next step once a delay has passed.
func (e *Engine) after(r *resident, delay time.Duration, step func()) {
	if delay <= 0 {
		step()
		return
	}
	e.showProgress(r)
	r.startup.next = e.agenda.add(e.now.Add(delay), true, step)
}

// ClaimChanged reports whether any pod waits for a claim of either kind, and so has news.
func (e *Engine) ClaimChanged() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.awaitingClaims) == 0 {
		return false
	}
	e.nodeNews = append(e.nodeNews, func() {
		waiting := e.inOrder(e.awaitingClaims)
		clear(e.awaitingClaims)
		for _, r := range waiting {
			e.mount(r)
		}
	})
	return true
}

// Unprepared says whether a pod whose containers have stopped may be called terminal. If not, PodChanged follows.
func (e *Engine) Unprepared(uid types.UID) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	r := e.residents[uid]
	if r == nil || r.machine.settings.Driver.Unprepare == 0 || r.unprepared {
		return true
	}
	if !r.gone {
		e.stopped[uid] = r
	}
	return false
}

func (e *Engine) unprepareStopped() {
	for _, r := range e.inOrder(e.stopped) {
		if r.gone {
			continue
		}
		e.halt(r)
		var delay time.Duration
		if e.dropClaims(r) {
			delay = r.machine.settings.Driver.Unprepare
		}
		r.startup.next = e.agenda.add(e.now.Add(delay), true, func() {
			r.unprepared = true
			e.config.PodChanged(r.pod)
		})
	}
	clear(e.stopped)
}

// dropClaims reports whether the pod was the last on its node to use one.
func (e *Engine) dropClaims(r *resident) (last bool) {
	claims := r.machine.claims
	for _, key := range r.claims {
		if claims[key].users--; claims[key].users == 0 {
			delete(claims, key)
			last = true
		}
	}
	r.claims = nil
	return last
}

func (e *Engine) inOrder(residents map[types.UID]*resident) []*resident {
	return slices.SortedFunc(maps.Values(residents), func(a, b *resident) int { return e.config.Compare(a.pod, b.pod) })
}
