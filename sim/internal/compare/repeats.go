package compare

import (
	"github.com/fleetsim/fleetsim/sim/internal/figures"
	"github.com/fleetsim/fleetsim/sim/result"
)

// RunOf keeps the figures of one run.
func RunOf(r *result.Result) result.Run {
	return result.Run{Passed: r.Passed, Figures: figures.Of(r)}
}

func runsOf(r *result.Result) []result.Run {
	if r.Repeats == nil {
		return []result.Run{RunOf(r)}
	}
	return r.Repeats.Runs
}

// Summarise gives the median of each figure that every run measured.
func Summarise(runs []result.Run) *result.Repeats {
	repeats := &result.Repeats{Runs: runs, Medians: map[string]result.Median{}}
	for metric := range runs[0].Figures {
		if values := valuesOf(runs, metric); len(values) == len(runs) {
			repeats.Medians[metric] = median(values)
		}
	}
	return repeats
}

func valuesOf(runs []result.Run, metric string) []float64 {
	values := []float64{}
	for _, run := range runs {
		if v, ok := run.Figures[metric]; ok {
			values = append(values, v)
		}
	}
	return values
}
