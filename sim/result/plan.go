package result

import (
	"io"
	"slices"
)

// Plan is the outcome of a search for the cheapest fleet.
type Plan struct {
	SchemaVersion int    `json:"schemaVersion"`
	Scenario      string `json:"scenario"`
	Description   string `json:"description"`
	// Shard is I/N for one part of a plan, which has probes but no answer.
	Shard string `json:"shard,omitempty"`

	Found bool `json:"found"`
	// Best is the cheapest answer of all alternatives. If there is none, NearestMiss is set.
	Best        *Probe `json:"best"`
	NearestMiss *Probe `json:"nearestMiss"`

	// Priced is false if the search was for the fewest nodes.
	Priced       bool          `json:"priced"`
	Seeds        []int64       `json:"seeds"`
	WaitTarget   *WaitTarget   `json:"waitTarget"`
	Alternatives []Alternative `json:"alternatives"`
	// Probes are the runs that the search asked for, in its order.
	Probes      []Probe  `json:"probes"`
	Assumptions []string `json:"assumptions"`
	Warnings    []string `json:"warnings"`
	// Run is the whole result of Best or NearestMiss.
	Run *Result `json:"run"`
}

// WaitTarget is the limit that the expectations put on a percentile of the wait. The maximum is percentile 100.
type WaitTarget struct {
	Percentile int     `json:"percentile"`
	Seconds    float64 `json:"seconds"`
}

// Alternative is one design and its answer. A plan that names none has one, with an empty name.
type Alternative struct {
	Name             string   `json:"name"`
	Set              []string `json:"set"`
	SchedulerProfile string   `json:"schedulerProfile"`
	// NeedsScheduler is true if the answer holds only where fleetsim's scheduler runs.
	NeedsScheduler bool          `json:"needsScheduler"`
	Pools          []PlannedPool `json:"pools"`

	// Best is the run of the cheapest fleet that passed with every seed, with the seed that waited longest.
	Best *Probe `json:"best"`
	// OneFewer holds a failed full run for each pool in which Best could have had one node fewer.
	OneFewer    []Probe `json:"oneFewer"`
	NearestMiss *Probe  `json:"nearestMiss"`
}

// PlannedPool is a pool and the counts that were open to it. Min and Max are equal for one that is not varied.
type PlannedPool struct {
	Name   string `json:"name"`
	Varied bool   `json:"varied"`
	Min    int    `json:"min"`
	Max    int    `json:"max"`
	// Cards describes a node's GPUs, as in "8 × H100-80GB, mig".
	Cards string `json:"cards"`
	// HourlyCost is per node.
	HourlyCost *float64 `json:"hourlyCost"`
}

// Probe is one run of one fleet with one seed.
type Probe struct {
	Alternative string `json:"alternative"`
	// Counts holds the varied pools. Nodes, GPUs and HourlyCost cover the whole fleet at the start.
	Counts     map[string]int `json:"counts"`
	Nodes      int            `json:"nodes"`
	GPUs       int            `json:"gpus"`
	HourlyCost *float64       `json:"hourlyCost"`
	Seed       int64          `json:"seed"`
	Passed     bool           `json:"passed"`
	// Stopped says why the run was ended once it could no longer pass. It then has none of the figures below.
	Stopped string `json:"stopped,omitempty"`

	Wait                 *Delay   `json:"wait"`
	MeanAllocatedPercent *float64 `json:"meanAllocatedPercent"`
	// CostPerUsedGPUHour divides the fleet's cost by the GPU-hours that pods held on working nodes.
	CostPerUsedGPUHour *float64 `json:"costPerUsedGpuHour"`
	// Missed lists the expectations that failed, and the audit if it did.
	Missed  []Expectation `json:"missed,omitempty"`
	Pending []Pending     `json:"pending,omitempty"`
	// PendingAtSeconds is set if Pending describes that moment, when the queue was longest, in place of the end.
	PendingAtSeconds *float64 `json:"pendingAtSeconds,omitempty"`
}

// Percentile returns the 50th, 90th or 99th percentile, and otherwise the maximum.
func (d Delay) Percentile(p int) *float64 {
	switch p {
	case 50:
		return d.P50Seconds
	case 90:
		return d.P90Seconds
	case 99:
		return d.P99Seconds
	}
	return d.MaxSeconds
}

// WaitPercentile is the percentile by which the plan's fleets are compared: its target's, or else 99.
func (p *Plan) WaitPercentile() int {
	if p.WaitTarget != nil {
		return p.WaitTarget.Percentile
	}
	return 99
}

// AlternativeOf returns the alternative that a probe belongs to, or nil.
func (p *Plan) AlternativeOf(probe *Probe) *Alternative {
	if i := slices.IndexFunc(p.Alternatives, func(a Alternative) bool { return a.Name == probe.Alternative }); i >= 0 {
		return &p.Alternatives[i]
	}
	return nil
}

// WriteJSON writes the plan as result.json stores it.
func (p *Plan) WriteJSON(w io.Writer) error { return writeJSON(w, p) }
