package timeline

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	schedulingv1alpha2 "k8s.io/api/scheduling/v1alpha2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/trace"
)

// Build lays the scenario out in time. The timeline points into the scenario, and changes nothing in it.
// An error is source.Problems: what was drawn at random went past a limit.
func Build(s *scenario.Scenario) (*Timeline, error) {
	b := builder{scenario: s, fleet: s.GPUSpecs(), demands: map[string]*demand{}, claimTemplates: map[string]string{}, priorities: map[int32]bool{}}
	for i := range s.Workloads {
		b.addTrack(&s.Workloads[i])
	}
	for i := range s.Events {
		b.Events = append(b.Events, Event{At: s.Events[i].At, After: s.Events[i].After, Index: i, Action: &s.Events[i]})
	}
	b.addFailures()
	if err := b.problems.Err(); err != nil {
		return nil, err
	}
	slices.SortStableFunc(b.Events, func(x, y Event) int {
		waits := func(e Event) int { return min(len(e.After), 1) }
		return cmp.Or(cmp.Compare(waits(x), waits(y)), cmp.Compare(x.At, y.At))
	})
	return &b.Timeline, nil
}

type builder struct {
	Timeline
	scenario       *scenario.Scenario
	fleet          []gpu.Spec
	pods           int
	demands        map[string]*demand // by namespace and request
	claimTemplates map[string]string  // names, by namespace and claim
	priorities     map[int32]bool
	problems       source.Problems
}

func (b *builder) addTrack(w *scenario.Workload) {
	if !slices.Contains(b.Namespaces, w.Namespace) {
		b.Namespaces = append(b.Namespaces, w.Namespace)
	}
	track := Track{Workload: w, After: w.After, priorityClass: b.priorityClass(w)}
	if w.Trace != nil {
		track.Arrivals = b.traceArrivals(w)
	} else {
		track.Arrivals = make([]Arrival, w.Count)
		demand := b.demand(w, w.GPU)
		for i := range track.Arrivals {
			track.Arrivals[i].demand = demand
		}
	}
	b.pods += len(track.Arrivals)
	if !b.setOffsets(&track) {
		b.problems.Add(w.LineOf("arrival"), fmt.Sprintf("the last pods of %s would arrive after more than 100 years", w.Name), "raise the rate or lower the count")
	}
	b.setDurations(&track)
	for i := range track.Arrivals {
		track.Arrivals[i].Name = w.Name + "-" + strconv.Itoa(i)
	}
	if w.Gang > 0 {
		b.Setup = append(b.Setup, Object{w.LineOf("gang"), &schedulingv1alpha2.Workload{
			TypeMeta:   metav1.TypeMeta{APIVersion: schedulingv1alpha2.SchemeGroupVersion.String(), Kind: "Workload"},
			ObjectMeta: metav1.ObjectMeta{Name: gangWorkloadName(w), Namespace: w.Namespace},
			Spec: schedulingv1alpha2.WorkloadSpec{
				PodGroupTemplates: []schedulingv1alpha2.PodGroupTemplate{{Name: gangTemplate, SchedulingPolicy: gangPolicy(w)}},
			},
		}})
	}
	b.Tracks = append(b.Tracks, track)
}

func (b *builder) traceArrivals(w *scenario.Workload) []Arrival {
	jobs := make([]*trace.Job, len(w.Trace.Jobs))
	for i := range jobs {
		jobs[i] = &w.Trace.Jobs[i]
	}
	if w.Trace.Shuffle {
		trace.Shuffle(jobs, b.stream("shuffle", w.Name))
	}
	if w.Trace.InflateTo > 0 {
		var ok bool
		target := int64(w.Trace.InflateTo*float64(b.scenario.Cards())*1000 + 0.5)
		if jobs, ok = trace.Inflate(jobs, target, scenario.MaxPods-b.pods, b.stream("inflate", w.Name)); !ok {
			b.problems.Add(w.LineOf("trace.inflateTo"), fmt.Sprintf("inflating %s goes past the limit of %d pods", w.Name, scenario.MaxPods), "lower inflateTo or use a smaller fleet")
			return nil
		}
	}
	arrivals := make([]Arrival, len(jobs))
	for i, job := range jobs {
		arrivals[i] = Arrival{job: job, demand: b.demand(w, w.Request(job))}
		if !w.Trace.IgnoreTimes {
			arrivals[i].Offset, arrivals[i].Duration = job.Submit, job.Duration
		}
	}
	return arrivals
}

