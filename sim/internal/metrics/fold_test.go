package metrics

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

type log []event.Record

func (l log) fold(config Config) *Fold {
	f := New(config)
	for _, r := range l {
		f.Add(r)
	}
	return f
}

func (l log) virtual() *result.Result { return l.fold(Config{Virtual: true}).Final() }
func (l log) real() *result.Result    { return l.fold(Config{}).Final() }

func submitted(at time.Duration, id event.PodID) event.Record {
	return event.Record{At: at, PodSubmitted: &event.PodSubmitted{
		Pod: id, Namespace: "ml", Name: fmt.Sprintf("job-%d", id), Workload: "job", Order: int64(id),
	}}
}

func replacing(at time.Duration, id, old event.PodID) event.Record {
	r := submitted(at, id)
	r.PodSubmitted.Replaces = old
	return r
}

func bound(at time.Duration, id event.PodID) event.Record {
	return event.Record{At: at, PodBound: &event.PodBound{Pod: id, Node: "n"}}
}

func running(at time.Duration, id event.PodID) event.Record {
	return event.Record{At: at, PodRunning: &event.PodRunning{Pod: id}}
}

func ended(at time.Duration, id event.PodID, outcome event.Outcome) event.Record {
	return event.Record{At: at, PodEnded: &event.PodEnded{Pod: id, Outcome: outcome}}
}

func evicted(at time.Duration, id event.PodID, fault int) event.Record {
	return event.Record{At: at, PodEnded: &event.PodEnded{Pod: id, Outcome: event.Evicted, Fault: fault}}
}

func cards(at time.Duration, count int) event.Record {
	return event.Record{At: at, Cards: &event.Cards{Source: "s", Node: "n", Count: count}}
}

func allocated(at time.Duration, claim, card string, parts int64, pods ...event.PodID) event.Record {
	return event.Record{At: at, ClaimAllocated: &event.ClaimAllocated{
		Claim: claim, Pods: pods, Devices: []event.Device{{Source: "s", Name: card, Card: card, Parts: parts}},
	}}
}

func released(at time.Duration, claim string) event.Record {
	return event.Record{At: at, ClaimReleased: &event.ClaimReleased{Claim: claim}}
}

func fails(at time.Duration, fault int, name string, cards ...string) event.Record {
	return event.Record{At: at, Action: &event.Action{Kind: "taintDevices", Fault: fault, Outages: []event.Outage{{Name: name, Cards: cards}}}}
}

func restores(at time.Duration, name string) event.Record {
	return event.Record{At: at, Action: &event.Action{Kind: "untaintDevices", Restored: []string{name}}}
}

func finished(at time.Duration) event.Record {
	return event.Record{At: at, Finished: &event.Finished{}}
}

// waited is a log in which pod i of served is bound after i seconds.
func waited(served int) log {
	var l log
	for i := 1; i <= served; i++ {
		l = append(l, submitted(0, event.PodID(i)), bound(time.Duration(i)*time.Second, event.PodID(i)))
	}
	return l
}

func TestWait(t *testing.T) {
	for name, c := range map[string]struct {
		log  log
		want result.Delay
	}{
		"no pods give no percentiles": {nil, result.Delay{}},
		"a percentile is the sample of nearest rank": {
			waited(101), result.Delay{Count: 101, P50Seconds: new(51.0), P90Seconds: new(91.0), P99Seconds: new(100.0), MaxSeconds: new(101.0)},
		},
		"an unbound pod ranks last and voids what lands on it": {
			append(waited(9), submitted(0, 10)), result.Delay{Count: 10, Unfinished: 1, P50Seconds: new(5.0), P90Seconds: new(9.0)},
		},
		"a pod deleted while it waited was never served": {
			append(waited(1), submitted(0, 2), ended(time.Second, 2, event.Deleted)), result.Delay{Count: 2, Unfinished: 1, P50Seconds: new(1.0)},
		},
		"a rejected pod has no wait": {log{submitted(0, 1), ended(0, 1, event.Rejected)}, result.Delay{}},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.log.virtual()
			assert.Equal(t, c.want, r.Wait)
			assert.Equal(t, c.want, r.Workloads["job"].Wait)
		})
	}
}

