package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetsim/fleetsim/sim/result"
)

const (
	// burstPods is enough for ten seconds and more of fleetsim's work.
	burstPods = 2000
	// Upstream's plugin takes seconds for each pod on a MIG fleet, so it gets fewer pods and a time limit.
	slowPods = 20
	slowCap  = "until=45s"
	// repeats is for the figures that one short run measures too roughly.
	repeats = 3
)

func (b *bench) launch(ctx context.Context) ([]row, error) {
	var ours, stock []float64
	for i := range b.scaled(repeats) {
		j := job{name: "launch-" + strconv.Itoa(i), scenario: "launch", set: []string{b.nodeCount(1000)}}
		r, err := b.run(ctx, j)
		if err != nil {
			return nil, err
		}
		s, err := b.runStock(ctx, j, false)
		if err != nil {
			return nil, err
		}
		ours, stock = append(ours, figure(r.Fleet.ReadySeconds)), append(stock, s.bootSeconds+figure(s.Fleet.ReadySeconds))
	}
	figures := fmt.Sprintf("fleetsim %s s; stock %s s (medians of %d)", number(median(ours)), number(median(stock)), len(ours))
	return []row{{"Launch to 1,000 Ready whole-GPU nodes", figures, median(stock) / median(ours), "×", atLeast(3)}}, nil
}

func (b *bench) againstStock(ctx context.Context, what string, ours, stock job, goal float64) ([]row, error) {
	r, err := b.run(ctx, ours)
	if err != nil {
		return nil, err
	}
	s, err := b.runStock(ctx, stock, true)
	if err != nil {
		return nil, err
	}
	return []row{speedRow(what, "fleetsim", r, "stock", s.Result, goal)}, nil
}

func (b *bench) wholeBurst() job { return b.burst("whole", 1000, 1500) }

func (b *bench) migBurst(nodes int) job { return b.burst("mig", nodes, burstPods) }

func (b *bench) whole1000(ctx context.Context) ([]row, error) {
	return b.againstStock(ctx, "1,000 whole-GPU nodes", b.wholeBurst(), b.wholeBurst(), 5)
}

func (b *bench) mig100(ctx context.Context) ([]row, error) {
	return b.againstStock(ctx, "100 MIG nodes", b.migBurst(100), b.burst("mig", 100, slowPods).with("capped", slowCap), 100)
}

func (b *bench) profiles(ctx context.Context) ([]row, error) {
	indexed, stock, err := b.runPair(ctx, b.migBurst(100), b.burst("mig", 100, slowPods).with("stock-profile", slowCap, "scheduler.profile=stock"))
	if err != nil {
		return nil, err
	}
	return []row{speedRow("Profiles on 100 MIG nodes", "`indexed`", indexed, "`stock`", stock, 50)}, nil
}

func (b *bench) packed(ctx context.Context) ([]row, error) {
	mix := job{name: "mig-mix", scenario: "mig-mix", set: []string{
		b.nodeCount(100), b.podCount("small", burstPods/2), b.podCount("medium", burstPods/4), b.podCount("large", burstPods/4),
	}}
	packed, indexed, err := b.runPair(ctx, mix.with("packed", "scheduler.profile=packed"), mix)
	if err != nil {
		return nil, err
	}
	return []row{speedRow("Packing three sizes on 100 MIG nodes", "`packed`", packed, "`indexed`", indexed, 0.7)}, nil
}

func (b *bench) mig1000(ctx context.Context) ([]row, error) {
	large, small, err := b.runBetween(ctx, b.migBurst(1000), b.migBurst(100))
	if err != nil {
		return nil, err
	}
	return []row{scalingRow("1,000 MIG nodes: speed", large, "100 nodes", small, 0.8)}, nil
}

