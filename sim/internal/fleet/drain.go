package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podapi "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/importer/snapshot"
	"github.com/fleetsim/fleetsim/sim/internal/observe"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/watch"
)

// drains holds the pods that a drain has yet to evict, in the order in which it tries them.
type drains struct {
	waiting []drainee
	// worthTrying is set when there is a new pod, or a disruption budget has changed.
	worthTrying atomic.Bool
}

type drainee struct {
	observe.Identity
	pod *corev1.Pod
	// refusal is the server's latest reason for not evicting it.
	refusal string
}

func (d *drains) cancel(node string) {
	d.waiting = slices.DeleteFunc(d.waiting, func(w drainee) bool { return w.pod.Spec.NodeName == node })
}

// watchBudgets retries when a budget changes, where kubectl drain would poll every five seconds.
func (f *Fleet) watchBudgets(retry func()) error {
	if !slices.ContainsFunc(f.scenario.Events, func(e scenario.Event) bool { return e.Kind == scenario.DrainNodes }) {
		return nil
	}
	budgets := f.cluster.Informers.Policy().V1().PodDisruptionBudgets().Informer()
	defer f.cluster.StartInformers()
	return watch.Changes(budgets, func(_, _ *policyv1.PodDisruptionBudget) {
		f.drains.worthTrying.Store(true)
		retry()
	})
}

func (f *Fleet) cordon(ctx context.Context, node string, on bool) error {
	patch := fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on)
	_, err := f.cluster.Admin.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// drain does as `kubectl drain --force --ignore-daemonsets`: it cordons every node, then evicts.
func (f *Fleet) drain(ctx context.Context, set *scenario.NodeSet, action *event.Action) error {
	names := f.choose(set, func(node string) bool { return f.drained[node] == 0 })
	action.Detail = listNames(names)
	for _, name := range names {
		f.mark(f.drained, name, f.fault(action))
		action.Outages = append(action.Outages, f.nodeOutage("drained", name))
		if err := f.cordon(ctx, name, true); err != nil {
			return err
		}
	}
	if err := f.settle(ctx); err != nil {
		return err
	}
	for _, name := range names {
		var pods []drainee
		for _, pod := range f.podsOn(name) {
			imported, _ := snapshot.Owner(pod)
			if owner := metav1.GetControllerOf(pod); (owner == nil || owner.Kind != "DaemonSet") && imported != "DaemonSet" && imported != "Node" {
				pods = append(pods, drainee{Identity: f.cluster.Observer.Identify(pod), pod: pod})
			}
		}
		slices.SortFunc(pods, func(a, b drainee) int { return a.Compare(b.Identity) })
		f.drains.waiting = append(f.drains.waiting, pods...)
	}
	f.drains.worthTrying.Store(true)
	_, err := f.ContinueDrains(ctx)
	return err
}

// ContinueDrains asks again for the evictions that were refused, and says if any went through.
func (f *Fleet) ContinueDrains(ctx context.Context) (acted bool, err error) {
	if !f.drains.worthTrying.Swap(false) {
		return false, nil
	}
	lister := f.cluster.Informers.Core().V1().Pods().Lister()
	var refused []drainee
	for _, w := range f.drains.waiting {
		current, err := lister.Pods(w.pod.Namespace).Get(w.pod.Name)
		if err != nil || current.UID != w.pod.UID || current.DeletionTimestamp != nil || podapi.IsPodTerminal(current) {
			continue
		}
		var status apierrors.APIStatus
		switch err := f.requestEviction(ctx, current); {
		case ignoreNotFound(err) == nil:
			acted = true
		case errors.As(err, &status):
			w.refusal = status.Status().Message
			refused = append(refused, w)
		default:
			return acted, err
		}
	}
	f.drains.waiting = refused
	return acted, nil
}

func (f *Fleet) requestEviction(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	eviction.SetGroupVersionKind(policyv1.SchemeGroupVersion.WithKind("Eviction"))
	// The typed client would sleep out the Retry-After of a refusal.
	return f.cluster.Admin.PolicyV1().RESTClient().Post().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").
		Name(pod.Name).SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
}

// BlockedDrains describes the drains that have not finished.
func (f *Fleet) BlockedDrains() (messages []string) {
	counts := map[string]int{}
	for _, w := range f.drains.waiting {
		counts[w.pod.Spec.NodeName]++
	}
	for _, w := range f.drains.waiting {
		if node := w.pod.Spec.NodeName; counts[node] > 0 {
			messages = append(messages, fmt.Sprintf("the drain of %s did not finish, with %d pods left: %s", node, counts[node], cmp.Or(w.refusal, "not tried")))
			counts[node] = 0
		}
	}
	return messages
}
