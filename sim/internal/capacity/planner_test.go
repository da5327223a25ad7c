package capacity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/result"
)

const twoDesigns = `
fleet: [{name: a, count: 1, hourlyCost: 0.1, gpu: {model: L4, count: 2}}]
workloads: [{name: w, count: 4, gpu: {count: 1}}]
expect: [pods.failed == 0]
plan:
  vary: {a: {min: 1, max: 30}}
  seeds: [1, 3, 2]
  alternatives:
  - {name: narrow}
  - {name: wide, set: [fleet.a.gpu.count=8, fleet.a.hourlyCost=0.3]}
`

// model stands in for the simulator: a fleet passes if enough says so, by default with ten cards for each unit of its seed.
type model struct {
	runs   atomic.Int64
	enough func(*scenario.Scenario) bool
}

func (m *model) run(_ context.Context, s *scenario.Scenario, watch *Watch) (*Outcome, error) {
	m.runs.Add(1)
	ok := int64(s.Cards()) >= 10*s.Seed
	if m.enough != nil {
		ok = m.enough(s)
	}
	if !ok && watch != nil {
		return &Outcome{Stopped: "hopeless"}, nil
	}
	r := &result.Result{
		SchemaVersion: result.SchemaVersion, Clock: result.VirtualClock, Passed: ok, Fleet: result.Fleet{GPUs: s.Cards()},
		GPU: result.GPU{MeanAllocatedPercent: new(50.0)}, Expectations: []result.Expectation{{Expression: "enough", Passed: ok}},
	}
	if !ok {
		r.Pending = []result.Pending{{Workload: "w", Count: 1, Cause: "exhausted"}}
	}
	return &Outcome{Result: r}, nil
}

func plannerFor(t *testing.T, text string, shard Shard, set ...string) *Planner {
	t.Helper()
	all := parse(t, text, set...)
	p, err := NewPlanner(all, all[0].Plan.Seeds, shard, "build")
	require.NoError(t, err)
	return p
}

func (m *model) plan(t *testing.T, p *Planner, jobs int, store Store) *result.Plan {
	t.Helper()
	plan, err := p.Run(t.Context(), Config{Runner: m.run, Jobs: jobs, Store: store})
	require.NoError(t, err)
	return plan
}

// assertSameAnswer allows a failed probe to have been stopped in one plan and run in full in the other.
func assertSameAnswer(t *testing.T, want, got *result.Plan) {
	t.Helper()
	answer := func(p *result.Plan) string {
		text, err := json.Marshal([]any{p.Best, p.Alternatives, p.Assumptions})
		require.NoError(t, err)
		for _, probe := range p.Probes {
			text = fmt.Appendln(text, probe.Alternative, probe.Counts, probe.Seed, probe.Passed)
		}
		return string(text)
	}
	assert.Equal(t, answer(want), answer(got))
}

func TestTheCheapestDesignPassesWithEverySeed(t *testing.T) {
	plan := new(model).plan(t, plannerFor(t, twoDesigns, Shard{}), 1, Store{})
	// 30 cards are 15 narrow nodes at 1.5, or 4 wide ones at 1.2.
	assert.Equal(t, map[string]int{"a": 15}, plan.Alternatives[0].Best.Counts)
	assert.Equal(t, "wide", plan.Best.Alternative)
	assert.Equal(t, map[string]int{"a": 4}, plan.Best.Counts)
	assert.Equal(t, new(1.2), plan.Best.HourlyCost)
	assert.InDelta(t, 1.2/16, *plan.Best.CostPerUsedGPUHour, 1e-12)
	require.Len(t, plan.Alternatives[1].OneFewer, 1)
	fewer := plan.Alternatives[1].OneFewer[0]
	assert.Equal(t, []any{3, int64(3), false, ""}, []any{fewer.Counts["a"], fewer.Seed, fewer.Passed, fewer.Stopped})
	assert.Empty(t, plan.Warnings)
}

func TestNeitherCoresNorShardsChangeTheAnswer(t *testing.T) {
	want := new(model).plan(t, plannerFor(t, twoDesigns, Shard{}), 1, Store{})
	for _, jobs := range []int{2, 5, 32} {
		assertSameAnswer(t, want, new(model).plan(t, plannerFor(t, twoDesigns, Shard{}), jobs, Store{}))
	}
	for _, shards := range []int{2, 3, 7} {
		for first := range 2 {
			var dirs []string
			probes := 0
			for i := range shards {
				dirs = append(dirs, t.TempDir())
				part := new(model).plan(t, plannerFor(t, twoDesigns, Shard{first + i, shards}), 1, Store{Dir: dirs[i]})
				assert.Nil(t, part.Best)
				probes += len(part.Probes)
			}
			merger := &model{}
			got := merger.plan(t, plannerFor(t, twoDesigns, Shard{}), 1, Store{Dir: t.TempDir(), Others: dirs})
			assertSameAnswer(t, want, got)
			assert.Less(t, merger.runs.Load(), int64(probes)/2, "the merge repeats the shards' work")
		}
	}
}