func TestEverySubmittedPodIsInOneState(t *testing.T) {
	outcomes := []event.Outcome{event.Rejected, event.Succeeded, event.Failed, event.Evicted, event.Deleted}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		l := log{submitted(0, 1), submitted(0, 2), submitted(0, 3)}
		for range random.IntN(12) {
			at, id := time.Duration(random.IntN(10)), event.PodID(1+random.IntN(3))
			choices := log{bound(at, id), running(at, id), ended(at, id, outcomes[random.IntN(len(outcomes))])}
			l = append(l, choices[random.IntN(len(choices))])
		}
		r := l.real()
		p := r.Pods
		assert.Equal(t, 3, p.Submitted)
		assert.Equal(t, 3, p.Rejected+p.Pending+p.Running+p.Succeeded+p.Failed+p.Evicted+p.Deleted)
		assert.Equal(t, p, r.Workloads["job"].Pods)
	}
}

func TestGPUUse(t *testing.T) {
	const card, day = gpu.PartsPerCard, 24 * time.Hour
	var sevenths log
	for i := range 7 {
		sevenths = append(sevenths, allocated(0, fmt.Sprint(i), "a", card/7))
	}
	for name, c := range map[string]struct {
		log             log
		wantEnd, wantAv *float64
	}{
		"a fleet without cards has no percentages": {log{finished(day)}, nil, nil},
		"seven sevenths are exactly a card":        {slices.Concat(log{cards(0, 1)}, sevenths, log{finished(day)}), new(100.0), new(100.0)},
		"half of ten years is exactly a half":      {log{cards(0, 1), allocated(0, "c", "a", card), released(1825*day, "c"), finished(3650 * day)}, new(0.0), new(50.0)},
		"a card held twice counts once":            {log{cards(0, 2), allocated(0, "c", "a", card), allocated(0, "d", "a", card)}, new(50.0), new(50.0)},
		"the mean weighs by the cards present":     {log{cards(0, 1), allocated(0, "c", "a", card), cards(day, 4), finished(2 * day)}, new(25.0), new(40.0)},
		"a claim does not outlast its cards":       {log{cards(0, 1), allocated(0, "c", "a", card), cards(day, 0), finished(2 * day)}, nil, new(100.0)},
		"a device plugin's cards add up":           {log{cards(0, 4), allocated(0, "c", "", 2*card), allocated(0, "d", "", card)}, new(75.0), new(75.0)},
	} {
		t.Run(name, func(t *testing.T) {
			use := c.log.virtual().GPU
			assert.Equal(t, c.wantEnd, use.AllocatedPercent)
			assert.Equal(t, c.wantAv, use.MeanAllocatedPercent)
		})
	}
}

func TestSpeedsAreMeasuredOnTheRealClockOnly(t *testing.T) {
	l := log{
		{Policy: &event.Policy{Name: "idle"}},
		{Admission: &event.Admission{
			Chain:    1500 * time.Microsecond,
			Plugins:  []event.PluginTiming{{Name: "Priority", Duration: 250 * time.Microsecond}},
			Policies: []event.PolicyTiming{{Name: "label", Duration: time.Millisecond, Evaluations: 2, Matched: true, Mutated: true}},
		}},
		submitted(time.Second, 1), submitted(time.Second, 2), allocated(2*time.Second, "c", "a", 1, 1),
		running(2*time.Second, 1), running(5*time.Second, 2),
		{At: time.Minute, Finished: &event.Finished{Work: &event.Work{APIWrites: 13}}},
	}
	timed := l.real()
	assert.Equal(t, result.Throughput{PodsPerSecond: new(0.5), ClaimsPerSecond: new(1.0)}, timed.Throughput)
	assert.Equal(t, new(1.5), timed.Admission.P99Ms)
	assert.Equal(t, new(0.25), timed.Admission.Plugins["Priority"].MaxMs)
	assert.Equal(t, new(1.0), timed.Admission.Policies["label"].P50Ms)

	untimed := l.virtual()
	assert.Zero(t, untimed.Throughput)
	assert.Zero(t, untimed.Request)
	assert.Equal(t, result.Admission{
		Count:    new(1),
		Webhooks: map[string]result.Webhook{},
		Plugins:  map[string]result.Plugin{"Priority": {Count: 1}},
		Policies: map[string]result.Policy{"idle": {}, "label": {Count: 1, Matched: 1, Mutated: 1}},
	}, untimed.Admission)
	assert.Equal(t, result.Counts{APIWritesPerPod: new(6.5), PolicyEvaluationsPerPod: new(1.0)}, untimed.Counts)
}

