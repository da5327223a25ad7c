package remote

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	podapi "k8s.io/kubernetes/pkg/api/v1/pod"
	nodeutil "k8s.io/kubernetes/pkg/util/node"

	"github.com/fleetsim/fleetsim/sim/internal/clock"
	"github.com/fleetsim/fleetsim/sim/internal/settle"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/watch"
)

// admissionDelay is twice the period at which a server reloads its policies
// (apiserver/pkg/admission/plugin/policy/generic/policy_source.go).
const admissionDelay = 2 * time.Second

// unadmitted are the resources that a run writes and admission does not wait for.
var unadmitted = sets.New("pods", "nodes", "resourceslices", "deviceclasses", "podgroups")

// activity stands in for the ledger's proof of idleness, which needs a view inside each component.
type activity struct {
	target *Target
	ledger *settle.Ledger
	clock  clock.Clock
	// alarm has the ledger look again when a quiet period is over.
	alarm *time.Timer

	mu                    sync.Mutex
	changed, rulesChanged time.Time
	// unseenNodes have been created, and not yet shown by the watch.
	unseenNodes int
	hasNodes    bool
	// The nodes that are not Ready, those still tainted for it, and the pods that the cluster has yet to act on.
	unready, tainted, unattended sets.Set[types.UID]
}

func newActivity(t *Target, ledger *settle.Ledger, clock clock.Clock) *activity {
	a := &activity{
		target: t, ledger: ledger, clock: clock, alarm: time.AfterFunc(0, ledger.Poke),
		unready: sets.New[types.UID](), tainted: sets.New[types.UID](), unattended: sets.New[types.UID](),
	}
	ledger.AddProbe(a.busy)
	return a
}

func (a *activity) watch(factory informers.SharedInformerFactory, dra bool) error {
	core := factory.Core().V1()
	err := errors.Join(
		watch.Changes(core.Pods().Informer(), a.podChanged), watch.Changes(core.Nodes().Informer(), a.nodeChanged),
		watch.Changes(core.Namespaces().Informer(), func(_, _ *corev1.Namespace) { a.touch() }))
	if !dra {
		return err
	}
	resource := factory.Resource().V1()
	return errors.Join(err,
		watch.Changes(resource.ResourceSlices().Informer(), func(_, _ *resourcev1.ResourceSlice) { a.touch() }),
		watch.Changes(resource.ResourceClaims().Informer(), func(before, after *resourcev1.ResourceClaim) {
			if claim := cmp.Or(after, before); claim.Labels[RunLabel] == a.target.Run || claim.Status.Allocation != nil {
				a.touch()
			}
		}))
}

func (a *activity) touch() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.changed = time.Now()
}

func (a *activity) wrote(resource string, created bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.changed = time.Now()
	if !unadmitted.Has(resource) {
		a.rulesChanged = a.changed
	}
	if resource == "nodes" && created {
		a.unseenNodes++
		a.hasNodes = true
	}
}

// include adds or removes a member, and says if that changed the set.
func include(set sets.Set[types.UID], uid types.UID, member bool) bool {
	was := set.Has(uid)
	if member {
		set.Insert(uid)
	} else {
		set.Delete(uid)
	}
	return was != member
}

// nodeChanged takes no notice of heartbeats, which never stop.
func (a *activity) nodeChanged(before, after *corev1.Node) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if before == nil {
		a.unseenNodes--
	}
	uid := cmp.Or(after, before).UID
	readiness := include(a.unready, uid, after != nil && !nodeutil.IsNodeReady(after))
	taint := include(a.tainted, uid, after != nil && slices.ContainsFunc(after.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }))
	if before == nil || after == nil || readiness || taint {
		a.changed = time.Now()
	}
}

func (a *activity) podChanged(before, after *corev1.Pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.changed = time.Now()
	include(a.unattended, cmp.Or(after, before).UID, after != nil && isUnattended(after))
}

// isUnattended holds while the scheduler has given no verdict on a pod, or KWOK has not started it.
func isUnattended(pod *corev1.Pod) bool {
	_, verdict := podapi.GetPodCondition(&pod.Status, corev1.PodScheduled)
	return pod.Status.Phase == corev1.PodPending && (pod.Spec.NodeName != "" || verdict == nil)
}

// quietFor needs a.mu.
func (a *activity) quietFor() time.Duration {
	if a.unseenNodes > 0 || len(a.unready)+len(a.tainted)+len(a.unattended) > 0 {
		return a.target.Patience()
	}
	return a.target.Quiet
}

// busy is the ledger's probe. Before time zero it waits only for nodes, so that the time until
// the fleet is Ready has no quiet period in it.
func (a *activity) busy() string {
	a.mu.Lock()
	starting, left := a.unseenNodes > 0 || len(a.unready) > 0, a.quietFor()-time.Since(a.changed)
	a.mu.Unlock()
	switch {
	case !starting && (a.clock.Elapsed() == 0 || left <= 0):
		return ""
	case left <= 0:
		a.ledger.Fail(source.Problems{{Position: flag, Cause: fmt.Sprintf("the scenario's nodes are not Ready, and nothing has changed for %s", a.target.Patience()),
			Fix: "run KWOK on the cluster, managing all nodes or those annotated kwok.x-k8s.io/node=fake"}})
	default:
		a.alarm.Reset(left)
	}
	return "the quiet period"
}

// untilInForce is how long to wait before asking again, or zero. A new fleet gets a whole quiet
// period, so that no measured pod finds the scheduler still reading it.
func (a *activity) untilInForce() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	wait := admissionDelay - time.Since(a.rulesChanged)
	if a.hasNodes && a.clock.Elapsed() == 0 {
		wait = max(wait, min(a.quietFor()-time.Since(a.changed), a.target.Quiet))
	}
	return max(wait, 0)
}
