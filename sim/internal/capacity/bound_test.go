package capacity

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/result"
)

const header = "apiVersion: fleetsim/v1\nkind: Scenario\nclock: virtual\n"

func parse(t *testing.T, text string, set ...string) (all []*scenario.Scenario) {
	t.Helper()
	for i, count := 0, 1; i < count; i++ {
		s, err := scenario.Parse("test.yaml", []byte(header+text), ".", scenario.Options{Set: set, Alternative: &i})
		require.NoError(t, err)
		all, count = append(all, s), len(s.Plan.Alternatives)
	}
	return all
}

// onePool has nodes of one 80 GB card, so that a count of nodes is a count of cards.
func onePool(t *testing.T, workloads, expectation string, set ...string) *design {
	t.Helper()
	d, err := newDesign(parse(t, `
fleet: [{name: a, count: 1, cpu: 8, gpu: {model: H100-80GB, count: 1}}]
workloads: [`+workloads+`]
expect: ['`+expectation+`']
plan: {vary: {a: {max: 300}}}`, set...)[0], 0, []int64{1})
	require.NoError(t, err)
	return d
}

func TestArithmeticBounds(t *testing.T) {
	const (
		servers = "{name: w, count: 100, gpu: {count: 1}}"
		stream  = "{name: w, count: 200, arrival: {rate: 1/m}, duration: 30m, gpu: {count: 1}}"
		small   = "{name: w, count: 70, cpu: 0, gpu: {memory: 8Gi}}"
		outage  = "events=[{at: 1h, failNodes: {pool: a}}]"
	)
	for _, c := range []struct {
		name, workloads, expectation string
		set                          []string
		certain, likely              int
	}{
		{"without waiting, 30 pods run at once", stream, "wait.maxSeconds == 0", nil, 30, 30},
		{"a pod that may wait 10 of its 30 minutes is sure to run for 20", stream, "wait.maxSeconds <= 10 * 60", nil, 20, 20},
		{"P90 spares 10 of 100 pods", servers, "300 > wait.p90Seconds", nil, 90, 90},
		{"a goal for one workload counts its pods alone", servers + ", {name: v, count: 7, gpu: {count: 2}}", `workloads["v"].wait.maxSeconds < 1`, nil, 14, 14},
		{"any 20 pods may be the smallest", servers + ", {name: v, count: 7, gpu: {count: 2}}", "pods.running >= 20", nil, 20, 20},
		{"pods that end need no room at the end", stream + ", {name: v, count: 3, gpu: {count: 1}}", "pods.running == pods.submitted", nil, 3, 3},
		{"pods that come after until do not count", stream, "pods.pending == 0", []string{"until=10m"}, 11, 11},
		{"cores can be what runs out", "{name: w, count: 10, cpu: 4}", "pods.pending < 1", nil, 5, 5},
		{"a small model takes a whole card", small, "pods.pending == 0", nil, 70, 70},
		{"seven sevenths fill a MIG card exactly", small, "pods.pending == 0", []string{"fleet.a.gpu.mode=mig"}, 10, 10},
		{"560 GiB need eight cards of just under 80", small, "pods.pending == 0", []string{"fleet.a.gpu.mode=shared"}, 8, 8},
		{"a fault can end pods early, which leaves only a guess", stream, "wait.maxSeconds == 0", []string{outage}, 0, 30},
		{"the guess adds the nodes that fail", stream, "wait.maxSeconds == 0", []string{"events=[{at: 1h, failNodes: {pool: a, count: 2}}]"}, 0, 32},
		{"preemption can end pods early too", stream, "wait.maxSeconds == 0", []string{"workloads.w.priority=5"}, 0, 30},
		{"running pods need their cards, faults or not", servers, "pods.running == 100", []string{outage}, 100, 100},
		{"a manifest may change or refuse any pod", servers, "pods.running == 100", []string{"manifests=[{apiVersion: v1, kind: Namespace, metadata: {name: x}}]"}, 0, 100},
		{"either of two goals proves neither", stream, "wait.maxSeconds == 0 || pods.failed == 0", nil, 0, 30},
		{"a wait that must be long bounds nothing", stream, "wait.maxSeconds > 60", nil, 0, 30},
	} {
		t.Run(c.name, func(t *testing.T) {
			sp := onePool(t, c.workloads, c.expectation, c.set...).together
			least := func(holds func(counts) bool) (n int) {
				for n <= sp.max[0] && !holds(counts{n}) {
					n++
				}
				return n
			}
			assert.Equal(t, c.certain, least(sp.possible))
			assert.Equal(t, c.likely, least(sp.likely))
		})
	}
}

