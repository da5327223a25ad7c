package nodes_test

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/fleetsim/fleetsim/nodes"
	"github.com/fleetsim/fleetsim/nodes/host"
)

// epoch is not on a whole second, which is all that the API stores.
var epoch = time.Date(2030, 1, 1, 0, 0, 0, 500e6, time.UTC)

type manualClock struct{ *testingclock.FakeClock }

func (c manualClock) AfterFunc(d time.Duration, f func()) func() {
	timer := c.FakeClock.AfterFunc(d, f)
	return func() { timer.Stop() }
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// rig is a kubelet with the nodes a and b.
type rig struct {
	*nodes.Kubelet
	t      *testing.T
	clock  manualClock
	pods   coreclient.PodInterface
	writes atomic.Int64
	errs   chan error
}

func newRig(t *testing.T, config *rest.Config, edits ...func(*nodes.KubeletConfig)) *rig {
	r := &rig{t: t, clock: manualClock{testingclock.NewFakeClock(epoch)}, pods: admin.CoreV1().Pods("default"), errs: make(chan error, 100)}
	r.addNode("a")
	r.addNode("b")
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			r.writes.Add(1)
			return next.RoundTrip(request)
		})
	})
	factory := informers.NewSharedInformerFactory(admin, 0)
	kubelet := nodes.KubeletConfig{
		Client: kubernetes.NewForConfigOrDie(config), Informers: factory, Clock: r.clock, OnError: func(err error) { r.errs <- err },
	}
	for _, edit := range edits {
		edit(&kubelet)
	}
	var err error
	r.Kubelet, err = nodes.NewKubelet(kubelet)
	require.NoError(t, err)
	factory.Start(t.Context().Done())
	var running sync.WaitGroup
	running.Go(func() { r.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		assert.Empty(t, r.errs)
		assert.Zero(t, r.clock.Waiters())
		assert.NoError(t, r.pods.DeleteCollection(context.Background(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	})
	return r
}

func (r *rig) addNode(name string) {
	node := nodes.Pool{Name: "p"}.Node(name)
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.1"}}
	addNode(r.t, node)
}

func (r *rig) create(name, node, duration string, edits ...func(*corev1.Pod)) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{
			Name: "main", Image: "example.com/main:1",
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}},
		}}},
	}
	if duration != "" {
		pod.Annotations = map[string]string{host.DurationAnnotation: duration}
	}
	for _, edit := range edits {
		edit(pod)
	}
	_, err := r.pods.Create(r.t.Context(), pod, metav1.CreateOptions{})
	require.NoError(r.t, err)
}

func (r *rig) awaitPod(name string, holds func(*corev1.Pod) bool) (pod *corev1.Pod) {
	r.t.Helper()
	eventually(r.t, func(c *assert.CollectT) {
		var err error
		pod, err = r.pods.Get(r.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.True(c, holds(pod), "%s has status %v", name, &pod.Status)
	})
	return pod
}

func (r *rig) await(name string, phase corev1.PodPhase) *corev1.Pod {
	r.t.Helper()
	return r.awaitPod(name, func(pod *corev1.Pod) bool { return pod.Status.Phase == phase })
}

func (r *rig) awaitGone(name string) {
	r.t.Helper()
	eventually(r.t, func(c *assert.CollectT) {
		_, err := r.pods.Get(r.t.Context(), name, metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err))
	})
}

func (r *rig) awaitTimers(n int) {
	r.t.Helper()
	eventually(r.t, func(c *assert.CollectT) { assert.Equal(c, n, r.clock.Waiters()) })
}

// drain takes a pod on node b through its life, by when earlier events have had their turn.
func (r *rig) drain() {
	r.t.Helper()
	r.create("marker", "b", "0s")
	r.await("marker", corev1.PodSucceeded)
	r.delete("marker")
}

func (r *rig) delete(name string) {
	require.NoError(r.t, r.pods.Delete(r.t.Context(), name, metav1.DeleteOptions{}))
}

