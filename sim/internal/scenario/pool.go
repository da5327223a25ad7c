package scenario

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/nodes/host"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/trace"
)

// Pool is a group of nodes. Node describes each of them, whether or not they come from a file.
type Pool struct {
	source.Position
	Name string
	// Count is the number of nodes at the start.
	Count       int
	CPU, Memory resource.Quantity
	Pods        int
	Labels      map[string]string
	Taints      []corev1.Taint
	HourlyCost  *float64
	// GPU is nil for a pool without cards, and for one from a file.
	GPU      *gpu.Spec
	Failures *Failures
	Host     host.Settings
	// Machines holds the rows of a pool from a file, which give each node its CPU, memory and cards.
	Machines []trace.Machine
	Kubelet  Kubelet
}

// Kubelet is what looks after a pool's pods.
type Kubelet string

// The kubelets.
const (
	ModelKubelet Kubelet = "model"
	KWOKKubelet  Kubelet = "kwok"
)

// Failures describes how each card of a pool fails at random.
type Failures struct {
	source.Position
	MeanTimeBetween time.Duration
	Repair          Lifetime
	Effect          resourcev1.DeviceTaintEffect
}

// Node is one node of a pool. Its maps, slices and pointers are shared with the pool: do not change them.
type Node struct {
	Name        string
	Pool        string
	CPU, Memory resource.Quantity
	Pods        int
	// Labels are the scenario's own, without the pool's label or those of its cards.
	Labels     map[string]string
	Taints     []corev1.Taint
	GPU        *gpu.Spec // nil without cards
	HourlyCost *float64
}

// NodeName names node i, as in h100-0.
func (p *Pool) NodeName(i int) string { return p.Name + "-" + strconv.Itoa(i) }

// Node describes node i. After a scaleFleet event, i may be past Count.
func (p *Pool) Node(i int) Node {
	node := Node{
		Name: p.NodeName(i), Pool: p.Name, CPU: p.CPU, Memory: p.Memory, Pods: p.Pods,
		Labels: p.Labels, Taints: p.Taints, GPU: p.GPU, HourlyCost: p.HourlyCost,
	}
	if p.Machines != nil {
		machine := p.Machines[i]
		node.CPU = *resource.NewMilliQuantity(machine.MilliCPU, resource.DecimalSI)
		node.Memory = *resource.NewQuantity(machine.Memory, resource.BinarySI)
		if machine.GPUs > 0 {
			node.GPU = &gpu.Spec{Model: machine.Model, Count: machine.GPUs, Mode: gpu.Fractional}
		}
	}
	return node
}

// Nodes lists the nodes that exist at the start, pool by pool.
func (s *Scenario) Nodes() []Node {
	var nodes []Node
	for p := range s.Fleet {
		for i := range s.Fleet[p].Count {
			nodes = append(nodes, s.Fleet[p].Node(i))
		}
	}
	return nodes
}

// Pool returns the pool of that name, or nil.
func (s *Scenario) Pool(name string) *Pool {
	for i := range s.Fleet {
		if s.Fleet[i].Name == name {
			return &s.Fleet[i]
		}
	}
	return nil
}

// PoolOf returns the pool and index that a node's name stands for, whether or not that node exists
// at the moment. The pool is nil for any other name.
func (s *Scenario) PoolOf(node string) (pool *Pool, index int) {
	name, index, ok := splitOrdinal(node)
	if !ok {
		return nil, 0
	}
	return s.Pool(name), index
}

// splitOrdinal undoes the naming of nodes and pods.
func splitOrdinal(name string) (prefix string, index int, ok bool) {
	dash := strings.LastIndexByte(name, '-')
	index, err := strconv.Atoi(name[dash+1:])
	if dash < 0 || err != nil || strconv.Itoa(index) != name[dash+1:] {
		return "", 0, false
	}
	return name[:dash], index, true
}

// GPUSpecs lists the kinds of cards in the fleet, as gpu.Request.Demand wants them. An empty pool
// counts too, since it may grow.
func (s *Scenario) GPUSpecs() []gpu.Spec {
	specs := slices.Clone(s.Import.Cards)
	for i := range s.Fleet {
		specs = append(specs, s.Fleet[i].gpuSpecs()...)
	}
	return specs
}

func (p *Pool) gpuSpecs() []gpu.Spec {
	if p.GPU != nil {
		return []gpu.Spec{*p.GPU}
	}
	var specs []gpu.Spec
	seen := map[string]bool{}
	for i, machine := range p.Machines {
		if machine.GPUs > 0 && !seen[machine.Model] {
			seen[machine.Model] = true
			specs = append(specs, *p.Node(i).GPU)
		}
	}
	return specs
}

// Cards counts the fleet's cards at the start.
func (s *Scenario) Cards() int {
	cards := 0
	for i := range s.Fleet {
		cards += s.Fleet[i].sum(s.Fleet[i].Count, func(spec gpu.Spec) int { return spec.Count })
	}
	return cards
}

// sum adds up a figure over the cards of the pool's first count nodes.
func (p *Pool) sum(count int, perNode func(gpu.Spec) int) int {
	if p.GPU != nil {
		return count * perNode(*p.GPU)
	}
	total := 0
	for i := range min(count, len(p.Machines)) {
		if spec := p.Node(i).GPU; spec != nil {
			total += perNode(*spec)
		}
	}
	return total
}

// PeakCount is the most nodes that the pool ever has.
func (s *Scenario) PeakCount(pool *Pool) int {
	peak := pool.Count
	for _, event := range s.Events {
		if scale := event.ScaleFleet; scale != nil && scale.Pool == pool.Name {
			peak = max(peak, scale.Count)
		}
	}
	return peak
}
