package scheduler

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

func onBothClocks(t *testing.T, config Config, test func(*testing.T, *cluster)) {
	for name, stepped := range map[string]bool{"real": false, "stepped": true} {
		t.Run(name, func(t *testing.T) { test(t, start(t, stepped, config)) })
	}
}

func urgent(pod *corev1.Pod) { pod.Spec.PriorityClassName = "urgent" }

func TestPendingPodsTakeFreedDevices(t *testing.T) {
	onBothClocks(t, Config{}, func(t *testing.T, c *cluster) {
		c.node("a", 8, cards(2)...)
		c.pod("first", podSpec{cards: 2})
		c.schedule()
		c.pod("second", podSpec{cards: 2})
		c.schedule()
		assert.Equal(t, []string{"first"}, c.bound())
		c.remove("first")
		c.schedule()
		assert.Equal(t, []string{"second"}, c.bound())
	})
}

func TestASelectorThatErrorsWaitsForAChange(t *testing.T) {
	onBothClocks(t, Config{}, func(t *testing.T, c *cluster) {
		c.node("a", 8, cards(1)...)
		c.settle()
		c.pod("picky", podSpec{cards: 1, selector: `device.attributes["gpu.example.com"].fast`})
		c.schedule()
		assert.Empty(t, c.bound())

		slices := admin.ResourceV1().ResourceSlices()
		slice := must(slices.Get(t.Context(), "a", metav1.GetOptions{}))
		slice.Spec.Devices[0].Attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"fast": {BoolValue: new(true)}}
		must(slices.Update(t.Context(), slice, metav1.UpdateOptions{}))
		c.schedule()
		assert.Equal(t, []string{"picky"}, c.bound())
	})
}

func TestAGangStartsWholeOrNotAtAll(t *testing.T) {
	for _, profile := range []Profile{Stock, Indexed, Packed} {
		t.Run(string(profile), func(t *testing.T) {
			onBothClocks(t, Config{Profile: profile}, func(t *testing.T, c *cluster) {
				c.node("a", 8, cards(2)...)
				c.node("b", 8, cards(2)...)
				c.gang("first", 3, podSpec{cards: 1})
				c.schedule()
				c.gang("second", 3, podSpec{cards: 1})
				c.schedule()
				c.pod("single", podSpec{cards: 1})
				c.schedule()
				assert.Equal(t, []string{"first-0", "first-1", "first-2", "single"}, c.bound())
				c.remove("first-0", "first-1", "first-2")
				c.schedule()
				assert.Equal(t, []string{"second-0", "second-1", "second-2", "single"}, c.bound())
			})
		})
	}
}

func TestPreemptionEndsWithThePreemptorBound(t *testing.T) {
	onBothClocks(t, Config{}, func(t *testing.T, c *cluster) {
		c.node("a", 2)
		c.node("b", 2)
		c.pod("large", podSpec{cpu: 2})
		c.schedule()
		c.pod("small-0", podSpec{cpu: 1})
		c.pod("small-1", podSpec{cpu: 1})
		c.schedule()
		c.pod("urgent", podSpec{cpu: 2, edit: urgent})
		c.schedule()
		assert.Equal(t, []string{"small-0", "small-1", "urgent"}, c.bound(), "upstream evicts the fewest pods")
	})
}

func TestPodsThatShareAClaimShareANode(t *testing.T) {
	onBothClocks(t, Config{}, func(t *testing.T, c *cluster) {
		c.node("a", 8, cards(1)...)
		c.node("b", 8, cards(1)...)
		for i := range 3 {
			c.pod(fmt.Sprint("p", i), podSpec{edit: func(pod *corev1.Pod) {
				pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("shared")}}
			}})
		}
		c.schedule()
		assert.Empty(t, c.bound(), "the claim does not exist yet")
		c.claim("shared", podSpec{cards: 1})
		c.schedule()
		node := c.placements()["p0"]
		require.NotEmpty(t, node)
		assert.Equal(t, map[string]string{"p0": node, "p1": node, "p2": node}, c.placements())
	})
}

func TestAffinityIsMetByALaterPod(t *testing.T) {
	onBothClocks(t, Config{}, func(t *testing.T, c *cluster) {
		labels := map[string]string{"app": "cache"}
		c.node("a", 8)
		c.pod("follower", podSpec{edit: func(pod *corev1.Pod) {
			pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
				{LabelSelector: &metav1.LabelSelector{MatchLabels: labels}, TopologyKey: corev1.LabelHostname}}}}
		}})
		c.schedule()
		c.pod("leader", podSpec{edit: func(pod *corev1.Pod) { pod.Labels = labels }})
		c.schedule()
		assert.Equal(t, []string{"follower", "leader"}, c.bound())
	})
}

