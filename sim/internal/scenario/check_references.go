package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/source"
	"github.com/fleetsim/fleetsim/sim/internal/trace"
)

// checkReferences makes sure that every workload, pool, node and card that is named exists at that time.
func (p *parser) checkReferences() {
	p.checkWorkloadOrder()
	stock := p.newInventory()
	for _, i := range p.s.eventOrder() {
		event, action := &p.s.Events[i], p.actionValues[i]
		if event.After != "" {
			p.workloadNamed(event.Position, event.After)
		}
		if until := p.s.Until; until != nil && event.At > *until && event.Kind == Expect {
			p.Add(event.Position, fmt.Sprintf("the run ends at %s, so an expectation at %s would never be judged", until, event.At), "move it earlier, or raise until")
		} else if until != nil && event.At > *until {
			p.note(event.Position, "the run ends at %s, before this %s at %s", until, event.Kind, event.At)
		}
		switch {
		case event.ScaleFleet != nil:
			if pool := p.pool(action.Get("pool").Position, event.ScaleFleet.Pool); pool != nil {
				p.checkRows(action.Get("count").Position, pool, event.ScaleFleet.Count)
				stock.now[pool.Name] = event.ScaleFleet.Count
			}
		case event.Nodes() != nil:
			p.checkNodeSet(event, action, stock)
		case event.Taint() != nil:
			p.checkDeviceTaint(event, action, stock)
		}
	}
}

// eventOrder lists the events' indexes by time. Those that wait for a workload come last.
func (s *Scenario) eventOrder() []int {
	order := make([]int, len(s.Events))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := &s.Events[i], &s.Events[j]
		return cmp.Or(cmp.Compare(min(len(a.After), 1), min(len(b.After), 1)), cmp.Compare(a.At, b.At))
	})
	return order
}

func (p *parser) workloadNamed(at source.Position, name string) {
	if p.s.Workload(name) != nil {
		return
	}
	var names []string
	for i := range p.s.Workloads {
		names = append(names, p.s.Workloads[i].Name)
	}
	p.Add(at, "after names no workload: "+source.Quote(name), source.Suggest(name, names))
}

func (p *parser) checkWorkloadOrder() {
	after := map[string]string{}
	for i := range p.s.Workloads {
		after[p.s.Workloads[i].Name] = p.s.Workloads[i].After
	}
	walkedFrom := map[string]int{}
	for i := range p.s.Workloads {
		w := &p.s.Workloads[i]
		if _, known := after[w.After]; w.After != "" && !known {
			p.workloadNamed(w.LineOf("after"), w.After)
		}
		if until := p.s.Until; until != nil && w.Start > *until {
			p.note(w.LineOf("start"), "the run ends at %s, before %s starts", until, w.Name)
		} else if until != nil && w.Trace != nil {
			if late := slices.IndexFunc(w.Trace.Jobs, func(job trace.Job) bool { return job.Submit > *until-w.Start }); late >= 0 {
				p.note(w.LineOf("trace"), "the run ends at %s, which leaves out the last %d of the %d jobs of %s",
					until, len(w.Trace.Jobs)-late, len(w.Trace.Jobs), w.Name)
			}
		}
		var chain []string
		name := w.Name
		for ; name != "" && walkedFrom[name] == 0; name = after[name] {
			walkedFrom[name], chain = i+1, append(chain, name)
		}
		if walkedFrom[name] == i+1 {
			circle := append(chain[slices.Index(chain, name):], name)
			p.Add(p.s.Workload(name).LineOf("after"), "workloads wait for each other in a circle: "+strings.Join(circle, " after "), "remove one after")
		}
	}
}

// pool returns the pool of that name. It returns nil for one that is unknown, which it reports, or has mistakes.
func (p *parser) pool(at source.Position, name string) *Pool {
	pool := p.s.Pool(name)
	if pool == nil {
		var names []string
		for i := range p.s.Fleet {
			names = append(names, p.s.Fleet[i].Name)
		}
		p.Add(at, "the fleet has no pool "+source.Quote(name), source.Suggest(name, names))
	}
	if p.broken[name] {
		return nil
	}
	return pool
}

// inventory follows the fleet through the events.
type inventory struct {
	now, peak map[string]int
	// untimed names the pools that are scaled after a workload, at a time that only the run can tell.
	untimed map[string]bool
	// fromManifests names the Node objects.
	fromManifests map[string]bool
	// ownSlices says that manifests publish devices, of which nothing more is known here.
	ownSlices bool
	taints    map[addedTaint]bool
}

type addedTaint struct {
	key  string
	form TaintForm
}

