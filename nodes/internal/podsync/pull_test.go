package podsync_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/nodes/internal/podsync"
)

const (
	big, other, small = "example.com/big:1", "example.com/other:1", "example.com/small:1"
	flaky, missing    = "example.com/flaky:1", "example.com/missing:1"
	second            = time.Second
)

func registry(bytesPerSecond int64) podsync.Config {
	return podsync.Config{Registry: host.Registry{BytesPerSecond: bytesPerSecond, Images: map[string]host.Image{
		big: {Bytes: 60 * gi}, other: {Bytes: 30 * gi}, small: {Bytes: 10 * gi}, flaky: {Bytes: gi, Failures: 7}, missing: {Missing: true},
		"docker.io/library/nginx:latest": {Bytes: 3 * gi},
	}}}
}

func image(name string, policy corev1.PullPolicy) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Image, pod.Spec.Containers[0].ImagePullPolicy = name, policy
	}
}

func needs(name, node, wanted string) *corev1.Pod {
	return newPod(name, node, image(wanted, corev1.PullIfNotPresent))
}

func volume(name string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: name}}})
	}
}

func (r *rig) pulls() (bytes int64, failed int, collected []string) {
	for _, report := range r.reports {
		switch {
		case report.Pulled != nil:
			bytes += report.Pulled.Bytes
		case report.FailedPull != "":
			failed++
		case report.Collected != nil:
			collected = append(collected, report.Collected.Image)
		}
	}
	return bytes, failed, collected
}

type times = map[string]time.Duration

func TestPullTimes(t *testing.T) {
	for _, test := range []struct {
		name     string
		registry int64
		settings host.Settings
		pods     []*corev1.Pod
		want     times
		wantGiB  int64
	}{
		{
			name: "serialImagePuller: a large image delays the next, and a repeat downloads nothing",
			pods: []*corev1.Pod{needs("a", "n", big), needs("b", "n", small), needs("c", "n", big)},
			want: times{"a": 60 * second, "b": 70 * second, "c": 70 * second}, wantGiB: 70,
		},
		{
			name: "parallelImagePuller: two share the link, and the third waits for a place", settings: host.Settings{ParallelPulls: 2},
			pods: []*corev1.Pod{needs("a", "n", big), needs("b", "n", small), needs("c", "n", other)},
			want: times{"a": 100 * second, "b": 20 * second, "c": 80 * second}, wantGiB: 100,
		},
		{
			name: "getImageVolumes: volumes come one by one, mounted or not, each at the back of the queue",
			pods: []*corev1.Pod{newPod("a", "n", volume(big), volume(other)), needs("b", "n", small)},
			want: times{"a": 100 * second, "b": 70 * second}, wantGiB: 100,
		},
		{
			name: "imagePullPrecheck: Always queues though the image is there, and IfNotPresent does not", settings: host.Settings{Preloaded: []string{small}},
			pods: []*corev1.Pod{needs("a", "n", big), newPod("b", "n", image(small, corev1.PullAlways)), needs("c", "n", small)},
			want: times{"a": 60 * second, "b": 60 * second, "c": 0}, wantGiB: 60,
		},
		{
			name: "imagePullPrecheck: Never starts only once another pod has pulled",
			pods: []*corev1.Pod{newPod("a", "n", image(small, corev1.PullNever)), needs("b", "n", small), newPod("c", "m", image(small, corev1.PullNever))},
			want: times{"a": 10 * second, "b": 10 * second}, wantGiB: 10,
		},
		{
			name: "the back-off doubles from 10 s and stops at 300 s", pods: []*corev1.Pod{needs("a", "n", flaky)},
			want: times{"a": (10 + 20 + 40 + 80 + 160 + 300 + 300 + 1) * second}, wantGiB: 1,
		},
		{
			name: "nodes share the registry until one is done", registry: gi,
			pods: []*corev1.Pod{needs("a", "n", big), needs("b", "m", small)},
			want: times{"a": 70 * second, "b": 20 * second}, wantGiB: 70,
		},
		{
			name: "applyDefaultImageTag: a short name is the same image", pods: []*corev1.Pod{needs("a", "n", "nginx")},
			want: times{"a": 3 * second}, wantGiB: 3,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRig(t, registry(test.registry), test.settings)
			r.bind(test.pods...)
			r.finish()
			bytes, _, _ := r.pulls()
			assert.Equal(t, test.want, r.started)
			assert.Equal(t, test.wantGiB*gi, bytes)
		})
	}
}

func TestWhatASlowLinkCannotUseGoesToTheOthers(t *testing.T) {
	config := registry(4 * gi)
	config.Settings = func(node string) host.Settings {
		return host.Settings{BytesPerSecond: map[string]int64{"slow": gi, "fast": 10 * gi}[node]}
	}
	r := newRig(t, config, host.Settings{})
	r.bind(needs("a", "fast", big), needs("b", "slow", big))
	r.finish()
	assert.Equal(t, times{"a": 20 * second, "b": 60 * second}, r.started)
}

