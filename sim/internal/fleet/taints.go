package fleet

import (
	"context"
	"fmt"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/observe"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// cardTaint is a taint that an event put on one card.
type cardTaint struct {
	card   int
	key    string
	value  string
	effect resourcev1.DeviceTaintEffect
	form   scenario.TaintForm
	fault  int
}

func (t cardTaint) outageName(node string) string {
	return fmt.Sprintf("%s %s:%s %s", cardID(node, t.card), t.key, t.effect, t.form)
}

func (f *Fleet) blameTaint(eviction observe.Eviction) int {
	for _, taint := range f.taints[eviction.Node] {
		onCard := func(result resourcev1.DeviceRequestAllocationResult) bool {
			card, known := gpu.CardOf(result.Device)
			return !known || card == taint.card
		}
		if taint.effect == resourcev1.DeviceTaintEffectNoExecute && slices.ContainsFunc(eviction.Devices, onCard) {
			return taint.fault
		}
	}
	return 0
}

func (f *Fleet) taintedNodes(t *scenario.DeviceTaint) []string {
	if t.Node != "" {
		return []string{t.Node}
	}
	return f.poolNodes(t.Pool)
}

func selects(t *scenario.DeviceTaint, device string) bool {
	card, known := gpu.CardOf(device)
	return t.GPU == nil || known && card == *t.GPU
}

func describeTaint(t *scenario.DeviceTaint) string {
	what, where := t.Key, t.Node
	if t.Effect != "" {
		what += ":" + string(t.Effect)
	}
	if where == "" {
		where = "pool " + t.Pool
	}
	if t.GPU != nil {
		where += fmt.Sprintf(" card %d", *t.GPU)
	}
	return what + " on " + where
}

func (f *Fleet) taint(ctx context.Context, t *scenario.DeviceTaint, action *event.Action) error {
	for _, node := range f.taintedNodes(t) {
		if !f.recordTaint(node, t, action) {
			continue
		}
		action.Detail = describeTaint(t)
		if t.As == scenario.AsRule {
			if err := f.syncRules(ctx, node); err != nil {
				return err
			}
			continue
		}
		_, err := f.editTaints(ctx, node, t, func(taints []resourcev1.DeviceTaint) []resourcev1.DeviceTaint {
			// A device has one taint for each key and effect.
			at := slices.IndexFunc(taints, func(old resourcev1.DeviceTaint) bool { return old.Key == t.Key && old.Effect == t.Effect })
			if at < 0 {
				return append(taints, resourcev1.DeviceTaint{Key: t.Key, Value: t.Value, Effect: t.Effect})
			}
			taints[at].Value = t.Value
			return taints
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// recordTaint notes the taint on each selected card, and says if that changed any.
func (f *Fleet) recordTaint(node string, t *scenario.DeviceTaint, action *event.Action) (changed bool) {
	cards := gpu.CountCards(f.slicesOf(node))
	f.mu.Lock()
	defer f.mu.Unlock()
	for card := range cards {
		if t.GPU != nil && card != *t.GPU {
			continue
		}
		taint := cardTaint{card: card, key: t.Key, value: t.Value, effect: t.Effect, form: t.As}
		if at := slices.IndexFunc(f.taints[node], func(old cardTaint) bool { return old.outageName(node) == taint.outageName(node) }); at >= 0 {
			changed = changed || f.taints[node][at].value != t.Value
			f.taints[node][at].value = t.Value
			continue
		}
		if t.Effect != resourcev1.DeviceTaintEffectNone {
			taint.fault = f.fault(action)
			action.Outages = append(action.Outages, event.Outage{Name: taint.outageName(node), Cards: []string{cardID(node, card)}})
		}
		f.taints[node], changed = append(f.taints[node], taint), true
	}
	return changed
}

// forgetTaints drops a node's matching records, and returns the names of their outages.
func (f *Fleet) forgetTaints(node string, matches func(cardTaint) bool) (outages []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.taints[node] = slices.DeleteFunc(f.taints[node], func(taint cardTaint) bool {
		if matches(taint) {
			outages = append(outages, taint.outageName(node))
		}
		return matches(taint)
	})
	return outages
}

func (f *Fleet) untaint(ctx context.Context, t *scenario.DeviceTaint, action *event.Action) error {
	matches := func(key, value string, effect resourcev1.DeviceTaintEffect) bool {
		return key == t.Key && (t.Value == "" || value == t.Value) && (t.Effect == "" || effect == t.Effect)
	}
	for _, node := range f.taintedNodes(t) {
		restored := f.forgetTaints(node, func(taint cardTaint) bool {
			return (t.GPU == nil || taint.card == *t.GPU) && (t.As == "" || taint.form == t.As) && matches(taint.key, taint.value, taint.effect)
		})
		action.Restored = append(action.Restored, restored...)
		if err := f.syncRules(ctx, node); err != nil {
			return err
		}
		edited := false
		if t.As != scenario.AsRule {
			// This also finds the taints that a pool or a manifest published from the start.
			var err error
			edited, err = f.editTaints(ctx, node, t, func(taints []resourcev1.DeviceTaint) []resourcev1.DeviceTaint {
				return slices.DeleteFunc(taints, func(old resourcev1.DeviceTaint) bool { return matches(old.Key, old.Value, old.Effect) })
			})
			if err != nil {
				return err
			}
		}
		if edited || len(restored) > 0 {
			action.Detail = describeTaint(t)
		}
	}
	return nil
}

// editTaints republishes the slices that hold selected devices, as a driver would.
func (f *Fleet) editTaints(ctx context.Context, node string, t *scenario.DeviceTaint, edit func([]resourcev1.DeviceTaint) []resourcev1.DeviceTaint) (changed bool, err error) {
	client := f.cluster.Admin.ResourceV1().ResourceSlices()
	for _, cached := range f.slicesOf(node) {
		if !slices.ContainsFunc(cached.Spec.Devices, func(device resourcev1.Device) bool { return selects(t, device.Name) }) {
			continue
		}
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			slice, err := client.Get(ctx, cached.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			for i := range slice.Spec.Devices {
				if device := &slice.Spec.Devices[i]; selects(t, device.Name) {
					device.Taints = edit(device.Taints)
				}
			}
			stored, err := client.Update(ctx, slice, metav1.UpdateOptions{})
			changed = changed || err == nil && stored.ResourceVersion != slice.ResourceVersion
			return err
		})
		if err != nil {
			return changed, err
		}
	}
	return changed, nil
}