func TestFaults(t *testing.T) {
	const h = time.Hour
	t.Run("a card under two faults counts once, for the earlier", func(t *testing.T) {
		r := log{cards(0, 2), fails(h, 1, "card", "a"), fails(2*h, 2, "node", "a", "b"), restores(3*h, "card"), finished(5 * h)}.virtual()
		assert.Equal(t, 2.0, r.Faults[0].GPUHoursLost)
		assert.Equal(t, 2.0+3.0, r.Faults[1].GPUHoursLost)
		assert.Equal(t, new(7.0), r.GPU.LostHours)
	})
	t.Run("a card is held on a failed node from the failure to its release or the node's return", func(t *testing.T) {
		down := fails(h, 1, "node", "a", "b")
		down.Action.Outages[0].FailedNode = "n"
		r := log{
			cards(0, 2), allocated(0, "x", "a", gpu.PartsPerCard), allocated(0, "y", "b", gpu.PartsPerCard/2),
			down, released(2*h, "x"), restores(4*h, "node"), finished(9 * h),
		}.virtual()
		assert.Equal(t, new(1+3*0.5), r.GPU.HeldOnFailedNodesHours)
	})
	struck := log{submitted(0, 1), running(0, 1), fails(h, 1, "card", "a"), evicted(h, 1, 1)}
	for name, c := range map[string]struct {
		then log
		want *float64
	}{
		"a pod that is not replaced never recovers":  {nil, nil},
		"nor does one whose replacement still waits": {log{replacing(h, 2, 1)}, nil},
		"recovery ends when the replacement runs":    {log{replacing(h, 2, 1), running(2*h, 2)}, new(3600.0)},
		"a replacement's own replacement will do":    {log{replacing(h, 2, 1), evicted(2*h, 2, 0), replacing(2*h, 3, 2), running(3*h, 3)}, new(7200.0)},
	} {
		t.Run(name, func(t *testing.T) {
			fault := slices.Concat(struck, c.then).virtual().Faults[0]
			assert.Equal(t, 1, fault.PodsEvicted)
			assert.Equal(t, c.want, fault.RecoverySeconds)
		})
	}
}

func TestFindings(t *testing.T) {
	found := func(kind, message string, violation bool) event.Record {
		return event.Record{Finding: &event.Finding{Kind: kind, Message: message, Violation: violation}}
	}
	t.Run("denials are grouped without the pods' names", func(t *testing.T) {
		var l log
		for id := event.PodID(12); id > 0; id-- {
			reason := fmt.Sprintf(`pods "job-%d" is forbidden: job-%d may not use job-100`, id, id)
			l = append(l, submitted(0, id), event.Record{PodEnded: &event.PodEnded{Pod: id, Outcome: event.Rejected, Reason: reason}})
		}
		assert.Equal(t, []result.Finding{{Kind: "denied", Message: "12 pods, such as ml/job-1, were rejected: POD may not use job-100"}}, l.virtual().Findings)
	})
	t.Run("a policy without a binding is not also called unmatched", func(t *testing.T) {
		r := log{{Policy: &event.Policy{Name: "a", Unbound: true}}, {Policy: &event.Policy{Name: "b"}}, found("unboundPolicy", "s.yaml:3: MutatingAdmissionPolicy/a has no binding", false)}.virtual()
		require.Len(t, r.Findings, 2)
		assert.Equal(t, "unmatchedPolicy", r.Findings[1].Kind)
		assert.Contains(t, r.Findings[1].Message, `"b"`)
	})
	t.Run("violations lead, in a fixed order, and a long kind ends in a count", func(t *testing.T) {
		l := log{found("aaa", "note", false)}
		for i := range 25 {
			l = append(l, found("doubleAllocation", fmt.Sprint(i), true))
		}
		r := l.virtual()
		assert.Equal(t, 25, r.Audit.Violations)
		require.Len(t, r.Findings, 22)
		assert.Contains(t, r.Findings[20].Message, "5 more")
		assert.Equal(t, "aaa", r.Findings[21].Kind)
		slices.Reverse(l)
		assert.Equal(t, r.Findings, l.virtual().Findings)
	})
}