func (p *parser) newInventory() *inventory {
	stock := &inventory{
		now: map[string]int{}, peak: map[string]int{}, untimed: map[string]bool{},
		fromManifests: map[string]bool{}, taints: map[addedTaint]bool{},
	}
	for i := range p.s.Fleet {
		pool := &p.s.Fleet[i]
		stock.now[pool.Name], stock.peak[pool.Name] = pool.Count, p.s.PeakCount(pool)
		for _, spec := range pool.gpuSpecs() {
			for _, taint := range spec.Taints {
				stock.taints[addedTaint{taint.Key, InSlice}] = true
			}
		}
	}
	for _, event := range p.s.Events {
		if taint := event.TaintDevices; taint != nil {
			stock.taints[addedTaint{taint.Key, taint.As}] = true
		}
		if event.ScaleFleet != nil && event.After != "" {
			stock.untimed[event.ScaleFleet.Pool] = true
		}
	}
	for _, object := range p.s.Applied() {
		stock.ownSlices = stock.ownSlices || object.Kind == "ResourceSlice"
		if object.APIVersion == "v1" && object.Kind == "Node" {
			stock.fromManifests[object.Name] = true
		}
	}
	return stock
}

// at is the most nodes that the pool can have when the event acts.
func (stock *inventory) at(event *Event, pool *Pool) int {
	if event.After != "" || stock.untimed[pool.Name] {
		return stock.peak[pool.Name]
	}
	return stock.now[pool.Name]
}

// node returns the pool and index of a node that exists at the event. The pool is nil if it does not,
// which is reported, or if nothing more is known of it.
func (p *parser) node(v *source.Value, event *Event, stock *inventory) (*Pool, int) {
	name := v.Text
	pool, index := p.s.PoolOf(name)
	switch {
	case stock.fromManifests[name] || pool != nil && p.broken[pool.Name]:
	case pool == nil && len(stock.fromManifests) > 0 && len(p.s.Fleet) == 0:
		p.Add(v.Position, "there is no node "+source.Quote(name), source.Suggest(name, slices.Sorted(maps.Keys(stock.fromManifests))))
	case pool == nil:
		var examples []string
		for i := range p.s.Fleet {
			examples = append(examples, p.s.Fleet[i].NodeName(0))
		}
		p.Add(v.Position, "there is no node "+source.Quote(name), "nodes are named after their pool and count from 0: "+source.Suggest(name, examples))
	case index < stock.at(event, pool):
		return pool, index
	case stock.at(event, pool) == 0:
		p.Add(v.Position, fmt.Sprintf("there is no node %s at that time: the pool is empty", name), "raise the pool's count, or scale it first")
	default:
		p.Add(v.Position, fmt.Sprintf("there is no node %s at that time: the pool has %d", name, stock.at(event, pool)),
			fmt.Sprintf("use %s to %s", pool.NodeName(0), pool.NodeName(stock.at(event, pool)-1)))
	}
	return nil, 0
}

func (p *parser) checkNodeSet(event *Event, action *source.Value, stock *inventory) {
	for _, name := range source.OneOrMore(action.Get("names")) {
		p.node(name, event, stock)
	}
	if action.Get("pool") == nil {
		return
	}
	set := event.Nodes()
	if pool := p.pool(action.Get("pool").Position, set.Pool); pool != nil && set.Count > stock.at(event, pool) {
		p.Add(action.Get("count").Position, fmt.Sprintf("%s asks for %d nodes, but %s has %d at that time", event.Kind, set.Count, pool.Name, stock.at(event, pool)),
			"lower count, or leave it out for the whole pool")
	}
}

func (p *parser) checkDeviceTaint(event *Event, action *source.Value, stock *inventory) {
	taint, target := event.Taint(), cmp.Or(action.Get("node"), action.Get("pool"))
	if event.Kind == UntaintDevices {
		p.matchRemoval(taint, action, stock)
	}
	var pool *Pool
	var first, last int
	if target.Key == "node" {
		pool, first = p.node(target, event, stock)
		last = first
	} else if pool = p.pool(target.Position, taint.Pool); pool != nil {
		last = len(pool.Machines) - 1
	}
	if pool == nil {
		return
	}
	cards := 0
	for i := first; i <= max(first, last) && (pool.Machines == nil || i < len(pool.Machines)); i++ {
		if spec := pool.Node(i).GPU; spec != nil {
			cards = max(cards, spec.Count)
		}
	}
	switch {
	case cards == 0 && !stock.ownSlices:
		p.Add(target.Position, target.Text+" has no GPUs to taint", "name a node or pool with a gpu key")
	case pool.GPU != nil && pool.GPU.Mode == gpu.Plugin:
		p.Add(target.Position, target.Text+" is in mode plugin, which publishes no devices to taint", "use mode: whole, or failNodes or drainNodes")
	case cards > 0 && taint.GPU != nil && *taint.GPU >= cards:
		p.Add(action.Get("gpu").Position, fmt.Sprintf("%s has no card %d", target.Text, *taint.GPU), fmt.Sprintf("cards count from 0: use 0 to %d", cards-1))
	}
}

// matchRemoval gives a removal the form in which its taint was added, unless it names one.
func (p *parser) matchRemoval(removal *DeviceTaint, action *source.Value, stock *inventory) {
	added := func(form TaintForm) bool { return stock.taints[addedTaint{removal.Key, form}] }
	switch {
	case removal.As != "":
	case added(InSlice) && added(AsRule):
		p.Add(action.Position, "the taint "+removal.Key+" is added both in slices and as a rule", "say which to remove, with as: slice or as: rule")
	case added(AsRule):
		removal.As = AsRule
	default:
		removal.As = InSlice
	}
}
