package metrics

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fleetsim/fleetsim/nodes/gpu"
	"github.com/fleetsim/fleetsim/sim/internal/event"
	"github.com/fleetsim/fleetsim/sim/result"
)

// joins adds a node whose cards come from a source of the same name.
func joins(at time.Duration, node string, price *float64, count int) log {
	return log{{At: at, Node: &event.Node{Name: node, HourlyCost: price}}, publishes(at, node, count)}
}

func publishes(at time.Duration, node string, count int) event.Record {
	return event.Record{At: at, Cards: &event.Cards{Source: node, Node: node, Count: count}}
}

func holds(at time.Duration, namespace, claim, node, card string, parts int64) event.Record {
	return event.Record{At: at, ClaimAllocated: &event.ClaimAllocated{
		Claim: claim, Namespace: namespace, Devices: []event.Device{{Source: node, Card: card, Parts: parts}},
	}}
}

func TestBilling(t *testing.T) {
	const hour, card = time.Hour, gpu.PartsPerCard
	type bills = map[string]result.Namespace
	billed := func(hours, cost float64) result.Namespace { return result.Namespace{GPUHours: &hours, Cost: &cost} }
	split := func(total, allocated, idle, withoutGPUs float64) result.Cost {
		return result.Cost{Total: &total, Allocated: &allocated, Idle: &idle, WithoutGPUs: &withoutGPUs}
	}
	for name, test := range map[string]struct {
		log        log
		namespaces bills
		cost       result.Cost
	}{
		"a card costs its share of its node, and the rest is idle": {
			append(joins(0, "n", new(8.0), 4), submitted(0, 1), holds(0, "a", "c", "n", "0", card), released(hour, "c"), finished(2*hour)),
			bills{"a": billed(1, 2), "ml": billed(0, 0)}, split(16, 2, 14, 0),
		},
		"a claim that a second pod joins counts once": {
			append(joins(0, "n", new(1.0), 1), holds(0, "a", "c", "n", "0", card),
				event.Record{At: hour, ClaimAllocated: &event.ClaimAllocated{Claim: "c", Namespace: "a", Pods: []event.PodID{2}}}, finished(2*hour)),
			bills{"a": billed(2, 2)}, split(2, 2, 0, 0),
		},
		"sevenths of a card at 0.7 an hour come out exactly": {
			append(joins(0, "n", new(0.7), 1), holds(0, "a", "c", "n", "0", 3*card/7), holds(0, "b", "d", "n", "0", card/7), finished(hour)),
			bills{"a": billed(3.0/7, 0.3), "b": billed(1.0/7, 0.1)}, split(0.7, 0.4, 0.3, 0),
		},
		"a card that is held twice is split, and its neighbour is not": {
			append(joins(0, "n", new(2.0), 2), holds(0, "a", "c", "n", "0", card), holds(0, "b", "d", "n", "0", card),
				holds(0, "c", "e", "n", "1", card), finished(hour)),
			bills{"a": billed(0.5, 0.5), "b": billed(0.5, 0.5), "c": billed(1, 1)}, split(2, 2, 0, 0),
		},
		"a device plugin's cards count by number": {
			append(joins(0, "n", new(8.0), 8), holds(0, "a", "c", "n", "", 3*card), holds(0, "b", "d", "n", "", 2*card), finished(hour)),
			bills{"a": billed(3, 3), "b": billed(2, 2)}, split(8, 5, 3, 0),
		},
		"a node is paid for only while it is in the fleet": {
			append(joins(hour, "n", new(4.0), 2), holds(hour, "a", "c", "n", "0", card),
				event.Record{At: 2 * hour, NodeRemoved: &event.Named{Name: "n"}}, publishes(3*hour, "n", 0), finished(9*hour)),
			bills{"a": billed(2, 2)}, split(4, 2, 2, 0),
		},
		"a node without cards is charged to nobody": {
			append(append(joins(0, "n", new(2.0), 1), joins(0, "cpu", new(0.5), 0)...), holds(0, "a", "c", "n", "0", card), finished(hour)),
			bills{"a": billed(1, 2)}, split(2.5, 2, 0, 0.5),
		},
		"without prices there are hours and no cost": {
			append(joins(0, "n", nil, 1), submitted(0, 1), holds(0, "a", "c", "n", "0", card), finished(hour)),
			bills{"a": {GPUHours: new(1.0)}, "ml": {GPUHours: new(0.0)}}, result.Cost{},
		},
		"one card without a price leaves its holder's cost unknown": {
			append(append(joins(0, "n", new(2.0), 2), joins(0, "m", nil, 1)...), holds(0, "a", "c", "n", "0", card),
				holds(0, "b", "d", "n", "1", card), holds(0, "b", "e", "m", "0", card), finished(hour)),
			bills{"a": billed(1, 1), "b": {GPUHours: new(2.0)}}, split(2, 2, 0, 0),
		},
		"a fleet without cards bills no namespace": {
			append(joins(0, "cpu", new(3.0), 0), submitted(0, 1), finished(hour)),
			bills{"ml": {}}, split(3, 0, 0, 3),
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := test.log.virtual()
			assert.Equal(t, test.namespaces, r.Namespaces)
			assert.Equal(t, test.cost, r.Cost)
		})
	}
}

func TestBillsAddUpWhateverHappens(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(n int) string { return fmt.Sprint(random.IntN(n)) }
		l, at := append(joins(0, "0", new(3.3), 2), joins(0, "1", new(0.1), 3)...), time.Duration(0)
		for range 60 {
			switch at += time.Duration(random.IntN(3)) * time.Minute; random.IntN(6) {
			case 0:
				l = append(l, publishes(at, pick(2), random.IntN(4)))
			case 1, 2:
				l = append(l, released(at, pick(8)))
			default:
				l = append(l, holds(at, pick(3), pick(8), pick(2), pick(3), gpu.PartsPerCard/(1+random.Int64N(3))))
			}
		}
		r := l.virtual()
		var hours, cost float64
		for _, n := range r.Namespaces {
			hours, cost = hours+*n.GPUHours, cost+*n.Cost
		}
		assert.InDelta(t, *r.GPU.AllocatedHours, hours, 1e-9, "seed %d", seed)
		assert.InDelta(t, 3.4*at.Hours(), cost+*r.Cost.Idle+*r.Cost.WithoutGPUs, 1e-9, "seed %d", seed)
		assert.GreaterOrEqual(t, *r.Cost.Idle, 0.0, "seed %d", seed)

		watched := New(Config{Virtual: true})
		for _, record := range l {
			watched.Add(record)
			watched.Result()
		}
		assert.Equal(t, r.Namespaces, watched.Result().Namespaces, "reading a result on the way changed it, seed %d", seed)
	}
}
