package metrics

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

// fleet follows nodes and the use of their cards. It counts in whole parts of a card and
// whole nanoseconds, and divides once at the end, so that a half is exactly 50.
type fleet struct {
	nodes   map[string]event.Node
	sources map[string]*cardSource
	// capacity and allocated are in parts of a card, and the areas in parts times nanoseconds.
	capacity, allocated         int64
	capacityArea, allocatedArea *big.Int
	// failed holds the nodes that are down, by outage. dead is the part of allocated that is on them.
	failed   map[string]string
	dead     int64
	deadArea *big.Int
}

type cardSource struct {
	node  string
	cards int
	// parts is what claims hold of each card. A device plugin's cards are all under "".
	parts map[string]int64
	used  int64
	dead  bool
}

func newFleet() fleet {
	return fleet{
		nodes: map[string]event.Node{}, sources: map[string]*cardSource{},
		capacityArea: new(big.Int), allocatedArea: new(big.Int), deadArea: new(big.Int), failed: map[string]string{},
	}
}

// change edits a source and keeps the totals in step. Claims can outlast their cards, and then count for nothing.
func (f *fleet) change(name string, edit func(*cardSource)) {
	s := f.sources[name]
	if s == nil {
		s = &cardSource{parts: map[string]int64{}}
		f.sources[name] = s
	}
	total := func(sign int64) {
		capacity := int64(s.cards) * gpu.PartsPerCard
		f.capacity += sign * capacity
		f.allocated += sign * min(s.used, capacity)
		if s.dead {
			f.dead += sign * min(s.used, capacity)
		}
	}
	total(-1)
	edit(s)
	total(+1)
}

func (f *fleet) publish(c event.Cards) {
	f.change(c.Source, func(s *cardSource) { s.node, s.cards = cmp.Or(c.Node, s.node), c.Count })
}

func (f *fleet) followFailures(a *event.Action) {
	down := map[string]bool{}
	for _, outage := range a.Restored {
		if node, ok := f.failed[outage]; ok {
			down[node] = false
			delete(f.failed, outage)
		}
	}
	for _, outage := range a.Outages {
		if outage.FailedNode != "" {
			down[outage.FailedNode], f.failed[outage.Name] = true, outage.FailedNode
		}
	}
	if len(down) == 0 {
		return
	}
	for name, s := range f.sources {
		if dead, changed := down[s.node]; changed {
			f.change(name, func(s *cardSource) { s.dead = dead })
		}
	}
}

func (f *fleet) use(devices []event.Device, sign int64) {
	for _, d := range devices {
		f.change(d.Source, func(s *cardSource) {
			s.used -= s.usedOf(d.Card)
			s.parts[d.Card] += sign * d.Parts
			s.used += s.usedOf(d.Card)
		})
	}
}

// usedOf never counts a card more than once, however many claims hold it.
func (s *cardSource) usedOf(card string) int64 {
	if card == "" {
		return s.parts[card]
	}
	return min(s.parts[card], gpu.PartsPerCard)
}

func (f *fleet) elapse(d time.Duration) {
	var product big.Int
	span := big.NewInt(int64(d))
	f.capacityArea.Add(f.capacityArea, product.Mul(span, big.NewInt(f.capacity)))
	f.allocatedArea.Add(f.allocatedArea, product.Mul(span, big.NewInt(f.allocated)))
	f.deadArea.Add(f.deadArea, product.Mul(span, big.NewInt(f.dead)))
}

func (f *fleet) allocatedShare() float64 {
	if f.capacity == 0 {
		return 0
	}
	return float64(f.allocated) / float64(f.capacity)
}

func quotient(a, b *big.Int) float64 {
	q, _ := new(big.Rat).SetFrac(a, b).Float64()
	return q
}

func percent(part, whole *big.Int) *float64 {
	if whole.Sign() == 0 {
		return nil
	}
	return new(quotient(new(big.Int).Mul(part, big.NewInt(100)), whole))
}

func (f *fleet) percentOfCards(parts int64) *float64 {
	return percent(big.NewInt(parts), big.NewInt(f.capacity))
}

func (f *fleet) usage() result.GPU {
	u := result.GPU{AllocatedPercent: f.percentOfCards(f.allocated)}
	// Over no time at all, the mean is the value at that instant.
	u.MeanAllocatedPercent = cmp.Or(percent(f.allocatedArea, f.capacityArea), u.AllocatedPercent)
	if u.MeanAllocatedPercent != nil {
		u.AllocatedHours, u.HeldOnFailedNodesHours = rounded(cardHours(f.allocatedArea)), rounded(cardHours(f.deadArea))
	}
	return u
}

func (f *fleet) nodesByPrice() (priced map[float64]int64, unpriced int) {
	priced = map[float64]int64{}
	for _, n := range f.nodes {
		if n.HourlyCost == nil {
			unpriced++
		} else {
			priced[*n.HourlyCost]++
		}
	}
	return priced, unpriced
}

func (f *fleet) summary() result.Fleet {
	s := result.Fleet{Nodes: len(f.nodes), GPUs: int(f.capacity / gpu.PartsPerCard)}
	priced, _ := f.nodesByPrice()
	if len(priced) == 0 {
		return s
	}
	var total big.Rat
	for price, nodes := range priced {
		total.Add(&total, new(big.Rat).Mul(decimal(price), big.NewRat(nodes, 1)))
	}
	s.HourlyCost = rounded(&total)
	return s
}

func (f *fleet) findings() []result.Finding {
	priced, unpriced := f.nodesByPrice()
	if len(priced) == 0 || unpriced == 0 {
		return nil
	}
	return []result.Finding{{
		Kind:    "unpricedNodes",
		Message: fmt.Sprintf("fleet.hourlyCost leaves out the nodes that have no hourlyCost: %d of %d", unpriced, len(f.nodes)),
	}}
}

func (f *fleet) nodeUse() []result.NodeUse {
	byNode := map[string]result.Numbers{}
	for _, s := range f.sources {
		byNode[s.node] = append(byNode[s.node], s.cardPercents()...)
	}
	use := []result.NodeUse{}
	for name, n := range f.nodes {
		if cards := byNode[name]; len(cards) > 0 {
			slices.Sort(cards)
			slices.Reverse(cards)
			use = append(use, result.NodeUse{Name: name, Pool: n.Pool, CardPercents: cards})
		}
	}
	// Within a pool names differ by their number, so the shorter comes first.
	slices.SortFunc(use, func(a, b result.NodeUse) int {
		return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	return use
}

func (s *cardSource) cardPercents() []float64 {
	percents := make([]float64, s.cards)
	for card := range s.parts {
		for left := s.usedOf(card); left > 0; left -= gpu.PartsPerCard {
			percents = append(percents, math.Round(100*float64(min(left, gpu.PartsPerCard))/gpu.PartsPerCard))
		}
	}
	slices.Sort(percents)
	return percents[len(percents)-s.cards:]
}
