package fleet

import (
	"context"
	"crypto/sha256"
	"fmt"

	resourcev1beta2 "k8s.io/api/resource/v1beta2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// rule is a DeviceTaintRule for one device or, with none named, for a whole pool.
// A rule cannot select a card, so a MIG card takes one for each partition.
type rule struct {
	driver, pool, device string
	taint                resourcev1beta2.DeviceTaint
}

func (r rule) name() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{r.driver, r.pool, r.device, r.taint.Key, r.taint.Value, string(r.taint.Effect)}))
	return fmt.Sprintf("fleetsim-%x", sum[:8])
}

func (r rule) object() *resourcev1beta2.DeviceTaintRule {
	selector := &resourcev1beta2.DeviceTaintSelector{Driver: &r.driver, Pool: &r.pool}
	if r.device != "" {
		selector.Device = &r.device
	}
	return &resourcev1beta2.DeviceTaintRule{
		ObjectMeta: metav1.ObjectMeta{Name: r.name()},
		Spec:       resourcev1beta2.DeviceTaintRuleSpec{DeviceSelector: selector, Taint: r.taint},
	}
}

func (f *Fleet) wantedRules(node string) map[rule]bool {
	cards := map[resourcev1beta2.DeviceTaint]map[int]bool{}
	for _, t := range f.taints[node] {
		if taint := (resourcev1beta2.DeviceTaint{Key: t.key, Value: t.value, Effect: resourcev1beta2.DeviceTaintEffect(t.effect)}); t.form == scenario.AsRule {
			if cards[taint] == nil {
				cards[taint] = map[int]bool{}
			}
			cards[taint][t.card] = true
		}
	}
	wanted, published := map[rule]bool{}, f.slicesOf(node)
	for taint, tainted := range cards {
		everyCard := len(tainted) == gpu.CountCards(published)
		for _, slice := range published {
			for _, device := range slice.Spec.Devices {
				r := rule{slice.Spec.Driver, slice.Spec.Pool.Name, device.Name, taint}
				// A rule that stands is kept, since a new one would restart tolerations' countdowns.
				if everyCard && !f.rules[node][r] {
					r.device = ""
				}
				if card, known := gpu.CardOf(device.Name); everyCard || known && tainted[card] {
					wanted[r] = true
				}
			}
		}
	}
	return wanted
}

// syncRules makes the node's DeviceTaintRules match its recorded taints. It adds before it
// removes, so that a card which stays tainted is never seen clean.
func (f *Fleet) syncRules(ctx context.Context, node string) error {
	client := f.cluster.Admin.ResourceV1beta2().DeviceTaintRules()
	wanted := f.wantedRules(node)
	for r := range wanted {
		if !f.rules[node][r] {
			if _, err := client.Create(ctx, r.object(), metav1.CreateOptions{}); err != nil {
				return err
			}
		}
	}
	for r := range f.rules[node] {
		if !wanted[r] {
			if err := client.Delete(ctx, r.name(), metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
				return err
			}
		}
	}
	f.rules[node] = wanted
	return nil
}
