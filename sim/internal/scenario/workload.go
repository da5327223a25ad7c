package scenario

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/trace"
)

// The label and annotations that a workload's pods carry.
const (
	WorkloadLabel      = "fleetsim.io/workload"
	DurationAnnotation = host.DurationAnnotation
	TraceJobAnnotation = "fleetsim.io/trace-job"
)

// Workload is a stream of pods.
type Workload struct {
	source.Position
	Name      string
	Namespace string
	// Count is the number of pods. For a trace it is the number of rows, before any inflation.
	Count int
	// Start is zero if After names a workload to wait for.
	Start time.Duration
	After string
	// Arrival is nil for pods that come all at once, or at a trace's own times.
	Arrival *Arrival
	// Duration is nil for pods that run for ever, or for as long as a trace says.
	Duration *Lifetime
	// CPU and Memory are nil where the template's request, or else the default, applies.
	CPU, Memory *resource.Quantity
	GPU         *gpu.Request
	Template    *corev1.PodTemplateSpec
	Gang        int // zero without gangs
	Restart     bool
	Priority    *int32
	Trace       *Trace
	Outline     *source.Outline
}

// LineOf returns the position of a key of the workload, such as gpu.tolerations[0].
func (w *Workload) LineOf(path string) source.Position { return w.Outline.Find(w.Position, path) }

// PodLineOf returns the position in the template of a pod's field, such as spec.containers[0].image,
// or the nearest that was written.
func (w *Workload) PodLineOf(fieldPath string) source.Position {
	return w.LineOf("template." + fieldPath)
}

// Arrival is a rate of Pods in each span of Per.
type Arrival struct {
	// Poisson draws the gaps at random. Otherwise they are equal.
	Poisson bool
	Pods    int64
	Per     time.Duration
}

// Lifetime is a fixed or random length of time.
type Lifetime struct {
	Shape Shape
	// Typical is the fixed length, the exponential's mean or the log-normal's median.
	Typical time.Duration
	P99     time.Duration // of the log-normal
}

// Shape is the distribution of a Lifetime.
type Shape string

// The shapes.
const (
	Fixed       Shape = "fixed"
	Exponential Shape = "exponential"
	LogNormal   Shape = "lognormal"
)

// Trace is a recorded job history.
type Trace struct {
	File string
	// Jobs is sorted by submission, with ties in file order.
	Jobs        []trace.Job
	IgnoreTimes bool
	Shuffle     bool
	// InflateTo is the GPU demand to reach, as a multiple of the fleet's cards, or zero.
	InflateTo float64
}

// Workload returns the workload of that name, or nil.
func (s *Scenario) Workload(name string) *Workload {
	for i := range s.Workloads {
		if s.Workloads[i].Name == name {
			return &s.Workloads[i]
		}
	}
	return nil
}

// Request is what a job of the workload's trace asks of the cards, or nil. The workload's own gpu
// key gives the tolerations, and whatever the row leaves open.
func (w *Workload) Request(job *trace.Job) *gpu.Request {
	if job.GPU == nil {
		return nil
	}
	var request gpu.Request
	if w.GPU != nil {
		request = *w.GPU
	}
	request.Count = job.GPU.Count
	if len(job.GPU.Models) > 0 {
		request.Models = job.GPU.Models
	}
	if job.GPU.Milli > 0 || job.GPU.Memory > 0 || job.GPU.Profile != "" {
		request.Fraction, request.Profile, request.Memory = float64(job.GPU.Milli)/1000, job.GPU.Profile, nil
	}
	if job.GPU.Memory > 0 {
		request.Memory = resource.NewQuantity(job.GPU.Memory, resource.BinarySI)
	}
	return &request
}
