package scenario

import (
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Event is one action, at a time or after a workload. Only the field that Kind names is set.
type Event struct {
	source.Position
	At    time.Duration
	After string
	Kind  EventKind

	TaintDevices   *DeviceTaint      `json:",omitempty"`
	UntaintDevices *DeviceTaint      `json:",omitempty"`
	FailNodes      *NodeSet          `json:",omitempty"`
	RecoverNodes   *NodeSet          `json:",omitempty"`
	DrainNodes     *NodeSet          `json:",omitempty"`
	ScaleFleet     *Scale            `json:",omitempty"`
	Webhook        *WebhookChange    `json:",omitempty"`
	RotateKey      *KeyRotation      `json:",omitempty"`
	Resize         *NewSize          `json:",omitempty"`
	Apply          []manifest.Object `json:",omitempty"`
	Delete         []manifest.Object `json:",omitempty"`
	Expect         []Expectation     `json:",omitempty"`
}

// EventKind is the key of an event's action.
type EventKind string

// The actions.
const (
	TaintDevices   EventKind = "taintDevices"
	UntaintDevices EventKind = "untaintDevices"
	FailNodes      EventKind = "failNodes"
	RecoverNodes   EventKind = "recoverNodes"
	DrainNodes     EventKind = "drainNodes"
	ScaleFleet     EventKind = "scaleFleet"
	Apply          EventKind = "apply"
	Delete         EventKind = "delete"
	Expect         EventKind = "expect"
)

// DeviceTaint selects devices, by exactly one of Node and Pool, and a taint to add or remove.
type DeviceTaint struct {
	Node string
	Pool string
	// GPU is the index of one card on each selected node, or nil for all of them.
	GPU *int
	// Value and Effect may be empty when a taint is removed, and then match any.
	Key    string
	Value  string
	Effect resourcev1.DeviceTaintEffect
	// As is always set. A removal that does not say takes the form in which the taint was added.
	As TaintForm
}

// TaintForm is the way in which a device taint is published.
type TaintForm string

// The forms.
const (
	InSlice TaintForm = "slice"
	AsRule  TaintForm = "rule"
)

// NodeSet selects nodes by Names, or else by Pool.
type NodeSet struct {
	Names []string
	Pool  string
	// Count is how many of the pool, or zero for all. They are the lowest-numbered nodes that the action
	// changes: those not yet failed, not yet drained or, for a recovery, in either state.
	Count int
}

// Scale sets the number of nodes in a pool. The highest-numbered nodes leave first.
type Scale struct {
	Pool  string
	Count int
}

// Nodes returns the nodes of a failNodes, recoverNodes or drainNodes event, and otherwise nil.
func (e *Event) Nodes() *NodeSet {
	for _, set := range []*NodeSet{e.FailNodes, e.RecoverNodes, e.DrainNodes} {
		if set != nil {
			return set
		}
	}
	return nil
}

// Taint returns the taint of a taintDevices or untaintDevices event, and otherwise nil.
func (e *Event) Taint() *DeviceTaint {
	if e.TaintDevices != nil {
		return e.TaintDevices
	}
	return e.UntaintDevices
}

// Applied lists every object that the scenario applies: its import, its manifests, then those of its events.
func (s *Scenario) Applied() []manifest.Object {
	objects := slices.Concat(s.Import.Objects, s.Manifests)
	for _, event := range s.Events {
		objects = append(objects, event.Apply...)
	}
	return objects
}
