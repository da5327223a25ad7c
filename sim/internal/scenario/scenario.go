// Package scenario turns a scenario file into a checked, fully defaulted Scenario that needs no other
// file and survives a JSON round trip. It is pure.
package scenario

import (
	"time"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Scenario is everything that one run needs.
type Scenario struct {
	// File is the name under which problems in the scenario are reported.
	File        string
	Name        string
	Description string
	Clock       Clock
	Seed        int64
	// Until is nil for a run that goes on until nothing more can happen.
	Until     *time.Duration
	Audit     Audit
	Cluster   Cluster
	Scheduler Scheduler
	Import    Import
	Fleet     []Pool
	Registry  host.Registry
	Manifests []manifest.Object
	Webhooks  []Webhook
	Workloads []Workload
	Tokens    *Calls
	Reads     *Reads
	Events    []Event
	Expect    []Expectation
	Plan      *Plan
	Notes     []Note
	// Keys is read through Has and LineOf.
	Keys map[string]source.Position
}

// Note is something about valid input that its author should know. It becomes a finding.
type Note = source.Note

// Clock is the kind of time in which a scenario runs.
type Clock string

// The clocks.
const (
	RealClock    Clock = "real"
	VirtualClock Clock = "virtual"
)

// Audit says what a wrong allocation does to the run.
type Audit string

// The audit settings.
const (
	AuditFail   Audit = "fail"
	AuditReport Audit = "report"
)

// Cluster describes the control plane.
type Cluster struct {
	// Gates holds only those that the scenario sets. See Scenario.FeatureGates.
	Gates           map[string]Gate
	EmulatedVersion string // "1.33" to "1.36"
	ClientLimits    ClientLimits
	Shortcuts       bool
	// CallWebhooks applies the manifests' webhooks, and lets the API server call them on loopback.
	CallWebhooks bool
	Signer       *Signer
	Peer         *Peer
}

// Gate is the setting of one feature gate.
type Gate struct {
	source.Position
	Enabled bool
}

// ClientLimits says whether the scheduler and controllers keep upstream's rate limits.
type ClientLimits string

// The client limits.
const (
	LiftedLimits ClientLimits = "lifted"
	StockLimits  ClientLimits = "stock"
)

// Scheduler describes the scheduler.
type Scheduler struct {
	Profile Profile
	// Config is a KubeSchedulerConfiguration as JSON, or nil.
	Config []byte
	// ConfigPosition is where Config starts, in its own file.
	ConfigPosition source.Position
	ConfigOutline  *source.Outline
}

// ConfigLineOf returns the position of a field of Config, such as profiles[0].schedulerName.
func (s Scheduler) ConfigLineOf(fieldPath string) source.Position {
	return s.ConfigOutline.Find(s.ConfigPosition, fieldPath)
}

// Profile is a set of scheduler plugins.
type Profile string

// The profiles.
const (
	Stock   Profile = "stock"
	Indexed Profile = "indexed"
	Packed  Profile = "packed"
)

// Expectation is a CEL expression over the result.
type Expectation struct {
	source.Position
	Expression string
}

// Plan is the space that a capacity plan searches.
type Plan struct {
	source.Position
	// Vary is in file order. With alternatives it is that of Options.Alternative, and empty without that option.
	Vary         []Range
	Seeds        []int64
	Alternatives []Alternative
}

// Range bounds the node count of one pool, at both ends inclusively.
type Range struct {
	source.Position
	Pool     string
	Min, Max int
}

// Options changes how a scenario is read.
type Options struct {
	// Set holds PATH=VALUE overrides, applied in order.
	Set []string
	// Seed, if not nil, replaces the scenario's.
	Seed *int64
	// Alternative, if not nil, reads the scenario for a plan: with the changes of the alternative of
	// that index, if there are any, and with each varied pool at its largest.
	Alternative *int
	// CheckExpectation, if not nil, returns an empty cause for a sound expression.
	CheckExpectation func(expr string) (cause, fix string)
	// Files, if not nil, holds the files that the scenario names, in place of the machine's own.
	Files source.Files
}
