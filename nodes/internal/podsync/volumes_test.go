package podsync_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/nodes/internal/podsync"
)

func mounted(source corev1.VolumeSource) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data"}}
	}
}

// GetMountSELinuxLabel and VolumeSupportsSELinuxMount in pkg/volume/util/selinux.go.
func TestAVolumeIsRelabelledUnlessItQualifiesForAMountOption(t *testing.T) {
	const walk = 100 * second
	for _, test := range []struct {
		name   string
		mode   corev1.PersistentVolumeAccessMode
		driver bool
		level  string
		policy corev1.PodSELinuxChangePolicy
		want   time.Duration
	}{
		{"everything holds", corev1.ReadWriteOncePod, true, "s0:c1,c2", "", 0},
		{"other pods may share it", corev1.ReadWriteOnce, true, "s0:c1,c2", "", walk},
		{"the driver cannot", corev1.ReadWriteOncePod, false, "s0:c1,c2", "", walk},
		{"the runtime picks the label", corev1.ReadWriteOncePod, true, "", "", walk},
		{"the pod opts out", corev1.ReadWriteOncePod, true, "s0:c1,c2", corev1.SELinuxChangePolicyRecursive, walk},
	} {
		t.Run(test.name, func(t *testing.T) {
			pv := &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{AccessModes: []corev1.PersistentVolumeAccessMode{test.mode}}}
			r := newRig(t, podsync.Config{Volume: func(_, _ string) (podsync.Volume, bool) {
				return podsync.Volume{PersistentVolume: pv, Files: 1_000_000, DriverMountsLabels: test.driver}, true
			}}, host.Settings{RelabelFilesPerSecond: 10_000})
			r.bind(newPod("a", "n", mounted(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}), func(pod *corev1.Pod) {
				pod.Spec.SecurityContext = &corev1.PodSecurityContext{SELinuxOptions: &corev1.SELinuxOptions{Level: test.level}, SELinuxChangePolicy: &test.policy}
			}))
			r.finish()
			assert.Equal(t, times{"a": test.want}, r.started)
		})
	}
}

// SetUp in pkg/volume/git_repo/git_repo.go.
func TestAGitRepoVolumeNeverMounts(t *testing.T) {
	r := newRig(t, podsync.Config{}, host.Settings{})
	r.bind(newPod("a", "n", mounted(corev1.VolumeSource{GitRepo: &corev1.GitRepoVolumeSource{}})))
	r.finish()
	assert.Empty(t, r.started)
	assert.Equal(t, []string{"FailedMount"}, r.reasons())
}
