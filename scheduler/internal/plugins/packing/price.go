package packing

import (
	"math"
	"slices"
)

// hostShortage is the fraction lost of the cards that a class could use but for the node's CPU or memory.
const hostShortage = 0.3

// These costs, in cards, decide between placements that the known demand can hardly tell apart.
const (
	blockedParts = 0.05 // for closing all of a card's partitions to requests not yet seen
	looseCard    = 1e-2 // for each card's worth left free on the cards taken
	looseNode    = 1e-3 // for each card left free on the node
	looseHost    = 1e-9 // for each CPU left free on the node
)

// Want is how one shape of request stands on one node. A nil Offer means that nothing there suits it.
type Want struct {
	Offer *Offer
	Count int
}

// Placement is a choice of devices and its price.
type Placement struct {
	Options []Option
	Tier    Tier    // of the worst device
	Cost    float64 // the cards that the mix can no longer use on the node
}

// Pricer prices placements on one node in one state. Not safe for concurrent use.
type Pricer struct {
	cards   Cards
	host    Host
	classes []Class
	wants   []Want
	options [][]Option // by card, then shape
	rooms   []room     // by card, then shape
	totals  []room     // by shape
	value   float64
}

// room is what one shape could still get.
type room struct {
	usable  float64 // the free worth that it has access to
	filled  float64 // the worth that it would take, given pods enough
	takes   float64 // the number of times that it could take a device
	devices int     // the number of devices that one pod could have
}

func (r *room) add(other room, sign int) {
	r.usable += float64(sign) * other.usable
	r.filled += float64(sign) * other.filled
	r.takes += float64(sign) * other.takes
	r.devices += sign * other.devices
}

// NewPricer takes the node's cards and free host resources, and a Want for each shape of the classes.
func NewPricer(cards Cards, free Host, classes []Class, wants []Want) *Pricer {
	p := &Pricer{
		cards: cards, host: free, classes: classes, wants: wants,
		options: make([][]Option, len(cards)*len(wants)),
		rooms:   make([]room, len(cards)*len(wants)),
		totals:  make([]room, len(wants)),
	}
	for shape, want := range wants {
		if want.Offer == nil {
			continue
		}
		for _, options := range want.Offer.byCard {
			p.options[int(options[0].Card)*len(wants)+shape] = options
		}
	}
	for card := range cards {
		p.measure(int32(card))
	}
	p.value = p.valueWith(free)
	return p
}

// measure brings one card's rooms, and so the totals, up to date.
func (p *Pricer) measure(card int32) {
	c, first := &p.cards[card], int(card)*len(p.wants)
	free := c.worth(c.Free)
	for shape := range p.wants {
		now := c.room(p.options[first+shape], free)
		if before := p.rooms[first+shape]; now != before {
			p.totals[shape].add(before, -1)
			p.totals[shape].add(now, +1)
			p.rooms[first+shape] = now
		}
	}
}

func (c *Card) room(options []Option, free float64) room {
	for i, o := range options {
		if !c.Fits(o) {
			continue
		}
		if o.Part == Shared {
			return c.sharedRoom(o, free)
		}
		c.Take(o)
		r := c.room(options[i+1:], 0)
		c.release(o)
		worth := c.worth(o.Take)
		r.add(room{usable: worth, filled: worth, takes: 1, devices: 1}, +1)
		return r
	}
	return room{}
}

func (c *Card) sharedRoom(o Option, free float64) room {
	const plenty = 1 << 10 // stands for the takes of a request that consumes nothing
	takes := int64(plenty)
	for i, amount := range o.Take {
		if amount > 0 {
			takes = min(takes, c.Free[i]/amount)
		}
	}
	filled := float64(takes) * c.worth(o.Take)
	return room{usable: free, filled: filled, takes: float64(takes), devices: 1}
}

// valueWith is the worth that a pod drawn from the mix could use on the node. This is the complement
// of fragmentation in Weng et al., "Beware of Fragmentation" (USENIX ATC 2023), with a charge added
// for cards that the node has too little CPU or memory to feed.
func (p *Pricer) valueWith(free Host) float64 {
	value := 0.0
	for _, class := range p.classes {
		r, count := &p.totals[class.Shape], p.wants[class.Shape].Count
		if r.devices == 0 || r.devices < count || class.Host.MilliCPU > free.MilliCPU || class.Host.Memory > free.Memory {
			continue
		}
		pods := math.Inf(1)
		if class.Host.MilliCPU > 0 {
			pods = float64(free.MilliCPU) / float64(class.Host.MilliCPU)
		}
		if class.Host.Memory > 0 {
			pods = min(pods, float64(free.Memory)/float64(class.Host.Memory))
		}
		usable := r.usable
		if takes := pods * float64(count); takes < r.takes {
			usable -= hostShortage * (usable - takes*r.filled/r.takes)
		}
		value += class.Share * usable
	}
	return value
}

