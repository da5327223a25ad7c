package scenario

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/manifest"
	"github.com/fleetsim/fleetsim/sim/internal/source"
)

// highestPriority is the most that a PriorityClass outside the system's own may have.
const highestPriority = 1_000_000_000

func (p *parser) workloads(v *source.Value) {
	names, fleet := map[string]source.Position{}, p.s.GPUSpecs()
	for _, item := range p.List(v) {
		if p.Mapping(item, "a workload", keysIn[workloadForm]()...) {
			p.s.Workloads = append(p.s.Workloads, p.workload(item, names, fleet))
		}
	}
}

func (p *parser) workload(v *source.Value, names map[string]source.Position, fleet []gpu.Spec) Workload {
	w := Workload{
		Position:  v.Position,
		Outline:   v.Outline(),
		Name:      p.name(p.Require(v, "the workload", "name", "train"), validation.LabelValueMaxLength, names),
		Namespace: p.String(v.Get("namespace")),
		Count:     p.count(v.Get("count"), 0, MaxPods),
		After:     p.String(v.Get("after")),
		Arrival:   p.arrival(v.Get("arrival")),
		Duration:  p.lifetime(v.Get("duration")),
		CPU:       p.cpu(v.Get("cpu")),
		Memory:    p.memory(v.Get("memory")),
		GPU:       p.request(v.Get("gpu"), fleet),
		Template:  manifest.Decode[corev1.PodTemplateSpec](v.Get("template"), "pod template", &p.Problems),
		Gang:      int(p.Int(v.Get("gang"), 0, 1, MaxPods)),
		Restart:   p.Bool(v.Get("restart"), false),
	}
	if w.Start, _ = p.Duration(v.Get("start")); w.Start > 0 && w.After != "" {
		p.oneOf(v, "the workload", "start", "after")
	}
	if priority := v.Get("priority"); priority != nil {
		w.Priority = new(int32(p.Int(priority, 0, math.MinInt32, highestPriority)))
	}
	if w.Template != nil {
		p.mergeTemplate(&w)
	}
	if w.Namespace = cmp.Or(w.Namespace, metav1.NamespaceDefault); len(validation.IsDNS1123Label(w.Namespace)) > 0 {
		p.Add(w.LineOf("namespace"), source.Quote(w.Namespace)+" is not a valid namespace", "use up to 63 lower-case letters, digits and dashes")
	}
	if v.Get("trace") != nil {
		p.trace(v, &w, fleet)
		return w
	}
	p.Require(v, "the workload", "count", "1")
	if w.Gang > 0 && w.Count%w.Gang != 0 {
		p.Add(w.LineOf("gang"), fmt.Sprintf("%d pods do not divide into gangs of %d, so the last gang could never start", w.Count, w.Gang),
			fmt.Sprintf("make count a multiple of gang, such as %d", w.Count+w.Gang-w.Count%w.Gang))
	}
	return w
}

// mergeTemplate takes from the template what the workload leaves open, and refuses what the two cannot both say.
func (p *parser) mergeTemplate(w *Workload) {
	template := w.Template
	w.Namespace = cmp.Or(w.Namespace, template.Namespace)
	if template.Name != "" || template.GenerateName != "" {
		p.note(w.PodLineOf("metadata.name"), "the template's name is not used: pods are named %s-0, %[1]s-1 and so on", w.Name)
		template.Name, template.GenerateName = "", ""
	}
	if d, ok := p.annotatedDuration(template, w.PodLineOf); ok && w.Duration == nil {
		w.Duration = &Lifetime{Shape: Fixed, Typical: d}
	}
	if w.Priority != nil && (template.Spec.PriorityClassName != "" || template.Spec.Priority != nil) {
		p.Add(w.LineOf("priority"), "the template sets a priority too", "keep one of them")
	}
	named := func(claim corev1.PodResourceClaim) bool { return claim.Name == gpu.RequestName }
	if i := slices.IndexFunc(template.Spec.ResourceClaims, named); i >= 0 && w.GPU != nil {
		p.Add(w.PodLineOf(fmt.Sprintf("spec.resourceClaims[%d]", i)), "the workload's gpu key makes a claim of the same name", "remove the gpu key, or rename this claim to have both")
	}
	if w.GPU != nil && limitsGPUs(&template.Spec) {
		p.Add(w.LineOf("gpu"), "the template asks for "+gpu.ResourceName+" too", "keep one of them")
	}
}

func limitsGPUs(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(container corev1.Container) bool {
		limit := container.Resources.Limits[gpu.ResourceName]
		return !limit.IsZero()
	})
}

func (p *parser) request(v *source.Value, fleet []gpu.Spec) *gpu.Request {
	if !p.Mapping(v, "a workload's gpu", keysIn[requestForm]()...) {
		return nil
	}
	before := len(p.Problems)
	request := &gpu.Request{
		Count:    p.count(v.Get("count"), 1, MaxDevices),
		Profile:  strings.ToLower(p.String(v.Get("profile"))),
		Memory:   p.memory(v.Get("memory")),
		Fraction: p.Float(v.Get("fraction"), 0.001, 1),
	}
	for _, model := range source.OneOrMore(v.Get("model")) {
		request.Models = append(request.Models, catalogueName(p.String(model)))
	}
	for _, item := range p.List(v.Get("tolerations")) {
		if p.Mapping(item, "a toleration", keysIn[tolerationForm]()...) {
			request.Tolerations = append(request.Tolerations, p.toleration(item))
		}
	}
	if limit := resourcev1.DeviceTolerationsMaxLength; len(request.Tolerations) > limit {
		p.Add(v.Get("tolerations").Position, fmt.Sprintf("a request cannot have %d tolerations", len(request.Tolerations)), fmt.Sprintf("keep at most %d", limit))
	}
	if len(p.Problems) == before {
		p.addSpecErrors(v, request.Validate(fleet))
	}
	if len(p.Problems) > before {
		return nil
	}
	return request
}

func (p *parser) toleration(v *source.Value) resourcev1.DeviceToleration {
	toleration := resourcev1.DeviceToleration{
		Key:      p.String(v.Get("key")),
		Operator: source.Choice(&p.Reader, v.Get("operator"), resourcev1.DeviceTolerationOpEqual, tolerationOperators...),
		Value:    p.labelValue(v.Get("value"), "taint value"),
		Effect:   p.deviceEffect(v.Get("effect"), ""),
	}
	if toleration.Key != "" {
		p.labelKey(v.Get("key").Position, "taint key", toleration.Key)
	}
	if toleration.Operator == resourcev1.DeviceTolerationOpExists && toleration.Value != "" {
		p.Add(v.Get("value").Position, "operator Exists matches any value", "remove value, or use operator: Equal")
	}
	if seconds := v.Get("tolerationSeconds"); seconds != nil {
		longest := int64(MaxTime.Seconds())
		toleration.TolerationSeconds = new(p.Int(seconds, 0, -longest, longest))
	}
	return toleration
}
