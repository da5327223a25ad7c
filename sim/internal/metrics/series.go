package metrics

import (
	"math"
	"time"

	"github.com/fleetsim/fleetsim/sim/result"
)

const maxSeriesSteps = 512

// series records the run in equal steps, and doubles the step whenever there would be too many.
type series struct {
	step  time.Duration
	steps []seriesStep

	longestQueue   int
	longestQueueAt *float64
}

type level struct {
	allocatedShare   float64
	running, pending int
}

// seriesStep holds integrals over its span, in seconds, and the peak of the queue.
type seriesStep struct {
	span, allocated, running, freeWhileQueued float64
	pending                                   int
}

func (s *seriesStep) merge(other seriesStep) {
	s.span += other.span
	s.allocated += other.allocated
	s.running += other.running
	s.freeWhileQueued += other.freeWhileQueued
	s.pending = max(s.pending, other.pending)
}

// hold records that l held for a stretch that begins where the last one ended.
func (s *series) hold(from, to time.Duration, l level) {
	if l.pending > s.longestQueue {
		s.longestQueue, s.longestQueueAt = l.pending, new(from.Seconds())
	}
	for (to-1)/s.step >= maxSeriesSteps {
		s.coarsen()
	}
	for from < to {
		i := int(from / s.step)
		if i == len(s.steps) {
			s.steps = append(s.steps, seriesStep{})
		}
		span := min(to-from, s.step-from%s.step)
		t := span.Seconds()
		s.steps[i].merge(seriesStep{t, t * l.allocatedShare, t * float64(l.running), t * (1 - l.allocatedShare) * float64(min(l.pending, 1)), l.pending})
		from += span
	}
}

func (s *series) coarsen() {
	merged := make([]seriesStep, (len(s.steps)+1)/2, maxSeriesSteps)
	for i, step := range s.steps {
		merged[i/2].merge(step)
	}
	s.step, s.steps = 2*s.step, merged
}

func (s *series) summary() result.Series {
	hundredths := func(v float64) float64 { return math.Round(100*v) / 100 }
	out := result.Series{StepSeconds: s.step.Seconds(), LongestQueueAtSeconds: s.longestQueueAt}
	for _, step := range s.steps {
		out.AllocatedPercent = append(out.AllocatedPercent, hundredths(100*step.allocated/step.span))
		out.Running = append(out.Running, hundredths(step.running/step.span))
		out.FreeWhileQueuedPercent = append(out.FreeWhileQueuedPercent, hundredths(100*step.freeWhileQueued/step.span))
		out.Pending = append(out.Pending, float64(step.pending))
	}
	return out
}
