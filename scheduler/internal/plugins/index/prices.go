package index

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fleetsim/fleetsim/scheduler/internal/plugins/packing"
)

// Ask is the devices that a pod wants: from claims, from a device plugin, or from whichever the node has.
type Ask struct {
	Shape    *Shape
	Resource corev1.ResourceName
	Amount   int64
}

// Stock is a device plugin's resource on one node.
type Stock struct{ Total, Free int64 }

// Market is all that a price depends on, apart from the node's slices and allocations.
type Market struct {
	Mix     *packing.Mix[Ask]
	Free    packing.Host
	Plugins map[corev1.ResourceName]Stock
}

// Bid is a pod to be priced.
type Bid struct {
	Ask  Ask
	Need packing.Host
}

type prices struct {
	market      Market
	cards       packing.Cards // the node's own, then one for each device plugin resource
	pluginCards map[corev1.ResourceName]int32
	pricer      *packing.Pricer
	placements  map[Bid]packing.Placement
}

// maxPluginCards caps the worth of a device plugin's resource, which may count megabytes rather than cards.
const maxPluginCards = 16

func (n *Node) pricesIn(market Market) *prices {
	if p := n.prices; p != nil && p.market.Mix == market.Mix && p.market.Free == market.Free && maps.Equal(p.market.Plugins, market.Plugins) {
		return p
	}
	p := &prices{market: market, cards: slices.Clip(n.cards), placements: map[Bid]packing.Placement{}}
	if len(market.Plugins) > 0 {
		p.pluginCards = map[corev1.ResourceName]int32{}
		for _, name := range slices.Sorted(maps.Keys(market.Plugins)) {
			stock := market.Plugins[name]
			p.pluginCards[name] = int32(len(p.cards))
			p.cards = append(p.cards, packing.Card{Size: float64(min(stock.Total, maxPluginCards)), Total: []int64{stock.Total}, Free: []int64{stock.Free}})
		}
	}
	wants := make([]packing.Want, len(market.Mix.Shapes))
	for i, ask := range market.Mix.Shapes {
		if option, found := p.pluginOption(ask); found {
			wants[i] = packing.Want{Offer: packing.NewOffer([]packing.Option{option}), Count: 1}
		} else {
			wants[i] = n.want(ask.Shape)
		}
	}
	p.pricer = packing.NewPricer(p.cards, market.Free, market.Mix.Classes, wants)
	n.prices = p
	return p
}

func (p *prices) pluginOption(ask Ask) (packing.Option, bool) {
	card, found := p.pluginCards[ask.Resource]
	if !found {
		return packing.Option{}, false
	}
	return packing.Option{Take: []int64{ask.Amount}, Device: -1, Card: card, Part: packing.Shared}, true
}

// want lets the first request that has devices here stand for the whole shape.
func (n *Node) want(shape *Shape) packing.Want {
	if shape != nil {
		for _, request := range shape.requests {
			for _, a := range request {
				if o := n.offer(a); len(o.Options()) > 0 && !a.admin {
					return packing.Want{Offer: o.Offer, Count: a.count}
				}
			}
		}
	}
	return packing.Want{}
}

// Price returns the cheapest placement of a pod that Check has found to fit.
// Its Ask has a Shape only if the pod needs an allocation on this node.
func (n *Node) Price(object *corev1.Node, market Market, bid Bid) packing.Placement {
	n.lock(object)
	defer n.mutex.Unlock()
	return n.price(market, bid)
}

func (n *Node) price(market Market, bid Bid) packing.Placement {
	p := n.pricesIn(market)
	placement, known := p.placements[bid]
	if known {
		return placement
	}
	var options []packing.Option
	switch verdict := n.verdicts[bid.Ask.Shape]; {
	case verdict == nil:
	case verdict.chosen != nil:
		placement, known = p.pricer.Best(n.offer(verdict.chosen).Offer, verdict.chosen.count, bid.Need), true
		options = placement.Options
	default:
		options = n.optionsOf(bid.Ask.Shape, verdict.results)
	}
	if option, found := p.pluginOption(bid.Ask); found {
		options, known = append(slices.Clip(options), option), false
	}
	if !known {
		placement = p.pricer.Price(options, bid.Need)
	}
	const maxPlacements = 256
	if len(p.placements) < maxPlacements {
		p.placements[bid] = placement
	}
	return placement
}

