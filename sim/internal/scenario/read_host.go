package scenario

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

const mostAttempts = 1_000

// hostKeys are the keys of a pool for the kubelet model.
var hostKeys = []string{"imagePull", "userNamespaces", "idsPerPod", "driver", "selinux"}

// HostOf gives the settings of a node. One from a manifest has the defaults.
func (s *Scenario) HostOf(node string) host.Settings {
	if pool, _ := s.PoolOf(node); pool != nil {
		return pool.Host
	}
	return host.Settings{}
}

// bytes reads a size or a rate above zero, or gives zero for none.
func (p *parser) bytes(v *source.Value) int64 {
	quantity := p.memory(v)
	if quantity == nil {
		return 0
	}
	if quantity.IsZero() {
		p.Add(v.Position, v.Key+" is zero", "give more than zero, such as 1Gi, or leave it out")
	}
	return quantity.Value()
}

func (p *parser) imageName(at source.Position, text string) string {
	name, err := host.ImageName(text)
	if err != nil {
		p.Add(at, fmt.Sprintf("%s is %v", source.Quote(text), err), "write it as a pod would, such as registry.example.com/models/big:1")
	}
	return name
}

func (p *parser) registry(images, v *source.Value) {
	registry := &p.s.Registry
	if p.Mapping(v, "registry", keysIn[registryForm]()...) {
		registry.BytesPerSecond = p.bytes(v.Get("bytesPerSecond"))
	}
	registry.Images, p.imagePositions = map[string]host.Image{}, map[string]source.Position{}
	for _, entry := range p.Entries(images) {
		name := p.imageName(entry.Position, entry.Key)
		if entry.Kind == source.Null {
			p.Add(entry.Position, "the image has no size", "add one, as in {size: 60Gi}")
		}
		if !p.Mapping(entry, "an image", keysIn[imageForm]()...) || name == "" {
			continue
		}
		if first, repeated := p.imagePositions[name]; repeated {
			p.Add(entry.Position, fmt.Sprintf("this is %s, which is already listed at %s", name, first), "keep one of them")
		}
		image := host.Image{
			Missing: p.Bool(entry.Get("missing"), false), Pinned: p.Bool(entry.Get("pinned"), false), RunsAsRoot: p.Bool(entry.Get("runsAsRoot"), false),
			Failures: p.count(entry.Get("failures"), 0, mostAttempts), Bytes: p.bytes(entry.Get("size")),
		}
		if !image.Missing {
			p.Require(entry, "the image", "size", "60Gi")
		} else if image.Failures > 0 {
			p.Add(entry.Get("failures").Position, "every pull of a missing image fails", "remove failures, or missing")
		}
		registry.Images[name], p.imagePositions[name] = image, entry.Position
	}
}

func (p *parser) hostSettings(pool *source.Value, pods int) host.Settings {
	ids := pool.Get("idsPerPod")
	settings := host.Settings{NoUserNamespaces: !p.Bool(pool.Get("userNamespaces"), true), IDsPerPod: p.Int(ids, 0, host.DefaultIDsPerPod, 1<<30)}
	// A kubelet refuses to start with these (pkg/kubelet/userns/userns_manager.go).
	switch size := settings.IDsPerPod; {
	case size == 0:
	case settings.NoUserNamespaces:
		p.Add(ids.Position, "a pool without user namespaces hands out no IDs", "remove idsPerPod, or userNamespaces")
	case size%host.DefaultIDsPerPod != 0 || 1<<32%size != 0:
		p.Add(ids.Position, "idsPerPod must be a multiple of 65536 that divides the node's 2^32 IDs", "use a power of two, such as 65536 or 131072")
	case host.IDBlocks(size) < int64(pods):
		p.Add(ids.Position, fmt.Sprintf("a node has %d blocks of this size, too few for its %d pods", host.IDBlocks(size), pods), "lower idsPerPod, or pods")
	}
	settings.RelabelFilesPerSecond = p.selinux(pool.Get("selinux"))
	p.imagePull(pool.Get("imagePull"), &settings)
	return settings
}

func (p *parser) imagePull(v *source.Value, settings *host.Settings) {
	if !p.Mapping(v, "imagePull", keysIn[imagePullForm]()...) {
		return
	}
	settings.BytesPerSecond, settings.DiskBytes = p.bytes(v.Get("bytesPerSecond")), p.bytes(v.Get("disk"))
	settings.ParallelPulls = p.count(v.Get("parallel"), 1, MaxPods)
	room := settings.DiskBytes
	if room == 0 {
		room = host.DefaultDiskBytes
	}
	for _, item := range p.List(v.Get("preloaded")) {
		name := p.imageName(item.Position, p.String(item))
		switch image, listed := p.s.Registry.Images[name]; {
		case name == "":
		case !listed:
			p.Add(item.Position, "the image "+name+" is not listed under images, so it has no size", "list it there, or remove it here")
		case slices.Contains(settings.Preloaded, name):
			p.Add(item.Position, "the image "+name+" is listed twice", "keep one of them")
		case image.Bytes > room:
			p.Add(item.Position, "the preloaded images do not fit on the disk", "raise imagePull.disk, or preload fewer")
		default:
			settings.Preloaded, room = append(settings.Preloaded, name), room-image.Bytes
		}
	}
}

// eachPod visits the pod specs that workloads and manifests give.
func (s *Scenario) eachPod(visit func(lineOf func(field string) source.Position, pod *corev1.PodTemplateSpec)) {
	for i := range s.Workloads {
		if w := &s.Workloads[i]; w.Template != nil {
			visit(w.PodLineOf, w.Template)
		}
	}
	for _, object := range s.Applied() {
		if pod, prefix := manifest.PodTemplate(object.Typed()); pod != nil {
			visit(func(field string) source.Position { return object.LineOf(prefix + field) }, pod)
		}
	}
}

// checkImages points out a listed image that no pod names, since a slip in its name would make pulls free.
func (p *parser) checkImages() {
	if len(p.imagePositions) == 0 {
		if p.s.Has("registry") {
			p.note(p.s.LineOf("registry"), "no images are listed, so nothing is pulled from the registry")
		}
		return
	}
	used := sets.New[string]()
	use := func(text string) {
		if name, err := host.ImageName(text); err == nil {
			used.Insert(name)
		}
	}
	p.s.eachPod(func(_ func(string) source.Position, pod *corev1.PodTemplateSpec) {
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			use(c.Image)
		}
		for _, volume := range pod.Spec.Volumes {
			if volume.Image != nil {
				use(volume.Image.Reference)
			}
		}
	})
	for i := range p.s.Fleet {
		used.Insert(p.s.Fleet[i].Host.Preloaded...)
	}
	for _, name := range slices.Sorted(maps.Keys(p.imagePositions)) {
		if !used.Has(name) {
			p.note(p.imagePositions[name], "no workload or manifest uses the image %s", name)
		}
	}
}

// KubeletKeys lists the keys written that only the kubelet model can honour.
func (s *Scenario) KubeletKeys() []string {
	keys := []string{"images", "registry"}
	for i := range s.Fleet {
		for _, key := range hostKeys {
			keys = append(keys, fmt.Sprintf("fleet[%d].%s", i, key))
		}
	}
	return slices.DeleteFunc(keys, func(key string) bool { return !s.Has(key) })
}
