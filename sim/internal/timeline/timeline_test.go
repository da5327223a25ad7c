package timeline_test

import (
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/timeline"
)

func load(t *testing.T, body string) *scenario.Scenario {
	files := fstest.MapFS{"jobs.csv": {Data: []byte("name,submit,duration,gpus,cpu\nlate,90,60,1,4\nearly,30,,0,\n")}}
	s, err := scenario.Parse("s", []byte("apiVersion: fleetsim/v1\nkind: Scenario\n"+body), ".", scenario.Options{Files: files})
	require.NoError(t, err)
	return s
}

func build(t *testing.T, body string) *timeline.Timeline {
	built, err := timeline.Build(load(t, body))
	require.NoError(t, err)
	return built
}

func offsets(track timeline.Track) (all []time.Duration) {
	for _, arrival := range track.Arrivals {
		all = append(all, arrival.Offset)
	}
	return all
}

func durations(track timeline.Track) (all []time.Duration) {
	for _, arrival := range track.Arrivals {
		all = append(all, *arrival.Duration)
	}
	return all
}

func TestEvenArrivalsDoNotDrift(t *testing.T) {
	track := build(t, "workloads: [{name: w, count: 300001, start: 1m, arrival: {rate: 3/s}}]").Tracks[0]
	assert.True(t, track.Paced)
	assert.Equal(t, time.Minute, track.Arrivals[0].Offset)
	assert.Equal(t, time.Minute+100_000*time.Second, track.Arrivals[300_000].Offset)
	assert.Equal(t, "w-300000", track.Arrivals[300_000].Name)
}

func TestArrivalsPastTheLimitAreRefused(t *testing.T) {
	for _, shape := range []string{"rate", "poisson"} {
		_, err := timeline.Build(load(t, "workloads: [{name: w, count: 1000, arrival: {"+shape+": 1/1000d}}]"))
		assert.ErrorContains(t, err, "s:3: the last pods of w would arrive after more than 100 years")
	}
}

func TestDrawsFollowTheirDistributions(t *testing.T) {
	const count = 100_000
	tracks := build(t, `workloads:
- {name: a, count: 100000, arrival: {poisson: 30/m}, duration: {exponential: 10m}}
- {name: b, count: 100000, duration: {lognormal: {median: 5m, p99: 2h}}}`).Tracks
	arrivals := offsets(tracks[0])
	assert.Zero(t, arrivals[0])
	assert.True(t, slices.IsSorted(arrivals))
	assert.InEpsilon(t, 2*count, arrivals[count-1].Seconds(), 0.02)
	exponential, logNormal := slices.Sorted(slices.Values(durations(tracks[0]))), slices.Sorted(slices.Values(durations(tracks[1])))
	assert.InEpsilon(t, 600*0.6931, exponential[count/2].Seconds(), 0.02, "the median is ln 2 of the mean")
	assert.InEpsilon(t, 300, logNormal[count/2].Seconds(), 0.02)
	assert.InEpsilon(t, 7200, logNormal[count*99/100].Seconds(), 0.06)
}

func TestAWorkloadsDrawsDependOnItsNameAndTheSeedAlone(t *testing.T) {
	const keys = "count: 20, arrival: {poisson: 1/s}, duration: {exponential: 1m}}"
	alone := build(t, "workloads: [{name: w, "+keys+"]").Tracks[0]
	beside := build(t, "workloads: [{name: v, "+keys+", {name: w, "+keys+"]").Tracks
	assert.Equal(t, alone.Arrivals, beside[1].Arrivals)
	assert.NotEqual(t, offsets(alone), offsets(beside[0]))
	assert.NotEqual(t, offsets(alone), offsets(build(t, "seed: 2\nworkloads: [{name: w, "+keys+"]").Tracks[0]))
	assert.Equal(t, durations(alone), durations(build(t, "workloads: [{name: w, count: 20, duration: {exponential: 1m}}]").Tracks[0]))
}

func TestAGangArrivesAndEndsTogether(t *testing.T) {
	built := build(t, "workloads: [{name: w, count: 4, gang: 2, arrival: {rate: 1/m}, duration: {exponential: 1h}}]")
	track := built.Tracks[0]
	assert.Equal(t, []time.Duration{0, 0, 2 * time.Minute, 2 * time.Minute}, offsets(track))
	d := durations(track)
	assert.Equal(t, []time.Duration{d[0], d[0], d[2], d[2]}, d)
	assert.NotEqual(t, d[0], d[2])
	assert.Nil(t, track.PodGroup(3))
	group := track.PodGroup(2)
	assert.Equal(t, group.Name, *track.Pod(3).Spec.SchedulingGroup.PodGroupName)
	assert.NotEqual(t, group.Name, track.PodGroup(0).Name)
	assert.Equal(t, int32(2), group.Spec.SchedulingPolicy.Gang.MinCount)
	assert.Equal(t, built.Setup[0].Object.(*schedulingv1alpha2.Workload).Name, group.Spec.PodGroupTemplateRef.Workload.WorkloadName)
}

