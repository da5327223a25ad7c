package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/trace"
)

const (
	defaultPodsPerNode = 110
	// A node's name is also its hostname label, which holds 63 characters.
	longestPoolName = 63 - len("-19999")
)

func (p *parser) fleet(v *source.Value) {
	names := map[string]source.Position{}
	p.broken = map[string]bool{}
	for _, item := range p.List(v) {
		before := len(p.Problems)
		if !p.Mapping(item, "a pool", keysIn[poolForm]()...) {
			continue
		}
		pool := p.readPool(item, names)
		if len(p.Problems) > before {
			p.broken[pool.Name] = true
			pool.GPU, pool.Machines, pool.Failures = nil, nil, nil
		}
		p.s.Fleet, p.poolValues = append(p.s.Fleet, pool), append(p.poolValues, item)
	}
}

func (p *parser) readPool(v *source.Value, names map[string]source.Position) Pool {
	pool := Pool{
		Position: v.Position,
		Name:     p.name(p.Require(v, "the pool", "name", "h100"), longestPoolName, names),
		Count:    p.count(v.Get("count"), 0, MaxNodes),
		CPU:      *cmp.Or(p.cpu(v.Get("cpu")), new(resource.MustParse("128"))),
		Memory:   *cmp.Or(p.memory(v.Get("memory")), new(resource.MustParse("1Ti"))),
		Pods:     int(p.Int(v.Get("pods"), defaultPodsPerNode, 1, MaxPods)),
		Labels:   p.nodeLabels(v.Get("labels")),
		Taints:   p.nodeTaints(v.Get("taints")),
	}
	pool.Kubelet = source.Choice(&p.Reader, v.Get("kubelet"), ModelKubelet, kubelets...)
	pool.Host = p.hostSettings(v, pool.Pods)
	for key, amount := range map[string]resource.Quantity{"cpu": pool.CPU, "memory": pool.Memory} {
		if amount.IsZero() {
			p.Add(v.Get(key).Position, "a node with no cpu or memory can run nothing", "give more than zero, or leave it out for the default")
		}
	}
	for _, key := range hostKeys {
		if setting := v.Get(key); setting != nil && pool.Kubelet == KWOKKubelet {
			p.Add(setting.Position, key+" is for the kubelet model, and this pool's pods are left to KWOK", "remove it, or kubelet")
		}
	}
	if cost := v.Get("hourlyCost"); cost != nil {
		pool.HourlyCost = new(p.Float(cost, 0, 1e9))
	}
	if v.Get("file") != nil || v.Get("format") != nil {
		p.machines(v, &pool)
		p.driver(v.Get("driver"), &pool)
		return pool
	}
	p.Require(v, "the pool", "count", "1")
	p.cards(v.Get("gpu"), &pool)
	p.driver(v.Get("driver"), &pool)
	return pool
}

func (p *parser) nodeLabels(v *source.Value) map[string]string {
	labels := map[string]string{}
	for _, label := range p.Entries(v) {
		p.labelKey(label.Position, "label name", label.Key)
		if label.Key == "fleetsim.io/pool" {
			p.Add(label.Position, "the label "+label.Key+" always holds the pool's name", "remove it")
		}
		labels[label.Key] = p.labelValue(label, "label value")
	}
	return labels
}

func (p *parser) nodeTaints(v *source.Value) []corev1.Taint {
	var taints []corev1.Taint
	for _, item := range p.List(v) {
		if !p.Mapping(item, "a taint", keysIn[nodeTaintForm]()...) {
			continue
		}
		var taint corev1.Taint
		taint.Key, taint.Value = p.taint(item)
		taint.Effect = source.Choice(&p.Reader, p.Require(item, "the taint", "effect", "NoSchedule"), "", nodeEffects...)
		if slices.ContainsFunc(taints, func(earlier corev1.Taint) bool { return earlier.MatchTaint(&taint) }) {
			p.Add(item.Position, "an earlier taint has the same key and effect", "keep one of them")
		}
		taints = append(taints, taint)
	}
	return taints
}

func (p *parser) deviceEffect(v *source.Value, fallback resourcev1.DeviceTaintEffect) resourcev1.DeviceTaintEffect {
	return source.Choice(&p.Reader, v, fallback, deviceEffects...)
}