func TestFleetCost(t *testing.T) {
	var l log
	for _, name := range []string{"a", "b", "c", "gone"} {
		l = append(l, event.Record{Node: &event.Node{Name: name, HourlyCost: new(0.1)}})
	}
	r := append(l, event.Record{NodeRemoved: &event.Named{Name: "gone"}}, event.Record{Node: &event.Node{Name: "free"}}).virtual()
	assert.Equal(t, result.Fleet{Nodes: 4, HourlyCost: new(0.3)}, r.Fleet)
	assert.Equal(t, "unpricedNodes", r.Findings[0].Kind)
}

func TestALogThatStopsShortIsPartialAndHasNoStaleBacklog(t *testing.T) {
	l := log{cards(0, 4), {Backlog: &event.Backlog{Groups: []event.PendingGroup{{Count: 2}}, StrandedParts: gpu.PartsPerCard}}, {Checkpoint: &event.Checkpoint{}}}
	atCheckpoint := l.fold(Config{}).Result()
	assert.Len(t, atCheckpoint.Pending, 1)
	assert.Equal(t, new(25.0), atCheckpoint.GPU.StrandedPercent)

	later := append(l, submitted(time.Second, 1)).real()
	assert.True(t, later.Partial)
	assert.Empty(t, later.Pending)
	assert.Nil(t, later.GPU.StrandedPercent)
	assert.False(t, append(l, finished(0)).real().Partial)
}

func TestChartsStayBounded(t *testing.T) {
	l := log{{Node: &event.Node{Name: "n"}}, cards(0, 4), allocated(0, "c", "a", gpu.PartsPerCard/2), allocated(0, "d", "b", gpu.PartsPerCard)}
	charts := slices.Concat(l, waited(5000), log{finished(10000 * time.Second)}).virtual().Charts
	steps := len(charts.Series.AllocatedPercent)
	assert.LessOrEqual(t, steps, maxSeriesSteps)
	assert.InDelta(t, 10000, float64(steps)*charts.Series.StepSeconds, charts.Series.StepSeconds)
	assert.Equal(t, result.Numbers(slices.Repeat([]float64{37.5}, steps)), charts.Series.AllocatedPercent)
	assert.Len(t, charts.WaitSeconds.Values, 110)
	assert.Equal(t, 2500.0, charts.WaitSeconds.Values[50])
	assert.Equal(t, []result.NodeUse{{Name: "n", CardPercents: result.Numbers{100, 50, 0, 0}}}, charts.Nodes)
}

func TestPodsAreListedInTimelineOrderWithSortedDevices(t *testing.T) {
	pods := log{
		submitted(0, 10), submitted(0, 2), allocated(0, "c", "gpu-1", 1, 10), allocated(0, "d", "gpu-0", 1, 10),
		{ClaimAllocated: &event.ClaimAllocated{Claim: "c", Pods: []event.PodID{10, 2}}},
	}.fold(Config{}).Pods()
	assert.Equal(t, []string{"job-2", "job-10"}, []string{pods[0].Name, pods[1].Name})
	assert.Equal(t, []string{"gpu-1"}, pods[0].Devices)
	assert.Equal(t, []string{"gpu-0", "gpu-1"}, pods[1].Devices)
}
