package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/nodes"
	"github.com/fleetsim/fleetsim/nodes/gpu"
)

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: "Strict"}

func everyModelInEveryMode() []gpu.Spec {
	taints := []resourcev1.DeviceTaint{{Key: "example.com/tier", Value: "low", Effect: "NoSchedule"}}
	specs := []gpu.Spec{
		{Model: "G2", Count: 64, Mode: gpu.Fractional, Taints: taints},
		{Model: "B200", Count: 9, Mode: gpu.MIG, Taints: taints},
		{Model: "A30", Count: 64, Mode: gpu.MIG, Layout: []string{"1g.6gb", "1g.6gb+me", "2g.12gb"}, Taints: taints},
	}
	for _, name := range gpu.Models() {
		for _, mode := range []gpu.Mode{gpu.Whole, gpu.Shared, gpu.Fractional, gpu.Plugin} {
			specs = append(specs, gpu.Spec{Model: name, Count: 2, Mode: mode})
		}
		specs = append(specs, gpu.Spec{Model: name, Count: 2, Mode: gpu.Shared, Shares: 1}, gpu.Spec{Model: name, Count: 2, Mode: gpu.Shared, Shares: 4})
		model, _ := gpu.Lookup(name)
		for i, profile := range model.Profiles {
			specs = append(specs, gpu.Spec{Model: name, Count: 2, Mode: gpu.MIG, Layout: []string{profile.Name}})
			if i == 0 {
				specs = append(specs, gpu.Spec{Model: name, Count: 2, Mode: gpu.MIG})
			}
		}
	}
	return specs
}

func TestTheServerAcceptsEveryModelInEveryMode(t *testing.T) {
	for _, class := range gpu.Classes() {
		_, err := admin.ResourceV1().DeviceClasses().Create(t.Context(), class, dryRun)
		require.NoError(t, err)
	}
	for _, spec := range everyModelInEveryMode() {
		require.Empty(t, spec.Validate())
		node, err := admin.CoreV1().Nodes().Create(t.Context(), nodes.Pool{Name: "p", GPU: &spec}.Node("p-0"), dryRun)
		require.NoError(t, err, "%+v", spec)
		_, hasPlugin := node.Status.Allocatable[gpu.ResourceName]
		assert.Equal(t, spec.Mode == gpu.Plugin, hasPlugin)
		for _, slice := range spec.Slices("p-0") {
			_, err := admin.ResourceV1().ResourceSlices().Create(t.Context(), slice, dryRun)
			require.NoError(t, err, "%+v", spec)
		}
	}
}

func TestTheServerAcceptsClaimsForAnyFleet(t *testing.T) {
	var everything []gpu.Spec
	for _, spec := range everyModelInEveryMode() {
		if spec.Mode != gpu.Plugin {
			everything = append(everything, spec)
		}
	}
	for _, fleet := range [][]gpu.Spec{nil, everything[:1], everything[1:2], everything} {
		for _, request := range []gpu.Request{
			{Count: 8, Models: []string{"L4", "G2"}, Tolerations: []resourcev1.DeviceToleration{{Key: "a", Operator: "Exists"}}},
			{Profile: "9g.1gb"},
			{Memory: new(resource.MustParse("1Gi"))},
			{Memory: new(resource.MustParse("1.5T"))},
			{Fraction: 0.25, Count: 2},
		} {
			claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "c"}, Spec: *request.Demand(fleet).Claim}
			_, err := admin.ResourceV1().ResourceClaims("default").Create(t.Context(), claim, dryRun)
			assert.NoError(t, err, "%+v on %d pools", request, len(fleet))
		}
	}
}

func TestAPoolsNode(t *testing.T) {
	pool := nodes.Pool{
		Name:   "t4",
		CPU:    resource.MustParse("16"),
		Labels: map[string]string{corev1.LabelArchStable: "arm64"},
		GPU:    &gpu.Spec{Model: "T4", Count: 4, Mode: gpu.Plugin},
	}
	node := pool.Node("t4-3")
	assert.Subset(t, node.Labels, map[string]string{
		corev1.LabelHostname: "t4-3", corev1.LabelArchStable: "arm64", nodes.PoolLabel: "t4", gpu.ProductLabel: "Tesla-T4",
	})
	for name, want := range map[corev1.ResourceName]string{"cpu": "16", "memory": "1Ti", "pods": "110", gpu.ResourceName: "4"} {
		assert.Equal(t, want, new(node.Status.Allocatable[name]).String())
	}
}
