package plugins_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	resourcebeta "k8s.io/api/resource/v1beta2"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/deviceslices"
)

var (
	oneCard   = gpu.Spec{Model: "H100-80GB", Count: 1}
	fullNode  = gpu.Spec{Model: "H100-80GB", Count: 8}
	migNode   = gpu.Spec{Model: "H100-80GB", Count: 8, Mode: gpu.MIG}
	tolerated = []resourceapi.DeviceToleration{{Key: taintKey, Operator: resourceapi.DeviceTolerationOpExists}}
)

func (c *cluster) asking(request gpu.Request, fleet ...gpu.Spec) *corev1.Pod {
	return c.pod(c.addClaim(request.Demand(fleet).Claim.Devices))
}

func withTaint(spec gpu.Spec, effect resourceapi.DeviceTaintEffect) gpu.Spec {
	spec.Taints = []resourceapi.DeviceTaint{{Key: taintKey, Value: "a", Effect: effect}}
	return spec
}

func TestAPodWokenByAnEventSeesItsChange(t *testing.T) {
	c := newCluster(t)
	c.addNode("only", oneCard)
	holder, waiter := c.asking(gpu.Request{}, oneCard), c.asking(gpu.Request{}, oneCard)
	// The scheduling queue hears of a release in just such a handler.
	feasible := make(chan []string, 1)
	c.claimCache.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
		if before.(*resourceapi.ResourceClaim).Status.Allocation != nil && after.(*resourceapi.ResourceClaim).Status.Allocation == nil {
			feasible <- c.try(plugins.Indexed, waiter).feasible
		}
	}})
	for range 20 {
		c.place(plugins.Indexed, holder)
		require.Empty(t, c.try(plugins.Indexed, waiter).feasible)
		c.placed = nil
		c.release(*holder.Spec.ResourceClaims[0].ResourceClaimName, false)
		require.Equal(t, []string{"only"}, <-feasible)
	}
}

func TestDeletingARuleWakesWaitingPods(t *testing.T) {
	c := newCluster(t)
	c.addNode("only", oneCard)
	rule := c.addRule(&resourcebeta.DeviceTaintSelector{}, resourcebeta.DeviceTaint{Key: taintKey, Value: "a", Effect: resourcebeta.DeviceTaintEffectNoSchedule})
	pod := c.create(c.asking(gpu.Request{}, oneCard))
	c.await("the pod", func() bool { return len(c.informers.Core().V1().Pods().Informer().GetStore().ListKeys()) == 1 })
	status := c.try(plugins.Indexed, pod).statuses["only"]
	assert.Equal(t, plugins.DeviceTaintsName, status.Plugin())
	assert.Equal(t, "node(s) had only matching devices with untolerated taint {example.com/tier: a}", status.Message())

	c.deleteRule(rule)
	c.await("a wake-up", func() bool { return len(c.activated) > 0 })
	assert.Contains(t, <-c.activated, string(pod.UID))
	assert.Equal(t, []string{"only"}, c.try(plugins.Indexed, pod).feasible)
}

func TestTheAllocatorRunsOncePerPod(t *testing.T) {
	const nodes, pods = 6, 20
	mixed := []gpu.Spec{migNode, fullNode}
	for name, newPod := range map[string]func(*cluster) *corev1.Pod{
		"for a MIG profile": func(c *cluster) *corev1.Pod { return c.asking(gpu.Request{Profile: "2g.20gb"}, mixed...) },
		"for a prioritized list": func(c *cluster) *corev1.Pod {
			return c.asking(gpu.Request{Memory: new(resource.MustParse("20Gi"))}, mixed...)
		},
		"for an extended resource": func(c *cluster) *corev1.Pod {
			pod := c.pod()
			pod.Spec.Containers[0] = container("main", 2)
			return c.create(pod)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			for i := range nodes {
				c.addNode(fmt.Sprint("node-", i), mixed[i%2])
			}
			for range pods {
				c.place(plugins.Indexed, newPod(c))
			}
			// Only the node that the last pod took has to be worked out again.
			assert.Equal(t, plugins.Stats{AllocatorCalls: pods, MemoHits: (pods - 1) * (nodes - 1), Delegated: map[string]int64{}}, c.counters.Snapshot())
		})
	}
}

