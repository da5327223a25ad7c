// Package packing is the arithmetic of placing requests on cards: whether they fit, which devices
// come first, and which strand the least. It knows nothing of Kubernetes.
package packing

import "slices"

// MaxParts is the most exclusive devices that one Card can hold.
const MaxParts = 64

// Card is a set of amounts that some devices draw on and no others do: a partitionable GPU's
// counters, a shared GPU's capacities, or the single unit of a whole GPU.
type Card struct {
	Size  float64   // its worth when empty, in cards
	Total []int64   // never modified
	Parts [][]int64 // what each exclusive device takes; never modified
	Free  []int64
	Held  uint64 // a bit for each part in use
}

// Shared is the Part of a device that many requests can use at once.
const Shared = -1

// Tier ranks devices before any arithmetic does. Lower is better.
type Tier int8

const (
	Reserved Tier = iota - 1 // few other requests can use the device
	Ordinary
	LastResort
)

// Option is one device that a request may take.
type Option struct {
	Take   []int64
	Device int32 // rises in the order in which first fit tries devices
	Card   int32
	Part   int8
	Tier   Tier
}

// Offer is every device of one node that suits a request, free or not.
type Offer struct {
	options []Option
	byCard  [][]Option // only the cards that have options
}

// NewOffer keeps options, which must be in the order of their Device.
func NewOffer(options []Option) *Offer {
	byCard := func(a, b Option) int { return int(a.Card - b.Card) }
	grouped := options
	if !slices.IsSortedFunc(grouped, byCard) {
		grouped = slices.Clone(options)
		slices.SortStableFunc(grouped, byCard)
	}
	offer := &Offer{options: options}
	for len(grouped) > 0 {
		n := 1
		for n < len(grouped) && grouped[n].Card == grouped[0].Card {
			n++
		}
		offer.byCard = append(offer.byCard, grouped[:n])
		grouped = grouped[n:]
	}
	return offer
}

// Options lists the devices in first-fit order.
func (o *Offer) Options() []Option { return o.options }

// Fits reports whether the option can be taken now.
func (c *Card) Fits(o Option) bool {
	if o.Part != Shared && c.Held&(1<<o.Part) != 0 {
		return false
	}
	for i, amount := range o.Take {
		if amount > c.Free[i] {
			return false
		}
	}
	return true
}

// Take uses the option, whether or not it fits.
func (c *Card) Take(o Option) {
	if o.Part != Shared {
		c.Held |= 1 << o.Part
	}
	for i, amount := range o.Take {
		c.Free[i] -= amount
	}
}

func (c *Card) release(o Option) {
	if o.Part != Shared {
		c.Held &^= 1 << o.Part
	}
	for i, amount := range o.Take {
		c.Free[i] += amount
	}
}

// worth values amounts of the card in cards, as the mean of their fractions.
func (c *Card) worth(amounts []int64) float64 {
	sum, counted := 0.0, 0.0
	for i, amount := range amounts {
		if c.Total[i] > 0 {
			sum += float64(amount) / float64(c.Total[i])
			counted++
		}
	}
	if counted == 0 {
		return 0
	}
	return c.Size * sum / counted
}

// Cards is one node's cards. Its methods try options on the cards and put them back,
// so they must not run at the same time.
type Cards []Card

func (cards Cards) release(taken []Option) {
	for _, o := range taken {
		cards[o.Card].release(o)
	}
}
