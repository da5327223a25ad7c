package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/fleetsim/fleetsim/sim/result"
)

func (b *bench) virtualSpan(ctx context.Context) ([]row, error) {
	var months, hours []float64
	for i := range b.scaled(repeats) {
		j := job{name: "spread-" + strconv.Itoa(i), scenario: "spread", set: []string{b.podCount("load", 720)}}
		month, hour, err := b.runPair(ctx, j.with("month", "workloads.load.arrival.rate=1/h", "workloads.load.duration=120h"), j.with("hour"))
		if err != nil {
			return nil, err
		}
		months, hours = append(months, playSeconds(month)), append(hours, playSeconds(hour))
	}
	figures := fmt.Sprintf("30 days %s s; one hour %s s (%d pods, without the launch, medians of %d)", number(median(months)), number(median(hours)), b.scaled(720), len(hours))
	return []row{{"Virtual clock: wall time for the same events", figures, median(months) / median(hours), "×", atMost(1.2)}}, nil
}

func (b *bench) virtualSpeed(ctx context.Context) ([]row, error) {
	virtual, onTheWall, err := b.runPair(ctx, b.wholeBurst().with("virtual", "clock=virtual"), b.wholeBurst())
	if err != nil {
		return nil, err
	}
	perSecond := float64(virtual.Pods.Running) / playSeconds(virtual)
	figures := fmt.Sprintf("virtual %s pods per wall second; real %s", number(perSecond), describeSpeed(onTheWall))
	return []row{{"Virtual clock: speed on 1,000 whole-GPU nodes", figures, perSecond / speed(onTheWall), "×", atLeast(0.5)}}, nil
}

// backlog takes the attempts up to just before the first departure from those of the whole run.
func (b *bench) backlog(ctx context.Context) ([]row, error) {
	const waiting = 5000
	cards := 8 * b.scaled(25)
	j := job{name: "backlog", scenario: "backlog", set: []string{
		b.nodeCount(25), fmt.Sprintf("workloads.leaving.count=%d", cards), fmt.Sprintf("workloads.waiting.count=%d", b.scaled(waiting)+cards),
	}}
	before, after, err := b.runPair(ctx, j.with("before", "until=20m"), j)
	if err != nil {
		return nil, err
	}
	attempts, departures := figure(after.Scheduler.Attempts)-figure(before.Scheduler.Attempts), after.Pods.Succeeded-before.Pods.Succeeded
	figures := fmt.Sprintf("%s attempts for %d departures, with at least %d pods waiting", number(attempts), departures, after.Pods.Pending)
	return []row{{"Virtual clock: attempts per departure", figures, attempts / float64(departures), "", atMost(waiting / 100)}}, nil
}

// growth allows ten times the pods a fifth more than ten times the time, and twice the memory.
func (b *bench) growth(ctx context.Context) ([]row, error) {
	j := job{name: "growth", scenario: "growth"}
	few, many, err := b.runPair(ctx, j.with("10000", b.podCount("load", 10_000)), j.with("100000", b.podCount("load", 100_000)))
	if err != nil {
		return nil, err
	}
	figures := func(unit string, of func(*result.Result) float64) string {
		return fmt.Sprintf("%d pods %s %s; %d pods %s %s", many.Pods.Submitted, number(of(many)), unit, few.Pods.Submitted, number(of(few)), unit)
	}
	return []row{
		{"Ten times the pods: time", figures("s", playSeconds), playSeconds(many) / playSeconds(few), "×", atMost(12)},
		{"Ten times the pods: memory", figures("GiB", memoryGiB), memoryGiB(many) / memoryGiB(few), "×", atMost(2)},
	}, nil
}
