package nodes

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/nodes/internal/podsync"
)

// watchVolumes gives the engine its way to look up a bound claim.
func (k *Kubelet) watchVolumes(config KubeletConfig) (find func(namespace, name string) (podsync.Volume, bool), err error) {
	if !config.Volumes {
		return func(string, string) (podsync.Volume, bool) { return podsync.Volume{}, false }, nil
	}
	core := config.Informers.Core().V1()
	claims, volumes, drivers := core.PersistentVolumeClaims().Lister(), core.PersistentVolumes().Lister(), config.Informers.Storage().V1().CSIDrivers().Lister()
	_, err = core.PersistentVolumeClaims().Informer().AddEventHandler(onChange(func(_, _ *corev1.PersistentVolumeClaim) {
		if k.engine.ClaimChanged() {
			k.askForDecision()
		}
	}))
	// A lister fails only for what is absent.
	return func(namespace, name string) (found podsync.Volume, bound bool) {
		claim, _ := claims.PersistentVolumeClaims(namespace).Get(name)
		if claim == nil || claim.Status.Phase != corev1.ClaimBound {
			return found, false
		}
		if found.PersistentVolume, _ = volumes.Get(claim.Spec.VolumeName); found.PersistentVolume == nil {
			return found, false
		}
		found.Files = podsync.Amount(claim.Annotations[host.FilesAnnotation])
		if csi := found.PersistentVolume.Spec.CSI; csi != nil {
			found.DriverMountsLabels = csi.Driver == host.VolumeDriver
			if driver, _ := drivers.Get(csi.Driver); driver != nil {
				found.DriverMountsLabels = ptr.Deref(driver.Spec.SELinuxMount, false)
			}
		}
		return found, true
	}, err
}