func (p *parser) cards(v *source.Value, pool *Pool) {
	if !p.Mapping(v, "a pool's gpu", keysIn[cardsForm]()...) {
		return
	}
	before := len(p.Problems)
	spec := &gpu.Spec{
		Model:  catalogueName(p.String(p.Require(v, "gpu", "model", "H100-80GB"))),
		Count:  p.count(p.Require(v, "gpu", "count", "8"), 1, MaxDevices),
		Mode:   source.Choice(&p.Reader, v.Get("mode"), gpu.Whole, modes...),
		Shares: int(p.Int(v.Get("shares"), 0, 1, MaxPods)),
	}
	for _, profile := range p.List(v.Get("layout")) {
		spec.Layout = append(spec.Layout, strings.ToLower(p.String(profile)))
	}
	for _, item := range p.List(v.Get("taints")) {
		if p.Mapping(item, "a taint", keysIn[cardTaintForm]()...) {
			taint := resourcev1.DeviceTaint{Effect: p.deviceEffect(p.Require(item, "the taint", "effect", "NoSchedule"), "")}
			taint.Key, taint.Value = p.taint(item)
			spec.Taints = append(spec.Taints, taint)
		}
	}
	errs := spec.Validate()
	if len(p.Problems) > before {
		// The other errors may be about stand-in values.
		errs = slices.DeleteFunc(errs, func(err gpu.SpecError) bool { return err.Field != "model" || spec.Model == "" })
	}
	for i, err := range errs {
		if closest := source.Closest(spec.Model, gpu.Models()); err.Field == "model" && closest != "" {
			errs[i].Fix = fmt.Sprintf("did you mean %s? Otherwise %s", closest, err.Fix)
		}
	}
	p.addSpecErrors(v, errs)
	pool.GPU, pool.Failures = spec, p.failures(v.Get("failures"), spec)
}

// catalogueName spells a known model as the catalogue does.
func catalogueName(name string) string {
	if model, ok := gpu.Lookup(name); ok {
		return model.Name
	}
	return name
}

func (p *parser) failures(v *source.Value, spec *gpu.Spec) *Failures {
	if !p.Mapping(v, "failures", keysIn[failuresForm]()...) {
		return nil
	}
	if p.s.Until == nil {
		p.Add(v.Position, "cards that fail at random go on failing for ever", "give the scenario an end, as in until: 30d")
	}
	if spec.Mode == gpu.Plugin {
		p.Add(v.Position, "mode plugin publishes no devices that could fail", "use mode: whole, or a failNodes event")
	}
	return &Failures{
		Position:        v.Position,
		MeanTimeBetween: p.positiveDuration(p.Require(v, "failures", "meanTimeBetween", "30d")),
		Repair:          *cmp.Or(p.lifetime(p.Require(v, "failures", "repair", "4h")), &Lifetime{}),
		Effect:          p.deviceEffect(v.Get("effect"), resourcev1.DeviceTaintEffectNoExecute),
	}
}

// machines reads a pool whose nodes are the rows of a file.
func (p *parser) machines(v *source.Value, pool *Pool) {
	for _, key := range []string{"cpu", "memory", "gpu"} {
		if clash := v.Get(key); clash != nil {
			p.Add(clash.Position, fmt.Sprintf("the file gives each node its %s", key), "remove "+key+", or file and format")
		}
	}
	format := source.Choice(&p.Reader, p.Require(v, "a pool from a file", "format", string(trace.Alibaba2023)), "", nodeListFormats...)
	path, data, ok := p.file(p.Require(v, "a pool with a format", "file", "nodes.csv"))
	if !ok || format == "" {
		return
	}
	machines, notes, err := trace.ReadMachines(path, data, MaxNodes)
	if p.Merge(v.Position, err); err != nil {
		return
	}
	pool.Machines, p.s.Notes = machines, append(p.s.Notes, notes...)
	for i, machine := range machines {
		if spec := pool.Node(i).GPU; spec != nil {
			for _, err := range spec.Validate() {
				p.Add(source.Position{File: path, Line: machine.Line}, err.Cause, err.Fix)
			}
		}
	}
	count := v.Get("count")
	if count == nil {
		pool.Count = len(machines)
	} else if p.checkRows(count.Position, pool, pool.Count); pool.Count < len(machines) {
		p.note(count.Position, "the pool starts with the first %d of the %d nodes in %s", pool.Count, len(machines), path)
	}
}

// checkRows refuses to grow a pool past the end of its file.
func (p *parser) checkRows(at source.Position, pool *Pool, count int) {
	if rows := len(pool.Machines); pool.Machines != nil && count > rows {
		p.Add(at, fmt.Sprintf("the pool %s cannot have %d nodes, because its file lists %d", pool.Name, count, rows), fmt.Sprintf("use at most %d, or add rows", rows))
	}
}