func TestAPodWithoutDevicesIsSkipped(t *testing.T) {
	c := newCluster(t)
	c.addNode("only", withTaint(oneCard, resourceapi.DeviceTaintEffectNoSchedule))
	state := c.try(plugins.Indexed, c.pod()).state
	both := []string{plugins.DeviceSlicesName, plugins.DeviceTaintsName}
	assert.ElementsMatch(t, both, state.GetSkipFilterPlugins().UnsortedList())
	assert.ElementsMatch(t, both, state.GetSkipScorePlugins().UnsortedList())
}

func TestAPodGroupKeepsItsDevicesAndSharesAClaim(t *testing.T) {
	c := newCluster(t)
	c.addNode("only", fullNode)
	c.group = framework.NewCycleState()
	first, second := c.asking(gpu.Request{}, fullNode), c.asking(gpu.Request{}, fullNode)
	sharer := c.pod(*first.Spec.ResourceClaims[0].ResourceClaimName)
	var cycles []*cycle
	var trial [][]*resourceapi.AllocationResult
	for _, pod := range []*corev1.Pod{first, second, sharer} {
		y := c.try(plugins.Indexed, pod)
		cycles, trial = append(cycles, y), append(trial, y.reserve("only"))
	}
	for i, device := range []string{"gpu-0", "gpu-1", "gpu-0"} {
		assert.Equal(t, device, trial[i][0].Devices.Results[0].Device)
	}
	// Upstream undoes its trial of a group, and then reserves again without filtering.
	for _, y := range cycles {
		y.unreserve("only")
	}
	for i, y := range cycles {
		assert.Equal(t, trial[i], y.reserve("only"))
	}
	assert.Equal(t, map[string]int64{deviceslices.ReasonPendingClaim: 1}, c.counters.Snapshot().Delegated)
}

func TestPackedChoices(t *testing.T) {
	t.Run("a 1g leaves room for a 4g and a 2g that have not been seen", func(t *testing.T) {
		c, spec := newCluster(t), gpu.Spec{Model: "A100-40GB", Count: 1, Mode: gpu.MIG}
		c.addNode("only", spec)
		for _, want := range [][2]string{{"1g.5gb", "gpu-0-mig-1g5gb-19-6"}, {"4g.20gb", "gpu-0-mig-4g20gb-5-0"}, {"2g.10gb", "gpu-0-mig-2g10gb-14-4"}} {
			_, devices := c.place(plugins.Packed, c.asking(gpu.Request{Profile: want[0]}, spec))
			assert.Equal(t, []string{want[1]}, devices)
		}
	})
	t.Run("a claim with a constraint also leaves the 4g slot open", func(t *testing.T) {
		c, spec := newCluster(t), gpu.Spec{Model: "A100-40GB", Count: 1, Mode: gpu.MIG}
		c.addNode("only", spec)
		pair := gpu.Request{Profile: "1g.5gb", Count: 2}.Demand([]gpu.Spec{spec}).Claim.Devices
		pair.Constraints = []resourceapi.DeviceConstraint{{MatchAttribute: new(resourceapi.FullyQualifiedName(gpu.Driver + "/parentUUID"))}}
		c.place(plugins.Packed, c.pod(c.addClaim(pair)))
		assert.NotEmpty(t, c.try(plugins.Packed, c.asking(gpu.Request{Profile: "4g.20gb"}, spec)).feasible)
	})
	for _, mode := range []gpu.Mode{gpu.Whole, gpu.Plugin} {
		t.Run(fmt.Sprintf("small pods fill one %s node before the next", mode), func(t *testing.T) {
			c, spec := newCluster(t), gpu.Spec{Model: "H100-80GB", Count: 8, Mode: mode}
			c.addNode("a", spec)
			c.addNode("b", spec)
			for i := range 8 {
				pod := c.pod()
				pod.Spec.Containers[0] = container("main", 1)
				y := c.try(plugins.Packed, c.create(pod))
				if i > 0 {
					assert.Greater(t, y.scores["a"], y.scores["b"])
				}
				c.place(plugins.Packed, y.subject)
			}
		})
	}
	t.Run("a share goes to the card that it fills", func(t *testing.T) {
		c, spec := newCluster(t), gpu.Spec{Model: "T4", Count: 3, Mode: gpu.Fractional}
		c.addNode("only", spec)
		c.place(plugins.Packed, c.asking(gpu.Request{Fraction: 0.5}, spec))
		_, fuller := c.place(plugins.Packed, c.asking(gpu.Request{Fraction: 0.7}, spec))
		_, devices := c.place(plugins.Packed, c.asking(gpu.Request{Fraction: 0.3}, spec))
		assert.Equal(t, fuller, devices)
	})
	t.Run("a pod without GPUs keeps off the CPUs that GPUs need", func(t *testing.T) {
		c := newCluster(t)
		c.addNode("gpus", fullNode)
		c.addNode("plain", gpu.Spec{})
		node, _ := c.place(plugins.Packed, c.pod())
		assert.Equal(t, "plain", node)
	})
}

