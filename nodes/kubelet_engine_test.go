package nodes_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/nodes"
	"github.com/fleetsim/fleetsim/nodes/host"
)

func TestAPullShowsInThePodItsEventsAndItsNode(t *testing.T) {
	const image = "example.com/main:1"
	r := newRig(t, adminConfig, func(config *nodes.KubeletConfig) {
		config.RecordEvents, config.Registry = true, host.Registry{Images: map[string]host.Image{image: {Bytes: 60 << 30}}}
	})
	r.create("puller", "a", "")
	pod := r.awaitPod("puller", func(pod *corev1.Pod) bool { return len(pod.Status.ContainerStatuses) > 0 })
	assert.Equal(t, corev1.PodPending, pod.Status.Phase)
	assert.Equal(t, &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}, pod.Status.ContainerStatuses[0].State.Waiting)

	r.awaitTimers(1)
	r.clock.Step(time.Minute)
	pod = r.await("puller", corev1.PodRunning)
	assert.Equal(t, time.Minute, pod.Status.ContainerStatuses[0].State.Running.StartedAt.Sub(pod.Status.StartTime.Time))

	r.clock.Step(time.Minute)
	r.Decide()
	eventually(t, func(c *assert.CollectT) {
		node, err := admin.CoreV1().Nodes().Get(t.Context(), "a", metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, []corev1.ContainerImage{{Names: []string{image}, SizeBytes: 60 << 30}}, node.Status.Images)
		events, err := admin.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=puller"})
		require.NoError(c, err)
		var reasons []string
		for _, event := range events.Items {
			reasons = append(reasons, event.Reason)
		}
		assert.ElementsMatch(c, []string{"Pulling", "Pulled", "Created", "Started"}, reasons)
	})
}
