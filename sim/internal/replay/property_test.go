package replay_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/internal/metrics"
)

func TestRandomScenariosAccountForEveryPodAndRepeat(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			body, planned := randomScenario(seed)
			t.Setenv("GOMAXPROCS", "1")
			first := play(t, body)
			t.Setenv("GOMAXPROCS", "4")
			second := play(t, body)

			pods := first.result.Pods
			assert.Equal(t, pods.Submitted, pods.Rejected+pods.Pending+pods.Running+pods.Succeeded+pods.Failed+pods.Evicted+pods.Deleted)
			// Every workload restarts, and a Deployment replaces its pods too.
			assert.Equal(t, planned+pods.Evicted, pods.Submitted, body)
			explained := 0
			for _, group := range first.result.Pending {
				explained += group.Count
			}
			assert.Equal(t, pods.Pending, explained)
			assert.Zero(t, first.result.Audit.Violations)
			require.Equal(t, rows(first.pods), rows(second.pods), body)
			assert.Equal(t, first.result.Pending, second.result.Pending)
			assert.Equal(t, first.result.Faults, second.result.Faults)
		})
	}
}

func rows(pods []*metrics.Pod) (lines []string) {
	for _, p := range pods {
		lines = append(lines, fmt.Sprint(p.Name, " ", p.Node, p.Devices, p.Submitted, p.Bound, p.Started, p.Ended, " ", p.Outcome()))
	}
	return lines
}

// randomScenario overloads a small mixed fleet while breaking it. All arrivals come before `until`.
func randomScenario(seed uint64) (body string, plannedPods int) {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var text strings.Builder
	fmt.Fprintf(&text, "clock: virtual\nseed: %d\nuntil: 6h\nscheduler: {profile: %s}\nfleet:\n", seed, []string{"indexed", "packed", "stock"}[seed%3])
	for i, mode := range []string{"whole", "mig", pick("shared", "whole", "mig")} {
		fmt.Fprintf(&text, "- {name: p%d, count: %d, cpu: %d, gpu: {model: A100-40GB, count: %d, mode: %s, failures: {meanTimeBetween: 12h, repair: 1h}}}\n",
			i, 2+random.IntN(2), 4+random.IntN(8), 1+random.IntN(3), mode)
	}

	plannedPods = 1 + random.IntN(4)
	fmt.Fprintf(&text, `manifests:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec:
    replicas: %d
    selector: {matchLabels: {app: web}}
    template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: app, resources: {requests: {cpu: 1}}}]}}
workloads:
`, plannedPods)
	for i := range 4 {
		count := 2 * (2 + random.IntN(6))
		plannedPods += count
		fmt.Fprintf(&text, "- {name: w%d, count: %d, restart: true, cpu: %d, start: %dm, priority: %d, gpu: %s, duration: %s%s}\n",
			i, count, 1+random.IntN(3), random.IntN(90), random.IntN(3),
			pick("{count: 1}", "{count: 2}", "{profile: 1g.5gb}", "{profile: 3g.20gb}", "{memory: 10Gi}"),
			pick("30m", "{exponential: 1h}", "{lognormal: {median: 20m, p99: 5h}}", "20h"),
			pick("", ", arrival: {rate: 20/h}", ", arrival: {poisson: 1/m}", ", gang: 2"))
	}

	text.WriteString("events:\n")
	for range 4 {
		at, pool := 10+random.IntN(200), random.IntN(3)
		fault := [][2]string{
			{"taintDevices: {node: p%d-0, key: example.com/x, effect: NoExecute, as: " + pick("slice", "rule") + "}", "untaintDevices: {pool: p%d, key: example.com/x}"},
			{"failNodes: {pool: p%d, count: 1}", "recoverNodes: {pool: p%d}"},
			{"drainNodes: {pool: p%d, count: 1}", "recoverNodes: {pool: p%d}"},
			{"scaleFleet: {pool: p%d, count: 1}", "scaleFleet: {pool: p%d, count: 3}"},
		}[random.IntN(4)]
		fmt.Fprintf(&text, "- {at: %dm, "+fault[0]+"}\n- {at: %dm, "+fault[1]+"}\n", at, pool, at+1+random.IntN(90), pool)
	}
	return text.String(), plannedPods
}