// throttledImageService in pkg/kubelet/images/helpers.go.
func TestTheEleventhPullAtOnceFails(t *testing.T) {
	config := registry(0)
	var pods []*corev1.Pod
	for i := range 11 {
		name := fmt.Sprintf("example.com/i:%02d", i)
		config.Registry.Images[name], pods = host.Image{Bytes: 10 * gi}, append(pods, needs(name, "n", name))
	}
	r := newRig(t, config, host.Settings{ParallelPulls: 20})
	r.bind(pods...)
	assert.Equal(t, corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "pull QPS exceeded"}, r.view(pods[10].Name).Progress.Waiting["main"])
	assert.Empty(t, r.view(pods[9].Name).Progress.Waiting)
}

func TestAMissingVolumeBlocksOnlyItsContainerAndDoesNotKeepTimeGoing(t *testing.T) {
	r := newRig(t, registry(0), host.Settings{})
	r.bind(newPod("a", "n", volume(missing), func(pod *corev1.Pod) {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "server", VolumeMounts: []corev1.VolumeMount{{Name: missing}}})
	}))
	r.finish()
	assert.Equal(t, second, r.now)
	assert.True(t, r.view("a").Progress.Started.Has("main"))
	assert.Equal(t, "ImagePullBackOff", r.view("a").Progress.Waiting["server"].Reason)
	assert.Subset(t, r.reasons(), []string{"Pulling", "Failed", "BackOff"})

	r.passTo(time.Hour)
	_, failed, _ := r.pulls()
	assert.Equal(t, 6+10, failed, "at 0, 10, 30, 70, 150 and 310 s, then every 300 s")
}

func TestADownloadStallsWhileItsNodeIsDown(t *testing.T) {
	r := newRig(t, registry(0), host.Settings{})
	r.bind(needs("a", "n", big))
	r.passTo(20 * second)
	r.SetFailed("n", true)
	r.decide()
	r.passTo(500 * second)
	r.SetFailed("n", false)
	r.decide()
	r.finish()
	assert.Equal(t, times{"a": 540 * second}, r.started)
}

// GarbageCollect and freeSpace in pkg/kubelet/images/image_gc_manager.go.
func TestCollection(t *testing.T) {
	for _, test := range []struct {
		name    string
		diskGiB int64
		end     []string
		want    []string
	}{
		{"under 85% nothing goes", 120, []string{"a", "b", "c"}, nil},
		{"the least recently used goes first, and it stops at 80%", 110, []string{"b", "a", "c"}, []string{other}},
		{"10 GiB is not the 12 needed, so the next goes too", 110, []string{"c", "a", "b"}, []string{small, big}},
		{"images in use stay", 110, nil, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRig(t, registry(0), host.Settings{DiskBytes: test.diskGiB * gi})
			r.bind(needs("a", "n", big), needs("b", "n", other), needs("c", "n", small))
			for i, name := range test.end {
				r.passTo(time.Duration(200+i) * second)
				r.end(name)
			}
			r.passTo(5*time.Minute - 1)
			_, _, early := r.pulls()
			r.passTo(5 * time.Minute)
			_, _, collected := r.pulls()
			assert.Empty(t, early)
			assert.Equal(t, test.want, collected)
			if test.end == nil {
				assert.Contains(t, r.reasons(), "FreeDiskSpaceFailed")
			}
		})
	}
}

func TestAFullDiskHoldsAPodUntilAnotherEnds(t *testing.T) {
	r := newRig(t, registry(0), host.Settings{DiskBytes: 80 * gi})
	r.bind(needs("a", "n", big))
	r.passTo(1000 * second)
	r.bind(needs("b", "n", other))
	r.finish()
	assert.Contains(t, r.view("b").Progress.Waiting["main"].Message, "no space left on device")
	r.passTo(1020 * second)
	r.end("a")
	r.finish()
	assert.Equal(t, (1030+40+30)*second, r.started["b"], "the third try fails and clears the disk, and the fourth downloads")
}

func TestNodeStatusListsTheLargestFirstAfterTheCachePeriod(t *testing.T) {
	r := newRig(t, registry(0), host.Settings{})
	r.bind(needs("a", "n", small), needs("b", "n", other))
	r.passTo(59 * second)
	images, _ := r.Images("n")
	assert.Equal(t, []corev1.ContainerImage{{Names: []string{small}, SizeBytes: 10 * gi}}, images)
	r.passTo(60 * second)
	images, _ = r.Images("n")
	assert.Equal(t, []corev1.ContainerImage{{Names: []string{other}, SizeBytes: 30 * gi}, {Names: []string{small}, SizeBytes: 10 * gi}}, images)
}
