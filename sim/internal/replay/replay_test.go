package replay_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/internal/source"
)

func TestWhatOnlyTheServerCanJudgeIsReportedTogetherByLine(t *testing.T) {
	t.Parallel()
	_, err := try(t, `fleet: [{name: a, count: 1}]
manifests:
- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: c
    namespace: absent
- apiVersion: example.com/v1
  kind: Widget
  metadata: {name: w}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: gadgets.example.com}
  spec:
    group: example.com
    scope: Cluster
    names: {kind: Gadget, plural: gadgets}
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object}}}}}]
- apiVersion: example.com/v1
  kind: Gadget
  metadata: {name: g}
  spec:
    colour: red
workloads:
- name: w
  count: 1
  template:
    spec:
      dnsPolicy: Sometimes
events:
- at: 1h
  apply:
  - apiVersion: v1
    kind: Service
    metadata: {name: s}
    spec:
      ports: [{port: 99999, targetPort: 80}]
`, nil)
	var problems source.Problems
	require.ErrorAs(t, err, &problems)
	want := []struct {
		line  int
		cause string
	}{{10, `"absent" not found`}, {11, "Widget"}, {26, "spec.colour"}, {32, "Sometimes"}, {40, "99999"}}
	require.Len(t, problems, len(want), problems.Error())
	for i, problem := range problems {
		assert.Equal(t, want[i].line, problem.Line, problem.Cause)
		assert.Contains(t, problem.Cause, want[i].cause)
		assert.NotEmpty(t, problem.Fix)
	}
}

func TestTheWatchdogStopsALoopAtOneInstant(t *testing.T) {
	t.Parallel()
	// The scheduler accepts a toleration with no effect, and the eviction controller does not.
	_, err := try(t, `clock: virtual
fleet: [{name: a, count: 1, gpu: {model: L4, count: 1, taints: [{key: example.com/x, effect: NoExecute}]}}]
workloads: [{name: w, count: 1, restart: true, gpu: {count: 1, tolerations: [{operator: Exists}]}}]
`, nil)
	require.ErrorContains(t, err, "did not settle")
	require.ErrorContains(t, err, "default/w-0-r")
}

func TestASelectorThatAlwaysErrorsLeavesAPendingPod(t *testing.T) {
	for _, clock := range []string{"real", "virtual"} {
		t.Run("on the "+clock+" clock", func(t *testing.T) {
			t.Parallel()
			pending := play(t, `fleet: [{name: a, count: 1, gpu: {model: L4, count: 1}}]
manifests:
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: c}
  spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu.nvidia.com, selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].absent == 0"}}]}}]}}
- apiVersion: v1
  kind: Pod
  metadata: {name: p}
  spec: {resourceClaims: [{name: c, resourceClaimName: c}], containers: [{name: c, image: app}]}
`, "clock="+clock).result.Pending
			require.Len(t, pending, 1)
			assert.Equal(t, "selectorError", pending[0].Cause)
		})
	}
}

func TestShortcutsChangeNoOutcome(t *testing.T) {
	t.Parallel()
	body, _ := randomScenario(0)
	with, without := play(t, body), play(t, body, "cluster.shortcuts=false")
	assert.NotEmpty(t, with.result.Environment.Shortcuts)
	assert.Empty(t, without.result.Environment.Shortcuts)
	assert.Equal(t, rows(with.pods), rows(without.pods))
}

func TestTheRealClockFollowsUpFaultsAndEndsByItself(t *testing.T) {
	t.Parallel()
	// The budget lets the three pods move one at a time. The fourth never fits beside them.
	pods := play(t, `cluster: {shortcuts: false}
fleet: [{name: old, count: 1, gpu: {model: L4, count: 3}}, {name: new, count: 0, gpu: {model: L4, count: 3}}]
manifests:
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: w}
  spec: {minAvailable: 2, selector: {matchLabels: {fleetsim.io/workload: w}}}
workloads:
- {name: w, count: 3, restart: true, gpu: {count: 1}}
- {name: large, count: 1, gpu: {count: 4}}
events:
- {after: w, drainNodes: {pool: old}}
- {after: w, scaleFleet: {pool: new, count: 1}}
`).result.Pods
	assert.Equal(t, []int{3, 3, 1}, []int{pods.Evicted, pods.Running, pods.Pending})
}

func TestTheVirtualClockStopsWhereAQuotaRefusesAController(t *testing.T) {
	t.Parallel()
	_, err := try(t, `clock: virtual
fleet: [{name: a, count: 1, gpu: {model: L4, count: 2}}]
manifests:
- {apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {count/resourceclaims.resource.k8s.io: 1}}}
workloads: [{name: w, count: 2, duration: 1h, gpu: {count: 1}}]
`, nil)
	var problems source.Problems
	require.ErrorAs(t, err, &problems)
	assert.Equal(t, 7, problems[0].Line)
	assert.Contains(t, problems[0].Cause, "resourceclaims")
}

func TestTheRealClockWaitsForControllersThatCountSeconds(t *testing.T) {
	t.Parallel()
	pods := play(t, `fleet: [{name: a, count: 1}]
manifests:
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: s}
  spec:
    replicas: 3
    minReadySeconds: 2
    selector: {matchLabels: {app: s}}
    template: {metadata: {labels: {app: s}}, spec: {containers: [{name: c, image: app}]}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: j}
  spec: {activeDeadlineSeconds: 4, template: {spec: {restartPolicy: Never, containers: [{name: c, image: app}]}}}
`).result.Pods
	assert.Equal(t, []int{3, 1}, []int{pods.Running, pods.Deleted})
}

func TestFinishedPodsGetNoFurtherClaims(t *testing.T) {
	t.Parallel()
	// More pods finish at once than the claim controller's cache holds.
	r := play(t, `clock: virtual
fleet: [{name: a, count: 40, gpu: {model: L4, count: 8}}]
workloads: [{name: w, count: 320, duration: 1h, gpu: {count: 1}}]
`).result
	assert.Equal(t, 320, r.Pods.Succeeded)
	// The pod: created, given its claim's name, bound, started and finished. Its claim: created,
	// protected, allocated, freed, unprotected and deleted.
	assert.InDelta(t, 5+6, *r.Counts.APIWritesPerPod, 0.5)
}
