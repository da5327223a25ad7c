package plugins_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	resourcebeta "k8s.io/api/resource/v1beta2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/deviceslices"
)

var fleets = flag.Int("fleets", 24, "how many random fleets to hold against upstream")

func TestProfilesAgreeWithUpstreamOnRandomFleets(t *testing.T) {
	const steps = 110
	seen := map[string]int{}
	for seed := range *fleets {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWalk(t, uint64(seed), seen)
			for range steps {
				w.step()
			}
			stats := w.counters.Snapshot()
			assert.Zero(t, stats.Delegated[deviceslices.ReasonRefusedChoice], "upstream refused devices that the index chose")
			seen["fleets"]++
			seen["remembered"] += int(stats.MemoHits)
			for reason, pods := range stats.Delegated {
				seen[reason] += int(pods)
			}
		})
	}
	t.Log(seen)
	if seen["fleets"] == *fleets {
		for _, kind := range []string{"Success", "Error", plugins.DeviceSlicesName, plugins.DeviceTaintsName, "remembered", "allocated", "repacked",
			deviceslices.ReasonAllocatedClaim, deviceslices.ReasonExtendedResource} {
			assert.Positive(t, seen[kind], "the fleets never led to: %s", kind)
		}
	}
}

// walk changes one random cluster, step by step.
type walk struct {
	*cluster
	dice
	seen     map[string]int
	shapes   []resourceapi.DeviceClaim // few, so that remembered verdicts are used again
	original map[string][]*resourceapi.ResourceSlice
	rules    []string
	inFlight []func()
}

func newWalk(t *testing.T, seed uint64, seen map[string]int) *walk {
	w := &walk{cluster: newCluster(t), dice: dice{rand.New(rand.NewPCG(seed, 0))}, seen: seen, original: map[string][]*resourceapi.ResourceSlice{}}
	w.setClass(anyClass)
	for i := range 6 {
		spec := w.spec()
		if w.oneIn(5) {
			spec.Taints = []resourceapi.DeviceTaint{w.taint()}
		}
		w.addNode(fmt.Sprint("node-", i), spec).Labels = map[string]string{rackLabel: pick(w.dice, "a", "b", "c")}
	}
	for i := range w.IntN(3) {
		w.publish(w.customPool(fmt.Sprint(pick(w.dice, "early-", "tardy-"), i), w.nodes)...)
	}
	for _, name := range w.sliceNames() {
		pool := w.slices[name].Spec.Pool.Name
		w.original[pool] = append(w.original[pool], w.slices[name])
	}
	// Most random claims fit nowhere, and a walk learns more from those that start by fitting.
	for tries := 0; len(w.shapes) < 8; tries++ {
		claim := w.claim()
		if len(w.shapes) >= 6 || tries > 40 || len(w.try(plugins.Stock, w.pod(w.addClaim(claim))).feasible) > 0 {
			w.shapes = append(w.shapes, claim)
		}
	}
	return w
}

func (w *walk) step() {
	switch roll := w.IntN(100); {
	case roll < 62:
		w.schedule(w.randomPod())
	case roll < 68 && len(w.inFlight) > 0:
		w.inFlight[0]()
		w.inFlight = w.inFlight[1:]
	case roll < 82:
		if claims := w.allocatedClaims(); len(claims) > 0 {
			w.release(pick(w.dice, claims...), w.oneIn(2))
		}
	case roll < 92:
		w.changeSlices()
	case roll < 96:
		w.changeRules()
	case roll < 98:
		w.setClass(anyClass, pick(w.dice, nil, []string{w.expression()})...)
	default:
		i := w.IntN(len(w.nodes))
		w.nodes[i] = w.nodes[i].DeepCopy()
		w.nodes[i].Labels[rackLabel] = pick(w.dice, "a", "b", "c")
	}
}

func (w *walk) allocatedClaims() (names []string) {
	claims, err := w.manager.List()
	require.NoError(w.t, err)
	claims = slices.DeleteFunc(claims, func(c *resourceapi.ResourceClaim) bool { return c.Status.Allocation == nil })
	slices.SortFunc(claims, func(a, b *resourceapi.ResourceClaim) int { return strings.Compare(a.Name, b.Name) })
	for _, claim := range claims {
		names = append(names, claim.Name)
	}
	return names
}

func (w *walk) randomPod() *corev1.Pod {
	var claims []string
	for range pick(w.dice, 1, 1, 1, 1, 1, 1, 1, 1, 2, 0) {
		claims = append(claims, w.addClaim(pick(w.dice, w.shapes...)))
	}
	shareable := slices.DeleteFunc(w.allocatedClaims(), func(name string) bool { return !strings.HasPrefix(name, "claim-") })
	if len(shareable) > 0 && w.oneIn(12) {
		claims = append(claims, pick(w.dice, shareable...))
	}
	pod := w.pod(claims...)
	if len(claims) > 0 && !w.oneIn(15) {
		return pod
	}
	pod.Spec.Containers = []corev1.Container{container("main", 1+w.Int64N(2)), container("side", pick[int64](w.dice, 0, 0, 1))}
	if w.oneIn(4) {
		pod.Spec.InitContainers = []corev1.Container{container("init", w.Int64N(3))}
	}
	return w.create(pod)
}

