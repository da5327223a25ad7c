package observe

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/fleetsim/fleetsim/sim/internal/event"
)

// WatchVolumeClaims logs the Unused condition of PersistentVolumeClaims. Call it before the informers start.
func (o *Observer) WatchVolumeClaims(factory informers.SharedInformerFactory) error {
	return follow(o, factory.Core().V1().PersistentVolumeClaims().Informer(), func(before, after *corev1.PersistentVolumeClaim) {
		switch now := unusedCondition(after); {
		case now == unusedCondition(before):
		case now == "":
			o.Emit(event.Record{VolumeClaim: &event.VolumeClaim{Name: cache.MetaObjectToName(before).String(), Gone: true}})
		default:
			o.Emit(event.Record{VolumeClaim: &event.VolumeClaim{Name: cache.MetaObjectToName(after).String(), Unused: now == corev1.ConditionTrue}})
		}
	})
}

func unusedCondition(claim *corev1.PersistentVolumeClaim) corev1.ConditionStatus {
	if claim == nil {
		return ""
	}
	for _, condition := range claim.Status.Conditions {
		if condition.Type == corev1.PersistentVolumeClaimUnused {
			return condition.Status
		}
	}
	return ""
}
