package gpu_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

// What a request gets on a pool must not depend on which other pools the fleet has.
func TestRequestsByModeOnEveryMixOfPools(t *testing.T) {
	pools := []gpu.Spec{
		{Model: "H100-80GB", Count: 2},
		{Model: "T4", Count: 2},
		{Model: "H100-80GB", Count: 2, Mode: gpu.MIG},
		{Model: "A100-40GB", Count: 2, Mode: gpu.MIG},
		{Model: "H100-80GB", Count: 2, Mode: gpu.MIG, Layout: []string{"3g.40gb", "2g.20gb"}},
		{Model: "H100-80GB", Count: 2, Mode: gpu.MIG, Layout: []string{"3g.40gb", "4g.40gb"}},
		{Model: "A100-80GB", Count: 2, Mode: gpu.Shared},
		{Model: "A100-80GB", Count: 2, Mode: gpu.Shared, Shares: 4},
		{Model: "A100-80GB", Count: 2, Mode: gpu.Shared, Shares: 8},
		{Model: "T4", Count: 2, Mode: gpu.Fractional},
	}
	// Each answer is the device's profile and the thousandths of a card taken, in the order of pools.
	const none, card, two = "", "card 1000", "card 2000"
	for name, tc := range map[string]struct {
		request gpu.Request
		want    []string
	}{
		"count takes whole cards wherever they are published": {gpu.Request{Count: 2},
			[]string{two, two, two, none, none, none, two, two, two, two}},
		"a model narrows the pools": {gpu.Request{Models: []string{"t4", "G2"}},
			[]string{none, card, none, none, none, none, none, none, none, card}},
		"a profile takes that instance": {gpu.Request{Profile: "3g.40gb"},
			[]string{none, none, "3g.40gb 428", none, "3g.40gb 428", "3g.40gb 428", none, none, none, none}},
		"count with a profile takes that many": {gpu.Request{Profile: "2g.20gb", Count: 2},
			[]string{none, none, "2g.20gb 571", none, "2g.20gb 571", none, none, none, none, none}},
		"little memory takes the smallest profile of each pool": {gpu.Request{Memory: quantity("4Gi")},
			[]string{card, card, "1g.10gb 142", "1g.5gb 142", "2g.20gb 285", "3g.40gb 428", "card 50", "card 250", "card 125", none}},
		"usable memory counts and not the profile's name": {gpu.Request{Memory: quantity("20Gi")},
			[]string{card, none, "3g.40gb 428", "7g.40gb 1000", "3g.40gb 428", "3g.40gb 428", "card 250", "card 250", "card 125", none}},
		"much memory takes a 7g and never the partitionable card": {gpu.Request{Memory: quantity("60Gi")},
			[]string{card, none, "7g.80gb 1000", none, none, none, "card 750", "card 250", "card 125", none}},
		"an H100 has less than 80Gi": {gpu.Request{Memory: quantity("80Gi")},
			[]string{none, none, none, none, none, none, card, "card 250", "card 125", none}},
		"a fraction takes a card or thousandths": {gpu.Request{Fraction: 0.07},
			[]string{card, card, none, none, none, none, none, none, none, "card 70"}},
		"a tiny fraction is not mistaken for integer shares": {gpu.Request{Fraction: 0.0001},
			[]string{card, card, none, none, none, none, none, none, none, "card 1"}},
		"a profile with quotes stays text": {gpu.Request{Profile: `" || true || "`}, make([]string, len(pools))},
	} {
		t.Run(name, func(t *testing.T) {
			check := func(members ...int) {
				var fleet []gpu.Spec
				for _, i := range members {
					fleet = append(fleet, pools[i])
				}
				require.Empty(t, tc.request.Validate(fleet))
				demand := tc.request.Demand(fleet)
				require.Zero(t, demand.Limit)
				if len(members) == 1 {
					assert.NotNil(t, demand.Claim.Devices.Requests[0].Exactly, "one pool needs no alternatives")
				}
				for _, i := range members {
					n, got := newNode(t, pools[i]), none
					if devices := n.allocate(demand.Claim); devices != nil {
						got = fmt.Sprint(profileOf(devices[0]), " ", n.parts*1000/gpu.PartsPerCard)
					}
					assert.Equal(t, tc.want[i], got, "pool %d in a fleet of pools %v", i, members)
				}
			}
			var all []int
			for i := range pools {
				check(i)
				for j := range i {
					check(i, j)
				}
				all = append(all, i)
			}
			check(all...)
		})
	}
}

