package footprint

import (
	"testing"
	"testing/fstest"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fleetsim/fleetsim/sim/internal/machine"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// parse puts the body at line 3.
func parse(t *testing.T, body string) *scenario.Scenario {
	t.Helper()
	files := fstest.MapFS{"jobs.csv": {Data: []byte("submit,duration,gpus\n0,10,1\n5,20,1\n10,5,2\n12,1,4\n100,1,2\n")}}
	s, err := scenario.Parse("s.yaml", []byte("apiVersion: fleetsim/v1\nkind: Scenario\n"+body), ".", scenario.Options{Files: files})
	require.NoError(t, err)
	return s
}

func TestPodsAreCountedAtTheirPeak(t *testing.T) {
	for keys, want := range map[string]podCount{
		"count: 900":                                      {all: 900, atOnce: 900, sure: 900},
		"count: 900, duration: 1m":                        {all: 900, atOnce: 900},
		"count: 900, start: 2h":                           {},
		"count: 900, arrival: {rate: 1/m}":                {all: 61, atOnce: 61, sure: 61},
		"count: 900, arrival: {rate: 2/s}, duration: 30s": {all: 900, atOnce: 61},
		// At 12 s, all but the first of the four jobs so far are running.
		"trace: {file: jobs.csv}": {all: 5, atOnce: 3},
		// Jobs take two cards on average, and twice the fleet is 160.
		"trace: {file: jobs.csv, ignoreTimes: true, inflateTo: 2}": {all: 80, atOnce: 80, sure: 80},
	} {
		s := parse(t, "clock: virtual\nuntil: 1h\nfleet: [{name: a, count: 10, gpu: {model: L4, count: 8}}]\nworkloads: [{name: w, "+keys+"}]")
		assert.Equal(t, want, podsOf(s, &s.Workloads[0]), keys)
	}
}

func TestOnlyWhatSurelyCannotFitIsRefused(t *testing.T) {
	e := Of(parse(t, "fleet:\n- {name: cpu, count: 2}\n- name: big\n  count: 4000\n  gpu: {model: H100-80GB, count: 8, mode: mig}\n"))
	require.Less(t, e.Least, e.Likely)
	with := func(bytes int64) machine.Memory {
		return machine.Memory{Total: bytes, Free: bytes, Owner: "this machine"}
	}

	var problems source.Problems
	require.ErrorAs(t, e.Refusal(with(1<<30)), &problems)
	assert.Equal(t, "s.yaml:6", problems[0].String())
	// An H100 has 25 placements, and the whole card.
	assert.Regexp(t, `needs about \d+\.\d GiB of memory, and this machine allows 1.0 GiB.* 4000 nodes and 832000 devices`, problems[0].Cause)
	assert.Contains(t, problems[0].Fix, "MIG layout")

	require.NoError(t, e.Refusal(with(e.Least)))
	note, doubtful := e.Warning(with(e.Least))
	assert.True(t, doubtful)
	assert.Contains(t, note.Message, "s.yaml:6: the run needs about")

	for _, m := range []machine.Memory{with(e.Likely), {}} {
		require.NoError(t, e.Refusal(m))
		_, doubtful = e.Warning(m)
		assert.False(t, doubtful)
	}
}

func TestWhatMayNeverHappenOnlyRaisesTheLikelyFigure(t *testing.T) {
	const fleet = "fleet: [{name: a, count: 1}]\n"
	bare := Of(parse(t, fleet))
	for more, bytes := range map[string]int64{
		"events: [{at: 1h, scaleFleet: {pool: a, count: 1001}}]":                                                            1000 * nodeBytes,
		"workloads: [{name: w, count: 1000, duration: 1s}]":                                                                 1000 * plainPodBytes,
		"events: [{at: 1h, apply: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {replicas: 1000}}]}]": 1000 * livePodBytes,
	} {
		e := Of(parse(t, fleet+more))
		assert.Equal(t, bare.Least, e.Least, more)
		assert.GreaterOrEqual(t, e.Likely, bare.Likely+bytes, more)
	}
}

func TestRunsThatDoNotFitTogetherTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := Share(machine.Memory{Total: 100, Free: 80}, 4)
		take := func(likely int64) int64 {
			bytes, err := shared.Take(t.Context(), Estimate{Likely: likely})
			assert.NoError(t, err)
			return bytes
		}
		assert.Equal(t, []int64{20, 50}, []int64{take(5), take(50)})

		third := make(chan int64, 1)
		go func() { third <- take(90) }()
		shared.GiveBack(50)
		synctest.Wait()
		assert.Empty(t, third)
		shared.GiveBack(20)
		assert.Equal(t, int64(80), <-third, "a doubtful run goes alone, with all that is free")

		_, err := shared.Take(t.Context(), Estimate{Likely: 202, Least: 101})
		assert.ErrorAs(t, err, new(source.Problems))
	})
}
