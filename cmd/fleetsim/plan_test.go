package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/result"
)

// nodeDown has three pods at once on nodes of two cards. One node is lost before they come, so it takes three.
const nodeDown = `clock: virtual
workloads: [{name: job, count: 6, start: 10m, arrival: {rate: 1/10m}, duration: 30m, gpu: {count: 1}}]
events: [{at: 0s, drainNodes: {pool: l4, count: 1}}]
expect: [wait.maxSeconds < 60]
plan: {vary: {l4: {max: 4}}}
`

func (i *invocation) plan() *result.Plan {
	i.t.Helper()
	p, err := result.ParsePlan(i.stdout.Bytes())
	require.NoError(i.t, err)
	return p
}

func TestPlanAgreesWithRunningEveryCount(t *testing.T) {
	t.Parallel()
	file, out := scenarioFile(t, nodeDown), t.TempDir()
	var passes []bool
	for count := 1; count <= 4; count++ {
		run := start(t, "run", file, "--json", "--set", fmt.Sprint("fleet.l4.count=", count))
		run.wait()
		passes = append(passes, run.result().Passed)
	}
	require.Equal(t, []bool{false, false, true, true}, passes)

	first := start(t, "plan", file, "--json", "--out", out, "--jobs", "1").exits(exitPassed)
	p := first.plan()
	assert.Equal(t, map[string]int{"l4": 3}, p.Best.Counts)
	assert.Nil(t, p.Best.HourlyCost)
	for _, probe := range p.Probes {
		assert.Equal(t, passes[probe.Counts["l4"]-1], probe.Passed)
	}
	fewer := p.Alternatives[0].OneFewer[0]
	assert.Equal(t, map[string]int{"l4": 2}, fewer.Counts)
	assert.Equal(t, 6, fewer.Wait.Count, "the proof is a full run")
	assert.Equal(t, []string{"junit.xml", "probes", "probes.csv", "report.html", "result.json", "summary.md"}, filesIn(t, out))

	again := start(t, "plan", file, "--json", "--out", out, "--jobs", "1").exits(exitPassed)
	assert.Contains(t, again.stderr.String(), "0 runs made")
	assert.Equal(t, first.stdout.String(), again.stdout.String())

	short := start(t, "plan", file, "--json", "--out", t.TempDir(), "--jobs", "1", "--set", "plan.vary.l4.max=2").exits(exitFailed)
	assert.Contains(t, short.stderr.String(), "l4=1, seed 1: stopped early")
	miss := short.plan().NearestMiss
	assert.Equal(t, map[string]int{"l4": 2}, miss.Counts)
	assert.Equal(t, 3600.0, *miss.PendingAtSeconds, "the sixth pod comes while the fifth still waits")
	assert.Equal(t, 2, miss.Pending[0].Count)

	redrawn := t.TempDir()
	start(t, "report", out, "--out", redrawn).exits(exitPassed)
	assert.Equal(t, read(t, out, "report.html"), read(t, redrawn, "report.html"))
}

func TestShardsOfAPlanMerge(t *testing.T) {
	t.Parallel()
	file := scenarioFile(t, `clock: virtual
workloads: [{name: serve, count: 5, gpu: {count: 1}}]
expect: [pods.pending == 0]
plan:
  vary: {l4: {min: 2, max: 3}}
  alternatives:
  - {name: narrow, set: [fleet.l4.hourlyCost=2]}
  - {name: "=wide", set: [fleet.l4.hourlyCost=5, fleet.l4.gpu.count=8], vary: {l4: {min: 1, max: 1}}}`)
	shards, out := []string{t.TempDir(), t.TempDir()}, t.TempDir()
	for i, dir := range shards {
		assert.False(t, start(t, "plan", file, "--json", "--shard", fmt.Sprintf("%d/2", i), "--out", dir).exits(exitPassed).plan().Found)
	}
	merged := start(t, slices.Concat([]string{"plan", file, "--out", out, "--merge"}, shards)...).exits(exitPassed)
	assert.Contains(t, merged.stderr.String(), "0 runs made")
	assert.Contains(t, read(t, out, "summary.md"), "1 l4 node in the design “=wide” (8 GPUs), at 5.00 an hour")
	assert.Contains(t, read(t, out, "probes.csv"), "\n'=wide,")
}

