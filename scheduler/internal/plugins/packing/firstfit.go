package packing

// searchSteps bounds one search. Real cards need a few hundred steps, but counters can state a knapsack problem.
const searchSteps = 1 << 16

// Holds reports whether count different devices of the offer can be taken together.
// If the search is too long, decided is false.
func (cards Cards) Holds(offer *Offer, count int) (holds, decided bool) {
	s := search{cards: cards, steps: searchSteps}
	holds = s.holds(offer, 0, count)
	return holds, holds || s.steps > 0
}

// FirstFit returns the set of count devices that a backtracking search in device order finds first.
// It returns nil if there is none, or if the search is too long.
func (cards Cards) FirstFit(offer *Offer, count int) []Option {
	s := search{cards: cards, steps: searchSteps}
	taken := make([]Option, 0, count)
	defer func() { cards.release(taken) }()
	for _, o := range offer.options {
		card := &cards[o.Card]
		if !card.Fits(o) {
			continue
		}
		card.Take(o)
		if s.holds(offer, o.Device+1, count-len(taken)-1) {
			if taken = append(taken, o); len(taken) == count {
				return taken
			}
			continue
		}
		card.release(o)
		if s.steps <= 0 {
			break
		}
	}
	return nil
}

type search struct {
	cards Cards
	steps int
}

// holds counts card by card, which is exact because cards share nothing.
func (s *search) holds(offer *Offer, fromDevice int32, count int) bool {
	for _, options := range offer.byCard {
		if count <= 0 {
			break
		}
		card := &s.cards[options[0].Card]
		for len(options) > 0 && options[0].Device < fromDevice {
			options = options[1:]
		}
		count -= s.most(card, options, count)
	}
	return count <= 0
}

// most is the largest number of options, up to limit, that fit the card together.
func (s *search) most(card *Card, options []Option, limit int) int {
	best := 0
	for i, o := range options {
		if best >= min(limit, len(options)-i) || s.steps <= 0 {
			break
		}
		if !card.Fits(o) {
			continue
		}
		s.steps--
		card.Take(o)
		best = max(best, 1+s.most(card, options[i+1:], limit-1))
		card.release(o)
	}
	return best
}
