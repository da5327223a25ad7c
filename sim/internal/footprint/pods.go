package footprint

import (
	"math"
	"slices"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// podCount is of one workload, on a fleet large enough that no queue builds up.
type podCount struct {
	all, atOnce int64
	// sure are those that arrive and never end.
	sure int64
}

func podsOf(s *scenario.Scenario, w *scenario.Workload) podCount {
	span := scenario.MaxTime
	if s.Until != nil {
		span = *s.Until - w.Start
	}
	if span < 0 {
		return podCount{}
	}
	if w.Trace != nil && !w.Trace.IgnoreTimes {
		return tracePods(w, span)
	}
	all := int64(w.Count)
	if w.Trace != nil && w.Trace.InflateTo > 0 {
		all = inflated(s, w.Trace)
	}
	pods := podCount{all: all, atOnce: all}
	if w.Arrival != nil {
		within := func(d float64) int64 {
			return int64(min(float64(all), 1+d*float64(w.Arrival.Pods)/float64(w.Arrival.Per)))
		}
		pods.all = within(float64(span))
		if pods.atOnce = pods.all; w.Duration != nil {
			// Little's law.
			pods.atOnce = min(pods.all, within(mean(*w.Duration)))
		}
	}
	// On the real clock, and behind another workload, until may come before the pods do.
	if w.Duration == nil && (s.Until == nil || s.Clock == scenario.VirtualClock && w.After == "") {
		pods.sure = pods.all
	}
	return pods
}

// mean is in nanoseconds.
func mean(l scenario.Lifetime) float64 {
	if l.Shape != scenario.LogNormal || l.Typical <= 0 {
		return float64(l.Typical)
	}
	const z99 = 2.326
	sigma := math.Log(float64(l.P99)/float64(l.Typical)) / z99
	return float64(l.Typical) * math.Exp(sigma*sigma/2)
}

// inflated is the number of jobs of average size that make up the demand.
func inflated(s *scenario.Scenario, t *scenario.Trace) int64 {
	var milli int64
	for i := range t.Jobs {
		milli += t.Jobs[i].MilliGPUs()
	}
	return int64(min(scenario.MaxPods, float64(len(t.Jobs))*t.InflateTo*float64(s.Cards())*1000/float64(max(milli, 1))))
}

// tracePods finds the most jobs that overlap.
func tracePods(w *scenario.Workload, span time.Duration) (pods podCount) {
	var ends []time.Duration
	for _, job := range w.Trace.Jobs {
		if job.Duration != nil {
			ends = append(ends, job.Submit+*job.Duration)
		} else if w.Duration != nil {
			ends = append(ends, job.Submit+w.Duration.Typical)
		}
	}
	slices.Sort(ends)
	for _, job := range w.Trace.Jobs {
		if job.Submit > span {
			break
		}
		pods.all++
		ended, _ := slices.BinarySearch(ends, job.Submit+1)
		pods.atOnce = max(pods.atOnce, pods.all-int64(ended))
	}
	return pods
}
