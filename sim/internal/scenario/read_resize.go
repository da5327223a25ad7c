package scenario

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// Resize is the action that changes a workload's live pods in place.
const Resize EventKind = "resize"

// NewSize is what a Resize asks for. Resources that it does not name stay as they are.
type NewSize struct {
	Workload         string
	Requests, Limits corev1.ResourceList
	// Container is empty for the first.
	Container string
	// Level is empty to go by where the pod has the resource.
	Level ResizeLevel
}

// ResizeLevel says whose resources change.
type ResizeLevel string

// The levels.
const (
	ContainerLevel ResizeLevel = "container"
	PodLevel       ResizeLevel = "pod"
)

func (p *parser) amounts(v *source.Value) corev1.ResourceList {
	amounts := corev1.ResourceList{}
	if cpu := p.cpu(v.Get("cpu")); cpu != nil {
		amounts[corev1.ResourceCPU] = *cpu
	}
	if memory := p.memory(v.Get("memory")); memory != nil {
		amounts[corev1.ResourceMemory] = *memory
	}
	return amounts
}

func (p *parser) newSize(v *source.Value) *NewSize {
	before := len(p.Problems)
	if !p.Mapping(v, v.Key, keysIn[resizeForm]()...) {
		return nil
	}
	size := &NewSize{
		Workload: p.String(p.Require(v, v.Key, "workload", "NAME")), Requests: p.amounts(v),
		Container: p.String(v.Get("container")), Level: source.Choice(&p.Reader, v.Get("level"), "", resizeLevels...),
	}
	if limits := v.Get("limits"); p.Mapping(limits, "limits", keysIn[amountsForm]()...) {
		size.Limits = p.amounts(limits)
	}
	if len(p.Problems) > before {
		return nil
	}
	if len(size.Requests)+len(size.Limits) == 0 {
		p.Add(v.Position, "resize changes nothing", "add cpu, memory or limits")
	}
	for name, limit := range size.Limits {
		if request := size.Requests[name]; request.Cmp(limit) > 0 {
			p.Add(v.Get(string(name)).Position, fmt.Sprintf("the %s request is above its limit", name), "raise the limit, or lower the request")
		}
	}
	if size.Container != "" && size.Level == PodLevel {
		p.Add(v.Get("container").Position, "a resize at pod level is not of one container", "remove container, or level")
	}
	p.checkResized(v, size)
	return size
}

func (p *parser) checkResized(v *source.Value, size *NewSize) {
	var names []string
	w := p.s.Workload(size.Workload)
	if w == nil {
		for i := range p.s.Workloads {
			names = append(names, p.s.Workloads[i].Name)
		}
		p.Add(v.Get("workload").Position, "resize names no workload: "+source.Quote(size.Workload), source.Suggest(size.Workload, names))
		return
	}
	if w.Template != nil {
		for _, c := range slices.Concat(w.Template.Spec.Containers, w.Template.Spec.InitContainers) {
			if c.Name != "" {
				names = append(names, c.Name)
			}
		}
	}
	if size.Container != "" && !slices.Contains(names, size.Container) {
		fix := "remove container to resize the first"
		if len(names) > 0 {
			fix = source.Suggest(size.Container, names)
		}
		p.Add(v.Get("container").Position, fmt.Sprintf("the template of %s names no container %s", w.Name, source.Quote(size.Container)), fix)
	}
}

// podAnnotations are those that the kubelet model reads.
var podAnnotations = []string{DurationAnnotation, host.ShutdownAnnotation, host.MemoryUseAnnotation}

// checkKubeletAnnotations finds values that the kubelet model could not read.
func (p *parser) checkKubeletAnnotations() {
	p.checkFileCounts()
	p.s.eachPod(func(lineOf func(string) source.Position, pod *corev1.PodTemplateSpec) {
		if text, ok := pod.Annotations[host.ShutdownAnnotation]; ok {
			_, err := source.ParseDuration(text)
			p.Merge(lineOf("metadata.annotations["+host.ShutdownAnnotation+"]"), err)
		}
		if text, ok := pod.Annotations[host.MemoryUseAnnotation]; ok {
			_, err := source.ParseQuantity(text)
			p.Merge(lineOf("metadata.annotations["+host.MemoryUseAnnotation+"]"), err)
		}
	})
}
