package metrics

import (
	"slices"
	"time"

	"github.com/fleetsim/fleetsim/sim/result"
)

// ranking is sorted samples, followed by those that have not finished and so have no value.
type ranking struct {
	sorted     []time.Duration
	unfinished int
}

// rank sorts samples in place.
func rank(samples []time.Duration, unfinished int) ranking {
	slices.Sort(samples)
	return ranking{samples, unfinished}
}

// at returns the sample of nearest rank, in integers so that rounding cannot move the rank.
func (r ranking) at(perMille int, unit time.Duration) *float64 {
	position := max(1, (perMille*(len(r.sorted)+r.unfinished)+999)/1000)
	if position > len(r.sorted) {
		return nil
	}
	d := r.sorted[position-1]
	if d < 1<<53 {
		return new(float64(d) / float64(unit))
	}
	return new(float64(d/unit) + float64(d%unit)/float64(unit))
}

func (r ranking) latency() result.Latency {
	const ms = time.Millisecond
	return result.Latency{P50Ms: r.at(500, ms), P90Ms: r.at(900, ms), P99Ms: r.at(990, ms), MaxMs: r.at(1000, ms)}
}

func (r ranking) delay() result.Delay {
	const s = time.Second
	return result.Delay{
		Count: len(r.sorted) + r.unfinished, Unfinished: r.unfinished,
		P50Seconds: r.at(500, s), P90Seconds: r.at(900, s), P99Seconds: r.at(990, s), MaxSeconds: r.at(1000, s),
	}
}

// curve has a point at each percentile, and at each tenth of one in the tail.
func (r ranking) curve(unit time.Duration) result.Curve {
	var c result.Curve
	for perMille := 0; perMille <= 1000; perMille++ {
		if perMille < 990 && perMille%10 != 0 {
			continue
		}
		value := r.at(perMille, unit)
		if value == nil {
			break
		}
		c.Percentiles = append(c.Percentiles, float64(perMille)/10)
		c.Values = append(c.Values, *value)
	}
	return c
}