// Best returns the cheapest placement that it finds for a pod, choosing one device at a time.
// The offer must hold count devices. A pod that wants none has a count of 0.
func (p *Pricer) Best(offer *Offer, count int, need Host) Placement {
	taken := make([]Option, 0, count)
	for len(taken) < count {
		next, found := p.cheapest(offer, taken, need)
		if !found {
			// The choices so far block the rest, so settle for any set that fits.
			p.release(taken)
			return p.Price(p.cards.FirstFit(offer, count), need)
		}
		p.take(next)
		taken = append(taken, next)
	}
	p.release(taken)
	slices.SortFunc(taken, func(a, b Option) int { return int(a.Device - b.Device) })
	return p.Price(taken, need)
}

func (p *Pricer) cheapest(offer *Offer, taken []Option, need Host) (best Option, found bool) {
	bestCost := 0.0
	for i, options := range offer.byCard {
		if len(taken) == 0 && slices.ContainsFunc(offer.byCard[:i], func(earlier []Option) bool { return p.alike(earlier, options) }) {
			continue
		}
		for _, o := range options {
			if !p.cards[o.Card].Fits(o) || found && o.Tier > best.Tier ||
				slices.ContainsFunc(taken, func(t Option) bool { return t.Device == o.Device }) {
				continue
			}
			if cost := p.cost([]Option{o}, need); !found || o.Tier < best.Tier || cost < bestCost {
				best, bestCost, found = o, cost, true
			}
		}
	}
	return best, found
}

// alike reports whether two cards would give the same prices, so that one can be skipped.
func (p *Pricer) alike(a, b []Option) bool {
	x, y, n := int(a[0].Card), int(b[0].Card), len(p.wants)
	return p.cards[x].Held == p.cards[y].Held &&
		slices.Equal(p.cards[x].Free, p.cards[y].Free) && slices.Equal(p.cards[x].Total, p.cards[y].Total) &&
		slices.Equal(p.rooms[x*n:][:n], p.rooms[y*n:][:n]) &&
		slices.EqualFunc(a, b, func(a, b Option) bool { return a.Tier == b.Tier && slices.Equal(a.Take, b.Take) })
}

// Price prices devices that fit together.
func (p *Pricer) Price(options []Option, need Host) Placement {
	placement := Placement{Options: options, Cost: p.cost(options, need)}
	for i, o := range options {
		if i == 0 || o.Tier > placement.Tier {
			placement.Tier = o.Tier
		}
	}
	return placement
}

func (p *Pricer) cost(options []Option, need Host) float64 {
	left := Host{p.host.MilliCPU - need.MilliCPU, p.host.Memory - need.Memory}
	cost := looseHost * float64(left.MilliCPU) / 1000
	for _, o := range options {
		card := &p.cards[o.Card]
		open := card.openParts()
		p.take(o)
		cost += blockedParts*(open-card.openParts()) + looseCard*card.worth(card.Free)
	}
	for i := range p.cards {
		cost += looseNode * p.cards[i].worth(p.cards[i].Free)
	}
	cost += p.value - p.valueWith(left)
	p.release(options)
	// Rounding hides the order in which floats were summed, so that equal states cost the same.
	const grain = 1e10
	return math.Round(cost*grain) / grain
}

// openParts is the fraction of the card's partitions, by worth, that can still be taken.
func (c *Card) openParts() float64 {
	open, all := 0.0, 0.0
	for part, take := range c.Parts {
		worth := c.worth(take)
		all += worth
		if c.Fits(Option{Take: take, Part: int8(part)}) {
			open += worth
		}
	}
	if all == 0 {
		return 0
	}
	return open / all
}

func (p *Pricer) take(o Option) {
	p.cards[o.Card].Take(o)
	p.measure(o.Card)
}

func (p *Pricer) release(options []Option) {
	for _, o := range options {
		p.cards[o.Card].release(o)
		p.measure(o.Card)
	}
}
