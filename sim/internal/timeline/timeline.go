// Package timeline turns a scenario and its seed into named pods and actions, each with its time.
// It is pure: the same scenario always gives the same timeline.
package timeline

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/trace"
)

// Timeline is all that happens in a run.
type Timeline struct {
	// Namespaces are those of the workloads, each once. They may exist already.
	Namespaces []string
	// Setup is created after the namespaces and the scenario's manifests, and before the first pod.
	Setup []Object
	// Tracks has one for each workload, in file order.
	Tracks []Track
	// Events is sorted by At, with ties in file order and drawn failures last. Those with After come at the end.
	Events []Event
}

// Object is a ResourceClaimTemplate, a PriorityClass or a gang's Workload, with its kind filled in.
type Object struct {
	// Position is the key of the scenario that called for the object.
	source.Position
	Object runtime.Object
}

// Event is an action and its time.
type Event struct {
	At    time.Duration
	After string
	// Index is the action's place in Scenario.Events, or -1 for a drawn card failure or repair.
	Index  int
	Action *scenario.Event
}

// Track is the pods of one workload.
type Track struct {
	Workload *scenario.Workload
	After    string
	// Paced is false for pods that all arrive at once.
	Paced bool
	// Arrivals is sorted by Offset.
	Arrivals []Arrival

	priorityClass string
}

// Arrival is one pod.
type Arrival struct {
	// Offset counts from the start of the run, the workload's start included, or else from when After is met.
	Offset time.Duration
	Name   string
	// Duration is nil for a pod that runs for ever.
	Duration *time.Duration

	job    *trace.Job // nil unless from a trace
	demand *demand    // nil without a GPU
}

// LeastSpan is how long the timeline takes if no pod waits, nor anything for a workload.
func (t *Timeline) LeastSpan() (span time.Duration) {
	for _, e := range t.Events {
		span = max(span, e.At)
	}
	for _, track := range t.Tracks {
		for _, a := range track.Arrivals {
			span = max(span, a.Offset+ptr.Deref(a.Duration, 0))
		}
	}
	return span
}
