// Package result defines what a run reports, as result.json stores it.
//
// Units are in the names. A nil figure was not measured, and is null in JSON.
package result

// SchemaVersion is the version of the results that this release writes. It reads all up to it.
const SchemaVersion = 1

// Result is the outcome of a scenario.
type Result struct {
	SchemaVersion int    `json:"schemaVersion"`
	Scenario      string `json:"scenario"`
	Description   string `json:"description"`
	Clock         string `json:"clock"`
	Seed          int64  `json:"seed"`
	// Passed is true if the run finished, every expectation held and the audit did not fail it.
	Passed bool `json:"passed"`
	// Partial marks a run that was interrupted, and Capped one that `until` cut short.
	Partial bool `json:"partial"`
	Capped  bool `json:"capped"`

	Environment      Environment `json:"environment"`
	Fleet            Fleet       `json:"fleet"`
	WallSeconds      *float64    `json:"wallSeconds"`
	SimulatedSeconds float64     `json:"simulatedSeconds"`
	PeakMemoryBytes  *int64      `json:"peakMemoryBytes"`

	Pods       Pods                `json:"pods"`
	Throughput Throughput          `json:"throughput"`
	Admission  Admission           `json:"admission"`
	Request    Request             `json:"request"`
	Wait       Delay               `json:"wait"`
	Startup    Delay               `json:"startup"`
	GPU        GPU                 `json:"gpu"`
	Images     Images              `json:"images"`
	Scheduler  Scheduler           `json:"scheduler"`
	Counts     Counts              `json:"counts"`
	Workloads  map[string]Workload `json:"workloads"`

	VolumeClaims map[string]VolumeClaim `json:"volumeClaims"`
	Tokens       Tokens                 `json:"tokens"`
	Reads        Reads                  `json:"reads"`

	Cost       Cost                 `json:"cost"`
	Namespaces map[string]Namespace `json:"namespaces"`

	UserNamespaces UserNamespaces `json:"userNamespaces"`
	Resizes        Resizes        `json:"resizes"`
	Kubelet        Kubelet        `json:"kubelet"`
	SELinux        SELinux        `json:"selinux"`

	Pending      []Pending     `json:"pending"`
	Faults       []Fault       `json:"faults"`
	Audit        Audit         `json:"audit"`
	Findings     []Finding     `json:"findings"`
	Expectations []Expectation `json:"expectations"`

	// Repeats is set when the scenario ran more than once. The other fields then describe
	// the first run that failed, or else the first run.
	Repeats *Repeats `json:"repeats,omitempty"`
	Charts  *Charts  `json:"charts,omitempty"`
}

// The values of Result.Clock.
const (
	RealClock    = "real"
	VirtualClock = "virtual"
)

// External is the SchedulerProfile of a run on another control plane.
const External = "external"

// Environment is what a run's speeds depend on besides its scenario's load.
type Environment struct {
	Fleetsim         string   `json:"fleetsim"`
	Kubernetes       string   `json:"kubernetes"`
	EmulatedVersion  string   `json:"emulatedVersion"`
	Go               string   `json:"go"`
	Platform         string   `json:"platform"`
	CPUs             int      `json:"cpus"`
	CPUModel         string   `json:"cpuModel"`
	SchedulerProfile string   `json:"schedulerProfile"`
	ClientLimits     string   `json:"clientLimits"`
	Shortcuts        []string `json:"shortcuts"`
}

// Fleet describes the nodes at the end of the run.
type Fleet struct {
	Nodes int `json:"nodes"`
	GPUs  int `json:"gpus"`
	// ReadySeconds is the wall time from launch until every node was Ready.
	ReadySeconds *float64 `json:"readySeconds"`
	HourlyCost   *float64 `json:"hourlyCost"`
}

// Pods counts pods by state. Each submitted pod is in exactly one of the others.
type Pods struct {
	Submitted int `json:"submitted"`
	Rejected  int `json:"rejected"`
	Pending   int `json:"pending"`
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Evicted   int `json:"evicted"`
	Deleted   int `json:"deleted"`
}

// Throughput runs from the first submission to the last pod started, or the last claim allocated.
type Throughput struct {
	PodsPerSecond   *float64 `json:"podsPerSecond"`
	ClaimsPerSecond *float64 `json:"claimsPerSecond"`
}

// Latency holds exact percentiles, by nearest rank.
type Latency struct {
	P50Ms *float64 `json:"p50Ms"`
	P90Ms *float64 `json:"p90Ms"`
	P99Ms *float64 `json:"p99Ms"`
	MaxMs *float64 `json:"maxMs"`
}

// Admission is the time inside the admission chain, per pod create.
type Admission struct {
	// Count is nil on another control plane, whose admission cannot be seen.
	Count *int `json:"count"`
	Latency
	Policies map[string]Policy  `json:"policies"`
	Plugins  map[string]Plugin  `json:"plugins"`
	Webhooks map[string]Webhook `json:"webhooks"`
}