func TestAPlanThatNothingFitsGivesTheNearestMiss(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("HOME", cache)
	file := scenarioFile(t, "clock: virtual\nworkloads: [{name: big, count: 1, gpu: {count: 3}}]\nexpect: [pods.pending == 0]\nplan: {vary: {l4: {min: 2, max: 5}}}")
	interrupted := start(t, "plan", file, "--jobs", "1")
	interrupted.await("l4=2, seed 1: missed")
	require.NoError(t, interrupted.cmd.Process.Signal(os.Interrupt))
	interrupted.exits(exitInterrupted)

	resumed := start(t, "plan", file, "--jobs", "1").exits(exitFailed)
	assert.NotContains(t, resumed.stderr.String(), "l4=2")
	assert.Contains(t, resumed.stdout.String(), "The nearest miss is 5 l4 nodes")
	assert.Contains(t, resumed.stdout.String(), "fragmentation")
	left, err := filepath.Glob(filepath.Join(cache, "fleetsim", "*"))
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestPlanAndReportRefuseBadInput(t *testing.T) {
	file, empty := scenarioFile(t, nodeDown), t.TempDir()
	for want, args := range map[string][]string{
		"has no plan":               {"plan", "quickstart"},
		"is not I/N":                {"plan", file, "--shard", "2"},
		"no shard 3 of 2":           {"plan", file, "--shard", "3/2", "--out", empty},
		"add --out":                 {"plan", file, "--shard", "1/2"},
		"holds no folder of probes": {"plan", file, "--merge", empty},
		"takes one scenario":        {"plan", file, file},
		"--jobs must be at least 1": {"plan", file, "--jobs", "0"},
		"s.yaml:9: fleet has no":    {"validate", scenarioFile(t, strings.Replace(nodeDown, "plan: {", "plan: {alternatives: [{name: a, set: [fleet.x.cpu=1]}], ", 1))},
		"result.json":               {"report", empty},
		"damaged at line 1":         {"report", file},
		"upgrade fleetsim":          {"report", write(t, "r.json", `{"schemaVersion": 99, "probes": []}`)},
		"neither an answer":         {"report", write(t, "r.json", `{"schemaVersion": 1, "scenario": "a", "found": true, "alternatives": [], "probes": []}`)},
	} {
		assert.Contains(t, start(t, args...).exits(exitBadInput).stderr.String(), want)
	}
}

// One pod works for an hour on the first node and for nine on the second, while the first still holds its card.
func TestCostPerUsedGPUHourLeavesOutAFailedNodesCards(t *testing.T) {
	t.Parallel()
	file := write(t, "dead.yaml", `apiVersion: fleetsim/v1
kind: Scenario
name: dead
clock: virtual
until: 10h
fleet: [{name: a, count: 2, hourlyCost: 3, gpu: {model: L4, count: 1}}]
workloads:
- {name: first, count: 1, gpu: {count: 1}, template: {spec: {nodeSelector: {kubernetes.io/hostname: a-0}}}}
- {name: second, count: 1, start: 1h, gpu: {count: 1}}
events: [{at: 1h, failNodes: {names: [a-0]}}]
expect: [workloads.second.pods.running == 1]
plan: {vary: {a: {min: 2, max: 2}}}
`)
	plan, err := result.ParsePlan(start(t, "plan", file, "--json", "--out", t.TempDir()).exits(exitPassed).stdout.Bytes())
	require.NoError(t, err)
	assert.Equal(t, new(19.0), plan.Run.GPU.AllocatedHours)
	assert.Equal(t, new(9.0), plan.Run.GPU.HeldOnFailedNodesHours)
	assert.InDelta(t, 2*3*10/(1+9.0), *plan.Best.CostPerUsedGPUHour, 1e-9)
}
