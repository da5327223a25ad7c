package htmlreport

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/metrics"
	"github.com/fleetsim/fleetsim/sim/result"
)

// markup would add an element to the page, or to a chart, if it were not kept as text.
const markup = `</title></text></svg><img src="/marker" class="injected">`

// runOf folds a made-up log: a pod a second takes a slice of a random card, and the last tenth stay pending.
// There is a workload, a pending group and a fault for every hundred pods.
func runOf(name string, nodes, pods int) *result.Result {
	random := rand.New(rand.NewPCG(1, 1))
	fold := metrics.New(metrics.Config{Scenario: name, Description: name})
	node := func(i int) string { return fmt.Sprintf("%s-%d", name, i) }
	for i := range nodes {
		fold.Add(event.Record{Node: &event.Node{Name: node(i), Pool: fmt.Sprint(name, i%2), HourlyCost: new(30.0)}})
		fold.Add(event.Record{Cards: &event.Cards{Source: node(i), Node: node(i), Count: 8}})
	}
	var backlog event.Backlog
	for i := range pods {
		at, id, workload := time.Duration(i)*time.Second, event.PodID(i+1), fmt.Sprint(name, i/100)
		add := func(r event.Record) { r.At = at; fold.Add(r) }
		add(event.Record{PodSubmitted: &event.PodSubmitted{Pod: id, Workload: workload}})
		took := time.Duration(random.ExpFloat64() * float64(time.Millisecond))
		add(event.Record{Admission: &event.Admission{Chain: took, Policies: []event.PolicyTiming{{Name: fmt.Sprint(name, i%20), Duration: took / 2, Evaluations: 1}}}})
		if i%100 == 50 {
			add(event.Record{Action: &event.Action{Kind: "failNodes", Detail: name, Fault: 1 + i/100}})
			backlog.Groups = append(backlog.Groups, event.PendingGroup{Workload: workload, Count: 10, Cause: []string{"exhausted", "fragmentation"}[i/100%2], Detail: name})
			add(event.Record{Finding: &event.Finding{Kind: "skippedObject", Message: workload}})
		}
		if i < pods*9/10 {
			host := node(random.IntN(nodes))
			add(event.Record{ClaimAllocated: &event.ClaimAllocated{Claim: fmt.Sprint(i), Devices: []event.Device{{Source: host, Card: fmt.Sprint(random.IntN(8)), Parts: gpu.PartsPerCard / 7 * 2}}}})
			fold.Add(event.Record{At: at + 500*took, PodBound: &event.PodBound{Pod: id, Node: host}})
			add(event.Record{PodRunning: &event.PodRunning{Pod: id}})
		}
	}
	fold.Add(event.Record{Backlog: &backlog})
	fold.Add(event.Record{At: time.Duration(pods) * time.Second, Finished: &event.Finished{}})
	r := fold.Final()
	r.Expectations = []result.Expectation{{Expression: name, Observed: name}}
	return r
}

var largeRun = sync.OnceValue(func() *result.Result { return runOf("h100", 5000, 100_000) })

// planOf has a packed design at 4 nodes, an ordinary one at 5, and one that nothing fits.
func planOf(name string) *result.Plan {
	p := &result.Plan{
		Scenario: name, Description: name, Found: true, Priced: true, Seeds: []int64{1}, WaitTarget: &result.WaitTarget{Percentile: 99, Seconds: 300},
		Assumptions: []string{name}, Warnings: []string{name}, Run: runOf(name, 4, 200),
	}
	for i, enough := range []int{5, 4, 99} {
		a := result.Alternative{
			Name: fmt.Sprint(name, i), Set: []string{name}, SchedulerProfile: "packed", NeedsScheduler: i == 1,
			Pools: []result.PlannedPool{{Name: name, Varied: true, Max: 6, Cards: name, HourlyCost: new(10.0)}},
		}
		for n := 3; n <= 6; n++ {
			probe := result.Probe{
				Alternative: a.Name, Counts: map[string]int{name: n}, Nodes: n, GPUs: 8 * n, HourlyCost: new(10 * float64(n)), Passed: n >= enough,
				Wait: &result.Delay{P99Seconds: new(max(0, 200+300*float64(enough-n)))}, CostPerUsedGPUHour: new(2.5),
			}
			switch n {
			case 3:
				probe.Stopped, probe.Wait = name, nil
			case enough:
				a.Best = &probe
			}
			p.Probes = append(p.Probes, probe)
		}
		p.Alternatives = append(p.Alternatives, a)
	}
	p.Best = p.Alternatives[1].Best
	return p
}

