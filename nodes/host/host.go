// Package host describes what lies beneath a node's kubelet, and what the kubelet reports of its work. It is pure.
package host

import (
	"fmt"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// What a node has unless its Settings say otherwise.
const (
	DefaultBytesPerSecond = 1 << 30
	DefaultDiskBytes      = 10 << 40
	DefaultIDsPerPod      = 1 << 16
)

// Settings is one node's runtime, link and disk. The zero value is a default node.
type Settings struct {
	// BytesPerSecond is shared by all the node's pulls.
	BytesPerSecond int64
	// ParallelPulls is the kubelet's maxParallelImagePulls. Zero means one at a time.
	ParallelPulls int
	DiskBytes     int64
	// Preloaded images, by ImageName, are on the disk from the start.
	Preloaded []string

	NoUserNamespaces bool
	// IDsPerPod is a multiple of DefaultIDsPerPod.
	IDsPerPod int64

	Driver Driver
	// RelabelFilesPerSecond is zero for a node without SELinux.
	RelabelFilesPerSecond int64
}

// VolumeDriver is the built-in CSI driver, which can mount with an SELinux label.
const VolumeDriver = "volumes.fleetsim.io"

// FilesAnnotation says how many files a PersistentVolumeClaim holds, as a quantity such as 3M.
const FilesAnnotation = "fleetsim.io/files"

// Files reads that annotation. Without a valid one, a volume is empty.
func Files(annotations map[string]string) int64 { return amount(annotations[FilesAnnotation]) }

// Labelling is how a volume got a pod's SELinux label.
type Labelling struct {
	ByMount  bool          `json:"byMount,omitempty"`
	Files    int64         `json:"files,omitempty"`
	Duration time.Duration `json:"nanos,omitempty"`
}

// Driver is how a node's DRA drivers behave.
type Driver struct {
	// Prepare and Unprepare are the times of the calls for a pod's claims.
	Prepare, Unprepare time.Duration
	// PrepareFailures fails the first so many calls for each pod.
	PrepareFailures int
	// Attach is the time from allocation until a device meets its binding condition. The kubelet has no part in it.
	Attach time.Duration
}

// ShutdownAnnotation says how long a pod's containers take to exit after SIGTERM.
const ShutdownAnnotation = "fleetsim.io/shutdown"

// IDBlocks counts the blocks of that size in a node's pool of user IDs, which leaves one out at each end.
func IDBlocks(size int64) int64 { return 1<<32/size - 2 }

// IDs is the host's user and group IDs that a pod's own map to, from its ID 0.
type IDs struct {
	First int64 `json:"first"`
	Count int64 `json:"count"`
}

// Registry serves every image. One that it does not list is on every node, and takes no room.
type Registry struct {
	// BytesPerSecond is shared by all nodes. Zero means no limit.
	BytesPerSecond int64
	// Images is keyed by ImageName.
	Images map[string]Image
}

// Image is what a pull meets.
type Image struct {
	Bytes int64
	// Missing fails every pull, and Failures the first so many on each node.
	Missing  bool
	Failures int
	// Pinned keeps the image from garbage collection.
	Pinned     bool
	RunsAsRoot bool
}

// ImageName spells a reference as a runtime stores it, so nginx is docker.io/library/nginx:latest.
func ImageName(text string) (string, error) {
	named, err := reference.ParseDockerRef(text)
	if err != nil {
		return "", fmt.Errorf("not an image reference: %w", err)
	}
	return named.String(), nil
}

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

// Resize is what became of a request to resize a pod.
type Resize string

// The outcomes. A Deferred resize can later be Applied. Refused is the API server's word, not a kubelet's.
const (
	Applied  Resize = "applied"
	Deferred Resize = "deferred"
	Failed   Resize = "failed"
	Refused  Resize = "refused"
)

// MemoryUseAnnotation says how much memory a pod's first container uses. No resize takes its limit that low.
const MemoryUseAnnotation = "fleetsim.io/memory-use"

// MemoryUse reads that annotation in bytes. Without a valid one, a container uses nothing.
func MemoryUse(annotations map[string]string) int64 { return amount(annotations[MemoryUseAnnotation]) }

func amount(text string) int64 {
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return 0
	}
	return max(0, quantity.Value())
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