// optionsOf translates the allocator's choice, as far as it lies in plain pools.
func (n *Node) optionsOf(shape *Shape, results []resourceapi.AllocationResult) []packing.Option {
	var options []packing.Option
	for claim, allocation := range results {
		for _, result := range allocation.Devices.Results {
			a, device := shape.alternativeFor(claim, result.Request), n.position(result)
			offered := n.offer(a).Options()
			i := slices.IndexFunc(offered, func(o packing.Option) bool { return o.Device == device })
			if i >= 0 && !a.admin && !n.odd {
				options = append(options, offered[i])
			}
		}
	}
	return options
}

func (n *Node) position(result resourceapi.DeviceRequestAllocationResult) int32 {
	first := 0
	for _, p := range n.pools {
		if p.id == (poolID{result.Driver, result.Pool}) {
			return int32(first + p.position(result.Device))
		}
		first += len(p.devices)
	}
	return -1
}

// Cheapest shows the allocator the devices that strand the least, for a pod that Check has found to fit.
// It reports false if it has nothing better than the node as published, and whether it ran the allocator.
func (n *Node) Cheapest(ctx context.Context, object *corev1.Node, query Query, market Market, bid Bid) (view View, found, searched bool) {
	n.lock(object)
	defer n.mutex.Unlock()
	verdict := n.verdicts[query.Shape]
	if verdict == nil || !verdict.Fits {
		return View{}, false, false
	}
	placement := n.price(market, bid)
	if verdict.chosen != nil {
		view = n.narrowed(placement.Options)
		return view, len(view.Slices) > 0, false
	}
	if n.odd || !n.predictable(query.Shape) {
		return View{}, false, false
	}
	// Order is the only control over a search with constraints or several requests.
	view = n.cheapestFirst(query.Shape, bid.Need)
	other, err := n.search(ctx, query, view)
	if err != nil || !other.Fits || other.Preference < verdict.Preference {
		return View{}, false, true
	}
	price := n.prices.pricer.Price(n.optionsOf(query.Shape, other.results), bid.Need)
	before := n.prices.pricer.Price(n.optionsOf(query.Shape, verdict.results), bid.Need)
	return view, cmp.Or(cmp.Compare(price.Tier, before.Tier), cmp.Compare(price.Cost, before.Cost)) < 0, true
}

// cheapestFirst sorts the devices of each plain pool by what each would cost alone.
func (n *Node) cheapestFirst(shape *Shape, need packing.Host) View {
	alone := map[int]packing.Placement{}
	for _, request := range shape.requests {
		for _, a := range request {
			for _, o := range n.offer(a).Options() {
				if worst, priced := alone[int(o.Device)]; n.cards[o.Card].Fits(o) && (!priced || o.Tier > worst.Tier) {
					alone[int(o.Device)] = n.prices.pricer.Price([]packing.Option{o}, need)
				}
			}
		}
	}
	view, first := View{pools: n.pools}, 0
	for _, p := range n.pools {
		shown := p.slices
		if p.plain() {
			order := make([]int, len(p.devices))
			for i := range order {
				order[i] = i
			}
			slices.SortStableFunc(order, func(i, j int) int {
				a, b := alone[first+i], alone[first+j]
				return cmp.Or(cmp.Compare(a.Tier, b.Tier), cmp.Compare(a.Cost, b.Cost))
			})
			shown = p.showing(order)
		}
		view.Slices, first = append(view.Slices, shown...), first+len(p.devices)
	}
	return view
}
