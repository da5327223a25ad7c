package packing

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func randomNode(r *rand.Rand) (Cards, *Offer) {
	cards := make(Cards, 1+r.IntN(3))
	for i := range cards {
		cards[i] = Card{Size: 1, Total: []int64{6, 6}, Free: []int64{r.Int64N(7), r.Int64N(7)}, Held: r.Uint64() & r.Uint64()}
	}
	options := make([]Option, r.IntN(10))
	for i := range options {
		card := r.IntN(len(cards))
		options[i] = Option{Take: []int64{r.Int64N(4), r.Int64N(4)}, Device: int32(i), Card: int32(card), Part: int8(len(cards[card].Parts))}
		cards[card].Parts = append(cards[card].Parts, options[i].Take)
	}
	return cards, NewOffer(options)
}

func clone(cards Cards) Cards {
	cards = slices.Clone(cards)
	for i := range cards {
		cards[i].Free = slices.Clone(cards[i].Free)
	}
	return cards
}

// backtrack tries every combination in order.
func backtrack(cards Cards, options []Option, count int) []Option {
	if count == 0 {
		return []Option{}
	}
	for i, o := range options {
		if after := clone(cards); after[o.Card].Fits(o) {
			after[o.Card].Take(o)
			if rest := backtrack(after, options[i+1:], count-1); rest != nil {
				return append([]Option{o}, rest...)
			}
		}
	}
	return nil
}

func TestSearchesAgreeWithBacktracking(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for range 3000 {
		cards, offer := randomNode(r)
		before, count := clone(cards), 1+r.IntN(4)
		want := backtrack(cards, offer.Options(), count)
		holds, decided := cards.Holds(offer, count)
		require.True(t, decided)
		require.Equal(t, want != nil, holds)
		require.Equal(t, want, cards.FirstFit(offer, count))
		if holds {
			best := NewPricer(cards, Host{}, []Class{{Share: 1}}, []Want{{offer, count}}).Best(offer, count, Host{})
			require.NotNil(t, backtrack(cards, best.Options, count), "the cheapest devices must fit together")
		}
		require.Equal(t, before, cards)
	}
}

func TestASearchThatIsTooLongIsUndecided(t *testing.T) {
	cards := Cards{{Total: []int64{31}, Free: []int64{31}}}
	options := make([]Option, MaxParts)
	for i := range options {
		options[i] = Option{Take: []int64{1}, Device: int32(i), Part: int8(i)}
	}
	_, decided := cards.Holds(NewOffer(options), 32)
	assert.False(t, decided)
}

func sharedCards(free ...int64) (Cards, func(amount int64) *Offer) {
	var cards Cards
	for _, f := range free {
		cards = append(cards, Card{Size: 1, Total: []int64{1000}, Free: []int64{f}})
	}
	return cards, func(amount int64) *Offer {
		var options []Option
		for i := range cards {
			options = append(options, Option{Take: []int64{amount}, Device: int32(i), Card: int32(i), Part: Shared})
		}
		return NewOffer(options)
	}
}

func TestTheMixDecidesTheCard(t *testing.T) {
	for name, test := range map[string]struct {
		common   int64
		wantCard int32
	}{
		"where pods want 450, a 200 leaves the card with 500 alone":    {450, 1},
		"where pods want 600, a 200 takes from the 500 that none fits": {600, 0},
	} {
		t.Run(name, func(t *testing.T) {
			cards, offer := sharedCards(500, 700)
			pricer := NewPricer(cards, Host{}, []Class{{Share: 1}}, []Want{{offer(test.common), 1}})
			assert.Equal(t, test.wantCard, pricer.Best(offer(200), 1, Host{}).Options[0].Card)
		})
	}
}

func TestCPUThatCardsNeedHasAPrice(t *testing.T) {
	for name, test := range map[string]struct {
		take      int64
		wantCards float64
	}{
		"spare CPU is free":                             {8000, 0},
		"leaving CPU for one card of two costs a share": {16000, hostShortage},
		"leaving too little for any pod costs both":     {17000, 2},
	} {
		t.Run(name, func(t *testing.T) {
			cards, offer := sharedCards(1000, 1000)
			pricer := NewPricer(cards, Host{MilliCPU: 24000}, []Class{{Host: Host{MilliCPU: 8000}, Share: 1}}, []Want{{offer(1000), 1}})
			assert.InDelta(t, test.wantCards+2*looseNode, pricer.Price(nil, Host{MilliCPU: test.take}).Cost, 1e-6)
		})
	}
}

func TestDemandFollowsThePodsSeen(t *testing.T) {
	var demand Demand[string]
	assert.Empty(t, demand.Mix().Classes)
	for _, shape := range []string{"small", "small", "small", "large"} {
		demand.Observe(shape, Host{})
	}
	assert.Equal(t, &Mix[string]{Shapes: []string{"small", "large"}, Classes: []Class{{Shape: 0, Share: 0.75}, {Shape: 1, Share: 0.25}}}, demand.Mix())

	for range 4 * halfLifeInPods {
		demand.Observe("small", Host{})
	}
	for range 2 * halfLifeInPods {
		demand.Observe("large", Host{})
	}
	assert.Equal(t, "large", demand.Mix().Shapes[0], "recent pods outweigh twice as many old ones")
}