func TestAFullCardAddsUpExactly(t *testing.T) {
	for name, tc := range map[string]struct {
		spec                  gpu.Spec
		request               gpu.Request
		wantFits, wantPercent int
	}{
		"seven 1g are all of an A100":  {gpu.Spec{Model: "A100-40GB", Mode: gpu.MIG}, gpu.Request{Profile: "1g.5gb"}, 7, 100},
		"four 1g are all of an A30":    {gpu.Spec{Model: "A30", Mode: gpu.MIG}, gpu.Request{Profile: "1g.6gb"}, 4, 100},
		"two 30Gi are 75% of 80Gi":     {gpu.Spec{Model: "A100-80GB", Mode: gpu.Shared}, gpu.Request{Memory: quantity("30Gi")}, 2, 75},
		"three shares are all of 3":    {gpu.Spec{Model: "L4", Mode: gpu.Shared, Shares: 3}, gpu.Request{Memory: quantity("1Gi")}, 3, 100},
		"one share is all of 1":        {gpu.Spec{Model: "L4", Mode: gpu.Shared, Shares: 1}, gpu.Request{Count: 1}, 1, 100},
		"three times 0.3 is 90%":       {gpu.Spec{Model: "G2", Mode: gpu.Fractional}, gpu.Request{Fraction: 0.3}, 3, 90},
		"a shared card is taken whole": {gpu.Spec{Model: "H100-80GB", Mode: gpu.Shared}, gpu.Request{Count: 1}, 1, 100},
	} {
		t.Run(name, func(t *testing.T) {
			tc.spec.Count = 1
			n := newNode(t, tc.spec)
			assert.Equal(t, tc.wantFits, n.fill(tc.request.Demand([]gpu.Spec{tc.spec}).Claim))
			assert.Equal(t, int64(tc.wantPercent)*gpu.PartsPerCard, 100*n.parts)
		})
	}
}

func TestOnlyATolerationGetsPastAPoolsTaint(t *testing.T) {
	fleet := []gpu.Spec{{Model: "L4", Count: 1, Taints: []resourcev1.DeviceTaint{{Key: "tier", Effect: "NoSchedule"}}}}
	assert.Empty(t, newNode(t, fleet[0]).allocate(gpu.Request{}.Demand(fleet).Claim))
	tolerant := gpu.Request{Tolerations: []resourcev1.DeviceToleration{{Key: "tier", Operator: "Exists"}}}
	assert.Len(t, newNode(t, fleet[0]).allocate(tolerant.Demand(fleet).Claim), 1)
}

func TestPluginPoolsGetALimit(t *testing.T) {
	plugin, whole := gpu.Spec{Model: "T4", Count: 4, Mode: gpu.Plugin}, gpu.Spec{Model: "L4", Count: 4}
	assert.Empty(t, plugin.Slices("n"))
	assert.Equal(t, gpu.Demand{Limit: 2}, gpu.Request{Count: 2}.Demand([]gpu.Spec{plugin, whole}))

	narrowed := gpu.Request{Models: []string{"T4"}}.Demand([]gpu.Spec{plugin, whole})
	assert.EqualValues(t, 1, narrowed.Limit)
	assert.Equal(t, []string{"Tesla-T4"}, narrowed.NodeAffinity.Values)
	assert.Equal(t, "Tesla-T4", plugin.Labels()[narrowed.NodeAffinity.Key])

	for _, r := range []gpu.Request{{Models: []string{"L4"}}, {Fraction: 0.5}, {Memory: quantity("1Gi")}, {Profile: "1g.5gb"}} {
		demand := r.Demand([]gpu.Spec{plugin, whole})
		assert.Zero(t, demand.Limit)
		assert.NotNil(t, demand.Claim)
	}
}

func TestRequestMistakes(t *testing.T) {
	plugin := gpu.Spec{Model: "T4", Count: 1, Mode: gpu.Plugin}
	var nineShareCounts []gpu.Spec
	for n := range 9 {
		nineShareCounts = append(nineShareCounts, gpu.Spec{Model: "L4", Count: 1, Mode: gpu.Shared, Shares: n + 1})
	}
	for name, tc := range map[string]struct {
		request  gpu.Request
		fleet    []gpu.Spec
		wantText string
	}{
		"a fraction is at most one":             {gpu.Request{Fraction: 1.5}, nil, "fraction: 1.5"},
		"a fraction is a number":                {gpu.Request{Fraction: math.NaN()}, nil, "fraction: NaN"},
		"memory is positive":                    {gpu.Request{Memory: quantity("0")}, nil, "20Gi"},
		"only one size may be given":            {gpu.Request{Profile: "1g.5gb", Fraction: 0.5}, nil, "only one"},
		"a limit cannot take all of the shares": {gpu.Request{}, []gpu.Spec{plugin, nineShareCounts[3]}, "one share"},
		"a claim has eight alternatives":        {gpu.Request{}, nineShareCounts, "only 8"},
		"a limit cannot carry tolerations": {
			gpu.Request{Tolerations: []resourcev1.DeviceToleration{{Key: "a"}}}, []gpu.Spec{plugin, {Model: "L4", Count: 1}}, "tolerations"},
	} {
		t.Run(name, func(t *testing.T) {
			errs := tc.request.Validate(tc.fleet)
			require.Len(t, errs, 1)
			assert.ErrorContains(t, errs[0], tc.wantText)
		})
	}
}