// setOffsets reports false if the arrivals run past scenario.MaxTime. A gang arrives whole, and
// the rate counts pods.
func (b *builder) setOffsets(track *Track) bool {
	w := track.Workload
	track.Paced = w.Arrival != nil || w.Trace != nil && !w.Trace.IgnoreTimes
	size, random := max(w.Gang, 1), b.stream("arrival", w.Name)
	var offset time.Duration
	for i := range track.Arrivals {
		switch {
		case w.Arrival == nil:
			offset = track.Arrivals[i].Offset
		case i == 0 || i%size != 0:
		case w.Arrival.Poisson:
			offset += bounded(random.ExpFloat64() * float64(size) * float64(w.Arrival.Per) / float64(w.Arrival.Pods))
		default:
			offset = evenOffset(i, w.Arrival)
		}
		if offset >= scenario.MaxTime {
			return false
		}
		track.Arrivals[i].Offset = w.Start + offset
	}
	return true
}

// setDurations gives a duration to each pod that has none from a trace. A gang shares one.
func (b *builder) setDurations(track *Track) {
	w := track.Workload
	if w.Duration == nil {
		return
	}
	size, random := max(w.Gang, 1), b.stream("duration", w.Name)
	var drawn *time.Duration
	for i := range track.Arrivals {
		if i == 0 || i%size == 0 && w.Duration.Shape != scenario.Fixed {
			drawn = new(draw(*w.Duration, random))
		}
		track.Arrivals[i].Duration = cmp.Or(track.Arrivals[i].Duration, drawn)
	}
}

// demand states the request for this fleet, and adds its ResourceClaimTemplate if the namespace lacks it.
func (b *builder) demand(w *scenario.Workload, request *gpu.Request) *demand {
	if request == nil {
		return nil
	}
	requestKey := w.Namespace + b.key(w, request)
	if known := b.demands[requestKey]; known != nil {
		return known
	}
	d := &demand{Demand: request.Demand(b.fleet)}
	b.demands[requestKey] = d
	if d.Claim == nil {
		return d
	}
	claimKey := w.Namespace + b.key(w, d.Claim)
	if b.claimTemplates[claimKey] == "" {
		b.claimTemplates[claimKey] = "fleetsim-gpu-" + strconv.Itoa(len(b.claimTemplates))
		b.Setup = append(b.Setup, Object{w.LineOf("gpu"), &resourcev1.ResourceClaimTemplate{
			TypeMeta:   metav1.TypeMeta{APIVersion: resourcev1.SchemeGroupVersion.String(), Kind: "ResourceClaimTemplate"},
			ObjectMeta: metav1.ObjectMeta{Name: b.claimTemplates[claimKey], Namespace: w.Namespace},
			Spec:       resourcev1.ResourceClaimTemplateSpec{Spec: *d.Claim},
		}})
	}
	d.claimTemplate = b.claimTemplates[claimKey]
	return d
}

// key is equal for equal requests or claims.
func (b *builder) key(w *scenario.Workload, value any) string {
	encoded, err := json.Marshal(value)
	b.problems.Merge(w.LineOf("gpu"), err)
	return string(encoded)
}

// priorityClass names the class for the workload's priority, and adds it if it is new.
func (b *builder) priorityClass(w *scenario.Workload) string {
	if w.Priority == nil {
		return ""
	}
	name := fmt.Sprintf("fleetsim-priority-%d", *w.Priority)
	if *w.Priority < 0 {
		name = fmt.Sprintf("fleetsim-priority-minus%d", *w.Priority)
	}
	if !b.priorities[*w.Priority] {
		b.priorities[*w.Priority] = true
		b.Setup = append(b.Setup, Object{w.LineOf("priority"), &schedulingv1.PriorityClass{
			TypeMeta:   metav1.TypeMeta{APIVersion: schedulingv1.SchemeGroupVersion.String(), Kind: "PriorityClass"},
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Value:      *w.Priority,
		}})
	}
	return name
}