func comparisonOf(name string) *result.Comparison {
	side := result.Side{Source: name, Scenario: name, Runs: 8}
	return &result.Comparison{Base: side, New: side, Failures: []string{name}, Warnings: []string{name}, Metrics: []result.Change{
		{Metric: name, Base: new(2.0), New: new(3.0), ChangePercent: new(50.0), LowPercent: new(40.0), HighPercent: new(60.0), Verdict: result.Worse, Note: name},
		{Metric: "wallSeconds", Base: new(2.0), New: new(1.0), ChangePercent: new(-50.0), Verdict: result.Better},
		{Metric: "wait.p99Seconds", Verdict: result.TooNoisy},
	}}
}

func render[T any](t *testing.T, write func(io.Writer, T) error, subject T) string {
	t.Helper()
	var page bytes.Buffer
	require.NoError(t, write(&page, subject))
	assert.NotRegexp(t, `NaN|ZgotmplZ|%!`, strings.Split(page.String(), "base64,")[0])
	return page.String()
}

func TestALargeRunMakesASmallPage(t *testing.T) {
	page := render(t, Run, largeRun())
	assert.Less(t, len(page), 1<<20)
	assert.Contains(t, page, "<h1>1 of 1 expectation did not hold; 90,000 of 100,000 pods got a node.</h1>")
	assert.Contains(t, page, "2,500 nodes, 20,000 cards")
	assert.Contains(t, page, "And 800 more, in the stored result.")
}

func TestAPlanLeadsWithItsAnswer(t *testing.T) {
	page := render(t, Plan, planOf("a"))
	assert.Contains(t, page, "<h1>The cheapest fleet that meets every expectation is 4 a nodes in the design “a1” (32 GPUs), at 40.00 an hour, provided that the cluster runs")
	assert.Contains(t, page, "That is 10.00 an hour (20%) less than “a0”.")
	assert.Contains(t, page, "Without it, the best is 5 a nodes in the design “a0” (40 GPUs), at 50.00 an hour.")
	assert.Contains(t, page, ">chosen</text>")
	assert.Contains(t, page, "none fits")
}

func TestWhatWasNotMeasuredIsNotDrawn(t *testing.T) {
	for name, page := range map[string]string{
		"a run of nothing":          render(t, Run, runOf("a", 0, 0)),
		"a run without its charts":  render(t, Run, &result.Result{SimulatedSeconds: 5}),
		"a shard without runs":      render(t, Plan, &result.Plan{Shard: "3/3"}),
		"a comparison of no metric": render(t, Comparison, &result.Comparison{}),
	} {
		assert.NotContains(t, page, "<svg", name)
		assert.NotContains(t, page, "P99", name)
	}
}

func TestAxesHaveRoundTicks(t *testing.T) {
	labels := func(ticks roundTicks, low, high float64) (texts []string) {
		for _, tick := range ticks.Ticks(low, high) {
			texts = append(texts, tick.Label)
		}
		return texts
	}
	assert.Equal(t, []string{"0s", "1h", "2h", "3h", "4h"}, labels(timeTicks, 0, 4.5*3600))
	assert.Equal(t, []string{"0s", "100ms", "200ms", "300ms", "400ms"}, labels(timeTicks, -0.01, 0.42))
	assert.Equal(t, []string{"3", "4"}, labels(countTicks, 2.5, 4.5))
}