func (r *rig) patch(name, patch string, subresource ...string) {
	_, err := r.pods.Patch(r.t.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	require.NoError(r.t, err)
}

func TestAPodStartsInOneWriteAndEndsInAnother(t *testing.T) {
	r := newRig(t, adminConfig)
	r.create("job", "a", "1d", func(pod *corev1.Pod) {
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("2")}}
		pod.Spec.InitContainers = []corev1.Container{
			{Name: "setup", Image: "setup"},
			{Name: "sidecar", Image: "sidecar", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
		}
	})
	status := r.await("job", corev1.PodRunning).Status
	assert.Equal(t, epoch.Unix(), status.StartTime.Unix())
	assert.Equal(t, "192.0.2.1", status.HostIP)
	assert.NotEmpty(t, status.PodIP)
	assert.EqualValues(t, 1, status.ObservedGeneration)
	assert.Equal(t, "2", status.AllocatedResources.Cpu().String())
	assert.Equal(t, "Completed", status.InitContainerStatuses[0].State.Terminated.Reason)
	assert.NotNil(t, status.InitContainerStatuses[1].State.Running)
	assert.Equal(t, "1", status.ContainerStatuses[0].Resources.Requests.Cpu().String())
	require.Len(t, status.Conditions, 5)
	for _, c := range status.Conditions {
		assert.Equal(t, corev1.ConditionTrue, c.Status, c.Type)
	}

	r.awaitTimers(1)
	r.clock.Step(24*time.Hour - 1)
	assert.Equal(t, 1, r.clock.Waiters(), "a nanosecond is left")
	r.clock.Step(1)
	status = r.await("job", corev1.PodSucceeded).Status
	assert.Equal(t, epoch.Add(24*time.Hour).Unix(), status.ContainerStatuses[0].State.Terminated.FinishedAt.Unix())
	assert.NotNil(t, status.InitContainerStatuses[1].State.Terminated)
	assert.Equal(t, "PodCompleted", podutil.GetPodReadyCondition(status).Reason)
	assert.EqualValues(t, 2, r.writes.Load())
}

func TestHowAPodEnds(t *testing.T) {
	deadline := func(pod *corev1.Pod) { pod.Spec.ActiveDeadlineSeconds = new(int64(60)) }
	owned := func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "r", UID: "r", Controller: new(true)}}
	}
	for name, tc := range map[string]struct {
		duration   string
		edit       func(*corev1.Pod)
		wantPhase  corev1.PodPhase
		wantReason string
	}{
		"a deadline ends a pod without a duration":     {"", deadline, corev1.PodFailed, "DeadlineExceeded"},
		"a deadline cuts a duration short":             {"61s", deadline, corev1.PodFailed, "DeadlineExceeded"},
		"a pod that finishes on its deadline succeeds": {"60s", deadline, corev1.PodSucceeded, ""},
		"a bare pod finishes whatever its policy":      {"1m", func(*corev1.Pod) {}, corev1.PodSucceeded, ""},
		"a ReplicaSet's pod outlives its containers":   {"1m", owned, corev1.PodRunning, ""},
		"a pod with neither of the two runs on and on": {"", func(*corev1.Pod) {}, corev1.PodRunning, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, adminConfig)
			r.create("p", "a", tc.duration, tc.edit)
			r.await("p", corev1.PodRunning)
			if tc.wantPhase != corev1.PodRunning {
				r.awaitTimers(1)
			}
			r.drain()
			r.clock.Step(time.Hour)
			r.drain()
			assert.Equal(t, tc.wantReason, r.await("p", tc.wantPhase).Status.Reason)
		})
	}
}

