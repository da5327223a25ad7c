package event

import "time"

// PodID identifies a pod within one log. Names cannot, since a StatefulSet reuses them.
type PodID int

// PodSubmitted precedes every other record of its pod.
type PodSubmitted struct {
	Pod       PodID  `json:"pod"`
	Namespace string `json:"namespace"`
	// Name is the same in every run: a pod with a generated name is known by owner and ordinal.
	Name string `json:"name"`
	// Workload is a scenario workload, an owner as Kind/namespace/name, or Pod/namespace/name.
	Workload string `json:"workload"`
	// Order is the pod's place in the timeline. Sorting by Order, Namespace and Name is repeatable.
	Order int64 `json:"order"`
	// Replaces is the evicted pod that this one stands in for, or zero.
	Replaces PodID `json:"replaces,omitempty"`
}

// PodBound says that a pod was given a node.
type PodBound struct {
	// Restored marks a pod that was running in an imported cluster, so that its times are not measured.
	Restored bool `json:"restored,omitempty"`

	Pod  PodID  `json:"pod"`
	Node string `json:"node"`
}

// PodRunning says that a pod's containers have started.
type PodRunning struct {
	Pod PodID `json:"pod"`
}

// Outcome is how a pod ended.
type Outcome string

// The outcomes. A pod has at most one: the first that applies to it.
const (
	Rejected  Outcome = "rejected"
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	Evicted   Outcome = "evicted"
	Deleted   Outcome = "deleted"
)

// PodEnded gives a pod's outcome. Later records of that pod change no count.
type PodEnded struct {
	Pod     PodID   `json:"pod"`
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitempty"`
	// Fault is the Action.Fault that caused an eviction, or zero.
	Fault int `json:"fault,omitempty"`
}

// ClaimAllocated says that devices were taken. It can arrive after its pod's PodRunning.
// It is repeated with no Devices when a further pod comes to share the claim.
type ClaimAllocated struct {
	// Claim is unique within the log, and not the same from run to run.
	Claim   string   `json:"claim"`
	Pods    []PodID  `json:"pods,omitempty"`
	Devices []Device `json:"devices,omitempty"`
	// Namespace is charged for the devices.
	Namespace string `json:"namespace"`
	// Plugin marks cards taken from a device plugin, which involves no ResourceClaim.
	Plugin bool `json:"plugin,omitempty"`
	// Restored marks an allocation that came with an imported cluster.
	Restored bool `json:"restored,omitempty"`
}

// Device is one allocated device, or a share of one.
type Device struct {
	// Source matches Cards.Source.
	Source string `json:"source"`
	Name   string `json:"name"`
	// Card names the card within the source. It is empty for a device plugin, which does not say.
	Card string `json:"card,omitempty"`
	// Parts is how much of the card it takes, in gpu.PartsPerCard.
	Parts int64 `json:"parts"`
}

// ClaimReleased says that a claim's devices are free again.
type ClaimReleased struct {
	Claim string `json:"claim"`
}

// Admission is the admission chain's work on one pod create.
type Admission struct {
	Chain    time.Duration   `json:"chainNanos"`
	Plugins  []PluginTiming  `json:"plugins,omitempty"`
	Policies []PolicyTiming  `json:"policies,omitempty"`
	Webhooks []WebhookTiming `json:"webhooks,omitempty"`
}

// WebhookSuffix makes a built-in webhook's name the kind of name that Kubernetes wants. Results leave it out.
const WebhookSuffix = ".webhooks.fleetsim.io"

// WebhookTiming is one webhook's work on one pod create, summed over its calls.
type WebhookTiming struct {
	Name     string        `json:"name"`
	Duration time.Duration `json:"nanos"`
	Mutated  bool          `json:"mutated,omitempty"`
	Denied   bool          `json:"denied,omitempty"`
	Failed   bool          `json:"failed,omitempty"`
	Ignored  bool          `json:"ignored,omitempty"`
}

// PluginTiming is one admission plugin's time, summed over its passes.
type PluginTiming struct {
	Name     string        `json:"name"`
	Duration time.Duration `json:"nanos"`
}

// PolicyTiming is one policy's work on one pod create, summed over its passes.
type PolicyTiming struct {
	Name string `json:"name"`
	// Duration is zero for a policy that cannot be timed.
	Duration    time.Duration `json:"nanos"`
	Evaluations int           `json:"evaluations"`
	Matched     bool          `json:"matched,omitempty"`
	Mutated     bool          `json:"mutated,omitempty"`
	Denied      bool          `json:"denied,omitempty"`
}

// Request is one pod create as its client saw it. Real clock only.
type Request struct {
	// Duration runs from when a paced pod was due, or from when a burst's pod was sent.
	Duration time.Duration `json:"nanos"`
}
