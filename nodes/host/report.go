package host

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Report is one thing that a kubelet did. It has one of the fields after Pod.
type Report struct {
	Node string `json:"node"`
	// Pod is nil for what concerns the node alone.
	Pod *corev1.Pod `json:"-"`

	Event *Event `json:"event,omitempty"`
	// Needs says that the pod has begun to wait for a listed image.
	Needs Warmth `json:"needs,omitempty"`
	// Pulled is a finished download, Collected a deleted image, and FailedPull the name of one that did not come.
	Pulled     *Stored `json:"pulled,omitempty"`
	Collected  *Stored `json:"collected,omitempty"`
	FailedPull string  `json:"failedPull,omitempty"`
	// IDs is the pod's user namespace.
	IDs    *IDs   `json:"ids,omitempty"`
	Resize Resize `json:"resize,omitempty"`
	// Rejected is the reason why the kubelet did not admit the pod.
	Rejected      string     `json:"rejected,omitempty"`
	FailedPrepare bool       `json:"failedPrepare,omitempty"`
	Labelled      *Labelling `json:"labelled,omitempty"`
}

// Event is a Kubernetes Event, in the kubelet's words.
type Event struct {
	Type    string `json:"type"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Warmth says whether a node had a pod's images. A pod reported Warm can turn out Cold.
type Warmth string

// The warmths.
const (
	Warm Warmth = "warm"
	Cold Warmth = "cold"
)

// Stored is an image on a node's disk.
type Stored struct {
	Image string `json:"image"`
	Bytes int64  `json:"bytes"`
}

// IDs is the host's user and group IDs that a pod's own map to, from its ID 0.
type IDs struct {
	First int64 `json:"first"`
	Count int64 `json:"count"`
}

// Resize is what became of a request to resize a pod.
type Resize string

// The outcomes. A Deferred resize can later be Applied. Refused is the API server's word, not a kubelet's.
const (
	Applied  Resize = "applied"
	Deferred Resize = "deferred"
	Failed   Resize = "failed"
	Refused  Resize = "refused"
)

// Labelling is how a volume got a pod's SELinux label.
type Labelling struct {
	ByMount  bool          `json:"byMount,omitempty"`
	Files    int64         `json:"files,omitempty"`
	Duration time.Duration `json:"nanos,omitempty"`
}