// Webhook is one admission webhook's work. Each pod create counts once, however many calls it took.
type Webhook struct {
	Count   int `json:"count"`
	Mutated int `json:"mutated"`
	Denied  int `json:"denied"`
	// Failed and Ignored count the creates that got no usable answer, under the failure policies Fail and Ignore.
	Failed  int `json:"failed"`
	Ignored int `json:"ignored"`
	Latency
}

// Policy is one admission policy's work. Each pod create counts once, however many passes it took.
type Policy struct {
	Count   int `json:"count"`
	Matched int `json:"matched"`
	Mutated int `json:"mutated"`
	Denied  int `json:"denied"`
	Latency
}

// Plugin is one admission plugin's time per pod create.
type Plugin struct {
	Count int `json:"count"`
	Latency
}

// Request is a pod create as its client saw it.
type Request struct {
	Count *int `json:"count"`
	Latency
}

// Delay is how long pods took to pass a stage. Those that have not passed it are in
// both Count and Unfinished and rank last, and a percentile that lands on one is nil.
type Delay struct {
	Count      int      `json:"count"`
	Unfinished int      `json:"unfinished"`
	P50Seconds *float64 `json:"p50Seconds"`
	P90Seconds *float64 `json:"p90Seconds"`
	P99Seconds *float64 `json:"p99Seconds"`
	MaxSeconds *float64 `json:"maxSeconds"`
}

// GPU measures the use of all cards. A MIG instance counts by its compute slices.
type GPU struct {
	AllocatedPercent     *float64 `json:"allocatedPercent"`
	MeanAllocatedPercent *float64 `json:"meanAllocatedPercent"`
	StrandedPercent      *float64 `json:"strandedPercent"`
	AllocatedHours       *float64 `json:"allocatedHours"`
	UnallocatedHours     *float64 `json:"unallocatedHours"`
	LostHours            *float64 `json:"lostHours"`
	// HeldOnFailedNodesHours is the part of AllocatedHours that did no work, because its node was down.
	HeldOnFailedNodesHours *float64 `json:"heldOnFailedNodesHours"`
}

// Scheduler counts the scheduler's work.
type Scheduler struct {
	Attempts *int64 `json:"attempts"`
	// Delegated counts, by reason, the pods that went to upstream's DRA plugin unchanged.
	Delegated map[string]int64 `json:"delegated"`
}

// Counts is work per submitted pod, which the machine's speed hardly moves.
type Counts struct {
	APIWritesPerPod         *float64 `json:"apiWritesPerPod"`
	AllocatorCallsPerPod    *float64 `json:"allocatorCallsPerPod"`
	PolicyEvaluationsPerPod *float64 `json:"policyEvaluationsPerPod"`
}

// Workload holds the figures of one workload's pods.
type Workload struct {
	Pods    Pods   `json:"pods"`
	Wait    Delay  `json:"wait"`
	Startup Delay  `json:"startup"`
	Images  Images `json:"images"`
}

// Pending is a group of equal pods that wait for one reason.
type Pending struct {
	Workload string `json:"workload"`
	Count    int    `json:"count"`
	Cause    string `json:"cause"`
	Detail   string `json:"detail"`
}

// Fault is an event that took capacity away.
type Fault struct {
	AtSeconds   float64 `json:"atSeconds"`
	Kind        string  `json:"kind"`
	Detail      string  `json:"detail"`
	PodsEvicted int     `json:"podsEvicted"`
	// RecoverySeconds runs until every evicted pod has a running replacement.
	RecoverySeconds *float64 `json:"recoverySeconds"`
	// GPUHoursLost is card-hours out of service. A card under several faults counts for the earliest.
	GPUHoursLost float64 `json:"gpuHoursLost"`
}

// Audit is the verdict of the independent check of allocations.
type Audit struct {
	Violations int `json:"violations"`
	// Enforced is false under `audit: report`, where violations do not fail the run.
	Enforced bool `json:"enforced"`
}

// Finding is an audit violation, or something else that the reader should know.
type Finding struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

// Expectation is the verdict on one expression of the scenario.
type Expectation struct {
	Expression string `json:"expression"`
	Passed     bool   `json:"passed"`
	// Observed lists the values that the expression read, or says why it could not be judged.
	Observed string `json:"observed"`
	// When is empty for the end of the run, and otherwise names the event, as in "at 10m".
	When string `json:"when,omitempty"`
}

// Repeats keeps the figures of every run, by paths such as admission.p99Ms.
type Repeats struct {
	Runs    []Run             `json:"runs"`
	Medians map[string]Median `json:"medians"`
}

// Run is one of several runs. A figure that it did not measure is absent.
type Run struct {
	Passed  bool               `json:"passed"`
	Figures map[string]float64 `json:"figures"`
}

// Median is a figure's median over runs, with a 95% confidence interval from six runs up.
type Median struct {
	Median float64  `json:"median"`
	Low    *float64 `json:"low"`
	High   *float64 `json:"high"`
}
