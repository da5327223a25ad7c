package explain

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

const (
	oneCard  = gpu.PartsPerCard
	oneSlice = gpu.PartsPerCard / 7
	nvidia   = `device.attributes["gpu.nvidia.com"]`
)

func TestCauses(t *testing.T) {
	lacksCPU := NodeVerdict{Plugin: fitPlugin, Reasons: []string{"Insufficient cpu"}}
	lacksGPU := NodeVerdict{Plugin: fitPlugin, Reasons: []string{"Insufficient nvidia.com/gpu"}}
	for _, tc := range []struct {
		name         string
		build        func(w *world)
		wantCause    cause
		wantInDetail string
		wantStranded int64
	}{
		{"a 1g at slot 0 of every card blocks a 4g", func(w *world) {
			w.nodes("a", 6, cards("A100-40GB", 2, gpu.MIG))
			for i := range 12 {
				w.takeInstances(fmt.Sprint("a-", i/2), i%2, "1g5gb", 0)
			}
			w.ask(gpu.Request{Profile: "4g.20gb"})
		}, causeFragmentation, "needs 4g.20gb, which can start only at slot 0; 6 of 7 slices are free on 12 cards, but slot 0 is taken on each", 72 * oneSlice},
		{"slices left over on different cards make no 3g", func(w *world) {
			w.nodes("a", 1, cards("A100-40GB", 2, gpu.MIG))
			w.takeInstances("a-0", 0, "1g5gb", 0, 1, 2, 3, 4)
			w.takeInstances("a-0", 1, "1g5gb", 0, 1, 2, 3, 4)
			w.ask(gpu.Request{Profile: "3g.20gb"})
		}, causeFragmentation, "4 slices are free across 2 cards, but at most 2 of 7 on any one", 4 * oneSlice},
		{"two 3g instances leave a compute slice but no memory", func(w *world) {
			w.nodes("a", 1, cards("A100-40GB", 1, gpu.MIG))
			w.takeInstances("a-0", 0, "3g20gb", 0, 4)
			w.ask(gpu.Request{Profile: "1g.5gb"})
		}, causeExhausted, "0 memory-slice left", oneSlice},
		{"seven instances fill a card", func(w *world) {
			w.nodes("a", 1, cards("A100-40GB", 1, gpu.MIG))
			w.takeInstances("a-0", 0, "1g5gb", 0, 1, 2, 3, 4, 5, 6)
			w.ask(gpu.Request{Profile: "1g.5gb"})
		}, causeExhausted, "0 of 7 slices free", 0},
		{"a free MIG card is nothing to a pod that wants a whole one", func(w *world) {
			w.nodes("a", 1, cards("A100-40GB", 1, gpu.MIG))
			w.nodes("l", 1, cards("L4", 1, gpu.Whole))
			w.take("l-0", "gpu-0")
			w.ask(gpu.Request{Count: 1})
		}, causeExhausted, "needs 1 card; the 1 matching card is in use", 0},
		{"cards spread over two nodes make no node of eight", func(w *world) {
			w.nodes("h", 2, cards("H100-80GB", 8, gpu.Whole))
			w.take("h-0", "gpu-0", "gpu-1", "gpu-2")
			w.take("h-1", "gpu-0", "gpu-1", "gpu-2", "gpu-3")
			w.ask(gpu.Request{Count: 8})
		}, causeFragmentation, "needs 8 cards on one node; 9 are free across 2 nodes, but at most 5 on any one", 9 * oneCard},
		{"a request larger than any node says so", func(w *world) {
			w.nodes("h", 2, cards("H100-80GB", 8, gpu.Whole))
			w.ask(gpu.Request{Count: 16})
		}, causeFragmentation, "no node has more than 8, even when empty", 16 * oneCard},
		{"memory left on two shared cards makes no share", func(w *world) {
			w.nodes("s", 1, cards("A100-80GB", 2, gpu.Shared))
			w.takeShare("s-0", "gpu-0", "memory", "60Gi")
			w.takeShare("s-0", "gpu-1", "memory", "60Gi")
			w.ask(gpu.Request{Memory: new(resource.MustParse("30Gi"))})
		}, causeFragmentation, "40Gi memory is free across 2 cards, but at most 20Gi on any one", oneCard / 2},
		{"a fraction larger than all that is left is exhausted", func(w *world) {
			w.nodes("f", 1, cards("T4", 1, gpu.Fractional))
			w.takeShare("f-0", "gpu-0", "shares", "750")
			w.ask(gpu.Request{Fraction: 0.5})
		}, causeExhausted, "250 shares left", oneCard / 4},
		{"an unknown profile names those that exist", func(w *world) {
			w.nodes("a", 1, cards("A100-40GB", 1, gpu.MIG))
			w.ask(gpu.Request{Profile: "1g.18gb"})
		}, causeSelector, "1g.5gb", 0},
		{"a class without devices names the types that exist", func(w *world) {
			w.nodes("l", 1, cards("L4", 2, gpu.Whole))
			w.ask(gpu.Request{Profile: "1g.5gb"})
		}, causeSelector, "type is gpu", 0},
		{"a share larger than a card matches nothing", func(w *world) {
			w.nodes("s", 1, cards("A100-80GB", 1, gpu.Shared))
			spec := exactly(gpu.Driver, 1)
			spec.Devices.Requests[0].Exactly.Capacity = &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{"memory": resource.MustParse("100Gi")}}
			w.claim(spec)
		}, causeSelector, "the most memory that one gives is 80Gi", 0},
		{"a selector that reads a missing attribute is an error", func(w *world) {
			w.nodes("l", 1, cards("L4", 2, gpu.Whole))
			w.claim(exactly(gpu.Driver, 1, nvidia+`.colour == "green"`))
		}, causeSelectorError, "fails on 2 devices (no such key: colour)", 0},
		{"an error on one node is the cause although another has room", func(w *world) {
			w.nodes("f", 1, cards("T4", 1, gpu.Fractional))
			w.nodes("l", 1, cards("L4", 1, gpu.Whole))
			w.claim(exactly(gpu.Driver, 1, `device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("1Gi")) > 0`))
		}, causeSelectorError, "fails on 1 device", 0},
		{"a tainted free card comes before exhaustion", func(w *world) {
			w.nodes("a", 1, cards("A100-40GB", 2, gpu.MIG))
			w.taint("a-0", 0)
			w.takeInstances("a-0", 1, "1g5gb", 0, 1, 2, 3, 4, 5, 6)
			w.ask(gpu.Request{Profile: "1g.5gb"})
		}, causeDeviceTaint, "1 card with room for it has the taint example.com/xid:NoExecute", oneCard},
		{"a taint on a taken card is not the cause", func(w *world) {
			w.nodes("l", 1, cards("L4", 1, gpu.Whole))
			w.taint("l-0", 0)
			w.take("l-0", "gpu-0")
			w.ask(gpu.Request{Count: 1})
		}, causeExhausted, "too few would be free without the taints", 0},
		{"free cards under different PCIe roots break a constraint", func(w *world) {
			w.nodes("h", 1, cards("H100-80GB", 4, gpu.Whole))
			w.take("h-0", "gpu-0", "gpu-2")
			w.claim(matching(exactly(gpu.Driver, 2), "resource.kubernetes.io/pcieRoot"))
		}, causeConstraint, "no value is shared by more than 1 free matching device", 2 * oneCard},
		{"a search that cannot end is a timeout", func(w *world) {
			w.nodes("a", 1, cards("A100-40GB", 4, gpu.MIG))
			w.claim(exactly("mig.nvidia.com", 29, nvidia+`.profile.startsWith("1g.")`))
		}, causeTimeout, "50000 steps", 4 * oneCard},
		{"all devices of a node cannot be had while one is taken", func(w *world) {
			w.nodes("l", 2, cards("L4", 2, gpu.Whole))
			w.take("l-0", "gpu-0")
			w.take("l-1", "gpu-1")
			spec := exactly(gpu.Driver, 0)
			spec.Devices.Requests[0].Exactly.AllocationMode = resourcev1.DeviceAllocationModeAll
			w.claim(spec)
		}, causeFragmentation, "2 of 4 are free", 2 * oneCard},
		{"a missing class names those that exist", func(w *world) {
			w.claim(exactly("gpu.example.com", 1))
		}, causeMissingClass, "mig.nvidia.com", 0},
		{"a missing template is a missing claim", func(w *world) {
			w.claim(exactly(gpu.Driver, 1)).Status.ResourceClaimStatuses = nil
		}, causeMissingClaim, "ResourceClaimTemplate template, which does not exist", 0},
		{"a device plugin's cards fragment too", func(w *world) {
			w.nodes("p", 2, cards("T4", 4, gpu.Plugin))
			w.run("p-0", gpu.ResourceName, "2")
			w.run("p-1", gpu.ResourceName, "1")
			w.verdicts["p-0"], w.verdicts["p-1"] = lacksGPU, lacksGPU
			w.pod(gpu.ResourceName, "4")
		}, causeFragmentation, "5 are free across 2 nodes, but at most 3 on any one", 5 * oneCard},
		{"a limit reaches DRA cards through their class", func(w *world) {
			w.nodes("l", 1, cards("L4", 1, gpu.Whole))
			w.taint("l-0", 0)
			w.pod(gpu.ResourceName, "1")
		}, causeDeviceTaint, "which a limit cannot", oneCard},
		{"a pod larger than every node lacks node resources", func(w *world) {
			w.nodes("l", 1, cards("L4", 1, gpu.Whole))
			w.verdicts["l-0"] = lacksCPU
			w.pod("cpu", "64")
		}, causeNodeResources, "it needs 64 cpu, and 1 has at most 16 in all", 0},
		{"a free card on a node without CPU is stranded", func(w *world) {
			w.nodes("l", 1, cards("L4", 1, gpu.Whole))
			w.run("l-0", "cpu", "15")
			w.verdicts["l-0"] = lacksCPU
			w.ask(gpu.Request{Count: 1})
		}, causeNodeResources, "it needs 4 cpu, and 1 has at most 1 free", oneCard},
		{"a node selector that nothing meets names the label's values", func(w *world) {
			w.nodes("l", 2, cards("L4", 1, gpu.Whole))
			w.ask(gpu.Request{Count: 1}).Spec.NodeSelector = map[string]string{"pool": "h"}
		}, causeNodeSelection, "the label pool is l", 0},
		{"a full pool is exhausted for a pod pinned to it", func(w *world) {
			w.nodes("h", 1, cards("H100-80GB", 1, gpu.Whole))
			w.nodes("l", 1, cards("L4", 1, gpu.Whole))
			w.take("h-0", "gpu-0")
			w.ask(gpu.Request{Count: 1}).Spec.NodeSelector = map[string]string{"pool": "h"}
		}, causeExhausted, "1 is outside its node selector (pool=h)", 0},
		{"room only on a cordoned node is node selection", func(w *world) {
			w.nodes("l", 2, cards("L4", 1, gpu.Whole))
			w.take("l-0", "gpu-0")
			w.Nodes[1].Spec.Unschedulable, w.verdicts["l-1"] = true, NodeVerdict{Plugin: "NodeUnschedulable"}
			w.ask(gpu.Request{Count: 1})
		}, causeNodeSelection, "1 is cordoned", oneCard},
		{"gangs that fit only in part share one line", func(w *world) {
			w.nodes("h", 1, cards("H100-80GB", 4, gpu.Whole))
			w.take("h-0", "gpu-0", "gpu-1")
			w.gang(3, 3, gpu.Request{Count: 1})
			w.gang(3, 3, gpu.Request{Count: 1})
		}, causeGang, "needs 3 pods to start together, each with 1 card; there is room for only 2", 2 * oneCard},
		{"a gang waits for its missing members", func(w *world) {
			w.nodes("h", 1, cards("H100-80GB", 4, gpu.Whole))
			w.gang(3, 2, gpu.Request{Count: 1})
		}, causeGang, "only 2 exist", 0},
		{"a scheduling gate is named", func(w *world) {
			w.pod("cpu", "1").Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/queue"}}
		}, causeOther, "example.com/queue", 0},
		{"another scheduler's pod is not ours to place", func(w *world) {
			w.pod("cpu", "1").Spec.SchedulerName = "volcano"
		}, causeOther, `"volcano"`, 0},
		{"a pod that fits has only not been tried", func(w *world) {
			w.nodes("l", 1, cards("L4", 1, gpu.Whole))
			w.ask(gpu.Request{Count: 1})
		}, causeOther, "fits, but had not been placed", 0},
		{"a bound pod is starting up", func(w *world) {
			w.nodes("l", 1, cards("L4", 1, gpu.Whole))
			pod := w.pod("cpu", "1")
			pod.Spec.NodeName = "l-0"
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}}}
		}, causeStartup, "ErrImagePull", 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := newWorld()
			tc.build(w)
			backlog := Explain(t.Context(), w.State)
			require.Len(t, backlog.Groups, 1)
			line := backlog.Groups[0]
			assert.Equal(t, string(tc.wantCause), line.Cause)
			assert.Equal(t, len(w.Pending), line.Count)
			assert.Contains(t, line.Detail, tc.wantInDetail)
			assert.NotContains(t, line.Detail, "x7k2p", "a generated name")
			assert.Equal(t, tc.wantStranded, backlog.StrandedParts)
		})
	}
}