func TestAnInterruptedPlanResumes(t *testing.T) {
	whole := &model{}
	want := whole.plan(t, plannerFor(t, twoDesigns, Shard{}), 1, Store{})

	store, m := Store{Dir: t.TempDir()}, &model{}
	ctx, interrupt := context.WithCancel(t.Context())
	_, err := plannerFor(t, twoDesigns, Shard{}).Run(ctx, Config{Jobs: 1, Store: store, Runner: func(ctx context.Context, s *scenario.Scenario, w *Watch) (*Outcome, error) {
		if m.runs.Load() == 9 {
			interrupt()
			return nil, ctx.Err()
		}
		return m.run(ctx, s, w)
	}})
	require.ErrorIs(t, err, context.Canceled)
	assertSameAnswer(t, want, m.plan(t, plannerFor(t, twoDesigns, Shard{}), 1, store))
	assert.Equal(t, whole.runs.Load(), m.runs.Load())
}

func TestSavedProbesServeOnlyTheSameRun(t *testing.T) {
	for _, c := range []struct {
		name, text, build string
		set               []string
		reused            bool
	}{
		{"the same scenario", twoDesigns, "build", nil, true},
		{"comments and moved lines change nothing", "\n# note\n" + twoDesigns, "build", nil, true},
		{"nor does the count that the plan replaces", twoDesigns, "build", []string{"fleet.a.count=7"}, true},
		{"nor a wider range", twoDesigns, "build", []string{"plan.vary.a.max=31"}, true},
		{"another demand", twoDesigns, "build", []string{"workloads.w.cpu=2"}, false},
		{"another expectation", twoDesigns, "build", []string{"expect=[pods.failed < 2]"}, false},
		{"another scheduler", twoDesigns, "build", []string{"scheduler.profile=stock"}, false},
		{"other seeds", twoDesigns, "build", []string{"plan.seeds=[4, 5]"}, false},
		{"another build", twoDesigns, "newer", nil, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			store := Store{Dir: t.TempDir()}
			new(model).plan(t, plannerFor(t, twoDesigns, Shard{}), 1, store)
			p := plannerFor(t, c.text, Shard{}, c.set...)
			p.build = c.build
			new(model).plan(t, p, 1, store)
			_, reused := p.Saved()
			assert.Equal(t, c.reused, reused > 0)
		})
	}
}

func TestAnUnusableProbeIsRunAgainWithAWarning(t *testing.T) {
	for want, damage := range map[string]func(string) string{
		"damaged":         func(text string) string { return text[:len(text)/2] },
		"formatVersion 2": func(text string) string { return strings.Replace(text, `"formatVersion":1`, `"formatVersion":2`, 1) },
		"another run":     func(text string) string { return strings.Replace(text, `"key":"`, `"key":"0`, 1) },
	} {
		store := Store{Dir: t.TempDir()}
		first := new(model).plan(t, plannerFor(t, twoDesigns, Shard{}), 1, store)
		files, err := filepath.Glob(filepath.Join(store.Dir, "*.json"))
		require.NoError(t, err)
		text, err := os.ReadFile(files[0])
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(files[0], []byte(damage(string(text))), 0o600))
		again := new(model).plan(t, plannerFor(t, twoDesigns, Shard{}), 1, store)
		assert.Equal(t, first.Best, again.Best)
		assert.Contains(t, fmt.Sprint(again.Warnings), want)
	}
}

func TestWithoutAnAnswerTheNearestMissHasItsCauses(t *testing.T) {
	plan := new(model).plan(t, plannerFor(t, twoDesigns, Shard{}, "plan.vary.a.max=3"), 2, Store{})
	assert.False(t, plan.Found)
	assert.Nil(t, plan.Best)
	assert.Equal(t, map[string]int{"a": 3}, plan.NearestMiss.Counts)
	assert.Equal(t, "exhausted", plan.NearestMiss.Pending[0].Cause)
}

func TestItSaysWhenMoreNodesDidWorse(t *testing.T) {
	m := &model{enough: func(s *scenario.Scenario) bool { return s.Cards() == 4 || s.Cards() > 6 }}
	plan := m.plan(t, plannerFor(t, twoDesigns, Shard{}, "plan.seeds=1"), 1, Store{})
	assert.Contains(t, fmt.Sprint(plan.Warnings), "More nodes did worse: the run with narrow, a=2, seed 1 passed, and the one with narrow, a=3, seed 1 failed")
}

