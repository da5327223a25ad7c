package cluster

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	storageutil "k8s.io/kubernetes/pkg/apis/storage/util"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/sim/internal/watch"
)

// newProvisioner plays a CSI provisioner: it makes a volume for each claim that upstream's binder hands over.
func (c *Cluster) newProvisioner() error {
	if !c.config.Needs.Volumes && !c.config.Needs.Open {
		return nil
	}
	if c.config.DefaultStorageClass {
		class := &storagev1.StorageClass{
			ObjectMeta:  metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{storageutil.IsDefaultStorageClassAnnotation: "true"}},
			Provisioner: host.VolumeDriver,
		}
		if _, err := c.Admin.StorageV1().StorageClasses().Create(c.life, class, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("creating the default storage class: %w", err)
		}
	}
	queue := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[*corev1.PersistentVolumeClaim]{Name: "provisioner"})
	go work(c, queue, c.provision)
	claims := c.Ledger.Informers(c.shared, "provisioner").Core().V1().PersistentVolumeClaims().Informer()
	return watch.Changes(claims, func(_, claim *corev1.PersistentVolumeClaim) {
		if claim == nil || claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil {
			return
		}
		// Where outside clients can bring a provisioner of their own, their classes are left to it.
		driver := claim.Annotations[storagehelpers.AnnStorageProvisioner]
		if driver == host.VolumeDriver || driver != "" && !c.config.Needs.Open {
			queue.Add(claim)
		}
	})
}

func (c *Cluster) provision(claim *corev1.PersistentVolumeClaim) error {
	name, driver := "pvc-"+string(claim.UID), claim.Annotations[storagehelpers.AnnStorageProvisioner]
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{storagehelpers.AnnDynamicallyProvisioned: driver}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:         corev1.ResourceList{corev1.ResourceStorage: claim.Spec.Resources.Requests[corev1.ResourceStorage]},
			AccessModes:      claim.Spec.AccessModes,
			VolumeMode:       claim.Spec.VolumeMode,
			StorageClassName: storagehelpers.GetPersistentVolumeClaimClass(claim),
			ClaimRef:         &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},

			VolumeAttributesClassName: claim.Spec.VolumeAttributesClassName,
			// A provisioner's name may hold a slash, and a CSI driver's may not.
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: strings.ReplaceAll(driver, "/", "."), VolumeHandle: name}},
		},
	}
	_, err := c.Admin.CoreV1().PersistentVolumes().Create(c.life, volume, metav1.CreateOptions{})
	switch {
	case apierrors.IsInvalid(err) || apierrors.IsForbidden(err):
		c.Observer.Find("volumeRefused", fmt.Sprintf("no volume can be made for claim %s/%s: %s", claim.Namespace, claim.Name, strings.ReplaceAll(err.Error(), name, "pvc-<uid>")))
	case err != nil && !apierrors.IsAlreadyExists(err):
		return fmt.Errorf("provisioning claim %s/%s: %w", claim.Namespace, claim.Name, err)
	}
	return nil
}