func TestPackedSteersByTaints(t *testing.T) {
	forever := []resourceapi.DeviceToleration{{Key: taintKey, Operator: resourceapi.DeviceTolerationOpExists, Effect: resourceapi.DeviceTaintEffectNoExecute}}
	briefly := []resourceapi.DeviceToleration{forever[0]}
	briefly[0].TolerationSeconds = new(int64(60))
	for _, test := range []struct {
		name        string
		effect      resourceapi.DeviceTaintEffect
		tolerations []resourceapi.DeviceToleration
		wantTainted bool
	}{
		{"a tolerant claim takes the tainted device", resourceapi.DeviceTaintEffectNoSchedule, tolerated, true},
		{"so does one that tolerates NoExecute for ever", resourceapi.DeviceTaintEffectNoExecute, forever, true},
		{"a toleration with no effect would be evicted, so it takes the clean one", resourceapi.DeviceTaintEffectNoExecute, tolerated, false},
		{"so does a toleration with a time limit", resourceapi.DeviceTaintEffectNoExecute, briefly, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			c, request := newCluster(t), gpu.Request{Tolerations: test.tolerations}
			c.addNode("clean", oneCard)
			c.addNode("tainted", withTaint(oneCard, test.effect))
			y := c.try(plugins.Packed, c.asking(request, oneCard))
			require.Len(t, y.feasible, 2)
			assert.NotEqual(t, y.scores["tainted"], y.scores["clean"])
			assert.Equal(t, test.wantTainted, y.best() == "tainted")

			// Within a node, the device that should be passed over comes first.
			c.nodes = nil
			c.addNode("mixed", gpu.Spec{Model: "H100-80GB", Count: 2})
			c.addRule(&resourcebeta.DeviceTaintSelector{Device: new(map[bool]string{true: "gpu-1", false: "gpu-0"}[test.wantTainted])},
				resourcebeta.DeviceTaint{Key: taintKey, Effect: resourcebeta.DeviceTaintEffect(test.effect)})
			_, devices := c.place(plugins.Packed, c.asking(request, oneCard))
			assert.Equal(t, []string{"gpu-1"}, devices)
		})
	}
}

func TestOnlyPackedKeepsAPodOffASharedClaimOnATaintedDevice(t *testing.T) {
	c := newCluster(t)
	c.addNode("only", oneCard)
	first := c.asking(gpu.Request{}, oneCard)
	c.place(plugins.Packed, first)
	c.publish(withTaint(oneCard, resourceapi.DeviceTaintEffectNoExecute).Slices("only")...)
	second := c.pod(*first.Spec.ResourceClaims[0].ResourceClaimName)
	assert.NotEmpty(t, c.try(plugins.Stock, second).feasible)
	assert.NotEmpty(t, c.try(plugins.Indexed, second).feasible)
	assert.Contains(t, c.try(plugins.Packed, second).statuses["only"].Message(), "holds a device with untolerated taint")
}

// Upstream makes an empty claim for the limit, and then cannot record it (extendeddynamicresources.go).
func TestNoProfileBindsAClaimBesideADevicePluginLimit(t *testing.T) {
	for _, profile := range []plugins.Profile{plugins.Stock, plugins.Indexed, plugins.Packed} {
		t.Run(string(profile), func(t *testing.T) {
			c := newCluster(t)
			c.addNode("only", gpu.Spec{Model: "T4", Count: 1, Mode: gpu.Plugin})
			c.publish(oneCard.Slices("only")...)
			pod := c.asking(gpu.Request{}, oneCard)
			pod.Spec.Containers[0] = container("main", 1)
			y := c.try(profile, c.create(pod))
			y.reserve(y.best())
			assert.ErrorContains(t, y.framework.RunPreBindPlugins(c.ctx, y.state, y.subject, "only").AsError(), "nil or empty request mappings")
		})
	}
}
