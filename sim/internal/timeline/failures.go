package timeline

import (
	"fmt"
	"time"

	"github.com/fleetsim/fleetsim/sim/internal/scenario"
)

// CardFailureKey is the key of the taint that a card carries from a random failure until its repair.
const CardFailureKey = "fleetsim.io/card-failure"

// addFailures draws the failures of every card that ever exists. If a pool is scaled, an action may
// name a node that is absent at its time: whoever plays the timeline skips those.
func (b *builder) addFailures() {
	failures := 0
	for p := range b.scenario.Fleet {
		pool := &b.scenario.Fleet[p]
		if pool.Failures == nil {
			continue
		}
		for node := range b.scenario.PeakCount(pool) {
			for card := range pool.GPU.Count {
				if failures += b.addCardFailures(pool.Failures, pool.NodeName(node), card); failures > 2*scenario.MaxFailures {
					b.problems.Add(pool.Failures.Position, fmt.Sprintf("cards fail more than the limit of %d times", scenario.MaxFailures), "raise meanTimeBetween or lower until")
					return
				}
			}
		}
	}
}

// addCardFailures alternates working and broken spells until the run ends, and counts the failures.
func (b *builder) addCardFailures(failures *scenario.Failures, node string, card int) (count int) {
	random := b.stream("failure", fmt.Sprintf("%s/%d", node, card))
	working := scenario.Lifetime{Shape: scenario.Exponential, Typical: failures.MeanTimeBetween}
	taint := &scenario.DeviceTaint{Node: node, GPU: &card, Key: CardFailureKey, Effect: failures.Effect, As: scenario.InSlice}
	add := func(at time.Duration, action scenario.Event) {
		action.Position, action.At = failures.Position, at
		b.Events = append(b.Events, Event{At: at, Index: -1, Action: &action})
	}
	for now := time.Duration(0); count <= 2*scenario.MaxFailures; {
		if now += draw(working, random); now >= *b.scenario.Until {
			break
		}
		add(now, scenario.Event{Kind: scenario.TaintDevices, TaintDevices: taint})
		count++
		if now += draw(failures.Repair, random); now >= *b.scenario.Until {
			break
		}
		add(now, scenario.Event{Kind: scenario.UntaintDevices, UntaintDevices: taint})
	}
	return count
}
