package podsync_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/nodes/internal/podsync"
)

func claim(name string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &name}}
	}
}

func byHand(pod *corev1.Pod) { pod.Status.Conditions = nil }

// PrepareResources and UnprepareResources in pkg/kubelet/cm/dra/manager.go.
func TestAClaimIsPreparedOnceAndUnpreparedByItsLastPod(t *testing.T) {
	r := newRig(t, registry(0), host.Settings{Driver: host.Driver{Prepare: 5 * second, Unprepare: 3 * second}})
	r.bind(newPod("a", "n", claim("shared")), newPod("c", "n", claim("own"), image(small, "")))
	r.passTo(100 * second)
	r.bind(newPod("b", "n", claim("shared")))
	assert.Equal(t, times{"a": 5 * second, "b": 100 * second, "c": 15 * second}, r.started)

	r.Unprepared("b")
	r.Unprepared("a")
	r.passTo(100 * second)
	assert.True(t, r.Unprepared("a"))
	r.passTo(103*second - 1)
	assert.False(t, r.Unprepared("b"))
	r.passTo(103 * second)
	assert.True(t, r.Unprepared("b"))
}

func TestAFailedPrepareIsRetriedAtTheNextSync(t *testing.T) {
	r := newRig(t, podsync.Config{}, host.Settings{Driver: host.Driver{Prepare: 5 * second, PrepareFailures: 2}})
	r.bind(newPod("a", "n", claim("gpu")))
	r.finish()
	assert.Equal(t, times{"a": (5 + 60 + 5 + 60 + 5) * second}, r.started)
	assert.Equal(t, []string{"FailedPrepareDynamicResources"}, r.reasons())
}

func TestAPodBoundByHandWaitsUntilItsClaimIsReservedForIt(t *testing.T) {
	object := &resourcev1.ResourceClaim{}
	r := newRig(t, podsync.Config{Claim: func(_, _ string) *resourcev1.ResourceClaim { return object }}, host.Settings{})
	r.bind(newPod("a", "n", claim("gpu"), byHand))
	assert.Contains(t, r.view("a").Progress.Blocked, "not allowed to use ResourceClaim gpu")
	object.Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{Resource: "pods", Name: "a", UID: "a"}}
	require.True(t, r.ClaimChanged())
	r.decide()
	assert.Contains(t, r.started, "a")
}

// predicateAdmitHandler in pkg/kubelet/lifecycle, on a node of 8 CPUs.
func TestPodsBoundByHandAreAdmittedInOrder(t *testing.T) {
	r := newRig(t, podsync.Config{}, host.Settings{})
	r.bind(
		newPod("a", "n", byHand, cpu("5")), newPod("b", "n", byHand, cpu("4")), newPod("c", "n", byHand, cpu("3")),
		newPod("d", "n", byHand, func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"disk": "ssd"} }),
		newPod("e", "n", byHand, func(pod *corev1.Pod) {
			pod.Spec.Containers[0].RestartPolicyRules = []corev1.ContainerRestartRule{{Action: corev1.ContainerRestartRuleActionRestartAllContainers}}
		}),
	)
	rejected := map[string]string{}
	for name := range r.pods {
		if verdict := r.view(name).Rejection; verdict != nil {
			rejected[name] = verdict.Reason
		}
	}
	assert.Equal(t, map[string]string{"b": "OutOfcpu", "d": "NodeAffinity", "e": "PodFeatureUnsupported"}, rejected)
}
