package replay_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/internal/metrics"
	"github.com/fleetsim/fleetsim/sim/internal/models"
)

// Each scenario runs once with the models and once with the real controllers on the real clock,
// under settings that shorten the controller's waits.
func TestModelsMatchTheRealControllers(t *testing.T) {
	timing := models.StockNodeTiming
	timing.MonitorPeriod, timing.GracePeriod = 250*time.Millisecond, 5*time.Second
	timing.TaintInterval, timing.SlowTaintInterval, timing.LargeZone = 3*time.Second, 6*time.Second, 4

	// One pod on each node of pool a, which bears an unreachable node for two seconds.
	const onEachNode = `
workloads:
- name: w
  count: 3
  gpu: {count: 1}
  template: {spec: {tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 2}]}}
`
	const poolA = "fleet:\n- {name: a, count: 3, gpu: {model: L4, count: 1}}\n"
	const failA = "events: [{at: 3s, failNodes: {pool: a}}]"
	tests := []struct {
		name, body string
		// wantEvictions are the seconds at which the rules say that pods are evicted.
		wantEvictions []time.Duration
	}{
		{"nodes are tainted at the zone's pace after the grace period",
			poolA + "- {name: up, count: 3}" + onEachNode + failA, []time.Duration{10, 13, 16}},
		{"a large zone that is mostly down is tainted slowly",
			poolA + "- {name: up, count: 2}" + onEachNode + failA, []time.Duration{10, 16, 22}},
		{"a small zone that is mostly down is left alone",
			poolA + "- {name: up, count: 1}" + onEachNode + failA, nil},
		{"a cluster that is wholly down is left alone", poolA + onEachNode + failA, nil},
		{"a device toleration counts from the taint", poolA + `
workloads:
- {name: brief, count: 1, gpu: {count: 1, tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 4}]}}
- {name: effectless, count: 1, gpu: {count: 1, tolerations: [{operator: Exists}]}}
- {name: lasting, count: 1, gpu: {count: 1, tolerations: [{operator: Exists, effect: NoExecute}]}}
events: [{at: 3s, taintDevices: {pool: a, key: example.com/x, effect: NoExecute}}]`, []time.Duration{3, 7}},
		{"a Job pauses before it replaces an evicted pod", poolA + `
manifests:
- apiVersion: batch/v1
  kind: Job
  metadata: {name: j}
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: app}]}}}
events: [{at: 1s, drainNodes: {pool: a}}, {at: 2s, recoverNodes: {pool: a}}]`, []time.Duration{1}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			modelled, err := try(t, test.body, &timing, "clock=virtual")
			require.NoError(t, err)
			actual, err := try(t, test.body, &timing)
			require.NoError(t, err)

			var want []time.Duration
			for _, seconds := range test.wantEvictions {
				want = append(want, seconds*time.Second)
			}
			ended := func(pod *metrics.Pod) time.Duration { return pod.Ended }
			require.Equal(t, want, times(modelled, ended))
			require.Equal(t, modelled.result.Pods, actual.result.Pods)
			notSooner(t, want, times(actual, ended))
			started := func(pod *metrics.Pod) time.Duration { return pod.Started }
			notSooner(t, times(modelled, started), times(actual, started))
		})
	}
}

func times(o outcome, of func(*metrics.Pod) time.Duration) (found []time.Duration) {
	for _, pod := range o.pods {
		if of(pod) != metrics.Never {
			found = append(found, of(pod))
		}
	}
	slices.Sort(found)
	return found
}

// notSooner holds the real times against the modelled ones. The API keeps whole seconds, so they can
// be one early. They can be late by as much as a busy machine likes, so that bound is only a
// guard against a wait that the model lacks altogether.
func notSooner(t *testing.T, modelled, actual []time.Duration) {
	t.Helper()
	require.Len(t, actual, len(modelled))
	for i := range modelled {
		assert.GreaterOrEqual(t, actual[i], modelled[i]-time.Second)
		assert.Less(t, actual[i], modelled[i]+9*time.Second)
	}
}
