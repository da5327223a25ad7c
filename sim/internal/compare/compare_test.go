package compare

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/result"
)

type columns map[string][]float64

func sideOf(figures columns) Side {
	var runs []result.Run
	for metric, values := range figures {
		for i, v := range values {
			if i == len(runs) {
				runs = append(runs, result.Run{Passed: true, Figures: map[string]float64{}})
			}
			runs[i].Figures[metric] = v
		}
	}
	return Side{Result: &result.Result{Clock: result.RealClock, Passed: true, Repeats: Summarise(runs)}}
}

func scaled(factor float64, values []float64) (out []float64) {
	for _, v := range values {
		out = append(out, factor*v)
	}
	return out
}

func TestVerdicts(t *testing.T) {
	steady, wild := []float64{100, 101, 99, 102, 98, 100.5, 99.5, 101.5}, []float64{100, 160, 60, 130, 80, 150, 70, 110}
	const latency, speed, writes = "admission.p99Ms", "throughput.podsPerSecond", "counts.apiWritesPerPod"
	for name, c := range map[string]struct {
		metric        string
		base, changed []float64
		options       Options
		want          result.Verdict
		wantPassed    bool
	}{
		"a longer latency is worse":                    {latency, steady, scaled(1.3, steady), Options{}, result.Worse, false},
		"a higher throughput is better":                {speed, steady, scaled(1.3, steady), Options{}, result.Better, true},
		"a lower throughput is worse":                  {speed, steady, scaled(0.7, steady), Options{}, result.Worse, false},
		"equal steady runs are unchanged":              {latency, steady, steady, Options{}, result.Unchanged, true},
		"a sure change within tolerance is unchanged":  {latency, steady, scaled(1.3, steady), Options{Tolerances: []string{"5", "admission.*=50%"}}, result.Unchanged, true},
		"wild runs cannot show that nothing changed":   {latency, wild, wild, Options{}, result.TooNoisy, true},
		"which a flag turns into a failure":            {latency, wild, wild, Options{FailOnNoisy: true}, result.TooNoisy, false},
		"one run a side proves nothing about a timing": {latency, []float64{1}, []float64{9}, Options{}, result.TooNoisy, true},
		"but is enough for a count":                    {writes, []float64{6}, []float64{7}, Options{}, result.Worse, false},
		"a count exactly at its tolerance passes":      {writes, []float64{6}, []float64{6.3}, Options{}, result.Unchanged, true},
		"a count that rises from zero is worse":        {"pods.pending", []float64{0}, []float64{1}, Options{}, result.Worse, false},
		"a count that wavers is not trusted":           {writes, []float64{5, 6, 9}, []float64{6, 8, 9}, Options{}, result.TooNoisy, true},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Judge(sideOf(columns{c.metric: c.base}), sideOf(columns{c.metric: c.changed}), c.options)
			require.NoError(t, err)
			require.Len(t, got.Metrics, 1)
			assert.Equal(t, c.want, got.Metrics[0].Verdict)
			assert.Equal(t, c.wantPassed, got.Passed)
		})
	}
}

func TestAWaitThatIsNoLongerMeasuredIsWorse(t *testing.T) {
	got, err := Judge(sideOf(columns{"wait.p99Seconds": {3}, "counts.allocatorCallsPerPod": {2}}), sideOf(columns{"seen": {0}}), Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"worse: wait.p99Seconds"}, got.Failures)
	assert.Contains(t, got.Warnings[0], "counts.allocatorCallsPerPod is left out")
}

func TestAFailingBaseDoesNotHideANewFailure(t *testing.T) {
	judge := func(pending bool, violations int) *result.Comparison {
		side := func(pending bool, violations int) Side {
			s := sideOf(columns{"pods.rejected": {0}})
			s.Result.Passed, s.Result.Audit = false, result.Audit{Enforced: true, Violations: violations}
			s.Result.Expectations = []result.Expectation{
				{Expression: "wait.p99Seconds < 1"}, {Expression: "pods.pending == 0", Passed: !pending, Observed: "pods.pending = 3"},
			}
			return s
		}
		c, err := Judge(side(false, 0), side(pending, violations), Options{})
		require.NoError(t, err)
		return c
	}
	assert.True(t, judge(false, 0).Passed)
	assert.Equal(t, []string{"the new side fails what the base did not: pods.pending == 0 (pods.pending = 3)"}, judge(true, 0).Failures)
	assert.Equal(t, []string{"the new side fails what the base did not: the audit"}, judge(false, 2).Failures)
}