func TestAPodRepelledByItsLabelsDoesNotHoldBackItsEquals(t *testing.T) {
	c := start(t, true, Config{})
	labels := map[string]string{"app": "noisy"}
	c.node("a", 8)
	c.pod("hermit", podSpec{edit: func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{LabelSelector: &metav1.LabelSelector{MatchLabels: labels}, TopologyKey: corev1.LabelHostname}}}}
	}})
	c.pod("noisy", podSpec{edit: func(pod *corev1.Pod) { pod.Labels = labels }})
	c.pod("quiet", podSpec{})
	c.schedule()
	assert.Equal(t, []string{"hermit", "quiet"}, c.bound())
}

func TestADeviceThatAwaitsItsDriverDoesNotHoldTheRun(t *testing.T) {
	onBothClocks(t, Config{}, func(t *testing.T, c *cluster) {
		c.node("a", 8, resourcev1.Device{Name: "card", BindingConditions: []string{"Attached"}, BindingFailureConditions: []string{"Failed"}})
		c.pod("patient", podSpec{cards: 1})
		c.schedule()
		assert.Empty(t, c.bound())
		assert.Len(t, must(c.Inspect()).Placed, 1)
	})
}

// saboteur fails the calls that a test asks it to.
type saboteur struct {
	refuseBinding bool
	// refuseReserve names a pod that passes its gang's first dry run and is refused from then on, while
	// armed. Nothing less leaves the rest of a gang waiting at Permit.
	refuseReserve  string
	armed, tripped atomic.Bool
}

func (*saboteur) Name() string { return "Saboteur" }

func (s *saboteur) Reserve(_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ string) *fwk.Status {
	if pod.Name == s.refuseReserve && s.armed.Load() && (s.tripped.Load() || !state.IsPodGroupSchedulingCycle()) {
		s.tripped.Store(true)
		return fwk.NewStatus(fwk.Unschedulable, "sabotaged")
	}
	return nil
}

func (*saboteur) Unreserve(context.Context, fwk.CycleState, *corev1.Pod, string) {}

func (*saboteur) PreBindPreFlight(context.Context, fwk.CycleState, *corev1.Pod, string) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	return nil, nil
}

func (s *saboteur) PreBind(context.Context, fwk.CycleState, *corev1.Pod, string) *fwk.Status {
	if s.refuseBinding {
		return fwk.NewStatus(fwk.Error, "sabotaged")
	}
	return nil
}

func (s *saboteur) config() Config {
	return Config{editProfile: func(profile *config.KubeSchedulerProfile, registry frameworkruntime.Registry) {
		registry[s.Name()] = func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return s, nil }
		profile.Plugins.MultiPoint.Enabled = append(profile.Plugins.MultiPoint.Enabled, config.Plugin{Name: s.Name()})
	}}
}

func TestABindingThatAlwaysFailsIsGivenUp(t *testing.T) {
	onBothClocks(t, (&saboteur{refuseBinding: true}).config(), func(t *testing.T, c *cluster) {
		c.node("a", 8)
		c.schedule()
		c.pod("doomed", podSpec{})
		c.schedule()
		assert.Empty(t, c.bound())
		assert.GreaterOrEqual(t, c.Stats().Attempts, int64(3), "an error may be a passing one")
	})
}

func TestAWaitAtPermitIsIdleAndEndsWhenTheGangCompletes(t *testing.T) {
	s := &saboteur{refuseReserve: "gang-1"}
	onBothClocks(t, s.config(), func(t *testing.T, c *cluster) {
		s.armed.Store(true)
		s.tripped.Store(false)
		c.node("a", 8)
		c.schedule()
		c.gang("gang", 2, podSpec{})
		c.schedule()
		require.Empty(t, c.bound())
		require.Len(t, must(c.Inspect()).Placed, 1, "the first member keeps its node")

		s.armed.Store(false)
		c.node("b", 8)
		c.schedule()
		assert.Equal(t, []string{"gang-0", "gang-1"}, c.bound())
		assert.Empty(t, c.clock.pending())
	})
}

func TestAWaitAtPermitTimesOutOnTheVirtualClock(t *testing.T) {
	s := &saboteur{refuseReserve: "gang-1"}
	s.armed.Store(true)
	c := start(t, true, s.config())
	c.node("a", 8)
	c.gang("gang", 2, podSpec{})
	c.schedule()
	timers := c.clock.pending()
	require.Len(t, timers, 1)
	assert.Equal(t, 5*time.Minute, timers[0].after, "the timeout that upstream's GangScheduling plugin asks for")

	timers[0].fire()
	c.settle()
	assert.Empty(t, must(c.Inspect()).Placed)
	s.armed.Store(false)
	c.schedule()
	assert.Equal(t, []string{"gang-0", "gang-1"}, c.bound())
}

