package deviceslices

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	resourcebeta "k8s.io/api/resource/v1beta2"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// wakeAfterRuleChanges retries waiting pods when a rule stops applying. Upstream's tracker
// (resourceslice/tracker/tracker.go) does so too, but says nothing of a rule that came and went
// before it looked, and the index may have refused a pod in between.
func (pl *Plugin) wakeAfterRuleChanges(ctx context.Context) error {
	informers := pl.handle.SharedInformerFactory()
	pods := informers.Core().V1().Pods().Informer().GetStore()
	wake := func() {
		if !pl.started.Load() {
			return
		}
		waiting := map[string]*corev1.Pod{}
		for _, object := range pods.List() {
			pod := object.(*corev1.Pod)
			if pod.Spec.NodeName == "" && pod.Spec.SchedulerName == pl.handle.ProfileName() && MayWantDevices(pod) {
				waiting[string(pod.UID)] = pod
			}
		}
		if len(waiting) > 0 {
			pl.handle.Activate(klog.FromContext(ctx), waiting)
		}
	}
	_, err := informers.Resource().V1beta2().DeviceTaintRules().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(before, after any) {
			if before.(*resourcebeta.DeviceTaintRule).Generation != after.(*resourcebeta.DeviceTaintRule).Generation {
				wake()
			}
		},
		DeleteFunc: func(any) { wake() },
	})
	return err
}