func TestNothingIsStrandedWhileNothingWaits(t *testing.T) {
	w := newWorld()
	w.nodes("l", 1, cards("L4", 1, gpu.Whole))
	backlog := Explain(t.Context(), w.State)
	assert.Empty(t, backlog.Groups)
	assert.Zero(t, backlog.StrandedParts)
}

func TestPodsLeftByAnEndedContextStillGetACause(t *testing.T) {
	w := newWorld()
	w.nodes("l", 1, cards("L4", 1, gpu.Whole))
	w.ask(gpu.Request{Count: 2})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Equal(t, string(causeTimeout), Explain(ctx, w.State).Groups[0].Cause)
}

func TestSelectorsAreSharedOnlyWhenTheirReadsAreKnown(t *testing.T) {
	for expression, wantComplete := range map[string]bool{
		nvidia + `.profile == "1g.5gb" && device.driver == "x"`:   true,
		nvidia + `["profile"].startsWith("1g")`:                   true,
		`!("shares" in device.capacity["gpu.nvidia.com"])`:        true,
		nvidia + `.exists(k, k == "uuid")`:                        false,
		nvidia + `["pro" + "file"] == "1g.5gb"`:                   false,
		`"uu" + "id" in ` + nvidia:                                false,
		`cel.bind(a, ` + nvidia + `, a.uuid == "x")`:              false,
		`cel.bind(d, device, d.attributes["x"].uuid == "secret")`: false,
	} {
		_, complete := fieldsOf(expression)
		assert.Equal(t, wantComplete, complete, expression)
	}
}

