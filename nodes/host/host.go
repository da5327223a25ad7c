// Package host describes what lies beneath a node's kubelet, and what the kubelet reports of its work. It is pure.
package host

import (
	"fmt"
	"time"

	"github.com/distribution/reference"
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

// Driver is how a node's DRA drivers behave.
type Driver struct {
	// Prepare and Unprepare are the times of the calls for a pod's claims.
	Prepare, Unprepare time.Duration
	// PrepareFailures fails the first so many calls for each pod.
	PrepareFailures int
	// Attach is the time from allocation until a device meets its binding condition. The kubelet has no part in it.
	Attach time.Duration
}

// IDBlocks counts the blocks of that size in a node's pool of user IDs, which leaves one out at each end.
func IDBlocks(size int64) int64 { return 1<<32/size - 2 }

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