func TestItWarnsOfDemandThatThePassingFleetDidNotCarry(t *testing.T) {
	evict := func(r *result.Result) {
		r.Workloads = map[string]result.Workload{"w": {Pods: result.Pods{Submitted: 4, Evicted: 1}}}
	}
	for name, tc := range map[string]struct {
		change func(*result.Result)
		set    []string
		want   string
	}{
		"rejected":  {change: func(r *result.Result) { r.Pods = result.Pods{Submitted: 4, Rejected: 3} }, want: "rejected 3 of 4 pods"},
		"evicted":   {change: evict, want: "“wide”: The workload w lost 1 of its 4 pods"},
		"restarted": {change: evict, set: []string{"workloads.w.restart=true"}},
		"no GPUs":   {change: func(r *result.Result) { r.GPU.MeanAllocatedPercent = new(0.0) }, want: "No pod held a GPU"},
	} {
		t.Run(name, func(t *testing.T) {
			runner := func(ctx context.Context, s *scenario.Scenario, _ *Watch) (*Outcome, error) {
				outcome, err := new(model).run(ctx, s, nil)
				tc.change(outcome.Result)
				return outcome, err
			}
			plan, err := plannerFor(t, twoDesigns, Shard{}, tc.set...).Run(t.Context(), Config{Runner: runner, Jobs: 1})
			require.NoError(t, err)
			if tc.want == "" {
				assert.Empty(t, plan.Warnings)
			} else {
				assert.Contains(t, fmt.Sprint(plan.Warnings), tc.want)
			}
		})
	}
}

func TestARunThatBreaksEndsThePlan(t *testing.T) {
	broken := errors.New("out of memory")
	_, err := plannerFor(t, twoDesigns, Shard{}).Run(t.Context(), Config{Jobs: 3, Runner: func(context.Context, *scenario.Scenario, *Watch) (*Outcome, error) {
		return nil, broken
	}})
	assert.ErrorIs(t, err, broken)
}

func TestTheSearchStartsWhereEventsHaveTheirNodes(t *testing.T) {
	plan := new(model).plan(t, plannerFor(t, twoDesigns, Shard{}, "events=[{at: 1m, failNodes: {names: [a-5]}}]"), 1, Store{})
	assert.Equal(t, map[string]int{"a": 6}, plan.Alternatives[1].Best.Counts)
	assert.Contains(t, fmt.Sprint(plan.Warnings), "starts at 6 nodes of a, not 1")
}

func TestMistakesInAPlan(t *testing.T) {
	const pools = "fleet: [{name: a, count: 1, hourlyCost: 1}, {name: b, count: 1}, {name: c, count: 1}, {name: d, count: 1}]\n"
	const expectation = "expect: [pods.pending == 0]\n"
	for _, c := range []struct{ name, text, want string }{
		{"no expectations", "plan: {vary: {a: {max: 2}}}", "test.yaml:5: the scenario has no expectations"},
		{"one pool without a price", expectation + "plan: {vary: {a: {max: 2}, b: {max: 2}}}", "test.yaml:4: b has no hourlyCost"},
		{"one design without prices", expectation + "plan: {alternatives: [{name: x, vary: {a: {max: 2}}}, {name: z, vary: {b: {max: 2}}}]}", "only one of"},
		{"too many combinations", expectation + "plan: {vary: {b: {max: 999}, c: {max: 999}, d: {max: 999}}}", "250000 combinations"},
		{"a name twice", expectation + "plan: {vary: {a: {max: 2}}, alternatives: [{name: x}, {name: x}]}", "already used"},
		{"nothing to vary", expectation + "plan: {alternatives: [{name: x}]}", "has no vary"},
		{"a change to no pool", expectation + "plan:\n  vary: {a: {max: 2}}\n  alternatives:\n  - {name: x, set: [fleet.e.cpu=2]}", `test.yaml:9: fleet has no item named "e"`},
		{"a change to the seed", expectation + "plan: {vary: {a: {max: 2}}, alternatives: [{name: x, set: [seed=2]}]}", "cannot change the seed"},
		{"a seed twice", expectation + "plan: {vary: {a: {max: 2}}, seeds: [1, 1]}", "listed twice"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := scenario.Parse("test.yaml", []byte(header+pools+c.text), ".", scenario.Options{Alternative: new(0)})
			if err == nil {
				_, err = NewPlanner(parse(t, pools+c.text), []int64{1}, Shard{}, "")
			}
			assert.ErrorContains(t, err, c.want)
		})
	}
}

func TestAnAlternativeComesAfterTheOverrides(t *testing.T) {
	all := parse(t, twoDesigns, "fleet.a.gpu.count=4", "plan.alternatives.narrow.set=[scheduler.profile=packed]")
	assert.Equal(t, scenario.Packed, all[0].Scheduler.Profile)
	assert.Equal(t, 4, all[0].Fleet[0].GPU.Count)
	assert.Equal(t, 8, all[1].Fleet[0].GPU.Count)
}