func TestPodsOfOneModelAreBoundedByItsPoolAlone(t *testing.T) {
	d, err := newDesign(parse(t, `
fleet: [{name: a, count: 1, gpu: {model: H200, count: 4}}, {name: b, count: 1, gpu: {model: L4, count: 4}}]
workloads: [{name: picky, count: 8, gpu: {count: 1, model: H200}}, {name: easy, count: 8, gpu: {count: 1}}]
expect: [pods.pending == 0]
plan: {vary: {a: {max: 9}, b: {max: 9}}}`)[0], 0, []int64{1})
	require.NoError(t, err)
	for _, fleet := range everyFleet(d.together) {
		assert.Equal(t, fleet[0] >= 2 && fleet[0]+fleet[1] >= 4, d.together.possible(fleet), fleet)
	}
}

func TestWatchStopsOnlyWhatCannotPass(t *testing.T) {
	const servers = "{name: w, count: 100, gpu: {count: 1}}"
	submit := func(at time.Duration, pod event.PodID) event.Record {
		return event.Record{At: at, PodSubmitted: &event.PodSubmitted{Pod: pod, Workload: "w"}}
	}
	bind := func(at time.Duration, pod event.PodID) event.Record {
		return event.Record{At: at, PodBound: &event.PodBound{Pod: pod}}
	}
	end := func(pod event.PodID, outcome event.Outcome) event.Record {
		return event.Record{PodEnded: &event.PodEnded{Pod: pod, Outcome: outcome}}
	}
	later := event.Record{At: time.Hour}
	restarts := []string{"workloads.w.restart=true", "events=[{at: 1h, failNodes: {pool: a}}]"}
	for _, c := range []struct {
		name, expectation string
		set               []string
		log               []event.Record
		want              string
	}{
		{"a pod bound at the limit is in time", "wait.maxSeconds <= 60", nil, []event.Record{submit(0, 1), bind(time.Minute, 1), later}, ""},
		{"a pod bound after it is not", "wait.maxSeconds <= 60", nil, []event.Record{submit(0, 1), bind(time.Minute+1, 1)}, "1 pod had waited over 1m"},
		{"P99 of 100 spares one", "wait.p99Seconds < 60", nil, []event.Record{submit(0, 1), later}, ""},
		{"but not two", "wait.p99Seconds < 60", nil, []event.Record{submit(0, 1), submit(0, 2), later}, "2 pods had waited over 1m, and at most 1 may"},
		{"one outage may double the pods, and so spare two", "wait.p99Seconds < 60", restarts, []event.Record{submit(0, 1), submit(0, 2), later}, ""},
		{"but not three", "wait.p99Seconds < 60", restarts, []event.Record{submit(0, 1), submit(0, 2), submit(0, 3), later}, "at most 2 may"},
		{"preemption may add any number", "wait.p99Seconds < 60", []string{"workloads.w.restart=true", "workloads.w.priority=1"}, []event.Record{submit(0, 1), submit(0, 2), submit(0, 3), later}, ""},
		{"a maximum spares none however many come", "wait.maxSeconds < 60", restarts, []event.Record{submit(0, 1), later}, "at most 0 may"},
		{"a rejected pod has no wait", "wait.maxSeconds < 60", nil, []event.Record{submit(0, 1), end(1, event.Rejected), later}, ""},
		{"a pod deleted unbound was never served", "wait.maxSeconds < 60", nil, []event.Record{submit(0, 1), end(1, event.Deleted), later}, "1 pod"},
		{"another workload's wait does not count", "workloads.v.wait.maxSeconds < 60", []string{"workloads=[{name: w, count: 1}, {name: v, count: 1}]"}, []event.Record{submit(0, 1), later}, ""},
		{"an eviction cannot be undone", "pods.evicted == 0", nil, []event.Record{submit(0, 1), end(1, event.Evicted)}, "1 pod had ended as evicted"},
		{"a pod ends only once", "pods.evicted <= 1", nil, []event.Record{submit(0, 1), end(1, event.Evicted), end(1, event.Evicted)}, ""},
		{"a queue can still drain", "pods.pending == 0", nil, []event.Record{submit(0, 1), later}, ""},
		{"the other side of an or can still hold", "wait.maxSeconds < 60 || pods.pending == 0", nil, []event.Record{submit(0, 1), later}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := onePool(t, servers, c.expectation, c.set...)
			watch, got := newWatch(d.scenario, d.goals, d.bySeed[0].pods), ""
			for i := 0; i < len(c.log) && got == ""; i++ {
				got = watch.Hopeless(c.log[i])
			}
			assert.Equal(t, c.want == "", got == "", got)
			assert.Contains(t, got, c.want)
		})
	}
}

func TestOnlyAFailedCeilingMeansTooLarge(t *testing.T) {
	g := onePool(t, "", "pending.all(p, p.count < 3) && fleet.nodes <= 4 && math.greatest(pods.pending, 0) == 0").goals
	over := result.Result{Fleet: result.Fleet{Nodes: 5}, GPU: result.GPU{MeanAllocatedPercent: new(50.0)}}
	assert.Equal(t, tooLarge, g.judge(&over))
	over.Pods.Pending = 1
	assert.Equal(t, tooSmall, g.judge(&over))
}
