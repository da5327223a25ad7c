package metrics

import (
	"cmp"
	"math/big"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

// billing shares out card-hours and nodes' prices among namespaces. It brings a node's account up to date
// only when that node changes, sums whole numbers under each tariff, and divides at the end.
type billing struct {
	fleet      *fleet
	accounts   map[string]*account
	claims     map[string]*event.ClaimAllocated
	namespaces sets.Set[string]
	// held is the parts of cards that are held, by source.
	held map[string]map[holding]int64
	// charges are in parts of a card times nanoseconds, and rents in nanoseconds.
	charges map[charge]*big.Int
	rents   map[tariff]*big.Int
	priced  bool
}

// account is one node. Cards that belong to no node are under the empty name, with no price.
type account struct {
	price   *float64
	sources sets.Set[string]
	since   time.Duration
}

type holding struct{ namespace, card string }

// tariff is a node's price an hour, and the cards that it is spread over.
type tariff struct {
	priced bool
	price  float64
	cards  int
}

type charge struct {
	tariff
	namespace string
	// ofCard and ofSource scale holdings that add up to more than there is.
	ofCard, ofSource fraction
}

type fraction struct{ part, whole int64 }

func fractionOf(part, whole int64) fraction {
	if part == whole {
		return fraction{1, 1}
	}
	return fraction{part, whole}
}

func (f fraction) rat() *big.Rat { return big.NewRat(f.part, f.whole) }

func newBilling(f *fleet) billing {
	return billing{
		fleet: f, accounts: map[string]*account{}, claims: map[string]*event.ClaimAllocated{}, namespaces: sets.New[string](),
		held: map[string]map[holding]int64{}, charges: map[charge]*big.Int{}, rents: map[tariff]*big.Int{},
	}
}

// add must see each record before the fleet does.
func (b *billing) add(now time.Duration, r event.Record) {
	switch {
	case r.Node != nil:
		b.settle(now, r.Node.Name).price = r.Node.HourlyCost
		b.priced = b.priced || r.Node.HourlyCost != nil
	case r.NodeRemoved != nil:
		// Its cards can outlast it for a moment, in which they are free rather than of unknown price.
		if a := b.settle(now, r.NodeRemoved.Name); a.price != nil {
			a.price = new(0.0)
		}
	case r.Cards != nil:
		before := b.nodeOf(r.Cards.Source)
		b.settle(now, before).sources.Delete(r.Cards.Source)
		b.settle(now, cmp.Or(r.Cards.Node, before)).sources.Insert(r.Cards.Source)
	case r.PodSubmitted != nil:
		b.namespaces.Insert(r.PodSubmitted.Namespace)
	case r.ClaimAllocated != nil && len(r.ClaimAllocated.Devices) > 0:
		b.release(now, r.ClaimAllocated.Claim)
		b.claims[r.ClaimAllocated.Claim] = r.ClaimAllocated
		b.namespaces.Insert(r.ClaimAllocated.Namespace)
		b.hold(now, r.ClaimAllocated, +1)
	case r.ClaimReleased != nil:
		b.release(now, r.ClaimReleased.Claim)
	}
}

func (b *billing) nodeOf(source string) string {
	if s := b.fleet.sources[source]; s != nil {
		return s.node
	}
	return ""
}

func (b *billing) release(now time.Duration, name string) {
	if claim := b.claims[name]; claim != nil {
		b.hold(now, claim, -1)
		delete(b.claims, name)
	}
}

func (b *billing) hold(now time.Duration, claim *event.ClaimAllocated, sign int64) {
	for _, d := range claim.Devices {
		b.settle(now, b.nodeOf(d.Source))
		if b.held[d.Source] == nil {
			b.held[d.Source] = map[holding]int64{}
		}
		held, key := b.held[d.Source], holding{claim.Namespace, d.Card}
		if held[key] += sign * d.Parts; held[key] == 0 {
			delete(held, key)
		}
	}
}

// settle charges for the time since the node last changed.
func (b *billing) settle(now time.Duration, node string) *account {
	a := b.accounts[node]
	if a == nil {
		a = &account{sources: sets.New[string](), since: now}
		b.accounts[node] = a
	}
	if now == a.since {
		return a
	}
	span := big.NewInt(int64(now - a.since))
	a.since = now
	var t tariff
	for name := range a.sources {
		t.cards += b.fleet.sources[name].cards
	}
	if a.price != nil {
		t.priced, t.price = true, *a.price
		accrue(b.rents, t, span)
	}
	var area big.Int
	for name := range a.sources {
		s := b.fleet.sources[name]
		if s.cards == 0 {
			continue
		}
		ofSource := fractionOf(min(s.used, int64(s.cards)*gpu.PartsPerCard), s.used)
		for h, parts := range b.held[name] {
			accrue(b.charges, charge{t, h.namespace, fractionOf(s.usedOf(h.card), s.parts[h.card]), ofSource}, area.Mul(area.SetInt64(parts), span))
		}
	}
	return a
}

func accrue[K comparable](sums map[K]*big.Int, key K, amount *big.Int) {
	sum := sums[key]
	if sum == nil {
		sum = new(big.Int)
		sums[key] = sum
	}
	sum.Add(sum, amount)
}

// decimal is a price as it was written, so that three times 0.1 is 0.3.
func decimal(price float64) *big.Rat {
	if exact, ok := new(big.Rat).SetString(strconv.FormatFloat(price, 'f', -1, 64)); ok {
		return exact
	}
	return new(big.Rat)
}

func cardHours(area *big.Int) *big.Rat {
	return new(big.Rat).SetFrac(area, new(big.Int).Mul(big.NewInt(gpu.PartsPerCard), big.NewInt(int64(time.Hour))))
}

func rounded(exact *big.Rat) *float64 {
	nearest, _ := exact.Float64()
	return &nearest
}

// bill is one namespace's exact figures.
type bill struct {
	hours, cost big.Rat
	unpriced    bool
}

// summarise fills in the figures of cost and of namespaces. The result's GPU figures must be there already.
func (b *billing) summarise(now time.Duration, r *result.Result) {
	for node := range b.accounts {
		b.settle(now, node)
	}
	bills := map[string]*bill{}
	for name := range b.namespaces {
		bills[name] = &bill{}
	}
	var allocated big.Rat
	for c, area := range b.charges {
		hours, to := cardHours(area), bills[c.namespace]
		hours.Mul(hours, c.ofCard.rat()).Mul(hours, c.ofSource.rat())
		to.hours.Add(&to.hours, hours)
		to.unpriced = to.unpriced || !c.priced
		cost := decimal(c.price)
		cost.Mul(cost, hours).Quo(cost, big.NewRat(int64(c.cards), 1))
		to.cost.Add(&to.cost, cost)
		allocated.Add(&allocated, cost)
	}
	hasCards := r.GPU.AllocatedHours != nil
	r.Namespaces = map[string]result.Namespace{}
	for name, from := range bills {
		var n result.Namespace
		if hasCards {
			n.GPUHours = rounded(&from.hours)
		}
		if hasCards && b.priced && !from.unpriced {
			n.Cost = rounded(&from.cost)
		}
		r.Namespaces[name] = n
	}
	if hasCards {
		r.GPU.UnallocatedHours = rounded(cardHours(new(big.Int).Sub(b.fleet.capacityArea, b.fleet.allocatedArea)))
	}
	if b.priced {
		r.Cost = b.cost(&allocated)
	}
}

func (b *billing) cost(allocated *big.Rat) result.Cost {
	var total, withoutCards, idle big.Rat
	for t, span := range b.rents {
		rent := decimal(t.price)
		rent.Mul(rent, new(big.Rat).SetFrac(span, big.NewInt(int64(time.Hour))))
		total.Add(&total, rent)
		if t.cards == 0 {
			withoutCards.Add(&withoutCards, rent)
		}
	}
	idle.Sub(&total, &withoutCards).Sub(&idle, allocated)
	return result.Cost{Total: rounded(&total), Allocated: rounded(allocated), Idle: rounded(&idle), WithoutGPUs: rounded(&withoutCards)}
}
