// Package event defines the records of the event log, the only input to a run's figures.
package event

import (
	"encoding/json"
	"time"
)

// Record is one line of the log. Exactly one of its pointers is set.
type Record struct {
	// At is the time since the scenario's start, on its clock. Set-up happens at zero.
	// On the real clock, records from different sources can be slightly out of order.
	At time.Duration `json:"atNanos"`

	Stage    *Stage    `json:"stage,omitempty"`
	Started  *Started  `json:"started,omitempty"`
	Finished *Finished `json:"finished,omitempty"`
	Serving  *Serving  `json:"serving,omitempty"`

	Node        *Node  `json:"node,omitempty"`
	NodeRemoved *Named `json:"nodeRemoved,omitempty"`
	Cards       *Cards `json:"cards,omitempty"`

	Policy    *Policy    `json:"policy,omitempty"`
	Webhook   *Named     `json:"webhook,omitempty"`
	Admission *Admission `json:"admission,omitempty"`
	Request   *Request   `json:"request,omitempty"`

	PodSubmitted *PodSubmitted `json:"podSubmitted,omitempty"`
	PodBound     *PodBound     `json:"podBound,omitempty"`
	PodRunning   *PodRunning   `json:"podRunning,omitempty"`
	PodEnded     *PodEnded     `json:"podEnded,omitempty"`

	Kubelet *Kubelet `json:"kubelet,omitempty"`

	ClaimAllocated *ClaimAllocated `json:"claimAllocated,omitempty"`
	ClaimReleased  *ClaimReleased  `json:"claimReleased,omitempty"`

	VolumeClaim *VolumeClaim `json:"volumeClaim,omitempty"`
	Token       *Token       `json:"token,omitempty"`
	TokenReview *TokenReview `json:"tokenReview,omitempty"`
	Read        *Read        `json:"read,omitempty"`

	Action     *Action     `json:"action,omitempty"`
	Backlog    *Backlog    `json:"backlog,omitempty"`
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	Finding    *Finding    `json:"finding,omitempty"`

	// Checked is the answer of a worker that checks manifests. No run's log has one.
	Checked json.RawMessage `json:"checked,omitempty"`
}

// Sink takes records. It is safe to call from several goroutines.
type Sink func(Record)

// Named is a record that only names its subject.
type Named struct {
	Name string `json:"name"`
}

// Policy announces an admission policy, so that the result has it even if no pod meets it.
type Policy struct {
	Name    string `json:"name"`
	Unbound bool   `json:"unbound,omitempty"`
}

// Stage says what the worker is doing, for progress reports.
type Stage struct {
	Doing string `json:"doing"`
}

// Started marks the end of set-up, which is time zero.
type Started struct {
	// FleetReady is the wall time from the worker's launch until every node was Ready.
	FleetReady time.Duration `json:"fleetReadyNanos"`
	Shortcuts  []string      `json:"shortcuts"`
	// PlannedPods counts the workloads' arrivals; controllers and restarts add to it.
	PlannedPods int `json:"plannedPods"`
}

// Finished is the last record. A log without one comes from a worker that died.
type Finished struct {
	// Interrupted is set when the run was stopped from outside, and Capped when `until` cut it short.
	Interrupted     bool          `json:"interrupted,omitempty"`
	Capped          bool          `json:"capped,omitempty"`
	Wall            time.Duration `json:"wallNanos"`
	PeakMemoryBytes *int64        `json:"peakMemoryBytes"`
	// Work is nil where the control plane is not ours to observe.
	Work *Work `json:"work"`
}

// Work counts what the control plane did since time zero.
type Work struct {
	// APIWrites leaves out leases and events, which follow the wall clock.
	APIWrites          int64 `json:"apiWrites"`
	SchedulingAttempts int64 `json:"schedulingAttempts"`
	// AllocatorCalls is nil under the stock profile, whose plugin does not count them.
	AllocatorCalls *int64 `json:"allocatorCalls"`
	// Delegated counts the pods that went to upstream's DRA plugin unchanged, by reason.
	Delegated map[string]int64 `json:"delegated,omitempty"`
}

// Node says that a node has joined the fleet.
type Node struct {
	Name string `json:"name"`
	// Pool is empty for a node from a manifest.
	Pool       string   `json:"pool,omitempty"`
	HourlyCost *float64 `json:"hourlyCost,omitempty"`
}

// Cards sets how many cards a source now publishes, replacing its earlier count.
type Cards struct {
	// Source is a device pool as driver/pool, or a node's device plugin.
	Source string `json:"source"`
	Node   string `json:"node,omitempty"`
	Count  int    `json:"count"`
}

// Action records that a scenario event, or a random failure, took place.
type Action struct {
	// Kind is the scenario key, such as taintDevices, or cardFailure and cardRepair.
	Kind   string `json:"kind"`
	Detail string `json:"detail"`
	// Fault numbers the action from 1 if it takes capacity away.
	Fault int `json:"fault,omitempty"`
	// Outages are the capacity that it takes away, and Restored the names of outages that it ends.
	Outages  []Outage `json:"outages,omitempty"`
	Restored []string `json:"restored,omitempty"`
}

// Outage is capacity out of service until an Action restores it by name.
type Outage struct {
	Name string `json:"name"`
	// Cards identifies the cards affected, so that overlapping outages count each once.
	Cards []string `json:"cards"`
	// FailedNode is set if the outage is that of a node which stopped, and whose pods do no more work.
	FailedNode string `json:"failedNode,omitempty"`
}

// Backlog explains the pods pending at this moment. One precedes each Checkpoint and Finished.
type Backlog struct {
	Groups []PendingGroup `json:"groups"`
	// StrandedParts is the free capacity that waiting pods match but cannot use, in gpu.PartsPerCard.
	StrandedParts int64 `json:"strandedParts"`
	// Unexplained is set if the cluster did not show enough to work out causes or StrandedParts.
	Unexplained bool `json:"unexplained,omitempty"`
}

// PendingGroup is a set of equal pods that wait for one reason.
type PendingGroup struct {
	Workload string `json:"workload"`
	Count    int    `json:"count"`
	Cause    string `json:"cause"`
	Detail   string `json:"detail"`
}

// Checkpoint asks for the expectations of a scenario event to be judged on the log so far.
type Checkpoint struct {
	// Event indexes the scenario's events.
	Event int `json:"event"`
}

// Finding is an audit violation, or something else that the reader should know.
type Finding struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
	// Violation marks the findings of the audit.
	Violation bool `json:"violation,omitempty"`
}