// The shortcuts may refuse a node only if upstream's allocator does.
func TestCountingAgreesWithTheAllocator(t *testing.T) {
	requests := []gpu.Request{
		{Count: 1}, {Count: 2}, {Profile: "1g.10gb"}, {Profile: "3g.40gb", Count: 2}, {Profile: "4g.40gb"},
		{Memory: new(resource.MustParse("30Gi"))}, {Memory: new(resource.MustParse("10Gi")), Count: 2},
	}
	fits := map[bool]int{}
	for seed := range uint64(20) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newWorld()
		for _, mode := range []gpu.Mode{gpu.Whole, gpu.MIG, gpu.Shared} {
			w.nodes(string(mode), 2, cards("H100-80GB", 2, mode))
		}
		w.taint(w.Nodes[random.IntN(len(w.Nodes))].Name, 0)
		for range 12 {
			e := newExplainer(w.State)
			e.fleet = newFleet(w.State)
			claim := &resourcev1.ResourceClaim{Spec: *requests[random.IntN(len(requests))].Demand(w.specs).Claim}
			d := e.demandOf(t.Context(), []*resourcev1.ResourceClaim{claim}, nil)
			for _, s := range e.fleet.sites {
				want := e.allocate(t.Context(), d.claims, s, nil)
				require.NoError(t, want.err)
				require.Equal(t, want.fits, e.try(t.Context(), d, s, asIs).fits, "seed %d, node %s", seed, s.node.Name)
				if fits[want.fits]++; want.fits && random.IntN(2) == 0 {
					w.allocate(want.results...)
				}
			}
		}
	}
	assert.Greater(t, min(fits[true], fits[false]), 100, "both answers must be common")
}

