package podsync_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/nodes/internal/podstatus"
	"github.com/fleetsim/fleetsim/nodes/internal/podsync"
)

func cpu(amount string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(amount)}
	}
}

func memoryLimit(amount string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"memory": resource.MustParse(amount)}
	}
}

func (r *rig) resize(name string, edit func(*corev1.Pod)) {
	pod := r.pods[name].DeepCopy()
	pod.Generation++
	edit(pod)
	r.bind(pod)
}

// publish writes the pod's status, and shows it to the engine as a watch would.
func (r *rig) publish(name string) corev1.PodStatus {
	pod, now := r.pods[name].DeepCopy(), epoch.Add(r.now)
	pod.Status = podstatus.Running(pod, podstatus.Sandbox{AdmittedAt: epoch, StartedAt: epoch}, now)
	r.view(name).Size.Apply(&pod.Status, now)
	r.bind(pod)
	return pod.Status
}

func (r *rig) allocatedCPU(name string) string {
	return r.view(name).Size.Allocated.Spec.Containers[0].Resources.Requests.Cpu().String()
}

func TestAResizeIsDeferredThenInProgressThenDone(t *testing.T) {
	r := newRig(t, podsync.Config{}, host.Settings{})
	r.bind(newPod("a", "n", cpu("2")), newPod("b", "n", cpu("4")))
	r.resize("a", cpu("6"))
	shown := func() (allocated, actual string, last corev1.PodCondition) {
		status := r.publish("a")
		c := status.ContainerStatuses[0]
		return c.AllocatedResources.Cpu().String(), c.Resources.Requests.Cpu().String(), status.Conditions[len(status.Conditions)-1]
	}
	allocated, actual, last := shown()
	assert.Equal(t, []string{"2", "2", "PodResizePending", "Deferred"}, []string{allocated, actual, string(last.Type), last.Reason})
	assert.Equal(t, "Node didn't have enough resource: cpu, requested: 6000, used: 4000, capacity: 8000", last.Message)
	r.end("b")
	allocated, actual, last = shown()
	assert.Equal(t, []string{"6", "2", "PodResizeInProgress"}, []string{allocated, actual, string(last.Type)})
	allocated, actual, last = shown()
	assert.Equal(t, []string{"6", "6", "ContainersReady"}, []string{allocated, actual, string(last.Type)})
	assert.Equal(t, []string{"ResizeDeferred", "ResizeStarted", "ResizeCompleted"}, r.reasons())
}

// sortPendingResizes in pkg/kubelet/allocation. Pod b asks first, then a, and there will be room for one.
func TestDeferredResizesAreRetriedInTheKubeletsOrder(t *testing.T) {
	urgent := func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(10)) }
	guaranteed := func(pod *corev1.Pod) { pod.Status.QOSClass = corev1.PodQOSGuaranteed }
	plain := func(*corev1.Pod) {}
	for _, test := range []struct {
		name   string
		a, b   func(*corev1.Pod)
		winner string
	}{
		{"the longest waiting goes first", plain, plain, "b"},
		{"Guaranteed beats waiting", guaranteed, plain, "a"},
		{"priority beats Guaranteed", urgent, guaranteed, "a"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRig(t, podsync.Config{}, host.Settings{})
			r.bind(newPod("a", "n", cpu("1"), test.a), newPod("b", "n", cpu("1"), test.b), newPod("c", "n", cpu("6")))
			r.resize("b", cpu("5"))
			r.passTo(time.Minute)
			r.resize("a", cpu("5"))
			r.end("c")
			want := map[string]string{"a": "1", "b": "1"}
			want[test.winner] = "5"
			assert.Equal(t, want, map[string]string{"a": r.allocatedCPU("a"), "b": r.allocatedCPU("b")})
		})
	}
}

func TestShrinkingMakesRoomAndAResizeCanBeTakenBack(t *testing.T) {
	r := newRig(t, podsync.Config{}, host.Settings{})
	r.bind(newPod("a", "n", cpu("2")), newPod("b", "n", cpu("6")))
	r.resize("a", cpu("4"))
	r.resize("b", cpu("4"))
	assert.Equal(t, "4", r.allocatedCPU("a"))
	r.resize("a", cpu("7"))
	require.NotNil(t, r.view("a").Size.Pending)
	r.resize("a", cpu("4"))
	assert.Nil(t, r.view("a").Size.Pending)
}

// validateMemoryResizeAction and computePodResizeAction in pkg/kubelet/kuberuntime.
func TestLoweringAMemoryLimit(t *testing.T) {
	for _, test := range []struct {
		name, limit string
		policy      corev1.ResourceResizeRestartPolicy
		want        string
		restarts    int32
	}{
		{"above its use is applied", "5Gi", corev1.NotRequired, "5Gi", 0},
		{"to its use is not", "4Gi", corev1.NotRequired, "8Gi", 0},
		{"with RestartContainer restarts it", "2Gi", corev1.RestartContainer, "2Gi", 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRig(t, podsync.Config{}, host.Settings{})
			r.bind(newPod("a", "n", memoryLimit("8Gi"), func(pod *corev1.Pod) {
				pod.Annotations = map[string]string{host.MemoryUseAnnotation: "4Gi"}
				pod.Spec.Containers[0].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: "memory", RestartPolicy: test.policy}}
			}))
			r.resize("a", memoryLimit(test.limit))
			r.publish("a")
			r.publish("a")
			c := r.publish("a").ContainerStatuses[0]
			assert.Equal(t, test.want, c.Resources.Limits.Memory().String())
			assert.Equal(t, test.restarts, c.RestartCount)
			assert.Equal(t, test.want != test.limit, r.view("a").Size.InProgress != nil)
		})
	}
}
