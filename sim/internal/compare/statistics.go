package compare

import (
	"cmp"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"
	"golang.org/x/perf/benchmath"

	"github.com/fleetsim/fleetsim/sim/result"
)

// alpha is the chance of a false alarm that a comparison accepts, over all its metrics together.
const alpha = 0.05

func sample(values []float64) *benchmath.Sample {
	return benchmath.NewSample(slices.Clone(values), &benchmath.DefaultThresholds)
}

func median(values []float64) result.Median {
	s := benchmath.AssumeNothing.Summary(sample(values), 1-alpha)
	m := result.Median{Median: s.Center}
	if !math.IsInf(s.Lo, 0) && !math.IsInf(s.Hi, 0) {
		m.Low, m.High = &s.Lo, &s.Hi
	}
	return m
}

// pValue is that of the Mann-Whitney U test, which assumes nothing about how timings are distributed.
func pValue(base, changed []float64) float64 {
	return benchmath.AssumeNothing.Compare(sample(base), sample(changed)).P
}

// holm adjusts p-values for having been tested together, by Holm's step-down method.
func holm(p []*float64) {
	p = slices.SortedFunc(slices.Values(p), func(a, b *float64) int { return cmp.Compare(*a, *b) })
	var floor float64
	for i := range p {
		floor = max(floor, min(1, *p[i]*float64(len(p)-i)))
		*p[i] = floor
	}
}

// canDecide says whether even two samples that do not overlap would be significant.
func canDecide(baseRuns, newRuns, tests int) bool {
	orders := 1.0
	for i := 1; i <= baseRuns; i++ {
		orders *= float64(newRuns+i) / float64(i)
	}
	return 2/orders*float64(tests) <= alpha
}

func runsNeeded(tests int) int {
	runs := 2
	for !canDecide(runs, runs, tests) {
		runs++
	}
	return runs
}

// changeInterval is the Hodges-Lehmann interval of the change in percent: the changes that the U test cannot rule out.
func changeInterval(base, changed []float64) (low, high *float64) {
	if slices.Min(base) <= 0 {
		return nil, nil
	}
	var changes []float64
	for _, b := range base {
		for _, c := range changed {
			changes = append(changes, 100*(c-b)/b)
		}
	}
	slices.Sort(changes)
	u := criticalU(len(base), len(changed))
	if u < 0 {
		return nil, nil
	}
	return new(changes[u]), new(changes[len(changes)-1-u])
}

// criticalU is the largest significant U statistic, or -1 if the samples are too small to have one.
func criticalU(m, n int) int {
	const largestExact = 20
	if max(m, n) > largestExact {
		spread := math.Sqrt(float64(m*n*(m+n+1)) / 12)
		return max(-1, int(math.Floor(float64(m*n)/2-0.5+stats.StdNormal.InvCDF(alpha/2)*spread)))
	}
	u := -1
	for (stats.UDist{N1: m, N2: n}).CDF(float64(u+1)) <= alpha/2 {
		u++
	}
	return u
}