func TestADepartureTriesOnlyTheHeadsOfTheBacklog(t *testing.T) {
	c := start(t, true, Config{})
	c.node("a", 64, cards(2)...)
	c.pod("running", podSpec{cards: 2})
	for i := range 30 {
		c.pod(fmt.Sprintf("large-%02d", i), podSpec{cards: 3})
		c.pod(fmt.Sprintf("small-%02d", i), podSpec{cards: 1})
	}
	c.pod("urgent", podSpec{cards: 1, edit: urgent})
	c.schedule()
	require.Equal(t, []string{"small-00", "urgent"}, c.bound(), "priority, then order, passing over what does not fit")

	before := c.Stats().Attempts
	c.remove("urgent")
	c.schedule()
	assert.Equal(t, []string{"small-00", "small-01"}, c.bound())
	assert.EqualValues(t, 4, c.Stats().Attempts-before, "one failure for each of three shapes, and one success")
}

func TestASeedFixesEveryTie(t *testing.T) {
	play := func(t *testing.T, profile Profile, seed int64, nodeOrder []int) (placements map[string]string) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := start(t, true, Config{Profile: profile, Stepping: &Stepping{Seed: seed}})
			for _, i := range nodeOrder {
				c.node(fmt.Sprint("n", i), 2, cards(3)...)
			}
			for i := range 12 {
				c.pod(fmt.Sprint("p", i), podSpec{cpu: 1, cards: 1})
			}
			c.schedule()
			for i := range 3 {
				c.pod(fmt.Sprint("urgent", i), podSpec{cpu: 1, edit: urgent})
			}
			c.schedule()
			placements = c.placements()
			require.Len(t, c.bound(), 12, "three pods give way to three")
		})
		return placements
	}
	for _, profile := range []Profile{Stock, Indexed, Packed} {
		t.Run(string(profile), func(t *testing.T) {
			first := play(t, profile, 1, []int{0, 1, 2, 3, 4, 5})
			assert.Equal(t, first, play(t, profile, 1, []int{4, 2, 5, 0, 3, 1}))
			if profile == Indexed {
				assert.NotEqual(t, first, play(t, profile, 2, []int{0, 1, 2, 3, 4, 5}))
			}
		})
	}
}

func TestNodeVerdictsLeaveDevicesOut(t *testing.T) {
	onBothClocks(t, Config{}, func(t *testing.T, c *cluster) {
		c.node("roomy", 8)
		c.node("small", 1, cards(1)...)
		c.pod("stuck", podSpec{cpu: 2, cards: 1})
		c.schedule()
		verdicts, err := must(c.Inspect()).NodeVerdicts(t.Context(), must(admin.CoreV1().Pods(namespace).Get(t.Context(), "stuck", metav1.GetOptions{})))
		require.NoError(t, err)
		assert.Equal(t, map[string]NodeVerdict{"small": {Plugin: "NodeResourcesFit", Reasons: []string{"Insufficient cpu"}}}, verdicts)
	})
}

func TestConfiguration(t *testing.T) {
	const head = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
	for _, tc := range []struct {
		name, yaml, wantError string
		wantNote              string
	}{
		{name: "defaults need no remark", yaml: head},
		{name: "a misspelt field is refused", yaml: head + "paralelism: 4", wantError: "paralelism"},
		{name: "an invalid value is refused", yaml: head + "parallelism: -1", wantError: "parallelism"},
		{name: "extenders are refused", yaml: head + "extenders: [{urlPrefix: 'http://extender.invalid', filterVerb: filter}]", wantError: "extenders cannot be used"},
		{name: "an unknown plugin is refused", yaml: head + "profiles: [{plugins: {score: {enabled: [{name: Binpack}]}}}]", wantError: `"Binpack"`},
		{name: "sampling is reported as not honoured", yaml: head + "percentageOfNodesToScore: 10", wantNote: "percentageOfNodesToScore"},
		{name: "client limits are reported as not honoured", yaml: head + "clientConnection: {qps: 500}", wantNote: "clientConnection"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if err := CheckConfiguration([]byte(tc.yaml)); tc.wantError != "" {
				assert.ErrorContains(t, err, tc.wantError)
				return
			}
			notes, err := Unhonoured([]byte(tc.yaml), true)
			require.NoError(t, err)
			if tc.wantNote == "" {
				assert.Empty(t, notes)
			} else if assert.Len(t, notes, 1) {
				assert.Contains(t, notes[0], tc.wantNote)
			}
		})
	}
}