func (b *bench) mig1000Memory(ctx context.Context) ([]row, error) {
	large, err := b.run(ctx, b.migBurst(1000))
	if err != nil {
		return nil, err
	}
	// More pods or more time could only raise the stock stack's peak.
	stock, err := b.runStock(ctx, b.burst("mig", 1000, slowPods).with("capped", "until=15s"), true)
	if err != nil {
		return nil, err
	}
	stockGiB := float64(stock.memoryBytes) / gibibyte
	figures := fmt.Sprintf("fleetsim %s GiB (%d pods); stock %s GiB (%d of %d pods running, cut off at %.0f s)",
		number(memoryGiB(large)), large.Pods.Running, number(stockGiB), stock.Pods.Running, stock.Pods.Submitted, stock.SimulatedSeconds)
	return []row{{"1,000 MIG nodes: memory", figures, memoryGiB(large) / stockGiB, "×", atMost(0.6)}}, nil
}

func memoryRow(what string, r *result.Result, limitGiB float64) row {
	return row{what, fmt.Sprintf("Ready in %s s, then %s", number(figure(r.Fleet.ReadySeconds)), describeSpeed(r)), memoryGiB(r), " GiB", atMost(limitGiB)}
}

func (b *bench) mig2000(ctx context.Context) ([]row, error) {
	r, err := b.run(ctx, b.migBurst(2000))
	if err != nil {
		return nil, err
	}
	return []row{memoryRow("2,000 MIG nodes: memory", r, 8)}, nil
}

func (b *bench) whole5000(ctx context.Context) ([]row, error) {
	large, small, err := b.runBetween(ctx, b.burst("whole", 5000, 20000), b.burst("whole", 500, 2000))
	if err != nil {
		return nil, err
	}
	return []row{
		scalingRow("5,000 whole-GPU nodes: speed", large, "500 nodes", small, 0.7),
		memoryRow("5,000 whole-GPU nodes: memory", large, 6),
	}, nil
}

// runBetween runs the short job before and after the long one, since the machine's speed drifts meanwhile.
func (b *bench) runBetween(ctx context.Context, long, short job) (large *result.Result, shortSpeeds []float64, err error) {
	each := b.scaled(2)
	for i := range 2 * each {
		r, err := b.run(ctx, short.with(strconv.Itoa(i)))
		if err == nil && i == each-1 {
			large, err = b.run(ctx, long)
		}
		if err != nil {
			return nil, nil, err
		}
		shortSpeeds = append(shortSpeeds, speed(r))
	}
	return large, shortSpeeds, nil
}

func scalingRow(what string, large *result.Result, smallName string, small []float64, goal float64) row {
	figures := fmt.Sprintf("%s; %s %s pods/s (%s)", describeSpeed(large), smallName, number(median(small)), spread(small))
	return row{what, figures, speed(large) / median(small), "×", atLeast(goal)}
}

func spread(values []float64) string {
	return fmt.Sprintf("median of %d, from %s to %s", len(values), number(slices.Min(values)), number(slices.Max(values)))
}

func (b *bench) idle5000(ctx context.Context) ([]row, error) {
	j := job{name: "idle-5000", scenario: "idle", set: []string{b.nodeCount(5000), fmt.Sprintf("until=%ds", b.scaled(100))}}
	dump := filepath.Join(b.dir(j), "dump.json")
	j.flags = []string{"--dump", dump}
	r, err := b.run(ctx, j)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(dump)
	if err != nil {
		return nil, err
	}
	// Slices read as nodes with no status.
	var objects struct{ Items []corev1.Node }
	if err := json.Unmarshal(data, &objects); err != nil {
		return nil, fmt.Errorf("reading %s: %w", dump, err)
	}
	steady := 0
	for i := range objects.Items {
		if stayedReady(&objects.Items[i]) {
			steady++
		}
	}
	figures := fmt.Sprintf("%d of %d nodes Ready throughout %.0f s with leases on, in %s GiB", steady, r.Fleet.Nodes, r.SimulatedSeconds, number(memoryGiB(r)))
	return []row{{"5,000 idle nodes", figures, float64(r.Fleet.Nodes - steady), " lapses", atMost(0)}}, os.Remove(dump)
}

// stayedReady relies on the grace period: a node cannot lapse, and so cannot become Ready a second time, any sooner.
func stayedReady(node *corev1.Node) bool {
	const grace = 50 * time.Second
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.Status == corev1.ConditionTrue && c.LastTransitionTime.Sub(node.CreationTimestamp.Time) < grace
		}
	}
	return false
}
