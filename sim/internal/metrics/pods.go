package metrics

import (
	"cmp"
	"slices"
	"time"
	"unique"

	"github.com/fvbommel/sortorder"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

// Never is the time of what has not happened to a pod.
const Never time.Duration = -1

// Pod is the history of one pod.
type Pod struct {
	Namespace, Name, Workload, Node string
	Devices                         []string
	Submitted, Bound, Started       time.Duration
	Ended                           time.Duration
	// IDs is nil for a pod without a user namespace.
	IDs *host.IDs

	order       int64
	outcome     event.Outcome
	claims      []string
	parts       int64 // of a card, in all its devices
	replacement *Pod
	restored    bool
}

// Outcome is how the pod ended, or else pending or running.
func (p *Pod) Outcome() string {
	switch {
	case p.outcome != "":
		return string(p.outcome)
	case p.Started != Never:
		return "running"
	}
	return "pending"
}

// tally adds n to the count of the pod's state.
func (p *Pod) tally(c *result.Pods, n int) {
	c.Submitted += n
	switch {
	case p.outcome == event.Rejected:
		c.Rejected += n
	case p.outcome == event.Succeeded:
		c.Succeeded += n
	case p.outcome == event.Failed:
		c.Failed += n
	case p.outcome == event.Evicted:
		c.Evicted += n
	case p.outcome == event.Deleted:
		c.Deleted += n
	case p.Started != Never:
		c.Running += n
	default:
		c.Pending += n
	}
}

type podTable struct {
	byID    map[event.PodID]*Pod
	all     []*Pod
	counts  result.Pods
	started rate
}

func newPodTable() podTable {
	return podTable{byID: map[event.PodID]*Pod{}}
}

// shared keeps one copy of a name that many pods have.
func shared(name string) string { return unique.Make(name).Value() }

func (t *podTable) submit(at time.Duration, s *event.PodSubmitted) {
	p := &Pod{
		Namespace: shared(s.Namespace), Name: s.Name, Workload: shared(s.Workload), order: s.Order,
		Submitted: at, Bound: Never, Started: Never, Ended: Never,
	}
	if replaced := t.byID[s.Replaces]; s.Replaces != 0 && replaced != nil {
		replaced.replacement = p
	}
	t.byID[s.Pod] = p
	t.all = append(t.all, p)
	p.tally(&t.counts, +1)
}

// firstSubmitted passes over the pods that were running before the start.
func (t *podTable) firstSubmitted() time.Duration {
	first := Never
	for _, p := range t.all {
		if !p.restored && (first == Never || p.Submitted < first) {
			first = p.Submitted
		}
	}
	return first
}

func (t *podTable) bind(at time.Duration, b *event.PodBound) {
	if p := t.byID[b.Pod]; p != nil && p.Bound == Never {
		p.Node, p.Bound, p.restored = shared(b.Node), max(at, p.Submitted), b.Restored
	}
}

func (t *podTable) start(at time.Duration, id event.PodID) {
	p := t.byID[id]
	if p == nil || p.Started != Never || p.outcome != "" {
		return
	}
	p.tally(&t.counts, -1)
	p.Started = max(at, p.Submitted, p.Bound)
	p.tally(&t.counts, +1)
	if !p.restored {
		t.started.add(p.Started)
	}
}

// end returns the pod, unless it had already ended.
func (t *podTable) end(at time.Duration, e *event.PodEnded) *Pod {
	p := t.byID[e.Pod]
	if p == nil || p.outcome != "" {
		return nil
	}
	p.tally(&t.counts, -1)
	p.outcome, p.Ended, p.claims = e.Outcome, max(at, p.Submitted, p.Bound, p.Started), nil
	p.tally(&t.counts, +1)
	return p
}

func (t *podTable) hold(id event.PodID, claim string, devices []event.Device) {
	p := t.byID[id]
	if p == nil || len(devices) == 0 || slices.Contains(p.claims, claim) {
		return
	}
	p.claims = append(p.claims, claim)
	for _, d := range devices {
		p.Devices = append(p.Devices, shared(d.Name))
		p.parts += d.Parts
	}
}

// stage gathers how long pods took to pass from one state to the next.
type stage struct {
	samples    []time.Duration
	unfinished int
}

// add counts a pod that ended within the stage as unfinished: giving up is not being served.
func (s *stage) add(from, to time.Duration) {
	switch {
	case from == Never:
	case to == Never:
		s.unfinished++
	default:
		s.samples = append(s.samples, max(0, to-from))
	}
}

func (s *stage) ranking() ranking { return rank(s.samples, s.unfinished) }

type cohort struct {
	counts        result.Pods
	wait, startup stage
}

func (c *cohort) add(p *Pod) {
	p.tally(&c.counts, +1)
	if p.outcome != event.Rejected && !p.restored {
		c.wait.add(p.Submitted, p.Bound)
		c.startup.add(p.Bound, p.Started)
	}
}

func (t *podTable) summary(declared []string) (wait, startup result.Delay, workloads map[string]result.Workload) {
	var everyone cohort
	cohorts := map[string]*cohort{}
	for _, name := range declared {
		cohorts[name] = &cohort{}
	}
	for _, p := range t.all {
		if cohorts[p.Workload] == nil {
			cohorts[p.Workload] = &cohort{}
		}
		cohorts[p.Workload].add(p)
		everyone.add(p)
	}
	workloads = make(map[string]result.Workload, len(cohorts))
	for name, c := range cohorts {
		workloads[name] = result.Workload{Pods: c.counts, Wait: c.wait.ranking().delay(), Startup: c.startup.ranking().delay()}
	}
	return everyone.wait.ranking().delay(), everyone.startup.ranking().delay(), workloads
}

func (t *podTable) waits() ranking {
	var everyone cohort
	for _, p := range t.all {
		everyone.add(p)
	}
	return everyone.wait.ranking()
}

// Pods lists every pod, in an order that does not depend on how records interleaved.
func (f *Fold) Pods() []*Pod {
	pods := slices.Clone(f.pods.all)
	for _, p := range pods {
		slices.Sort(p.Devices)
	}
	slices.SortStableFunc(pods, inTimelineOrder)
	return pods
}

func inTimelineOrder(a, b *Pod) int {
	if a.order != b.order {
		return cmp.Compare(a.order, b.order)
	}
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), sortorder.NaturalCompare(a.Name, b.Name), cmp.Compare(a.Submitted, b.Submitted))
}
