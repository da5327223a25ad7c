package nodes_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/kubernetes/pkg/controller/nodelifecycle"

	"github.com/fleetsim/fleetsim/nodes"
)

func startKWOK(t *testing.T, leases bool) *nodes.KWOK {
	kwok, err := nodes.StartKWOK(t.Context(), nodes.KWOKConfig{
		Client: adminConfig, Leases: leases, RenewInterval: 50 * time.Millisecond,
		OnError: func(err error) { t.Error(err) },
	})
	require.NoError(t, err)
	return kwok
}

func awaitRenewal(t *testing.T, node string, after time.Time) (lease *coordinationv1.Lease) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		var err error
		lease, err = admin.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), node, metav1.GetOptions{})
		require.NoError(c, err)
		assert.True(c, lease.Spec.RenewTime.After(after))
	})
	return lease
}

func TestKWOKFillsInOnlyWhatANodeLacks(t *testing.T) {
	startKWOK(t, false)
	four := corev1.ResourceList{"cpu": resource.MustParse("4")}
	for name, tc := range map[string]struct {
		status  corev1.NodeStatus
		wantCPU string
	}{
		"a bare node gets a pool's defaults": {wantCPU: "128"},
		"a given capacity is kept":           {corev1.NodeStatus{Capacity: four}, "4"},
		"a given allocatable is kept":        {corev1.NodeStatus{Allocatable: four, NodeInfo: corev1.NodeSystemInfo{KernelVersion: "6.8"}}, "4"},
		"a node that claims to be Ready still gets capacity": {
			corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}, "128"},
	} {
		t.Run(name, func(t *testing.T) {
			addNode(t, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "1"}, Status: tc.status})
			eventually(t, func(c *assert.CollectT) {
				node, err := admin.CoreV1().Nodes().Get(t.Context(), "1", metav1.GetOptions{})
				require.NoError(c, err)
				assert.Equal(c, corev1.ConditionTrue, readiness(node))
				assert.Equal(c, tc.wantCPU, node.Status.Allocatable.Cpu().String())
				assert.Equal(c, tc.wantCPU, node.Status.Capacity.Cpu().String())
				assert.EqualValues(c, 110, node.Status.Allocatable.Pods().Value())
				assert.Len(c, node.Status.Addresses, 2)
			})
		})
	}
}

func TestTheRealControllerNoticesAFailedNode(t *testing.T) {
	kwok := startKWOK(t, true)
	for _, name := range []string{"failing", "healthy"} {
		addNode(t, nodes.Pool{Name: "p"}.Node(name))
		awaitNode(t, name, corev1.ConditionTrue)
		awaitRenewal(t, name, time.Now())
	}
	factory := informers.NewSharedInformerFactory(admin, 0)
	controller, err := nodelifecycle.NewNodeLifecycleController(t.Context(),
		factory.Coordination().V1().Leases(), factory.Core().V1().Pods(), factory.Core().V1().Nodes(), factory.Apps().V1().DaemonSets(),
		admin, 50*time.Millisecond, time.Minute, time.Second, 100, 100, 50, 0.55)
	require.NoError(t, err)
	factory.Start(t.Context().Done())
	running, stop := context.WithCancel(t.Context())
	defer stop()
	var controllers sync.WaitGroup
	controllers.Go(func() { controller.Run(running) })

	failedAt := time.Now()
	require.NoError(t, kwok.Fail(t.Context(), "failing"))
	last := awaitRenewal(t, "failing", failedAt)
	awaitNode(t, "failing", corev1.ConditionUnknown)
	// KWOK takes node events in order, so it has seen the failed node once this one is Ready.
	addNode(t, nodes.Pool{Name: "p"}.Node("later"))
	awaitNode(t, "later", corev1.ConditionTrue)
	awaitRenewal(t, "healthy", time.Now())
	awaitNode(t, "failing", corev1.ConditionUnknown)
	assert.Equal(t, last.ResourceVersion, awaitRenewal(t, "failing", failedAt).ResourceVersion)

	// A controller that has yet to see the new lease may mark the node again, between Recover and the read.
	stop()
	controllers.Wait()
	require.NoError(t, kwok.Recover(t.Context(), "failing"))
	node, err := admin.CoreV1().Nodes().Get(t.Context(), "failing", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, corev1.ConditionTrue, readiness(node))
	awaitRenewal(t, "failing", time.Now())

	assert.ErrorContains(t, kwok.Fail(t.Context(), "absent"), "not found")
}

func TestALeaseSurvivesMeddlingAndANewNodeOfTheSameName(t *testing.T) {
	kwok := startKWOK(t, true)
	addNode(t, nodes.Pool{Name: "p"}.Node("reborn"))
	awaitRenewal(t, "reborn", time.Now())
	require.NoError(t, admin.CoordinationV1().Leases(corev1.NamespaceNodeLease).Delete(t.Context(), "reborn", metav1.DeleteOptions{}))
	awaitRenewal(t, "reborn", time.Now())

	require.NoError(t, kwok.Fail(t.Context(), "reborn"))
	require.NoError(t, admin.CoreV1().Nodes().Delete(t.Context(), "reborn", metav1.DeleteOptions{}))
	addNode(t, nodes.Pool{Name: "p"}.Node("reborn"))
	node := awaitNode(t, "reborn", corev1.ConditionTrue)
	assert.Equal(t, node.UID, awaitRenewal(t, "reborn", time.Now()).OwnerReferences[0].UID)
}

// BenchmarkNodeStart registers a node with leases on, and waits for it to be Ready.
func BenchmarkNodeStart(b *testing.B) {
	_, err := nodes.StartKWOK(b.Context(), nodes.KWOKConfig{Client: adminConfig, Leases: true})
	require.NoError(b, err)
	changes, err := admin.CoreV1().Nodes().Watch(b.Context(), metav1.ListOptions{})
	require.NoError(b, err)
	b.Cleanup(func() {
		_ = admin.CoreV1().Nodes().DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{})
	})
	for i := 0; b.Loop(); i++ {
		_, err := admin.CoreV1().Nodes().Create(b.Context(), nodes.Pool{Name: "p"}.Node(fmt.Sprint("p-", i)), metav1.CreateOptions{})
		require.NoError(b, err)
		for event := range changes.ResultChan() {
			if readiness(event.Object.(*corev1.Node)) == corev1.ConditionTrue {
				break
			}
		}
	}
}