func BenchmarkFiveThousandPodsOnAThousandMIGNodes(b *testing.B) {
	w := newWorld()
	spec := cards("A100-40GB", 8, gpu.MIG)
	w.nodes("a", 1000, spec)
	for _, node := range w.Nodes {
		for card := range spec.Count {
			w.take(node.Name, fmt.Sprintf("gpu-%d-mig-1g5gb-19-0", card))
		}
	}
	for range 2500 {
		w.ask(gpu.Request{Profile: "4g.20gb"})
		w.ask(gpu.Request{Profile: "1g.18gb"})
	}
	for b.Loop() {
		require.Len(b, Explain(b.Context(), w.State).Groups, 2)
	}
}

func BenchmarkFourHundredShapesOnTwelveHundredNodes(b *testing.B) {
	w := newWorld()
	w.nodes("f", 1200, cards("T4", 4, gpu.Fractional))
	for _, node := range w.Nodes {
		for card := range 4 {
			w.takeShare(node.Name, fmt.Sprint("gpu-", card), "shares", "600")
		}
	}
	for i := range 400 {
		w.ask(gpu.Request{Fraction: 0.5 + float64(i)/1000})
	}
	for b.Loop() {
		require.Len(b, Explain(b.Context(), w.State).Groups, 400)
	}
}
