package index

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/packing"
	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/selector"
)

// Node is the pools that reach one node, and the answers given for it.
type Node struct {
	index *Index
	named []*pool // the pools with a slice that names the node

	mutex sync.Mutex

	// These hold until slices or the node's labels change.
	built        bool
	object       *corev1.Node
	roamingEpoch uint64
	pools        []*pool // in the allocator's order
	broken       bool    // some node selector does not parse
	offers       map[*alternative]*offer

	// These hold until allocations change too.
	version  uint64 // the sum of the pools' versions
	cards    packing.Cards
	odd      bool // the allocations are not what the cards could have given
	verdicts map[*Shape]*Verdict
	prices   *prices
}

// offer is how the node's devices stand to one request, whatever is allocated.
type offer struct {
	*packing.Offer      // the devices of plain pools that it could have
	failing        bool // a selector raises an error on some device
	partial        bool // a device that it might have is missing from the Offer
	// barredBy is set if devices match and all are tainted against the request.
	barredBy *resourceapi.DeviceTaint
}

// lock locks the node and drops what is out of date.
func (n *Node) lock(object *corev1.Node) {
	n.mutex.Lock()
	x := n.index
	moved := !n.built || n.roamingEpoch != x.roamingEpoch ||
		len(x.roaming) > 0 && n.object != object && !maps.Equal(n.object.Labels, object.Labels)
	if n.object = object; moved {
		n.findPools()
	}
	version := uint64(0)
	for _, p := range n.pools {
		version += p.version
	}
	if moved || version != n.version {
		n.version, n.prices = version, nil
		clear(n.verdicts)
		n.countCards()
	}
}

func (n *Node) findPools() {
	x := n.index
	n.built, n.roamingEpoch, n.broken = true, x.roamingEpoch, false
	n.offers, n.verdicts = map[*alternative]*offer{}, map[*Shape]*Verdict{}
	n.pools = slices.Clone(n.named)
	for p := range x.roaming {
		reaches, broken := p.reaches(x.features, n.object)
		if n.broken = n.broken || broken; (reaches || broken) && !slices.Contains(n.named, p) {
			n.pools = append(n.pools, p)
		}
	}
	slices.SortFunc(n.pools, comparePools)
}

// countCards works out what is free on the cards of the plain pools.
func (n *Node) countCards() {
	n.cards, n.odd = n.cards[:0], false
	for _, p := range n.pools {
		if !p.plain() {
			continue
		}
		first := len(n.cards)
		for _, layout := range p.cards {
			n.cards = append(n.cards, packing.Card{Size: 1, Total: layout.total, Parts: layout.parts, Free: slices.Clone(layout.total)})
		}
		for key, h := range p.holds {
			// A device that is no longer published draws on nothing, as upstream has it.
			if i := p.position(key.device); i >= 0 {
				d := p.devices[i]
				take, ok := p.taken(d, key.share != "", h)
				n.cards[first+int(d.card)].Take(packing.Option{Take: take, Part: d.part})
				n.odd = n.odd || !ok
			}
		}
	}
	for _, card := range n.cards {
		n.odd = n.odd || slices.ContainsFunc(card.Free, func(free int64) bool { return free < 0 })
	}
}

func (p *pool) position(name string) int {
	return slices.IndexFunc(p.devices, func(d device) bool { return d.Name == name })
}

// taken returns what a hold takes from a device's card, and whether that tells the whole story.
func (p *pool) taken(d device, share bool, h hold) (take []int64, ok bool) {
	card := &p.cards[d.card]
	if d.part != packing.Shared {
		return card.parts[d.part], !share
	}
	if !share {
		return card.total, false
	}
	ok = true
	for _, name := range card.capacities {
		amount, exact := thousandths(h.consumed[name])
		take, ok = append(take, amount), ok && exact
	}
	return take, ok
}

func (n *Node) offer(a *alternative) *offer {
	if o := n.offers[a]; o != nil {
		return o
	}
	o := &offer{}
	var options []packing.Option
	var firstDevice, firstCard int32
	tolerated := false
	for _, p := range n.pools {
		for i, outcome := range p.match(a.selectors) {
			if outcome != selector.Match {
				o.failing = o.failing || outcome == selector.Failure
				continue
			}
			d := p.devices[i]
			option := packing.Option{Device: firstDevice + int32(i), Card: firstCard + d.card, Part: d.part}
			if n.index.features.DeviceTaints {
				if taint := Untolerated(d.Taints, a.tolerations); taint != nil {
					if o.barredBy == nil || taint.Key < o.barredBy.Key {
						o.barredBy = taint
					}
					continue
				}
				option.Tier = tier(d.Taints, a.tolerations)
			}
			tolerated = true
			if !p.plain() {
				o.partial = true
				continue
			}
			card := &p.cards[d.card]
			if d.part == packing.Shared || a.capacity != nil {
				take := n.index.take(a, d.Device, card)
				if o.partial = o.partial || take.inexact; !take.allowed {
					continue
				}
				option.Take = take.amounts
			}
			if d.part != packing.Shared {
				option.Take = card.parts[d.part]
			}
			options = append(options, option)
		}
		firstDevice, firstCard = firstDevice+int32(len(p.devices)), firstCard+int32(len(p.cards))
	}
	if tolerated {
		o.barredBy = nil
	}
	o.Offer = packing.NewOffer(slices.Clone(options))
	n.offers[a] = o
	return o
}

// predictable reports whether the allocator is sure to raise no error for the shape, whatever it tries.
func (n *Node) predictable(shape *Shape) bool {
	if shape.risky || n.broken {
		return false
	}
	for _, request := range shape.requests {
		if slices.ContainsFunc(request, func(a *alternative) bool { return n.offer(a).failing }) {
			return false
		}
	}
	return true
}

// BarredBy returns a taint if some request matches devices on the node but tolerates none of them.
// The allocator would then refuse the node without an error.
func (n *Node) BarredBy(object *corev1.Node, shape *Shape) *resourceapi.DeviceTaint {
	n.lock(object)
	defer n.mutex.Unlock()
	for _, request := range shape.requests {
		var taint *resourceapi.DeviceTaint
		for _, a := range request {
			o := n.offer(a)
			if o.partial || len(o.Options()) > 0 {
				taint = nil
				break
			}
			if taint == nil {
				taint = o.barredBy
			}
		}
		if taint != nil && n.predictable(shape) {
			return taint
		}
	}
	return nil
}