func (w *walk) schedule(pod *corev1.Pod) {
	stock, indexed := w.try(plugins.Stock, pod), w.try(plugins.Indexed, pod)
	w.compare(stock, indexed)
	require.Equal(w.t, stock.scores, indexed.scores, "scores of %s", pod.Name)
	node := ""
	var want []*resourceapi.AllocationResult
	if len(stock.feasible) > 0 {
		node = pick(w.dice, stock.feasible...)
		want = stock.reserve(node)
		stock.unreserve(node)
	}
	chosen := indexed
	if w.oneIn(2) {
		chosen = w.try(plugins.Packed, pod)
		if w.refusedForTaintedAllocation(chosen) {
			return
		}
		w.compare(stock, chosen)
	}
	if node == "" {
		return
	}
	if got := chosen.reserve(node); chosen == indexed {
		require.Equal(w.t, want, got, "devices of %s on %s", pod.Name, node)
		w.seen["allocated"] += len(got)
	} else {
		require.Equal(w.t, requestsOf(want), requestsOf(got), "packing changed the alternatives of %s on %s", pod.Name, node)
		if !assert.ObjectsAreEqual(want, got) {
			w.seen["repacked"]++
		}
	}
	finish := pick(w.dice, chosen.bind, chosen.bind, chosen.bind, chosen.bind, chosen.unreserve)
	if slices.ContainsFunc(want, func(a *resourceapi.AllocationResult) bool { return len(a.Devices.Results) == 0 }) {
		finish = chosen.unreserve // see TestNoProfileBindsAClaimBesideADevicePluginLimit
	}
	// A claim that the pod only shares could be released before a late binding.
	if plan := deviceslices.PlanOf(chosen.state); w.oneIn(5) && len(plan.Allocated) == 0 {
		w.inFlight = append(w.inFlight, func() { finish(node) })
	} else {
		finish(node)
	}
}

func requestsOf(allocations []*resourceapi.AllocationResult) (requests []string) {
	for _, allocation := range allocations {
		for _, result := range allocation.Devices.Results {
			requests = append(requests, result.Request)
		}
	}
	return requests
}

// refusedForTaintedAllocation spots the one refusal that the packed profile adds.
func (w *walk) refusedForTaintedAllocation(y *cycle) bool {
	return strings.Contains(y.statuses[w.nodes[0].Name].Message(), "holds a device with untolerated taint")
}

func (w *walk) compare(stock, ours *cycle) {
	for node, want := range stock.statuses {
		got := ours.statuses[node]
		require.Equal(w.t, want.Code(), got.Code(), "%s on %s: upstream says %v, and we say %v", stock.subject.Name, node, want, got)
		switch {
		case want.Code() != fwk.UnschedulableAndUnresolvable:
			w.seen[want.Code().String()]++
			require.Equal(w.t, cause(want), cause(got))
		case got.Plugin() == plugins.DeviceTaintsName:
			w.seen[got.Plugin()]++
			require.Contains(w.t, got.Message(), "untolerated taint {"+taintKey)
		case want.Message() != "invalid resource pools were encountered": // upstream blames even another node's pool
			w.seen[got.Plugin()]++
			require.Equal(w.t, want.Message(), got.Message())
		}
	}
}

func (w *walk) changeSlices() {
	names := w.sliceNames()
	if len(names) == 0 {
		return
	}
	slice := w.slices[pick(w.dice, names...)].DeepCopy()
	devices := slice.Spec.Devices
	switch roll := w.IntN(10); {
	case roll < 3:
		w.restore(slice.Spec.Pool.Name)
		return
	case roll == 3:
		w.withdraw(slice.Name)
		return
	case roll == 4: // a driver starts on a new generation
		slice.Name = w.name("newer")
		slice.Spec.Pool.Generation, slice.Spec.Pool.ResourceSliceCount = int64(w.serial), pick[int64](w.dice, 1, 2)
	case len(devices) == 0:
		counters := slice.Spec.SharedCounters[0].Counters
		for name, counter := range counters { // overdraws what is allocated
			counter.Value.Set(counter.Value.Value() / 2)
			counters[name] = counter
		}
	case roll == 5 && len(devices) > 1:
		i := w.IntN(len(devices))
		slice.Spec.Devices = slices.Delete(devices, i, i+1)
	case roll == 6:
		d := &devices[w.IntN(len(devices))]
		switch {
		case len(d.ConsumesCounters) > 0:
			d.ConsumesCounters[0].CounterSet = "missing"
		case d.AllowMultipleAllocations == nil:
			d.AllowMultipleAllocations = new(true)
		default:
			d.AllowMultipleAllocations, d.Capacity = nil, nil
		}
	default:
		taints, all := pick(w.dice, nil, []resourceapi.DeviceTaint{w.taint()}), w.oneIn(2)
		for i := range devices {
			if all || w.oneIn(2) {
				devices[i].Taints = taints
			}
		}
	}
	w.publish(slice)
}

// restore republishes a pool as it first was.
func (w *walk) restore(pool string) {
	for _, name := range w.sliceNames() {
		if w.slices[name].Spec.Pool.Name == pool {
			w.withdraw(name)
		}
	}
	w.publish(w.original[pool]...)
}

func (w *walk) changeRules() {
	if len(w.rules) > 0 && w.oneIn(2) {
		w.deleteRule(w.rules[0])
		w.rules = w.rules[1:]
		return
	}
	node, taint := &pick(w.dice, w.nodes...).Name, w.taint()
	w.rules = append(w.rules, w.addRule(
		pick(w.dice, &resourcebeta.DeviceTaintSelector{Pool: node}, &resourcebeta.DeviceTaintSelector{Pool: node, Driver: new("other.example.com")},
			&resourcebeta.DeviceTaintSelector{Driver: new(gpu.Driver), Device: new("gpu-0")}, &resourcebeta.DeviceTaintSelector{Pool: node, Device: new("gpu-1")}, nil),
		resourcebeta.DeviceTaint{Key: taint.Key, Value: taint.Value, Effect: resourcebeta.DeviceTaintEffect(taint.Effect)}))
}

// cause is the text of an error without the framework's prefix, which names the plugin.
func cause(status *fwk.Status) string {
	_, text, _ := strings.Cut(status.Message(), "plugin: ")
	return text
}