func TestADeletedPodIsKilledAndForgotten(t *testing.T) {
	r := newRig(t, adminConfig)
	r.create("plain", "a", "1h")
	r.create("held", "a", "1h", func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/hold"} })
	r.awaitTimers(2)
	r.delete("plain")
	r.delete("held")
	r.awaitGone("plain")
	held := r.awaitPod("held", func(pod *corev1.Pod) bool { return *pod.DeletionGracePeriodSeconds == 0 })
	assert.Equal(t, corev1.PodFailed, held.Status.Phase)
	assert.EqualValues(t, 143, held.Status.ContainerStatuses[0].State.Terminated.ExitCode)
	r.patch("held", `{"metadata": {"finalizers": null}}`)
	eventually(t, func(c *assert.CollectT) { assert.Zero(c, r.Remembered()) })
	assert.Zero(t, r.clock.Waiters())

	r.clock.Step(time.Minute)
	r.create("plain", "a", "")
	assert.Equal(t, r.clock.Now().Unix(), r.await("plain", corev1.PodRunning).Status.StartTime.Unix(), "the name is free for a new pod")
}

func TestAFailedNodeDoesNothingUntilItRecovers(t *testing.T) {
	r := newRig(t, adminConfig)
	for name, duration := range map[string]string{"due": "1m", "evicted": "1m", "server": ""} {
		r.create(name, "a", duration)
		r.await(name, corev1.PodRunning)
	}
	r.awaitTimers(2)
	r.Fail("a")
	r.awaitTimers(0)
	r.create("late", "a", "")
	r.create("never-started", "a", "")
	r.delete("never-started")
	r.delete("evicted")
	r.patch("server", `{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}`, "status")
	r.clock.Step(time.Hour)
	r.drain()
	r.await("due", corev1.PodRunning)
	r.await("evicted", corev1.PodRunning)
	r.await("late", corev1.PodPending)
	assert.False(t, podutil.IsPodReady(r.await("server", corev1.PodRunning)))

	r.Recover("a")
	r.await("due", corev1.PodSucceeded)
	r.awaitGone("evicted")
	r.awaitGone("never-started")
	r.await("late", corev1.PodRunning)
	assert.Equal(t, epoch.Unix(), r.awaitPod("server", podutil.IsPodReady).Status.StartTime.Unix())
}

func TestAPodWaitsForItsNodeAndItsReadinessGates(t *testing.T) {
	r := newRig(t, adminConfig)
	r.create("early", "c", "", func(pod *corev1.Pod) {
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/warm"}}
	})
	r.drain()
	r.await("early", corev1.PodPending)
	r.addNode("c")
	assert.False(t, podutil.IsPodReady(r.await("early", corev1.PodRunning)))
	r.patch("early", `{"status": {"conditions": [{"type": "example.com/warm", "status": "True"}]}}`, "status")
	r.awaitPod("early", podutil.IsPodReady)
}

func TestTroubleIsReported(t *testing.T) {
	nextError := func(r *rig) error {
		eventually(r.t, func(c *assert.CollectT) { assert.NotEmpty(c, r.errs) })
		return <-r.errs
	}
	t.Run("a bad duration names its pod, once", func(t *testing.T) {
		r := newRig(t, adminConfig)
		r.create("p", "a", "soon")
		err := nextError(r)
		assert.ErrorIs(t, err, nodes.ErrBadDuration)
		assert.ErrorContains(t, err, "default/p")
		r.patch("p", `{"metadata": {"labels": {"a": "b"}}}`)
		r.drain()
	})
	t.Run("a write that keeps failing is given up", func(t *testing.T) {
		powerless := rest.CopyConfig(adminConfig)
		powerless.Impersonate.UserName = "nobody"
		r := newRig(t, powerless)
		r.create("p", "a", "")
		assert.True(t, apierrors.IsForbidden(nextError(r)))
		// The node's arrival may bring the pod up a second time.
		t.Cleanup(func() {
			for len(r.errs) > 0 {
				<-r.errs
			}
		})
	})
}

func TestRunTime(t *testing.T) {
	lasting := func(text string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{host.DurationAnnotation: text}}}
	}
	for text, want := range map[string]time.Duration{"0": 0, "90s": 90 * time.Second, "2d": 48 * time.Hour, "1.5d": 36 * time.Hour, "1d2h30m": 26*time.Hour + 30*time.Minute} {
		got, _, err := nodes.RunTime(lasting(text))
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "10", "d", "-1s", "-1d", "1d-1h", "1d5", "1h1d", "200000d"} {
		_, _, err := nodes.RunTime(lasting(text))
		assert.ErrorIs(t, err, nodes.ErrBadDuration, text)
	}
}
