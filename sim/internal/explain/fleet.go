package explain

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/fleetsim/fleetsim/nodes/gpu"
)

// fleet is every node with the devices that it can reach, and what is taken.
type fleet struct {
	features structured.Features
	sites    []*site
	devices  []*device
	pools    map[poolName]*pool
	// incomplete counts the pools that the scheduler skips for want of slices.
	incomplete int
	selectors  *selectors
}

// site is a node.
type site struct {
	index int
	node  *corev1.Node
	// requested sums the requests of its pods, and counts them under "pods".
	requested map[corev1.ResourceName]float64
	pools     []*pool
	devices   []*device
	// plugins stands in for each device plugin with as many whole cards as it advertises.
	plugins map[corev1.ResourceName][]*device
}

type poolName struct{ driver, name string }

type pool struct {
	poolName
	// slices are those of the newest generation.
	slices  []*resourcev1.ResourceSlice
	devices []*device
	sets    []resourcev1.CounterSet
	// results are the allocations from it.
	results []resourcev1.DeviceRequestAllocationResult
	// left is what remains of each counter, by set.
	left  map[string]map[string]float64
	cards map[string]*card
}

func newFleet(state State) *fleet {
	f := &fleet{features: state.Features, pools: map[poolName]*pool{}}
	sites := map[string]*site{}
	for i, node := range state.Nodes {
		sites[node.Name] = &site{index: i, node: node, requested: map[corev1.ResourceName]float64{}}
		f.sites = append(f.sites, sites[node.Name])
	}
	for _, pod := range state.Placed {
		if s := sites[pod.Spec.NodeName]; s != nil {
			for name, amount := range requestsOf(pod, true) {
				s.requested[name] += amount
			}
		}
	}
	for _, p := range f.gatherPools(state.Slices) {
		f.publish(p, sites)
	}
	for _, claim := range state.Claims {
		if claim.Status.Allocation == nil {
			continue
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			if p := f.pools[poolName{result.Driver, result.Pool}]; p != nil && (result.AdminAccess == nil || !*result.AdminAccess) {
				p.take(result)
			}
		}
	}
	f.selectors = newSelectors(f.devices, cel.NewCache(1024, cel.Features{
		EnableConsumableCapacity: state.Features.ConsumableCapacity, EnableListTypeAttributes: state.Features.ListTypeAttributes,
	}))
	return f
}

// requestsOf counts a pod as the scheduler does, which for a placed pod includes a resize under way.
func requestsOf(pod *corev1.Pod, placed bool) map[corev1.ResourceName]float64 {
	amounts := map[corev1.ResourceName]float64{corev1.ResourcePods: 1}
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: placed}) {
		if !amount.IsZero() {
			amounts[name] = number(amount)
		}
	}
	return amounts
}

// gatherPools returns the complete pools, in the allocator's order.
func (f *fleet) gatherPools(published []*resourcev1.ResourceSlice) []*pool {
	published = slices.SortedFunc(slices.Values(published), func(a, b *resourcev1.ResourceSlice) int {
		return cmp.Or(cmp.Compare(a.Spec.Driver, b.Spec.Driver), cmp.Compare(a.Spec.Pool.Name, b.Spec.Pool.Name),
			cmp.Compare(b.Spec.Pool.Generation, a.Spec.Pool.Generation), cmp.Compare(a.Name, b.Name))
	})
	var pools []*pool
	for _, slice := range published {
		name := poolName{slice.Spec.Driver, slice.Spec.Pool.Name}
		if f.pools[name] == nil {
			f.pools[name] = &pool{poolName: name, left: map[string]map[string]float64{}, cards: map[string]*card{}}
			pools = append(pools, f.pools[name])
		}
		if p := f.pools[name]; len(p.slices) == 0 || p.slices[0].Spec.Pool.Generation == slice.Spec.Pool.Generation {
			p.slices = append(p.slices, slice)
		}
	}
	pools = slices.DeleteFunc(pools, func(p *pool) bool { return int64(len(p.slices)) != p.slices[0].Spec.Pool.ResourceSliceCount })
	f.incomplete = len(f.pools) - len(pools)
	return pools
}

