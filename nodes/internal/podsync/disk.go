package podsync

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetsim/fleetsim/nodes/host"
)

// The kubelet's defaults (pkg/kubelet/images/image_gc_manager.go and apis/config/v1beta1/defaults.go).
const (
	collectionPeriod     = 5 * time.Minute
	minimumImageAge      = 2 * time.Minute
	highThresholdPercent = 85
	lowThresholdPercent  = 80
	imageCachePeriod     = 30 * time.Second
	nodeStatusMaxImages  = 50
)

// disk is a node's image file system.
type disk struct {
	images map[string]*storedImage
	// used includes the whole of each download under way.
	used                    int64
	published               []corev1.ContainerImage
	collection, publication *task
}

type storedImage struct {
	host.Stored
	pinned              bool
	users               int
	firstSeen, lastUsed time.Time
}

func (e *Engine) preload(m *machine) {
	m.disk.images = map[string]*storedImage{}
	for _, name := range m.settings.Preloaded {
		image := e.config.Registry.Images[name]
		m.disk.images[name] = &storedImage{Stored: host.Stored{Image: name, Bytes: image.Bytes}, pinned: image.Pinned}
		m.disk.used += image.Bytes
	}
	if len(m.disk.images) > 0 {
		e.publish(m)
		e.planCollection(m)
	}
}

func (e *Engine) store(m *machine, name string) host.Stored {
	image := e.config.Registry.Images[name]
	stored := host.Stored{Image: name, Bytes: image.Bytes}
	m.disk.images[name] = &storedImage{Stored: stored, pinned: image.Pinned, firstSeen: e.now}
	e.planPublication(m, e.config.AwaitNodeStatus)
	e.planCollection(m)
	return stored
}

func (e *Engine) useImage(r *resident, written string) {
	if image := r.machine.disk.images[e.listed(written)]; image != nil {
		image.users++
		r.startup.images = append(r.startup.images, image.Image)
	}
}

func (e *Engine) releaseImages(r *resident) {
	for _, name := range r.startup.images {
		image := r.machine.disk.images[name]
		image.users, image.lastUsed = image.users-1, e.now
	}
	if r.startup.warmth != "" {
		e.planCollection(r.machine)
		e.reconsider(r.machine)
	}
}

// nextTick is the first multiple of the period after now.
func (e *Engine) nextTick(period time.Duration) time.Time { return e.now.Truncate(period).Add(period) }

func (m *machine) usagePercent() int64 {
	capacity := m.settings.DiskBytes
	return 100 - (capacity-m.disk.used)*100/capacity
}

// planCollection leaves out the rounds that would find nothing to do.
func (e *Engine) planCollection(m *machine) {
	if m.disk.collection == nil && m.usagePercent() >= highThresholdPercent {
		m.disk.collection = e.agenda.add(e.nextTick(collectionPeriod), false, func() { e.collect(m) })
	}
}

// collect follows GarbageCollect (pkg/kubelet/images/image_gc_manager.go).
func (e *Engine) collect(m *machine) {
	m.disk.collection = nil
	capacity, usage := m.settings.DiskBytes, m.usagePercent()
	if usage < highThresholdPercent {
		return
	}
	wanted := capacity*(100-lowThresholdPercent)/100 - (capacity - m.disk.used)
	freed, young := e.free(m, wanted)
	if freed < wanted {
		e.config.Report(host.Report{Node: m.name, Event: &host.Event{Type: corev1.EventTypeWarning, Reason: "FreeDiskSpaceFailed", Message: fmt.Sprintf(
			"Insufficient free disk space on the node's image filesystem (%d%% of %s used). Failed to free sufficient space by deleting unused images (freed %d bytes).",
			usage, resource.NewQuantity(capacity, resource.BinarySI), freed)}})
	}
	if young > 0 {
		e.planCollection(m)
	}
}

// makeRoom deletes every unused image, as the eviction manager does when the disk fills
// (reclaimNodeLevelResources in pkg/kubelet/eviction/eviction_manager.go). It says whether waiting will do.
func (e *Engine) makeRoom(m *machine, bytes int64) bool {
	_, young := e.free(m, math.MaxInt64)
	return m.disk.used-young+bytes <= m.settings.DiskBytes
}

// free deletes unused images, least recently used first. It also adds up those that only their age saved.
func (e *Engine) free(m *machine, wanted int64) (freed, young int64) {
	for _, image := range slices.SortedFunc(maps.Values(m.disk.images), func(a, b *storedImage) int {
		return cmp.Or(a.lastUsed.Compare(b.lastUsed), a.firstSeen.Compare(b.firstSeen), cmp.Compare(a.Image, b.Image))
	}) {
		switch {
		case freed >= wanted || image.pinned || image.users > 0 || e.isAwaited(m, image.Image):
		case e.now.Sub(image.firstSeen) < minimumImageAge:
			young += image.Bytes
		default:
			delete(m.disk.images, image.Image)
			m.disk.used, freed = m.disk.used-image.Bytes, freed+image.Bytes
			e.config.Report(host.Report{Node: m.name, Collected: &image.Stored})
			e.planPublication(m, false)
		}
	}
	return freed, young
}

// isAwaited spares the images of pods that are still starting. A real kubelet may delete one
// and pull it again, and two that do not fit together would then chase each other for ever.
func (e *Engine) isAwaited(m *machine, name string) bool {
	return slices.ContainsFunc(m.residents, func(r *resident) bool {
		return r.view.Progress != nil && r.startup.ensured.Has(name)
	})
}

func (e *Engine) planPublication(m *machine, awaited bool) {
	if m.disk.publication == nil {
		m.disk.publication = e.agenda.add(e.nextTick(imageCachePeriod), false, func() { e.publish(m) })
	}
	if awaited {
		e.agenda.await(m.disk.publication)
	}
}

// publish lists the largest images (Images in pkg/kubelet/nodestatus/setters.go).
func (e *Engine) publish(m *machine) {
	var images []corev1.ContainerImage
	for name, image := range m.disk.images {
		images = append(images, corev1.ContainerImage{Names: []string{name}, SizeBytes: image.Bytes})
	}
	slices.SortFunc(images, func(a, b corev1.ContainerImage) int {
		return cmp.Or(cmp.Compare(b.SizeBytes, a.SizeBytes), cmp.Compare(a.Names[0], b.Names[0]))
	})
	m.disk.publication, m.disk.published = nil, images[:min(len(images), nodeStatusMaxImages)]
	e.config.NodeChanged(m.name)
}

// Images is what the node's status should list, if the engine has anything to say on it.
func (e *Engine) Images(node string) (images []corev1.ContainerImage, known bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	m := e.machines[node]
	if m == nil || len(e.config.Registry.Images) == 0 {
		return nil, false
	}
	return m.disk.published, true
}