func TestKeysAreLaidOverTheTemplate(t *testing.T) {
	built := build(t, `fleet: [{name: a, count: 1, gpu: {model: L4, count: 1}}]
workloads:
- {name: bare, count: 1, gpu: {}}
- name: w
  count: 1
  cpu: 2
  duration: 1d
  priority: -5
  gpu: {count: 1}
  template: {metadata: {labels: {team: a}}, spec: {containers: [{name: c, image: i, resources: {requests: {cpu: 9}, limits: {memory: 512Mi}}}]}}
- {name: elsewhere, namespace: ml, count: 1, gpu: {count: 1}}`)
	bare, pod := built.Tracks[0].Pod(0), built.Tracks[1].Pod(0)
	requests := bare.Spec.Containers[0].Resources.Requests
	assert.Equal(t, []string{"1", "1Gi"}, []string{requests.Cpu().String(), requests.Memory().String()})
	assert.Empty(t, bare.Spec.RestartPolicy)

	resources := pod.Spec.Containers[0].Resources
	assert.Equal(t, "2", resources.Requests.Cpu().String())
	assert.NotContains(t, resources.Requests, corev1.ResourceMemory, "a default of 1Gi would be above the limit")
	assert.Equal(t, map[string]string{"team": "a", "fleetsim.io/workload": "w"}, pod.Labels)
	assert.Equal(t, "24h0m0s", pod.Annotations["fleetsim.io/duration"])
	assert.Equal(t, corev1.RestartPolicyNever, pod.Spec.RestartPolicy)
	assert.Equal(t, pod.Spec.ResourceClaims[0].Name, resources.Claims[0].Name)
	assert.Equal(t, pod, built.Tracks[1].Pod(0), "building a pod leaves the template alone")

	assert.Equal(t, []string{"default", "ml"}, built.Namespaces)
	require.Len(t, built.Setup, 3, "equal requests share a claim template within a namespace")
	assert.Equal(t, built.Setup[0].Object.(*resourcev1.ResourceClaimTemplate).Name, *pod.Spec.ResourceClaims[0].ResourceClaimTemplateName)
	class := built.Setup[1].Object.(*schedulingv1.PriorityClass)
	assert.Equal(t, []any{pod.Spec.PriorityClassName, int32(-5), 10}, []any{class.Name, class.Value, built.Setup[1].Line})
}

func TestAPluginPoolTurnsARequestIntoALimit(t *testing.T) {
	built := build(t, "fleet: [{name: a, count: 1, gpu: {model: L4, count: 4, mode: plugin}}]\nworkloads: [{name: w, count: 1, gpu: {count: 2, model: l4}}]")
	spec := built.Tracks[0].Pod(0).Spec
	limit := spec.Containers[0].Resources.Limits["nvidia.com/gpu"]
	assert.Equal(t, int64(2), limit.Value())
	assert.Equal(t, "nvidia.com/gpu.product", spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchExpressions[0].Key)
	assert.Empty(t, built.Setup)
}

func TestATracesRowsBecomePods(t *testing.T) {
	track := build(t, "workloads: [{name: w, start: 1m, cpu: 3, duration: 1h, trace: {file: jobs.csv}}]").Tracks[0]
	assert.Equal(t, []time.Duration{90 * time.Second, 150 * time.Second}, offsets(track))
	assert.Equal(t, []time.Duration{time.Hour, time.Minute}, durations(track))
	early, late := track.Pod(0), track.Pod(1)
	assert.Equal(t, "early", early.Annotations["fleetsim.io/trace-job"])
	assert.Equal(t, []string{"3", "4"}, []string{early.Spec.Containers[0].Resources.Requests.Cpu().String(), late.Spec.Containers[0].Resources.Requests.Cpu().String()})
	assert.Equal(t, []int{0, 1}, []int{len(early.Spec.ResourceClaims), len(late.Spec.ResourceClaims)})
}

func TestInflationIsMeasuredAgainstTheFleet(t *testing.T) {
	track := build(t, "fleet: [{name: a, count: 5, gpu: {model: L4, count: 2}}]\nworkloads: [{name: w, trace: {file: jobs.csv, ignoreTimes: true, shuffle: true, inflateTo: 1.3}}]").Tracks[0]
	cards := 0
	for i, arrival := range track.Arrivals {
		cards += len(track.Pod(i).Spec.ResourceClaims)
		assert.True(t, arrival.Offset == 0 && arrival.Duration == nil)
	}
	assert.Equal(t, 13, cards)
	assert.False(t, track.Paced)
}

func TestEventsAreSortedWithTiesInFileOrder(t *testing.T) {
	var order []int
	for _, event := range build(t, "workloads: [{name: w, count: 1}]\nevents: [{after: w, expect: [a]}, {at: 2m, expect: [a]}, {at: 1m, expect: [a]}, {at: 2m, expect: [a]}]").Events {
		order = append(order, event.Index)
	}
	assert.Equal(t, []int{2, 1, 3, 0}, order)
}

func TestCardsFailAndAreRepairedInTurn(t *testing.T) {
	events := build(t, "until: 1000d\nfleet: [{name: a, count: 10, gpu: {model: L4, count: 4, failures: {meanTimeBetween: 9d, repair: 1d}}}]").Events
	type card struct {
		node  string
		index int
	}
	failures, brokenAt := 0, map[card]time.Duration{}
	for _, event := range events {
		taint := event.Action.Taint()
		require.Equal(t, []any{-1, timeline.CardFailureKey}, []any{event.Index, taint.Key})
		key := card{taint.Node, *taint.GPU}
		if event.Action.Kind == scenario.TaintDevices {
			require.NotContains(t, brokenAt, key)
			failures, brokenAt[key] = failures+1, event.At
		} else {
			require.Equal(t, 24*time.Hour, event.At-brokenAt[key])
			delete(brokenAt, key)
		}
	}
	assert.InEpsilon(t, 40*1000/(9+1), failures, 0.05)
}
