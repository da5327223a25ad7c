// Package index keeps the cluster's devices and allocations by pool and by node, and answers
// whether claims fit a node without looking at any other node.
//
// It changes only in Sync, on the scheduling goroutine, so one scheduling cycle sees one state.
// Between two calls of Sync, any goroutine may ask about any node.
package index

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/selector"
)

// Config says which features the scheduler has.
type Config struct {
	Informers  informers.SharedInformerFactory // nil when dynamic resource allocation is off
	Features   structured.Features
	CEL        dracel.Features
	TaintRules bool
}

// Index is shared by all the profiles of one scheduler.
type Index struct {
	features structured.Features
	cel      *dracel.Cache

	sliceChanges *changes[resourceapi.ResourceSlice]
	slices       map[string]*resourceapi.ResourceSlice
	rules        *taintRules
	*claims

	pools        map[poolID]*pool
	roaming      sets.Set[*pool] // pools that reach nodes other than by name
	roamingEpoch uint64
	tainted      sets.Set[*pool]
	doubtful     sets.Set[*pool] // pools with counters that are not plain

	nodesMutex sync.RWMutex
	nodes      map[string]*Node
	byObject   map[*corev1.Node]*Node // saves reading names, which are scattered in memory

	shapes    map[string]*Shape
	selectors map[string]*selector.Selector
	amounts   map[string][]int64 // interned, because every card of a model has the same
}

const compiledExpressions = 256

// New starts following the informers. It may be called before or after they start.
func New(config Config) (*Index, error) {
	x := &Index{
		features:  config.Features,
		cel:       dracel.NewCache(compiledExpressions, config.CEL),
		slices:    map[string]*resourceapi.ResourceSlice{},
		pools:     map[poolID]*pool{},
		roaming:   sets.New[*pool](),
		tainted:   sets.New[*pool](),
		doubtful:  sets.New[*pool](),
		nodes:     map[string]*Node{},
		byObject:  map[*corev1.Node]*Node{},
		shapes:    map[string]*Shape{},
		selectors: map[string]*selector.Selector{},
		amounts:   map[string][]int64{},
	}
	if config.Informers == nil {
		return x, nil
	}
	var err error
	if x.sliceChanges, err = follow[resourceapi.ResourceSlice](config.Informers.Resource().V1().ResourceSlices().Informer(), nil); err != nil {
		return nil, fmt.Errorf("follow ResourceSlices: %w", err)
	}
	if x.claims, err = followClaims(config.Informers.Resource().V1().ResourceClaims().Informer()); err != nil {
		return nil, fmt.Errorf("follow ResourceClaims: %w", err)
	}
	if config.TaintRules {
		x.rules = &taintRules{store: config.Informers.Resource().V1beta2().DeviceTaintRules().Informer().GetStore()}
	}
	return x, nil
}

// Sync takes in what has changed. Afterwards the index is at least as new as every event that the
// scheduling queue has had, so a pod that was woken by an event never gets an answer from before it.
func (x *Index) Sync() {
	if x.sliceChanges == nil {
		return
	}
	stale := sets.New[*pool]()
	for name, slice := range x.sliceChanges.drain(maps.Keys(x.slices)) {
		old := x.slices[name]
		if old == slice {
			continue
		}
		if old != nil {
			p := x.pool(poolOf(old))
			delete(p.published, name)
			delete(x.slices, name)
			stale.Insert(p)
		}
		if slice != nil {
			p := x.pool(poolOf(slice))
			p.published[name], x.slices[name] = slice, slice
			stale.Insert(p)
		}
	}
	if x.rules != nil {
		x.rules.sync(x.pools, stale)
	}
	for p := range stale {
		x.rebuild(p)
	}
	x.sync(x.hold)
	x.trim()
}

// trim forgets all answers once they take too much room, as when each pod has a selector of its own.
func (x *Index) trim() {
	const maxAnswers, minShapes, maxShapes, maxAmounts = 1 << 19, 64, 4096, 1 << 16
	if len(x.amounts) > maxAmounts {
		clear(x.amounts)
	}
	if len(x.shapes) <= minShapes || len(x.shapes) <= maxShapes && len(x.shapes)*len(x.nodes) <= maxAnswers {
		return
	}
	clear(x.shapes)
	clear(x.selectors)
	for _, p := range x.pools {
		clear(p.outcomes)
	}
	for name := range x.nodes {
		x.reset(name)
	}
}

// Node returns what the index knows of a node, which may be nothing.
func (x *Index) Node(object *corev1.Node) *Node {
	x.nodesMutex.RLock()
	n := x.byObject[object]
	x.nodesMutex.RUnlock()
	if n != nil {
		return n
	}
	x.nodesMutex.Lock()
	defer x.nodesMutex.Unlock()
	n = x.nodeNamed(object.Name)
	if len(x.byObject) > 2*len(x.nodes) { // each update of a node leaves an old object behind
		clear(x.byObject)
	}
	x.byObject[object] = n
	return n
}

func (x *Index) nodeNamed(name string) *Node {
	if x.nodes[name] == nil {
		x.nodes[name] = &Node{index: x}
	}
	return x.nodes[name]
}

// reset drops a node's answers, and the node too if no slice names it.
func (x *Index) reset(name string) {
	n := x.nodes[name]
	n.built, n.offers, n.verdicts, n.prices = false, nil, nil, nil
	if len(n.named) == 0 {
		delete(x.nodes, name)
		clear(x.byObject)
	}
}

// HasTaints reports whether any device has a taint that bars allocation.
func (x *Index) HasTaints() bool { return x.features.DeviceTaints && len(x.tainted) > 0 }

// HasDoubtfulCounters reports whether a pool with counters may be incomplete or invalid. Upstream sees such
// a pool from every node (GatherPools in structured/internal/incubating), and it fails requests for all devices.
func (x *Index) HasDoubtfulCounters() bool { return len(x.doubtful) > 0 }

// Taints returns the taints of an allocated device.
func (x *Index) Taints(result resourceapi.DeviceRequestAllocationResult) []resourceapi.DeviceTaint {
	if p := x.pools[poolID{result.Driver, result.Pool}]; p != nil {
		if d := p.device(result.Device); d != nil {
			return d.Taints
		}
	}
	return nil
}

// Slices returns the fleet's slices. Given a shape, it leaves out the sound pools in which no device suits it.
func (x *Index) Slices(shape *Shape) []*resourceapi.ResourceSlice {
	var all []*resourceapi.ResourceSlice
	for _, p := range slices.SortedFunc(maps.Values(x.pools), comparePools) {
		if shape == nil || !p.plain() || p.concerns(shape) {
			all = append(all, p.slices...)
		}
	}
	return all
}
