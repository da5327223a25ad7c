package event

import "github.com/fleetsim/fleetsim/nodes/host"

// Kubelet is one thing that a node's kubelet did.
type Kubelet struct {
	// Pod is zero for what concerns the node alone.
	Pod PodID `json:"pod,omitempty"`
	host.Report
}
