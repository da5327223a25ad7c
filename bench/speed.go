package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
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
	large, small, err := b.runPair(ctx, b.migBurst(1000), b.migBurst(100))
	if err != nil {
		return nil, err
	}
	return []row{speedRow("1,000 MIG nodes: speed", "1,000 nodes", large, "100 nodes", small, 0.8)}, nil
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
	large, small, err := b.runPair(ctx, b.burst("whole", 5000, 20000), b.burst("whole", 500, 2000))
	if err != nil {
		return nil, err
	}
	return []row{
		speedRow("5,000 whole-GPU nodes: speed", "5,000 nodes", large, "500 nodes", small, 0.7),
		memoryRow("5,000 whole-GPU nodes: memory", large, 6),
	}, nil
}

func (b *bench) churn(ctx context.Context) (rows []row, err error) {
	for _, fleet := range []struct {
		name           string
		nodes, perNode int
		set            []string
	}{
		{"whole-GPU", 250, 8, nil},
		{"MIG", 40, 56, []string{"fleet.gpu.gpu.mode=mig", "workloads.fill.gpu={profile: 1g.10gb}", "workloads.churn.gpu={profile: 1g.10gb}"}},
	} {
		fill := fmt.Sprintf("workloads.fill.count=%d", b.scaled(fleet.nodes)*fleet.perNode*9/10)
		j := job{name: "churn", scenario: "churn", set: []string{b.nodeCount(fleet.nodes), fill, b.podCount("churn", 1500)}}.with(fleet.name, fleet.set...)
		r, err := b.run(ctx, j)
		if err != nil {
			return rows, err
		}
		speeds, err := workloadSpeeds(filepath.Join(b.dir(j), "events.jsonl"))
		if err != nil {
			return rows, err
		}
		figures := fmt.Sprintf("churn %s pods/s (%d pods); fill %s pods/s (%d pods)",
			number(speeds["churn"]), r.Workloads["churn"].Pods.Submitted, number(speeds["fill"]), r.Workloads["fill"].Pods.Submitted)
		rows = append(rows, row{fmt.Sprintf("Churn on %d %s nodes, 90%% full", fleet.nodes, fleet.name), figures, speeds["churn"] / speeds["fill"], "×", atLeast(0.7)})
	}
	return rows, nil
}

// workloadSpeeds is throughput.podsPerSecond for each workload of an event log.
func workloadSpeeds(eventLog string) (map[string]float64, error) {
	file, err := os.Open(eventLog)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	type pod struct {
		Pod      int
		Workload string
	}
	workloadOf, first, started, speeds := map[int]string{}, map[string]time.Duration{}, map[string]int{}, map[string]float64{}
	for decoder := json.NewDecoder(file); decoder.More(); {
		var record struct {
			AtNanos                  time.Duration
			PodSubmitted, PodRunning *pod
		}
		if err := decoder.Decode(&record); err != nil {
			return nil, fmt.Errorf("reading %s: %w", eventLog, err)
		}
		if p := record.PodSubmitted; p != nil {
			workloadOf[p.Pod] = p.Workload
			if _, seen := first[p.Workload]; !seen {
				first[p.Workload] = record.AtNanos
			}
		}
		if p := record.PodRunning; p != nil {
			workload := workloadOf[p.Pod]
			started[workload]++
			speeds[workload] = float64(started[workload]) / (record.AtNanos - first[workload]).Seconds()
		}
	}
	return speeds, nil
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
