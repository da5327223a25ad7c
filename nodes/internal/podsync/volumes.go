package podsync

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-helpers/storage/ephemeral"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/kubelet/events"
	"k8s.io/kubernetes/pkg/securitycontext"
	"k8s.io/kubernetes/pkg/volume"
	volumeutil "k8s.io/kubernetes/pkg/volume/util"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/nodes/host"
)

// Volume is a bound PersistentVolumeClaim.
type Volume struct {
	PersistentVolume *corev1.PersistentVolume
	Files            int64
	// DriverMountsLabels says that its driver takes an SELinux label as a mount option.
	DriverMountsLabels bool
}

func claimName(pod *corev1.Pod, v *corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, v)
	}
	return ""
}

func (e *Engine) hasSlowVolume(pod *corev1.Pod) bool {
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		if v.GitRepo != nil || claimName(pod, v) != "" && e.config.Settings(pod.Spec.NodeName).RelabelFilesPerSecond > 0 {
			return true
		}
	}
	return false
}

// mount comes before all else. A kubelet sets up only the volumes that some container uses.
func (e *Engine) mount(r *resident) {
	s := &r.startup
	mounts, devices, _ := volumeutil.GetPodVolumeNames(r.pod, false)
	s.unlabelled = map[string]host.Labelling{}
	for i := range r.pod.Spec.Volumes {
		v := &r.pod.Spec.Volumes[i]
		if !mounts.Has(v.Name) && !devices.Has(v.Name) {
			continue
		}
		if v.GitRepo != nil && !utilfeature.DefaultFeatureGate.Enabled(features.GitRepoVolumeDriver) {
			// SetUp in pkg/volume/git_repo/git_repo.go, which the kubelet tries again for ever.
			e.block(r, events.FailedMountVolume, fmt.Sprintf("MountVolume.SetUp failed for volume %q : git-repo volume plugin has been disabled", v.Name))
			return
		}
		name := claimName(r.pod, v)
		if name == "" {
			continue
		}
		bound, ok := e.config.Volume(r.pod.Namespace, name)
		if !ok && r.byHand {
			e.awaitingClaims[r.pod.UID] = r
			e.block(r, events.FailedMountVolume, fmt.Sprintf("Unable to attach or mount volumes: error processing PVC %s/%s: PVC is not bound", r.pod.Namespace, name))
			return
		}
		readOnly := v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ReadOnly
		if rate := r.machine.settings.RelabelFilesPerSecond; ok && rate > 0 && mounts.Has(v.Name) && !readOnly {
			s.unlabelled[v.Name] = labelling(r.pod, v.Name, bound, rate)
		}
	}
	e.prepare(r)
}

// labelling follows GetMountSELinuxLabel (pkg/volume/util/selinux.go).
func labelling(pod *corev1.Pod, name string, v Volume, filesPerSecond int64) host.Labelling {
	knownLabel := true
	for c := range podutil.ContainerIter(&pod.Spec, podutil.InitContainers|podutil.Containers) {
		if slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == name }) {
			options := securitycontext.DetermineEffectiveSecurityContext(pod, c).SELinuxOptions
			knownLabel = knownLabel && options != nil && options.Level != ""
		}
	}
	recursive := pod.Spec.SecurityContext != nil && ptr.Deref(pod.Spec.SecurityContext.SELinuxChangePolicy, "") == corev1.SELinuxChangePolicyRecursive
	if knownLabel && !recursive && v.DriverMountsLabels && volumeutil.VolumeSupportsSELinuxMount(volume.NewSpecFromPersistentVolume(v.PersistentVolume, false)) {
		return host.Labelling{ByMount: true}
	}
	seconds := min(float64(v.Files)/float64(filesPerSecond), longestDownload.Seconds())
	return host.Labelling{Files: v.Files, Duration: time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)}
}

// relabel has the runtime walk each volume that this container is the pod's first to mount (makeMounts in pkg/kubelet/kubelet_pods.go).
func (e *Engine) relabel(r *resident, mounts []corev1.VolumeMount, then func()) {
	for _, mount := range mounts {
		if work, ok := r.startup.unlabelled[mount.Name]; ok {
			delete(r.startup.unlabelled, mount.Name)
			e.after(r, work.Duration, func() {
				e.report(r, host.Report{Labelled: &work})
				e.relabel(r, mounts, then)
			})
			return
		}
	}
	then()
}
