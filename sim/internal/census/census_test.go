package census_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/census"
	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/result"
)

func TestDevicePluginCardsAreCountedAndManyNodesAddUpByPool(t *testing.T) {
	cards := func(n int64) corev1.ResourceList {
		return corev1.ResourceList{gpu.ResourceName: *resource.NewQuantity(n, resource.DecimalSI)}
	}
	var cluster census.Cluster
	for i := range 30 {
		name := fmt.Sprint("old-", i)
		cluster.Nodes = append(cluster.Nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"fleetsim.io/pool": "old"}},
			Status:     corev1.NodeStatus{Allocatable: cards(8), Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
		})
		cluster.Placed = append(cluster.Placed, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name},
			Spec:       corev1.PodSpec{NodeName: name, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cards(3)}}}},
		})
	}
	cluster.Nodes[1].Status.Conditions = nil
	nodes := census.Take(cluster)
	assert.Equal(t, []result.DeviceUse{{Device: gpu.ResourceName, Cards: 3, Pods: []string{"ml/old-0"}}}, nodes[0].InUse)

	var text strings.Builder
	require.NoError(t, report.Status(&text, &result.Status{Nodes: nodes}))
	assert.Regexp(t, `old +29 of 30 Ready +30 +90 of 240 +90 x whole`, text.String())
}
