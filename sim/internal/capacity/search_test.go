package capacity

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func always(counts) bool { return true }

func everyFleet(s *space) []counts {
	fleets := []counts{{}}
	for pool := range s.min {
		var longer []counts
		for _, fleet := range fleets {
			for n := s.min[pool]; n <= s.max[pool]; n++ {
				longer = append(longer, append(slices.Clone(fleet), n))
			}
		}
		fleets = longer
	}
	return fleets
}

func solve(t *testing.T, sp *space, oracle func(counts) verdict) *search {
	t.Helper()
	s := newSearch(sp, nil, true)
	for s.next != nil {
		require.Less(t, len(s.seen), 2000, "the search does not end")
		require.True(t, sp.min.within(s.next.fleet) && s.next.fleet.within(sp.max), "%v is outside the ranges", s.next.fleet)
		s = s.after(oracle(s.next.fleet))
	}
	return s
}

func randomSpace(random *rand.Rand) *space {
	s := &space{possible: always, likely: always}
	priced := random.IntN(3) > 0
	for range 1 + random.IntN(3) {
		least := random.IntN(3)
		s.min, s.max, s.prices = append(s.min, least), append(s.max, least+random.IntN(12)), append(s.prices, 0)
		if priced {
			s.prices[len(s.prices)-1] = float64(random.IntN(30))
		}
	}
	return s
}

// randomTest is true once a weighted sum of the counts reaches a threshold.
func randomTest(random *rand.Rand, pools int) func(counts) bool {
	weights, threshold := make([]int, pools), random.IntN(25*pools)
	for i := range weights {
		weights[i] = random.IntN(9)
	}
	return func(c counts) bool {
		sum := 0
		for i := range c {
			sum += weights[i] * c[i]
		}
		return sum >= threshold
	}
}

func assertProven(t *testing.T, s *search, oracle func(counts) verdict) {
	t.Helper()
	assert.Equal(t, passed, oracle(s.best))
	for pool, count := range s.best {
		if fewer := s.best.with(pool, count-1); count > s.min[pool] {
			assert.NotEqual(t, passed, oracle(fewer))
			assert.True(t, s.ranInFull(fewer), "%v has no full run", fewer)
		}
	}
}

func TestSearchAgreesWithBruteForce(t *testing.T) {
	found := 0
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 1))
		sp := randomSpace(random)
		test := func() func(counts) bool { return randomTest(random, len(sp.min)) }
		needed, either, or, ceiling, capped := test(), test(), test(), test(), random.IntN(4) == 0
		oracle := func(c counts) verdict {
			switch {
			case !needed(c) || !either(c) && !or(c):
				return tooSmall
			case capped && ceiling(c):
				return tooLarge
			}
			return passed
		}
		if sp.likely = test(); random.IntN(2) == 0 {
			sp.possible = needed
		}
		// Price and then nodes, worked out apart from the search's own order.
		rank := func(c counts) (sum float64) {
			for i := range c {
				sum += float64(c[i]) * (1000*sp.prices[i] + 1)
			}
			return sum
		}
		var want counts
		for _, c := range everyFleet(sp) {
			if oracle(c) == passed && (want == nil || rank(c) < rank(want)) {
				want = c
			}
		}

		s := solve(t, sp, oracle)
		require.Equal(t, want == nil, s.best == nil, "seed %d", seed)
		if want == nil {
			require.True(t, s.saw(func(o observation) bool { return s.ranInFull(o.fleet) }), "seed %d has no nearest miss", seed)
			continue
		}
		found++
		require.Equal(t, rank(want), rank(s.best), "seed %d: want %v, got %v", seed, want, s.best)
		assertProven(t, s, oracle)
	}
	assert.Greater(t, found, 2000)
}

func TestAnswerIsProvenEvenIfTheAssumptionsAreFalse(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 2))
		sp := randomSpace(random)
		sp.possible = randomTest(random, len(sp.min))
		oracle := func(c counts) verdict {
			var number uint64
			for _, n := range c {
				number = 100*number + uint64(n)
			}
			return verdict(rand.New(rand.NewPCG(seed, number)).IntN(3))
		}
		if s := solve(t, sp, oracle); s.best != nil {
			assertProven(t, s, oracle)
		} else {
			assert.False(t, s.saw(func(o observation) bool { return o.verdict == passed }))
		}
	}
}

func TestSearchSpendsFewRuns(t *testing.T) {
	atLeast := func(least ...int) func(counts) bool { return counts(least).within }
	for _, c := range []struct {
		name                     string
		max, want                counts
		possible, likely, enough func(counts) bool
		mostRuns                 int
	}{
		{"an exact bound takes the answer and its two neighbours", counts{5000}, counts{700}, atLeast(700), always, atLeast(700), 3},
		{"a close bound takes a few more", counts{5000}, counts{720}, atLeast(700), always, atLeast(720), 10},
		{"a guess that is a little high does too", counts{5000}, counts{690}, always, atLeast(700), atLeast(690), 10},
		{"no bound takes twice the logarithm", counts{5000}, counts{700}, always, always, atLeast(700), 23},
		{"pools that cannot stand in for each other are not searched mix by mix", counts{200, 200}, counts{60, 90}, always, always, atLeast(60, 90), 60},
	} {
		t.Run(c.name, func(t *testing.T) {
			sp := &space{min: make(counts, len(c.max)), max: c.max, prices: make([]float64, len(c.max)), possible: c.possible, likely: c.likely}
			s := solve(t, sp, func(fleet counts) verdict { return verdict(oneIf(!c.enough(fleet))) })
			assert.Equal(t, c.want, s.best)
			assert.LessOrEqual(t, len(s.seen), c.mostRuns)
		})
	}
}