func (f *fleet) publish(p *pool, sites map[string]*site) {
	for _, slice := range p.slices {
		spec := &slice.Spec
		p.sets = append(p.sets, spec.SharedCounters...)
		reach := f.reach(sites, spec.NodeName, spec.AllNodes, spec.NodeSelector)
		for i := range spec.Devices {
			d := &device{Device: &spec.Devices[i], pool: p, index: len(f.devices)}
			f.devices, p.devices = append(f.devices, d), append(p.devices, d)
			if spec.PerDeviceNodeSelection != nil && *spec.PerDeviceNodeSelection {
				reach = f.reach(sites, d.NodeName, d.AllNodes, d.NodeSelector)
			}
			for _, s := range reach {
				s.devices = append(s.devices, d)
				if len(s.pools) == 0 || s.pools[len(s.pools)-1] != p {
					s.pools = append(s.pools, p)
				}
			}
		}
	}
	for _, set := range p.sets {
		p.left[set.Name] = make(map[string]float64, len(set.Counters))
		for name, counter := range set.Counters {
			p.left[set.Name][name] = number(counter.Value)
		}
	}
}

func (f *fleet) reach(sites map[string]*site, name *string, all *bool, selector *corev1.NodeSelector) []*site {
	if name != nil && *name != "" {
		if s := sites[*name]; s != nil {
			return []*site{s}
		}
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.sites), func(s *site) bool {
		matches, err := structured.NodeMatches(f.features, s.node, "", all != nil && *all, selector)
		return err != nil || !matches
	})
}

func (p *pool) device(name string) *device {
	for _, d := range p.devices {
		if d.Name == name {
			return d
		}
	}
	return nil
}

// take books an allocation. Like upstream, it forgets the counters of a device that is no longer published.
func (p *pool) take(result resourcev1.DeviceRequestAllocationResult) {
	p.results = append(p.results, result)
	d := p.device(result.Device)
	if d == nil {
		return
	}
	if !d.taken && d.consumed == nil {
		for _, consumption := range d.ConsumesCounters {
			if left := p.left[consumption.CounterSet]; left != nil {
				for name, counter := range consumption.Counters {
					left[name] -= number(counter.Value)
				}
			}
		}
	}
	if d.taken = result.ShareID == nil; !d.taken && d.consumed == nil {
		d.consumed = map[resourcev1.QualifiedName]float64{}
	}
	for name, amount := range result.ConsumedCapacity {
		if d.consumed != nil {
			d.consumed[name] += number(amount)
		}
	}
	for _, use := range gpu.Uses(d.Device, &result, p.sets...) {
		p.card(use.Card).used += use.Parts
	}
}

func (p *pool) card(name string) *card {
	if p.cards[name] == nil {
		p.cards[name] = &card{}
	}
	return p.cards[name]
}

func (s *site) allocatable(name corev1.ResourceName) float64 {
	return number(s.node.Status.Allocatable[name])
}

// maxPluginDevices bounds the stand-ins for one node's device plugin.
const maxPluginDevices = 1024

// plugin returns the node's cards of that resource. With none, DRA may provide it instead.
func (s *site) plugin(name corev1.ResourceName) []*device {
	devices, known := s.plugins[name]
	if known || s.allocatable(name) <= 0 {
		return devices
	}
	p := &pool{cards: map[string]*card{}}
	total := int(min(s.allocatable(name), maxPluginDevices))
	for i := range total {
		d := &device{Device: &resourcev1.Device{Name: strconv.Itoa(i)}, pool: p, plugin: true}
		if d.taken = float64(i) >= s.allocatable(name)-s.requested[name]; d.taken {
			p.card(d.Name).used = gpu.PartsPerCard
		}
		devices = append(devices, d)
	}
	if s.plugins == nil {
		s.plugins = map[corev1.ResourceName][]*device{}
	}
	s.plugins[name] = devices
	return devices
}