func TestWarningsAndFailures(t *testing.T) {
	figures := columns{"admission.p50Ms": {1, 2, 3}, "admission.p99Ms": {1, 2, 3}}
	base, changed := sideOf(figures), sideOf(figures)
	changed.Result.Environment.CPUs, changed.Result.Passed = 8, false
	got, err := Judge(base, changed, Options{})
	require.NoError(t, err)
	warnings := strings.Join(got.Warnings, "\n")
	assert.Contains(t, warnings, "environments differ in CPUs")
	// Four runs a side give at best 2/70, which is above 0.05/2. Five give 2/252.
	assert.Contains(t, warnings, "at least 5 runs a side")
	assert.False(t, got.Passed)
}

func TestMistakenOptions(t *testing.T) {
	base, changed := sideOf(columns{"admission.p99Ms": {1}, "gone": {1}}), sideOf(columns{"admission.p99Ms": {1}})
	for want, options := range map[string]Options{
		"did you mean admission.p99Ms?": {Metrics: []string{"admission.p99ms"}},
		"not every run of both sides":   {Metrics: []string{"gone"}},
		`"0.1" is not a percentage`:     {Tolerances: []string{"0.1"}},
		`"NaN%" is not a percentage`:    {Tolerances: []string{"NaN%"}},
		"not among the metrics":         {Tolerances: []string{"wait.*=5%"}},
	} {
		_, err := Judge(base, changed, options)
		assert.ErrorContains(t, err, want)
	}
}

func TestStatisticsAgreeWithTheTables(t *testing.T) {
	// Two-sided critical values of U at 5%.
	for runs, want := range map[int]int{3: -1, 4: 0, 5: 2, 8: 13, 10: 23, 20: 127} {
		assert.Equal(t, want, criticalU(runs, runs), "%d runs", runs)
	}
	assert.InDelta(t, 317, criticalU(30, 30), 1, "the normal approximation")
	p := []*float64{new(0.125), new(0.0625), new(0.14)}
	holm(p)
	assert.Equal(t, []*float64{new(0.25), new(0.1875), new(0.25)}, p)
	assert.Equal(t, result.Median{Median: 3}, median([]float64{5, 1, 3, 2, 4}))
	six := median([]float64{6, 5, 1, 3, 2, 4})
	assert.InDelta(t, 3.5, six.Median, 1e-9)
	assert.Equal(t, []*float64{new(1.0), new(6.0)}, []*float64{six.Low, six.High})
}

func TestTheDefaultGateIsQuietOnNoiseAndCatchesASlowdown(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	noisy := func(slowdown float64) Side {
		figures := columns{}
		for _, metric := range defaultMetrics(false)[:6] {
			for range recommendedRuns(6) {
				figures[metric] = append(figures[metric], 100+8*random.NormFloat64())
			}
		}
		figures["admission.p50Ms"] = scaled(slowdown, figures["admission.p50Ms"])
		return sideOf(figures)
	}
	alarms := func(slowdown float64) (count int) {
		for range 100 {
			c, err := Judge(noisy(1), noisy(slowdown), Options{})
			require.NoError(t, err)
			if !c.Passed {
				count++
			}
		}
		return count
	}
	assert.LessOrEqual(t, alarms(1), 5)
	assert.GreaterOrEqual(t, alarms(1.3), 90)
}

func TestRunOfKeepsOnlyWhatWasMeasured(t *testing.T) {
	figures := RunOf(&result.Result{
		Seed: 7, Admission: result.Admission{Policies: map[string]result.Policy{"a-b": {Latency: result.Latency{P50Ms: new(2.0)}}}},
	}).Figures
	assert.Equal(t, 2.0, figures["admission.policies.a-b.p50Ms"])
	assert.Contains(t, figures, "pods.pending")
	assert.NotContains(t, figures, "admission.p50Ms")
	assert.NotContains(t, figures, "seed")
	assert.True(t, matcher(`admission.policies["a-b"].p*Ms`).MatchString("admission.policies.a-b.p50Ms"))
}
