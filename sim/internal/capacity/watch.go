package capacity

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/internal/report"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// Watch follows a run on the virtual clock, and says when nothing that is still to come could make it pass.
type Watch struct {
	goals *goals
	pods  map[event.PodID]*watchedPod
	// queues has an entry for each wait goal, and counted one for each cap.
	queues  []queue
	counted []int
}

type watchedPod struct {
	workload  string
	submitted time.Duration
	// excused is set once it is bound or rejected. One that ends unbound never had its wait end.
	excused, ended bool
}

// queue holds the pods, oldest first, whose limit has not yet passed.
type queue struct {
	pods []*watchedPod
	late int
	// spared is how many may be late, or negative if the run may have any number of pods.
	spared int
}

// newWatch takes the pods that the workloads will submit.
func newWatch(s *scenario.Scenario, g *goals, pods map[string]int) *Watch {
	w := &Watch{goals: g, pods: map[event.PodID]*watchedPod{}, counted: make([]int, len(g.caps))}
	// Each further pod, from a controller or a restart, could be one more on time and let one more be late.
	evictions, counted := mostEvictions(s)
	if !slices.ContainsFunc(s.Workloads, func(w scenario.Workload) bool { return w.Restart }) {
		evictions, counted = 0, len(s.Applied()) == 0
	}
	for _, goal := range g.waits {
		q := queue{spared: -1}
		if counted || goal.percentile == 100 {
			q.spared = goal.spared(pods[goal.workload] * (1 + evictions))
		}
		w.queues = append(w.queues, q)
	}
	return w
}

// Hopeless takes the next record, and returns why the run cannot pass, or an empty string.
func (w *Watch) Hopeless(r event.Record) string {
	// Whatever was unbound before this record has waited until its time.
	for i, goal := range w.goals.waits {
		q := &w.queues[i]
		for ; len(q.pods) > 0 && r.At-q.pods[0].submitted > goal.limit; q.pods = q.pods[1:] {
			if !q.pods[0].excused {
				q.late++
			}
		}
		if q.spared >= 0 && q.late > q.spared {
			return fmt.Sprintf("by %s, %s had waited over %s, and at most %d may", report.Seconds(r.At.Seconds()),
				podsOf(q.late, goal.workload), report.Seconds(goal.limit.Seconds()), q.spared)
		}
	}
	switch {
	case r.PodSubmitted != nil:
		p := &watchedPod{workload: r.PodSubmitted.Workload, submitted: r.At}
		w.pods[r.PodSubmitted.Pod] = p
		for i, goal := range w.goals.waits {
			if cmp.Or(goal.workload, p.workload) == p.workload {
				w.queues[i].pods = append(w.queues[i].pods, p)
			}
		}
	case r.PodBound != nil && w.pods[r.PodBound.Pod] != nil:
		w.pods[r.PodBound.Pod].excused = true
	case r.PodEnded != nil && w.pods[r.PodEnded.Pod] != nil:
		return w.end(w.pods[r.PodEnded.Pod], r.PodEnded.Outcome, r.At)
	}
	return ""
}

func (w *Watch) end(p *watchedPod, outcome event.Outcome, at time.Duration) string {
	if p.ended {
		return ""
	}
	p.ended, p.excused = true, p.excused || outcome == event.Rejected
	for i, limit := range w.goals.caps {
		if limit.outcome == string(outcome) && cmp.Or(limit.workload, p.workload) == p.workload {
			if w.counted[i]++; w.counted[i] > limit.most {
				return fmt.Sprintf("by %s, %s had ended as %s, and at most %d may", report.Seconds(at.Seconds()), podsOf(w.counted[i], limit.workload), outcome, limit.most)
			}
		}
	}
	return ""
}

func podsOf(n int, workload string) string {
	if workload == "" {
		return report.Plural(n, "pod")
	}
	return report.Plural(n, "pod") + " of " + workload
}
